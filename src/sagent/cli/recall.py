from typing import Annotated

import typer

from sagent.cli.shared import AsJson, connect, new_app, show

app = new_app()


@app.command()
def recall(
    id: Annotated[str, typer.Argument(metavar="ID", help="Any id that sagent has shown: m40, t12, o7.")],
    page: Annotated[int, typer.Option(metavar="N", min=1, help="A later page of a long text.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Open a message, thread, task, report, output, diff, feed item or note, with what it links to."""
    opened = connect().call("recall.show", id=id, page=page)
    shown = opened.pop("shown")
    show(opened, as_json, lambda _: shown)
