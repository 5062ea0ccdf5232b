"""`sagent --host`: the same command and screens, run by ssh where the daemon is."""

import json
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from sagent.errors import SagentError, UsageError
from sagent.paths import Home, checkout_around

_COPY = "SAGENT_COPY"  # of the folder that the command was typed in


def run_there(target: str, arguments: Sequence[str]) -> NoReturn:
    """No variable goes along, so no key does. ssh's own settings and exit status hold."""
    if target.startswith("-") or not target.strip():
        raise UsageError(f"{target[:40]} is nothing that ssh can reach.", "Give --host a name such as me@server.")
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if local := next((word for word in options if word.partition("=")[0] in ("--attach", "--html")), None):
        raise UsageError(f"{local} would name a file of {target}.", "Copy the file there, and run it in ssh.")
    copy = _copy_of(Path.cwd(), needs_one=not {"chat", "send", "start", "add"}.isdisjoint(options))
    command = f'PATH="$PATH:$HOME/.local/bin" {shlex.join([f"{_COPY}={copy}", "sagent", *arguments])}'
    terminal = "-t" if sys.stdin.isatty() and sys.stdout.isatty() else "-T"
    try:
        os.execvp("ssh", ["ssh", terminal, "-o", "LogLevel=ERROR", "--", target, f"env {command}"])
    except FileNotFoundError:
        raise SagentError("ssh is not installed.", "Install it, or put it on your PATH.") from None


def enter_copy() -> None:
    """At the other end."""
    if place := os.environ.pop(_COPY, ""):
        folder = Home.locate().copies / place
        if not (checkout := checkout_around(folder)) or not checkout.is_relative_to(Home.locate().copies):
            fix = "Check that `sagent machine join --repo` has joined, on the machine that you typed this on."
            raise SagentError("The daemon has no copy of this repository.", fix)
        os.chdir(next(each for each in (folder, *folder.parents) if each.is_dir()))


def _copy_of(folder: Path, needs_one: bool) -> str:
    file, checkout = Home.locate().membership, checkout_around(folder)
    kept = json.loads(file.read_bytes()) if file.exists() else {"checkouts": []}
    if str(checkout) in kept["checkouts"]:
        return f"{kept['name']}{folder}"
    if checkout and needs_one:
        print(f"{checkout} is not shared with the daemon, so this acts on no repository.", file=sys.stderr)
    return ""
