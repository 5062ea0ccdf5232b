from typing import Annotated

import typer

from sagent.cli.shared import (
    AsJson,
    Attach,
    Relay,
    Repo,
    connect,
    device,
    ensure_set_up,
    message_from,
    new_app,
    show,
    whole_paths,
)
from sagent.errors import SagentError, UsageError
from sagent.plain import lines
from sagent.text import storable

app = new_app()


@app.command()
def send(
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="The message; - reads standard input.")],
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Return once the message is stored.")] = False,
    key: Annotated[
        str | None, typer.Option(metavar="K", help="Sending again with the same key does nothing new.")
    ] = None,
    attach: Attach = None,
    relay: Relay = None,
    wait: Annotated[
        int | None,
        typer.Option(metavar="S", min=0, max=86_400, help="With --relay: wait so long, even if the daemon is away."),
    ] = None,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Send one message, and print the reply."""
    message = message_from(text)
    if relay is not None:
        if attach:
            raise UsageError("Files cannot go through a relay.", "Put their text in the message.")
        if not message.strip():
            raise SagentError("The message is empty.", "Say what you would like.")
        sent = device(relay, repo).ask("send", {"text": storable(message)}, key, 0 if no_wait else wait)
        view = {name: sent.get(name) for name in ("id", "status", "reply", "message")}
        return show(view, as_json, lambda _: sent["reply"] if sent["status"] == "answered" else lines.queued(sent))
    client = connect(repo)
    if not as_json:
        ensure_set_up(client)
    sent = client.call("chat.send", key=key, text=message, wait=not no_wait, attach=whole_paths(attach))
    return show(sent, as_json, lambda _: f"{sent['id']} sent." if no_wait else sent["reply"])
