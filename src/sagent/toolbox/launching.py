"""How a server is started: from a command line, or from a `.mcp.json`."""

import json
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from sagent.errors import SagentError
from sagent.records.servers import Launch

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_TELLING_NAME = re.compile("token|key|secret|pass|auth|credential|cookie|(?<![a-z])pat(?![a-z])", re.IGNORECASE)
_HARMLESS_FLAG = re.compile("^--no-|(file|path|dir)$", re.IGNORECASE)
_NAMED_VALUE = re.compile(r"((?:--[\w-]+=)?[\w-]+(?:=|: ?(?!//)))(.+)")  # --key=X, KEY=X, Key: X, --env=KEY=X
_SCHEME = re.compile("^(bearer|basic|token) +", re.IGNORECASE)
_QUERY_VALUE = re.compile(r"([?&][\w.%-]+=)([^&#\s]+)")
_LIKE_A_TOKEN = re.compile(r"(?=.*\d).{16,}")
_EDITORS_VARIABLE = re.compile(r"\$\{(?:input|command|config):[^}]*\}")
_LOGIN = re.compile(r"(?<=://)[^/@\s]*?:([^/@\s]+)@")


def read_file(path: Path) -> dict[str, Launch | str]:
    """Each of its servers; or why that one cannot be used."""
    try:
        content = json.loads(path.read_bytes())
        entries = content.get("mcpServers") or content["servers"]
        return {name: _entry(entry) for name, entry in entries.items()}
    except OSError as error:
        raise SagentError(f"{path} cannot be read: {error.strerror}.", "Name the file to import.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SagentError(f"{path} is not UTF-8, at line {line}.", "Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise SagentError(
            f"{path} is not JSON, at line {error.lineno}: {error.msg}.", "JSON has no comments or trailing commas."
        ) from None
    except ValueError, KeyError, AttributeError:
        raise SagentError(f"{path} lists no servers.", 'They belong under "mcpServers".') from None


def shown(launch: Launch) -> str:
    """With the names of its variables, headers, queries and telling flags, and none of their values."""
    told = _told_in(launch.command)

    def elided(word: str) -> str:
        return word.removesuffix(told[word]) + "…" if word in told else _QUERY_VALUE.sub(r"\1…", word)

    line = line_of(Launch(command=tuple(map(elided, launch.command)), url=elided(launch.url)))
    return " ".join([*(f"{name}=…" for name in launch.env), line, *(f"({name}: …)" for name in launch.headers)])


def line_of(launch: Launch) -> str:
    return _LOGIN.sub("…@", launch.url or shlex.join(launch.command))


def variables_in(launch: Launch) -> set[str]:
    texts = [launch.url, *launch.command, *launch.env.values(), *launch.headers.values()]
    return {found[1] for text in texts for found in _VARIABLE.finditer(text)}


def filled(launch: Launch, values: Mapping[str, str], left: Callable[[str], bool] = lambda _: False) -> Launch:
    """With each ${NAME} replaced, but for those that are `left` for later."""
    hidden = list(launch.hidden)

    def value_of(found: re.Match[str]) -> str:
        if left(name := found[1]):
            return found[0]
        if (value := values.get(name, found[2])) is None:
            raise SagentError(f"${name} is not set.", "Export it, or keep it with `sagent secret set`.")
        if _TELLING_NAME.search(name):
            hidden.append(value)
        return value

    def fill(text: str) -> str:
        hidden.extend(_LOGIN.findall(text := _VARIABLE.sub(value_of, text)))
        return text

    env, headers = ({name: fill(value) for name, value in part.items()} for part in (launch.env, launch.headers))
    launch = replace(launch, command=tuple(map(fill, launch.command)), url=fill(launch.url), env=env, headers=headers)
    hidden += [value.rpartition(" ")[2] for name, value in (env | headers).items() if _TELLING_NAME.search(name)]
    hidden += [_SCHEME.sub("", value).partition(" ")[0] for value in _told_in(launch.command).values()]
    for name, value in _QUERY_VALUE.findall(" ".join([launch.url, *launch.command])):
        # To mask a plain word, such as a project's name, would mangle every file that holds it.
        if _TELLING_NAME.search(name) or _LIKE_A_TOKEN.match(value):
            hidden += [value, unquote(value)]
    return replace(launch, hidden=tuple(value for value in dict.fromkeys(hidden) if not _VARIABLE.search(value)))


def _told_in(command: tuple[str, ...]) -> dict[str, str]:
    """The arguments that end in a value which is named like a token, each with that value."""
    named = []
    for before, word in pairwise(command):
        if found := _NAMED_VALUE.fullmatch(word):
            named.append((found[1].rstrip("=: "), word, found[2]))
        if re.fullmatch(r"-[\w-]+", before) and not word.startswith("--"):
            named.append((before, word, word))
    return {
        word: value for name, word, value in named if _TELLING_NAME.search(name) and not _HARMLESS_FLAG.search(name)
    }


def _entry(entry: Any) -> Launch | str:
    match entry:
        case {"disabled": True}:
            return "it is disabled"
        case {"type": "sse" | "ws"}:
            return "only stdio and Streamable HTTP are supported"
        case {"cwd": str()} | {"envFile": str()}:
            return f"its {'cwd' if entry.get('cwd') else 'envFile'} is not supported: use `sagent mcp add`"
        case _ if found := _EDITORS_VARIABLE.search(json.dumps(entry)):
            return f"only an editor can fill in {found[0]}: write ${{NAME}}, for a secret or a variable"
        case {"url": str(url)} if isinstance(headers := entry.get("headers", {}), dict):
            return Launch(url=url, headers={name: str(value) for name, value in headers.items()})
        case {"command": str(program)} if isinstance(env := entry.get("env", {}), dict):
            if isinstance(arguments := entry.get("args", []), list):
                return Launch(command=(program, *map(str, arguments)), env={k: str(v) for k, v in env.items()})
    return "it needs a url, or a command with a list of args"
