from typing import Annotated

import typer

from sagent.cli.shared import AsJson, Repo, connect, ensure_set_up, message_from, new_app, show

app = new_app()


@app.command()
def send(
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="The message; - reads standard input.")],
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Return once the message is stored.")] = False,
    key: Annotated[
        str | None, typer.Option(metavar="K", help="Sending again with the same key does nothing new.")
    ] = None,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Send one message, and print the reply."""
    client, message = connect(repo), message_from(text)
    if not as_json:
        ensure_set_up(client)
    sent = client.call("chat.send", key=key, text=message, wait=not no_wait)
    show(sent, as_json, lambda _: f"{sent['id']} sent." if no_wait else sent["reply"])
