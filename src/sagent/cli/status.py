from typing import Annotated

import typer

from sagent.cli.shared import AsJson, connect, new_app, show
from sagent.client import DaemonGone
from sagent.errors import SagentError
from sagent.protocol import Json
from sagent.text import in_bytes
from sagent.tui.lines import link_state, machine_state, table

app = new_app()


@app.command()
def status(
    short: Annotated[
        bool, typer.Option("--short", help="One line for a prompt or a tmux bar. It starts no daemon.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show how the daemon is, and where each setting comes from."""
    try:
        show(
            connect().call("status.show", start=not short, with_disk=not short),
            as_json,
            _in_short if short else _described,
        )
    except SagentError as error:
        if not short:
            raise
        line = "off" if isinstance(error, DaemonGone) else "error: see sagent status"
        show(None, as_json, lambda _: line)


def _in_short(status: Json) -> str:
    needs = [f"{status['feed']} need{'s' * (status['feed'] == 1)} you"] * bool(status["feed"])
    busy = [f"{count} {state}" for state in ("working", "queued") if (count := status["tasks"].get(state))]
    return ", ".join([*["paused"] * status["paused"], *needs, *busy]) or "idle"


def _described(status: Json) -> str:
    tasks = ", ".join(f"{count} {state}" for state, count in status["tasks"].items()) or "none"
    facts = [
        (
            "daemon",
            f"sagent {status['version']}, process {status['pid']}, since {status['started'][:16].replace('T', ' ')}",
        ),
        ("tasks", tasks + ". Everything is paused, until `sagent resume`" * status["paused"]),
        ("feed", f"{status['feed']} open" if status["feed"] else "nothing needs you"),
        ("disk", ", ".join(f"{k} {'being measured' if n is None else in_bytes(n)}" for k, n in status["disk"].items())),
        ("config", status["config"]),
        ("state", status["state"]),
    ]
    if relay := status["relay"]:
        refused = f"; {relay['refused']:,} refused for a bad seal or signature" * bool(relay["refused"])
        refused += f"; {relay['held']:,} held until the rest of their backlog is here" * bool(relay["held"])
        facts.insert(3, ("relay", f"{relay['url']}, {link_state(relay)}{refused}. {relay['trouble'] or ''}"))
    for channel in reversed(status["channels"]):
        unsent = f"; {channel['unsent']:,} to be posted" * bool(channel["unsent"])
        facts.insert(3, ("channel", f"{channel['name']}, {link_state(channel)}{unsent}. {channel['trouble'] or ''}"))
    for machine in reversed(status["machines"]):
        facts.insert(3, ("machine", f"{machine['name']}, {machine_state(machine)}. {machine['trouble'] or ''}"))
    settings = [(key, str(found["value"] or "-"), found["source"]) for key, found in status["settings"].items()]
    return f"{table(facts)}\n\n{table([('SETTING', 'VALUE', 'FROM'), *settings])}"
