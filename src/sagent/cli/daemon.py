import os
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from sagent.cli.shared import AsJson, new_app, show
from sagent.client import Client, DaemonGone
from sagent.errors import SagentError
from sagent.paths import Home
lazy from sagent.cli import service
lazy from sagent.cli.service import Launchd, Systemd

app = new_app("Start and stop the daemon. Any command that needs it starts it.")

_HEALTH_SECONDS, _TRIES = 15, 3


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
    client = Client()
    installed = [manager for manager in service.managers(client.home) if manager.file.exists() and manager.is_there()]
    if installed:
        _hand_over(client, installed[0])
    else:
        client.stop()
    start(as_json)


@app.command()
def run() -> None:
    """Run the daemon in the foreground."""
    os.execv(sys.executable, [sys.executable, "-P", "-m", "sagent.daemon", "--foreground"])


@app.command()
def install(as_json: AsJson = False) -> None:
    """Keep the daemon running from login, as a systemd user unit or a launchd agent, so that schedules never lapse."""
    client = Client()
    manager = next((manager for manager in service.managers(client.home) if manager.is_there()), None)
    if manager is None:
        said = (
            "There is no systemd user session or launchd here, so nothing was installed.\n"
            "The daemon is running, and after a reboot any command starts it again."
        )
        running = {"installed": False, "file": None, "pid": client.call("status.show")["pid"]}
        return show(running, as_json, lambda _: said)
    if unstored := client.call("setup.unstored"):
        raise SagentError(
            f"The key is only in {unstored[0]}, which a service cannot see.", "Store it first: `sagent setup --yes`."
        )
    service.write(manager, client.home)
    pid = _hand_over(client, manager)
    said = f"Installed {manager.file}, and it answers, as process {pid}.\n{manager.remark}"
    return show({"installed": True, "file": str(manager.file), "pid": pid}, as_json, lambda _: said)


def _hand_over(client: Client, manager: Systemd | Launchd) -> int:
    """Another command may start a daemon of its own in the gap, and that one must not pass for the service's."""
    for _ in range(_TRIES):
        client.stop()
        manager.start()
        deadline, status = time.monotonic() + _HEALTH_SECONDS, None
        while status is None and time.monotonic() < deadline:
            time.sleep(0.05)
            with suppress(DaemonGone):
                status = client.call("status.show", start=False)
        if status is None:
            break
        if status["service"]:
            return int(status["pid"])
    raise SagentError(
        f"{manager.name} is installed, but does not answer.", "See `sagent daemon logs`, or `sagent daemon uninstall`."
    )


@app.command()
def uninstall(as_json: AsJson = False) -> None:
    """Remove the service. Commands start the daemon, as before."""
    installed = [manager for manager in service.managers(Home.locate()) if manager.file.exists()]
    for manager in installed:
        manager.stop()
        manager.file.unlink()
    files = [str(manager.file) for manager in installed]
    show(
        {"removed": files}, as_json, lambda _: f"Removed {', '.join(files)}." if files else "No service was installed."
    )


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
