from typing import Annotated, Any

import typer

from sagent.cli.shared import AsJson, Relay, Repo, connect, device, message_from, new_app, show
from sagent.errors import SagentError
from sagent.plain import lines
from sagent.text import storable

app = new_app()

Id = Annotated[str, typer.Argument(metavar="ID", help="A feed item, such as f3.")]


@app.callback(invoke_without_command=True)
def feed(context: typer.Context, repo: Repo = None, relay: Relay = None, as_json: AsJson = False) -> None:
    """List what needs you: results, questions and approvals."""
    if context.invoked_subcommand is None:
        list_items(repo, relay, as_json)
    elif relay is not None:  # or the answer would go to this machine's own daemon
        context.default_map = {context.invoked_subcommand: {"relay": relay}}


@app.command("list")
def list_items(repo: Repo = None, relay: Relay = None, as_json: AsJson = False) -> None:
    """List the open items; with --repo, those of one repository."""
    if relay is None:
        items = connect(repo).call("feed.every", here=bool(repo))
    elif (items := device(relay, repo).ask("feed.every", {}).get("result")) is None:
        raise SagentError("sagent is away, so its feed cannot be listed.", "Try again when it is back.")
    show(items, as_json, lambda _: lines.feed_list(items, "sagent ", afar=relay is not None))


@app.command()
def approve(
    id: Id,
    always: Annotated[
        bool, typer.Option("--always", help="A host: for every repository. A request: all like it.")
    ] = False,
    relay: Relay = None,
    as_json: AsJson = False,
) -> None:
    """Say yes: do what the item asks, merge the result, or dismiss the notice."""
    _answer(relay, as_json, "feed.approve", id=id, always=always)


@app.command()
def deny(id: Id, relay: Relay = None, as_json: AsJson = False) -> None:
    """Say no: refuse the host for this repository, or drop the result."""
    _answer(relay, as_json, "feed.deny", id=id)


@app.command()
def answer(
    id: Id,
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="The answer; - reads standard input.")],
    relay: Relay = None,
    as_json: AsJson = False,
) -> None:
    """Answer a question, or send a result back with a remark."""
    _answer(relay, as_json, "feed.answer", id=id, text=storable(message_from(text)))


def _answer(relay: str | None, as_json: bool, method: str, **params: Any) -> None:
    sent = {"result": connect().call(method, **params)} if relay is None else device(relay).ask(method, params)
    show(sent.get("result", sent), as_json, lines.closed if "result" in sent else lines.queued)
