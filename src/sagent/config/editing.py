"""Changing one setting in `config.toml`, leaving the rest of the file as it was written."""

import fcntl
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import Field
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from sagent.config.reading import decode, parse_config, suggestion
from sagent.config.schema import KEYS, REPO_KEYS, checked
from sagent.errors import UsageError
from sagent.paths import replace_file
from sagent.text import storable


def set_value(file: Path, key: str, typed: str, repo: Path | None = None) -> None:
    if repo and key == "env" and "=" in typed:
        name, _, typed = typed.partition("=")
        key = f"env.{name}"
    path, setting = locate(key, repo)
    try:
        value: Any = checked(setting, _interpret(setting, key, storable(typed)))
    except ValueError as wanted:
        raise UsageError(f"{key} must be {wanted}.", "Nothing was changed.") from None
    with _editing(file) as table:
        for depth, name in enumerate(path[:-1]):
            table = table.setdefault(name, tomlkit.table(is_super_table=bool(repo) and depth == 0))
        table[path[-1]] = value[path[-1]] if key.startswith("env.") else value


def unset_value(file: Path, key: str, repo: Path | None = None) -> None:
    path, _ = locate(key, repo)
    with _editing(file) as table:
        for name in path[:-1]:
            table = table.get(name, {})
        table.pop(path[-1], None)


def locate(key: str, repo: Path | None) -> tuple[list[str], Field[Any]]:
    """A key's place in the file, and its setting."""
    name = "env" if key.startswith("env.") else key
    if repo and name in REPO_KEYS:
        return ["repos", str(repo), *key.split(".", 1)], REPO_KEYS[name]
    if not repo and key in KEYS:
        return key.split("."), KEYS[key]
    if name in REPO_KEYS:
        raise UsageError(f"{key} is a setting of one repository.", "Add --here.")
    if key in KEYS:
        raise UsageError(f"{key} is a setting for all repositories.", "Leave out --here.")
    raise UsageError(f"There is no setting {key}.", suggestion(key, REPO_KEYS if repo else KEYS))


def _interpret(setting: Field[Any], key: str, typed: str) -> object:
    """Text stays text; anything else is read as TOML, so that `32` is a number."""
    if key.startswith("env."):
        return {key.removeprefix("env."): typed}
    if setting.type is str:
        return typed
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {typed}")["value"]
    return [part.strip() for part in typed.split(",")] if setting.type == list[str] else typed


@contextmanager
def _editing(file: Path) -> Iterator[Any]:
    file.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # two commands at once must not lose each other's change
        content = file.read_bytes() if file.exists() else b""
        try:
            document = tomlkit.parse(decode(content, str(file)))
            yield document
        except TOMLKitError, TypeError, AttributeError:
            parse_config(content, str(file))  # the file was broken already: say where
            raise
        edited = tomlkit.dumps(document)
        parse_config(edited.encode(), str(file))
        replace_file(file, edited)
    finally:
        os.close(folder)
