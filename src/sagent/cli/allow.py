from typing import Annotated

import typer

from sagent.cli.shared import AsJson, Repo, connect, new_app, show
from sagent.errors import UsageError
from sagent.plain.lines import table
from sagent.protocol import Json

app = new_app()


@app.command()
def allow(
    words: Annotated[list[str] | None, typer.Argument(metavar="HOST[:PORT] | list | remove HOST[:PORT]")] = None,
    always: Annotated[bool, typer.Option("--always", help="For every repository, not only this one.")] = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Let this repository's sandboxes reach a host; localhost:PORT forwards that port as raw TCP."""
    client = connect(repo)
    match words or ["list"]:
        case ["list"]:
            show(client.call("allow.every"), as_json, _listing)
        case ["remove", target]:
            show(client.call("allow.remove", target=target, always=always), as_json, lambda g: f"Removed {_target(g)}.")
        case [target] if target != "remove":
            grant = client.call("allow.add", target=target, always=always)
            show(
                grant, as_json, lambda _: f"Tasks in {grant['repo'] or 'every repository'} can reach {_target(grant)}."
            )
        case _:
            raise UsageError("Name one host at a time.", "See `sagent allow --help`.")


def _listing(grants: list[Json]) -> str:
    rows = [
        ("allowed" if grant["allowed"] else "refused", _target(grant), grant["repo"] or "every repository")
        for grant in grants
    ]
    return table(rows) if rows else "No host has been allowed or refused."


def _target(grant: Json) -> str:
    return f"{grant['host']}:{grant['port']}" if grant["port"] else str(grant["host"])
