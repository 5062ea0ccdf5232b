from typing import Annotated

import typer

from sagent.cli.shared import AsJson, Repo, connect, new_app, show
from sagent.plain import trust

app = new_app()


@app.callback(invoke_without_command=True)
def grants(context: typer.Context, as_json: AsJson = False) -> None:
    """List, revoke and roll back what you have allowed in advance, or ruled out."""
    if context.invoked_subcommand is None:
        list_grants(as_json)


@app.command("list")
def list_grants(as_json: AsJson = False) -> None:
    """List the grants and rules."""
    show(connect().call("trust.grants"), as_json, trust.grant_table)


@app.command()
def never(
    pattern: Annotated[list[str], typer.Argument(metavar="WORDS", help="Such as 'kubectl delete'; * is anything.")],
    here: Annotated[bool, typer.Option("--here", help="For this repository alone.")] = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Rule out, even with approval, any outside command, request with a secret, merge or push with these words."""
    show(
        connect(repo).call("trust.forbid", pattern=" ".join(pattern), here=here or bool(repo)),
        as_json,
        "Added: {0[what]}.".format,
    )


@app.command()
def revoke(id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """Remove a grant or a rule."""
    show(connect().call("trust.revoke", id=id), as_json, "Revoked: {0[what]}.".format)


@app.command()
def history(as_json: AsJson = False) -> None:
    """List every change to them."""
    show(connect().call("trust.history"), as_json, trust.history_table)


@app.command()
def rollback(change: Annotated[int, typer.Argument(metavar="CHANGE", min=1)], as_json: AsJson = False) -> None:
    """Put them all back to how they were before that change."""
    show(connect().call("trust.roll_back", change=change), as_json, trust.grant_table)
