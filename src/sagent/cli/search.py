from typing import Annotated

import typer

from sagent.cli.shared import AsJson, connect, message_from, new_app, show

app = new_app()


@app.command(context_settings={"ignore_unknown_options": True})
def search(
    words: Annotated[list[str], typer.Argument(metavar="WORDS", help="Any text; - reads standard input.")],
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=100, help="How many results.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Search all that was ever said, run, reported or changed. The best match comes first."""
    hits = connect().call("recall.search", query=message_from(words), limit=limit)
    shown = "\n".join(hit.pop("shown") for hit in hits)
    show(hits, as_json, lambda _: shown or "Nothing holds any of those words.")
