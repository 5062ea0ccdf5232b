from typing import Annotated

import typer

from sagent.cli.shared import AsJson, Repo, connect, message_from, new_app, show
from sagent.tui import lines

app = new_app()

Id = Annotated[str, typer.Argument(metavar="ID", help="A feed item, such as f3.")]


@app.callback(invoke_without_command=True)
def feed(context: typer.Context, repo: Repo = None, as_json: AsJson = False) -> None:
    """List what needs you: results, questions and approvals."""
    if context.invoked_subcommand is None:
        list_items(repo, as_json)


@app.command("list")
def list_items(repo: Repo = None, as_json: AsJson = False) -> None:
    """List the open items; with --repo, those of one repository."""
    show(connect(repo).call("feed.every", here=bool(repo)), as_json, lambda items: lines.feed_list(items, "sagent "))


@app.command()
def approve(
    id: Id,
    always: Annotated[bool, typer.Option("--always", help="Allow the host for every repository.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say yes: allow the host, raise the cap, run the proposal, merge the result, or dismiss the notice."""
    show(connect().call("feed.approve", id=id, always=always), as_json, lines.closed)


@app.command()
def deny(id: Id, as_json: AsJson = False) -> None:
    """Say no: refuse the host for this repository, or drop the result."""
    show(connect().call("feed.deny", id=id), as_json, lines.closed)


@app.command()
def answer(
    id: Id,
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="The answer; - reads standard input.")],
    as_json: AsJson = False,
) -> None:
    """Answer a question, or send a result back with a remark."""
    show(connect().call("feed.answer", id=id, text=message_from(text)), as_json, lines.closed)
