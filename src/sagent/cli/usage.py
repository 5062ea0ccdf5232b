from typing import Annotated

import typer

from sagent.cli.shared import AsJson, connect, new_app, show
from sagent.plain.usage import usage_table

app = new_app()


@app.command()
def usage(
    days: Annotated[int, typer.Option(metavar="N", min=1, help="How many days, today included.")] = 7,
    task: Annotated[str | None, typer.Option(metavar="ID", help="One task, over its whole life.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show tokens, cache share and cost, by day, role, model and task."""
    show(connect().call("usage.show", days=days, task=task), as_json, usage_table)
