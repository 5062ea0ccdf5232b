"""What every command has in common: its options, and how it prints."""

import gc
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from sagent.client import Client
from sagent.errors import SagentError, UsageError
from sagent.paths import Home, checkout_around, for_profile
from sagent.protocol import MAX_MESSAGE_BYTES, Json, check_size
from sagent.text import printable
lazy from sagent.cli.setup import first_run
lazy from sagent.config.reading import load
lazy from sagent.relay.device import Device
lazy from sagent.tui.app import Sagent

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Attach = Annotated[
    list[Path] | None, typer.Option("--attach", metavar="FILE", help="A screenshot or a file; may be repeated.")
]
Branch = Annotated[str | None, typer.Option(metavar="NAME", help="Where its Workers start, if not on this branch.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would be added.")]
Relay = Annotated[
    str | None, typer.Option("--relay", metavar="TOKEN", envvar="SAGENT_RELAY", help="From afar, through the relay.")
]
Repo = Annotated[Path | None, typer.Option("--repo", metavar="PATH", help="The repository, if not the current one.")]


def new_app(help: str = "") -> typer.Typer:
    """With no `help`, its callback's docstring is shown."""
    new = partial(typer.Typer, add_completion=False, rich_markup_mode=None)
    return new(help=help) if help else new()


def connect(repo: Path | None = None) -> Client:
    """Naming a repository that is none must not quietly give a scratch folder."""
    folder = expanded(repo).resolve() if repo else None
    if folder and not (folder.is_dir() and checkout_around(folder)):
        raise SagentError(f"{folder} is not in a git checkout.", "Give --repo the path of one.")
    return Client(folder)


def device(token: str, repo: Path | None = None) -> Device:
    if repo:
        raise UsageError("--repo means nothing through a relay.", "Name the repository in the message.")
    return Device(token)


def show(value: Any, as_json: bool, in_words: Callable[[Any], str]) -> None:
    if as_json:
        print(json.dumps(value))
    elif text := in_words(value):
        print(printable(for_profile(text)))


def message_from(words: list[str]) -> str:
    """The words as typed; or standard input, for `-`."""
    if words == ["-"]:
        text = sys.stdin.buffer.read(MAX_MESSAGE_BYTES + 4).decode("utf-8-sig", errors="replace")
    else:
        text = " ".join(words)
    check_size(text)
    return text


def expanded(path: Path) -> Path:
    """As a shell does it: `~notes.txt` is a file's name, on which `Path.expanduser` raises."""
    return Path(os.path.expanduser(path))


def whole_paths(files: list[Path] | None) -> list[str]:
    return [str(expanded(file).absolute()) for file in files or ()]


def at_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def has_full_screen() -> bool:
    return at_terminal() and os.environ.get("TERM") != "dumb"


def open_screen(client: Client, start: str, story: Json | None = None) -> None:
    gc.disable()  # collecting while Textual is imported only delays the first paint
    app = Sagent(client, start, story)
    gc.freeze()
    gc.enable()
    app.run()
    raise typer.Exit(app.return_code or 0)


def ensure_set_up(client: Client) -> None:
    """The first run at a terminal finds a model before anything else."""
    if at_terminal() and not os.environ.get("SAGENT_BASE_URL"):
        models = load(Home.locate().config).models
        if not (
            models.provider
            or models.base_url
            or (models.router_provider and models.worker_provider)
            or client.call("status.show")["settings"]["models.base_url"]["source"] == "$SAGENT_BASE_URL"
        ):
            first_run(client)
