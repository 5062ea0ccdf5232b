from typing import Annotated

import typer

from sagent.cli.shared import AsJson, Repo, connect, message_from, new_app, show
from sagent.plain import lines

app = new_app()

Text = Annotated[list[str], typer.Argument(metavar="TEXT", help="The instruction; - reads standard input.")]
_kept = "{0[id]} is followed {0[scope]}.".format


@app.callback(invoke_without_command=True)
def memory(context: typer.Context, repo: Repo = None, as_json: AsJson = False) -> None:
    """List what is remembered: your instructions, the Router's notes and the Workers' findings."""
    if context.invoked_subcommand is None:
        list_notes(repo, as_json)


@app.command("list")
def list_notes(repo: Repo = None, as_json: AsJson = False) -> None:
    """List the notes; with --repo, those that apply in one repository."""
    show(connect(repo).call("memory.every", here=bool(repo)), as_json, lines.note_table)


@app.command()
def add(
    text: Text,
    here: Annotated[bool, typer.Option("--here", help="For this repository alone.")] = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Give a standing instruction."""
    show(connect(repo).call("memory.add", text=message_from(text), here=here or bool(repo)), as_json, _kept)


@app.command()
def edit(id: Annotated[str, typer.Argument(metavar="ID")], text: Text, as_json: AsJson = False) -> None:
    """Put a note in your own words, which makes it an instruction."""
    show(connect().call("memory.edit", id=id, text=message_from(text)), as_json, _kept)


@app.command()
def forget(ids: Annotated[list[str], typer.Argument(metavar="ID...")], as_json: AsJson = False) -> None:
    """Forget notes. The message or report that one came from stays."""
    show(connect().call("memory.forget", ids=ids), as_json, lines.forgotten)
