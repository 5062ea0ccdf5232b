import tempfile
from pathlib import Path
from typing import Annotated

import typer

from sagent.cli.shared import AsJson, at_terminal, expanded, new_app, show
from sagent.client import Client
from sagent.errors import SagentError
from sagent.paths import private_folder
lazy from sagent.store import backups  # not through the daemon: its database may be why it cannot start

app = new_app()


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Go back to a backup. What it replaces is moved aside, and nothing that was under way goes on unasked."""
    client, source = Client(), expanded(file).resolve()
    if not backups.is_backup(source):
        cause = "is not a sagent backup, or is damaged" if source.exists() else "does not exist"
        raise SagentError(f"{source} {cause}.", "`sagent backup FILE` makes one.")
    if not (yes or at_terminal()):
        raise SagentError("Restoring replaces the conversation, the tasks and the settings.", "Add --yes to go ahead.")
    if not (yes or typer.confirm("Replace the conversation, the tasks and the settings?", err=True)):
        raise SagentError("Nothing was restored.", "Answer y to go ahead.")
    with tempfile.TemporaryDirectory(dir=private_folder(client.home.state)) as folder:
        backups.unpack(source, Path(folder))
        with client.daemon_kept_away():
            aside = backups.put_in_place(Path(folder), client.home)
    show({"file": str(source), "before": str(aside)}, as_json, lambda _: f"Restored. What it replaced is in {aside}.")
