import os
import sys
from typing import Annotated

import typer

from sagent.cli.shared import AsJson, new_app, show
from sagent.client import Client
from sagent.paths import Home

app = new_app("Start and stop the daemon. Any command that needs it starts it.")


@app.command()
def start(as_json: AsJson = False) -> None:
    """Start the daemon, if it is not running. Unfinished work goes on."""
    show(Client().call("status.show"), as_json, lambda status: f"The daemon is running as process {status['pid']}.")


@app.command()
def stop(as_json: AsJson = False) -> None:
    """Stop the daemon. Unfinished work goes on when it next starts."""
    stopped = Client().stop()
    show({"stopped": stopped}, as_json, lambda _: "The daemon has stopped." if stopped else "No daemon was running.")


@app.command()
def restart(as_json: AsJson = False) -> None:
    """Stop the daemon and start it again. It forgets the variables that other shells gave it."""
    Client().stop()
    start(as_json)


@app.command()
def run() -> None:
    """Run the daemon in the foreground."""
    os.execv(sys.executable, [sys.executable, "-P", "-m", "sagent.daemon", "--foreground"])


@app.command()
def logs(
    count: Annotated[int, typer.Option("--lines", "-n", metavar="N", min=1, help="How many lines.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Show the end of the daemon's log."""
    home = Home.locate()
    files = [file for file in (home.log.with_suffix(".log.1"), home.log, home.crash_log) if file.exists()]
    lines = [line for file in files for line in file.read_text(errors="replace").splitlines()]
    show(lines[-count:], as_json, "\n".join)
