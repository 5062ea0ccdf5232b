from typing import Annotated

import typer

from sagent.cli.shared import Repo, connect, ensure_set_up, new_app

app = new_app()


@app.command()
def chat(
    plain: Annotated[bool, typer.Option("--plain", help="Line by line, with no full screen.")] = False,
    repo: Repo = None,
) -> None:
    """The conversation."""
    from sagent.tui.plain import PlainChat

    client = connect(repo)
    ensure_set_up(client)
    PlainChat(client).run()
