import json
import os
import subprocess
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from sagent.cli.shared import AsJson, Repo, at_terminal, expanded, new_app, show
from sagent.client import Client, DaemonGone
from sagent.config.reading import load
from sagent.config.schema import KEYS, REPO_KEYS, RepoSettings
from sagent.errors import SagentError
from sagent.paths import Home, checkout_around, main_checkout, replace_file
from sagent.plain.lines import table
lazy from sagent.config.editing import locate, set_value, unset_value

app = new_app("Read and change settings. A change applies without a restart.")

Key = Annotated[str, typer.Argument(metavar="KEY", help="Such as workers.max.")]
Here = Annotated[bool, typer.Option("--here", help="For this repository alone, kept privately.")]


@app.command()
def get(
    key: Annotated[str | None, typer.Argument(metavar="[KEY]")] = None,
    here: Here = False,
    repo: Repo = None,
    as_json: AsJson = False,
) -> None:
    """Show one setting as config.toml has it, or all of them."""
    scope, config = _scope(here, repo), load(Home.locate().config)
    values = asdict(config) | {"repos": {str(scope): asdict(config.repos.get(str(scope), RepoSettings()))}}

    def value_of(name: str) -> Any:
        found: Any = values
        for part in locate(name, scope)[0]:
            found = found.get(part, "")
        return found

    if key:
        show(value_of(key), as_json, _written)
    else:
        every = {name: value_of(name) for name in (REPO_KEYS if scope else KEYS)}
        show(every, as_json, lambda _: table([(name, _written(value)) for name, value in every.items()]))


@app.command("set")
def set_setting(
    key: Key, value: Annotated[str, typer.Argument(metavar="VALUE")], here: Here = False, repo: Repo = None
) -> None:
    """Change a setting, keeping the file's comments. With --here: check, setup, copy, env.NAME, sandbox, lfs."""
    set_value(Home.locate().config, key, value, _scope(here, repo))
    _tell_daemon()


@app.command()
def unset(key: Key, here: Here = False, repo: Repo = None) -> None:
    """Put a setting back to its default."""
    unset_value(Home.locate().config, key, _scope(here, repo))
    _tell_daemon()


@app.command()
def edit() -> None:
    """Open config.toml in your editor, and check it afterwards."""
    file, editor = Home.locate().config, os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not (editor or at_terminal()):
        raise SagentError("There is no terminal for an editor.", f"Use `sagent config set`, or edit {file}.")
    if not file.exists():
        replace_file(file, "# `sagent config get` lists every setting.\n")
    if subprocess.run(["sh", "-c", f'{editor or "vi"} "$1"', "sagent", file], check=False).returncode:
        raise SagentError(f"The editor {editor or 'vi'} failed.", "Set $EDITOR to one that works.")
    load(file)
    _tell_daemon()


@app.command()
def path(as_json: AsJson = False) -> None:
    """Show where config.toml is."""
    show(str(Home.locate().config), as_json, str)


def _scope(here: bool, repo: Path | None) -> Path | None:
    if not (here or repo):
        return None
    folder = expanded(repo or Path.cwd()).resolve()
    if not (folder.is_dir() and (checkout := checkout_around(folder))):
        raise SagentError(f"{folder} is not in a git checkout.", "Run this in one, or name one with --repo.")
    return main_checkout(checkout)


def _written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _tell_daemon() -> None:
    with suppress(DaemonGone):
        Client().call("status.show", start=False)
