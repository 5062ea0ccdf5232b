from collections.abc import Iterator
from typing import Annotated

import typer

from sagent.cli.shared import AsJson, connect, new_app, show
from sagent.client import DaemonGone
from sagent.errors import SagentError
from sagent.plain.lines import link_state, machine_state, needs_you, table, to_the_minute
from sagent.protocol import Json
from sagent.text import in_bytes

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
    parts = ["paused"] if status["paused"] else []
    if status["feed"]:
        parts.append(needs_you(status["feed"]))
    parts += [f"{count} {state}" for state in ("working", "queued") if (count := status["tasks"].get(state))]
    return ", ".join(parts) or "idle"


def _described(status: Json) -> str:
    tasks = ", ".join(f"{count} {state}" for state, count in status["tasks"].items()) or "none"
    if status["paused"]:
        tasks += ". Everything is paused, until `sagent resume`"
    facts = [
        ("daemon", f"sagent {status['version']}, process {status['pid']}, since {to_the_minute(status['started'])}"),
        ("tasks", tasks),
        ("feed", f"{status['feed']} open" if status["feed"] else "nothing needs you"),
        *_links(status),
        ("disk", ", ".join(f"{k} {'being measured' if n is None else in_bytes(n)}" for k, n in status["disk"].items())),
        ("config", status["config"]),
        ("state", status["state"]),
    ]
    settings = [(key, str(found["value"] or "-"), found["source"]) for key, found in status["settings"].items()]
    return f"{table(facts)}\n\n{table([('SETTING', 'VALUE', 'FROM'), *settings])}"


def _links(status: Json) -> Iterator[tuple[str, str]]:
    for machine in status["machines"]:
        yield "machine", f"{machine['name']}, {machine_state(machine)}. {machine['trouble'] or ''}"
    for channel in status["channels"]:
        unsent = f"; {channel['unsent']:,} to be posted" if channel["unsent"] else ""
        yield "channel", f"{channel['name']}, {link_state(channel)}{unsent}. {channel['trouble'] or ''}"
    if relay := status["relay"]:
        refused = f"; {relay['refused']:,} refused for a bad seal or signature" if relay["refused"] else ""
        held = f"; {relay['held']:,} held until the rest of their backlog is here" if relay["held"] else ""
        yield "relay", f"{relay['url']}, {link_state(relay)}{refused}{held}. {relay['trouble'] or ''}"
