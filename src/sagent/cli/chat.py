from typing import Annotated

import typer

from sagent.cli.shared import Repo, connect, ensure_set_up, has_full_screen, new_app, open_screen
lazy from sagent.plain.chat import PlainChat

app = new_app()


@app.command()
def chat(
    plain: Annotated[bool, typer.Option("--plain", help="Line by line, with no full screen.")] = False,
    repo: Repo = None,
) -> None:
    """The conversation."""
    client = connect(repo)
    ensure_set_up(client)
    if plain or not has_full_screen():
        PlainChat(client).run()
    else:
        open_screen(client, "chat")
