"""How a server is started: from a command line, or from a `.mcp.json`."""

import json
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sagent.errors import SagentError
from sagent.servers import Launch

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_TELLING_NAME = re.compile("token|key|secret|pass|auth|credential|cookie", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/@\s]*?:([^/@\s]+)@")


def read_file(path: Path) -> dict[str, Launch | str]:
    """Each of its servers; or why that one cannot be used."""
    try:
        content = json.loads(path.read_bytes())
        entries = content.get("mcpServers") or content["servers"]
        return {name: _entry(entry) for name, entry in entries.items()}
    except json.JSONDecodeError as error:
        raise SagentError(
            f"{path} is not JSON, at line {error.lineno}: {error.msg}.", "JSON has no comments or trailing commas."
        ) from None
    except (ValueError, KeyError, AttributeError):
        raise SagentError(f"{path} lists no servers.", 'They belong under "mcpServers".') from None


def shown(launch: Launch) -> str:
    """With the names of its variables and headers, and none of their values."""
    parts = [*(f"{name}=…" for name in launch.env), launch.url or shlex.join(launch.command)]
    return _LOGIN.sub("…@", " ".join([*parts, *(f"({name}: …)" for name in launch.headers)]))


def filled(launch: Launch, values: Mapping[str, str], left: Callable[[str], bool] = lambda _: False) -> Launch:
    """With each ${NAME} replaced, but for those that are `left` for later."""
    hidden = list(launch.hidden)

    def value_of(found: re.Match[str]) -> str:
        if left(name := found[1]):
            return found[0]
        if (value := values.get(name, found[2])) is None:
            raise SagentError(f"${name} is not set.", "Export it, or keep it with `sagent secret set`.")
        hidden.extend([value] * bool(_TELLING_NAME.search(name)))
        return value

    def fill(text: str) -> str:
        hidden.extend(_LOGIN.findall(text := _VARIABLE.sub(value_of, text)))
        return text

    env, headers = ({name: fill(value) for name, value in part.items()} for part in (launch.env, launch.headers))
    launch = replace(launch, command=tuple(map(fill, launch.command)), url=fill(launch.url), env=env, headers=headers)
    hidden += [value.rpartition(" ")[2] for name, value in (env | headers).items() if _TELLING_NAME.search(name)]
    return replace(launch, hidden=tuple(value for value in dict.fromkeys(hidden) if not _VARIABLE.search(value)))


def _entry(entry: Any) -> Launch | str:
    match entry:
        case {"disabled": True}:
            return "it is disabled"
        case {"type": "sse" | "ws"}:
            return "only stdio and Streamable HTTP are supported"
        case {"url": str(url)} if isinstance(headers := entry.get("headers", {}), dict):
            return Launch(url=url, headers={name: str(value) for name, value in headers.items()})
        case {"command": str(program)} if isinstance(env := entry.get("env", {}), dict):
            if isinstance(arguments := entry.get("args", []), list):
                return Launch(command=(program, *map(str, arguments)), env={k: str(v) for k, v in env.items()})
    return "it needs a url, or a command with a list of args"
