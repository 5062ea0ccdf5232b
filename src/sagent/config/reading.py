"""Reading `config.toml` and `.sagent.toml`. Every complaint names the file, the line and the key."""

import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any
lazy import difflib

from sagent.config.schema import GENERAL_KEYS, SECTIONS, Config, General, RepoFile, RepoSettings, checked
from sagent.errors import SagentError

_LOOKALIKE = re.compile("[\u00a0\u2018-\u201f\u200b\u3000]|\r(?!$)")


class ConfigError(SagentError):
    pass


def load(path: Path) -> Config:
    return parse_config(path.read_bytes() if path.exists() else b"", str(path))


def parse_config(content: bytes, name: str) -> Config:
    document = _Document(content, name, "Mend it with `sagent config edit`.")
    top = document.table(document.values, (), known=[*SECTIONS, *GENERAL_KEYS, "repos"])
    sections: dict[str, Any] = {key: document.section(kind, top.get(key, {}), (key,)) for key, kind in SECTIONS.items()}
    repos: dict[str, RepoSettings] = {}
    for path, values in document.table(top.get("repos", {}), ("repos",)).items():
        settings, real = document.section(RepoSettings, values, ("repos", path)), _real(path)
        repos[real] = replace(repos.get(real, settings), **{key: getattr(settings, key) for key in values})
    general = document.section(General, {key: top[key] for key in GENERAL_KEYS if key in top}, ())
    return Config(review=general.review, **sections, repos=repos)


def _real(path: str) -> str:
    return os.path.realpath(path) if os.path.isabs(path := os.path.expanduser(path)) and "\0" not in path else path


def parse_repo_file(content: bytes, name: str) -> RepoFile:
    document = _Document(content, name, "Mend it and commit it: tasks read the committed file.")
    return document.section(RepoFile, document.values, ())


def decode(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{name}, line {line}: the file is not UTF-8.", "Save it as UTF-8.") from None


def suggestion(key: str, known: Iterable[str]) -> str:
    names = list(known)
    close = difflib.get_close_matches(key.lower(), names, n=1)
    return f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(names)}."


class _Document:
    def __init__(self, content: bytes, name: str, fix: str) -> None:
        self._name, self._fix = name, fix
        text = decode(content, name)
        self._lines = text.split("\n")
        try:
            self.values = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            reason, _, place = str(error).partition(" (at ")
            found = re.match(r"line (\d+)", place)
            line = int(found[1]) if found else len(text.rstrip().split("\n"))
            written = self._lines[line - 1].split("=")[0].strip()[:60]
            if odd := _LOOKALIKE.search(self._lines[line - 1]):
                reason = f"it has the character U+{ord(odd[0]):04X}, where a plain space, quote or line end belongs"
            raise ConfigError(f"{name}, line {line}, {written}: not valid TOML ({reason}).", fix) from None
        except ValueError, RecursionError:
            raise ConfigError(f"{name} has a number that is too long, or is nested too deeply.", fix) from None

    def table(self, values: object, path: tuple[str, ...], known: list[str] | None = None) -> dict[str, Any]:
        if not isinstance(values, dict):
            raise self._error(path, "must be a table.")
        for key in values:
            if known is not None and key not in known:
                raise self._error((*path, key), f"no such setting. {suggestion(key, known)}")
        return values

    def section[Section](self, kind: type[Section], values: object, path: tuple[str, ...]) -> Section:
        settings = {setting.name: setting for setting in fields(kind)}  # type: ignore[arg-type]
        accepted = {}
        for key, value in self.table(values, path, list(settings)).items():
            try:
                accepted[key] = checked(settings[key], value)
            except ValueError as wanted:
                raise self._error((*path, key), f"must be {wanted}.") from None
        return kind(**accepted)

    def _error(self, path: tuple[str, ...], problem: str) -> ConfigError:
        return ConfigError(f"{self._name}, line {self._line_of(path)}, {'.'.join(path)}: {problem}", self._fix)

    def _line_of(self, path: tuple[str, ...]) -> int:
        """tomllib keeps no positions, so find the shortest start of the file that holds the key."""
        start = 1
        for end in range(1, len(self._lines) + 1):
            try:
                found: Any = tomllib.loads("\n".join(self._lines[:end]) + "\n")
            except tomllib.TOMLDecodeError:
                continue
            for key in path:
                found = found.get(key) if isinstance(found, dict) else None
            if found is not None:
                break
            start = end + 1
        return start
