from collections.abc import Sequence
from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer

from sagent.cli.shared import AsJson, Repo, connect, new_app, show, whole_paths
from sagent.plain.lines import machine_state, table
from sagent.protocol import Json
from sagent.text import counted, listed
lazy from sagent.extras import load_extra
lazy from sagent.remote import membership
lazy from sagent.workspace.pidfd import supply_pidfd

app = new_app()

Name = Annotated[str, typer.Argument(metavar="NAME")]
Credentials = Annotated[Path | None, typer.Option("--creds", metavar="FILE", help="A NATS credentials file.")]
Authority = Annotated[Path | None, typer.Option("--ca", metavar="FILE", help="Who signed NATS's certificate.")]


@app.callback(invoke_without_command=True)
def machine(context: typer.Context, as_json: AsJson = False) -> None:
    """Run tasks' workspaces on other machines, through NATS."""
    if context.invoked_subcommand is None:
        list_machines(as_json)


@app.command("list")
def list_machines(as_json: AsJson = False) -> None:
    """List the machines, their load and their tasks."""
    show(connect().call("machine.every"), as_json, _table)


@app.command()
def invite(
    name: Name,
    nats: Annotated[str, typer.Option(metavar="URL", help="tls://HOST:PORT; for a cluster several, with commas.")],
    credentials: Credentials = None,
    authority: Authority = None,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Make the code with which one machine joins. This repository may then use it."""
    invited = connect(repo).call(
        "machine.invite", name=name, nats=nats, credentials=_whole(credentials), authority=_whole(authority)
    )
    show(invited, as_json, "On {0[name]}, and nowhere else, run:\nsagent machine join {0[code]}".format)


@app.command()
def join(
    code: Annotated[str | None, typer.Argument(metavar="[CODE]", help="Without it, all is as the last time.")] = None,
    slots: Annotated[int | None, typer.Option(metavar="N", min=1, help="Tasks at once. One for each core.")] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="WORD", help="For --on; may be repeated.")] = None,
    repo: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A checkout here that the daemon may work on and merge in."),
    ] = None,
    credentials: Credentials = None,
    authority: Authority = None,
) -> None:
    """Serve workspaces for a daemon, in the foreground."""
    joining = load_extra("sagent.remote.joining", "nats")
    wish = membership.announcement(label or (), slots or 0, whole_paths(repo))
    supply_pidfd()
    with membership.held(code, _whole(credentials), _whole(authority), wish) as joined:
        asyncio.run(joining.Joining(*joined, print).run())


@app.command()
def allow(
    name: Name,
    remove: Annotated[bool, typer.Option("--remove", help="Take that back.")] = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Let this repository's tasks run on a machine."""
    said = f"This repository may {'no longer ' if remove else ''}use {{0[name]}}."
    show(connect(repo).call("machine.allow", name=name, is_allowed=not remove), as_json, said.format)


@app.command()
def move(
    what: Annotated[str, typer.Argument(metavar="NAME|ID", help="A machine, for all its tasks; or one task.")],
    to: Annotated[str, typer.Option(metavar="MACHINE", help="A name, a label or here. Any that is free.")] = "",
    as_json: AsJson = False,
) -> None:
    """Move tasks. From a machine that is away they go on from their last checkpoints."""
    moved = connect().call("machine.move", what=what, to=to)
    show(moved, as_json, lambda _: f"Moved {listed([task['id'] for task in moved], 20) or 'nothing'}.")


@app.command()
def remove(name: Name, as_json: AsJson = False) -> None:
    """Cut a machine off for good, and move its tasks."""
    removed = connect().call("machine.remove", name=name)
    show(removed, as_json, lambda _: f"Removed {removed['name']}, and moved {counted(len(removed['tasks']), 'task')}.")


def _whole(file: Path | None) -> str | None:
    return whole_paths([file])[0] if file else None


def _table(machines: Sequence[Json]) -> str:
    rows = [
        (
            m["name"],
            machine_state(m),
            f"{m['busy']}/{m['slots']}",
            " ".join(m["labels"]) or "-",
            listed(m["tasks"], 8) or "-",
        )
        for m in machines
    ]
    troubles = [f"{m['name']}: {m['trouble']}" for m in machines if m["trouble"]]
    if not rows:
        return "No machines yet. See `sagent machine invite --help`."
    return "\n".join([table([("NAME", "STATE", "LOAD", "LABELS", "TASKS"), *rows]), *troubles])
