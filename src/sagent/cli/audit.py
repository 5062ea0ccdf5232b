from typing import Annotated

import typer

from sagent.cli.shared import AsJson, connect, new_app, show
from sagent.plain import trust

app = new_app()


@app.command()
def audit(
    task: Annotated[str | None, typer.Option(metavar="ID", help="Only one task's.")] = None,
    last: Annotated[int | None, typer.Option(metavar="N", min=1, max=10**9, help="Only the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """List every effect and approval, with who asked and who allowed it."""
    show(connect().call("trust.audit", task=task, limit=last or -1), as_json, trust.audit_table)
