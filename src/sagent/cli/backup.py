from pathlib import Path
from typing import Annotated

import typer

from sagent.cli.shared import AsJson, connect, expanded, new_app, show
from sagent.text import in_bytes

app = new_app()


@app.command()
def backup(file: Annotated[Path, typer.Argument(metavar="FILE")], as_json: AsJson = False) -> None:
    """Save the database, the settings and the kept files in one archive, while the work goes on. Keep it private."""
    made = connect().call("backup.make", file=str(expanded(file).resolve()))
    show(made, as_json, lambda _: f"Saved {in_bytes(made['bytes'])} to {made['file']}.")
