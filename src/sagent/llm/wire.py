"""What the two wire formats share."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Protocol

from sagent.entries import Call, Entry, Reply, Result

Json = dict[str, Any]
_MOST_TOKENS = 1 << 31  # more is no count, and could overflow the ledger


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True)
class Request:
    conversation: str
    prompt: str
    tools: Sequence[ToolSpec]
    entries: Sequence[Entry]
    longest: int = 4_000_000  # characters of the reply; no model's output limit comes near


class StreamError(Exception):
    """The stream itself reported a failure."""

    def __init__(self, body: object) -> None:
        self.body = body


class Assembler(Protocol):
    """Builds one reply from a stream's chunks."""

    size: int  # how much has arrived; keep-alives add nothing

    def add(self, chunk: Json) -> str:
        """Take a chunk, and return any new text for people to see."""

    def reply(self) -> Reply | None:
        """None if the stream ended before the reply did."""


def replayed_arguments(call: Call) -> str:
    """Providers refuse a history that holds broken JSON, even their own."""
    try:
        return call.arguments if isinstance(json.loads(call.arguments), dict) else "{}"
    except ValueError, RecursionError:
        return "{}"


def text_in(value: object) -> str:
    return value if isinstance(value, str) else ""


def object_in(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def objects_in(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def count_in(value: object) -> int:
    return value if isinstance(value, int) and 0 < value < _MOST_TOKENS else 0


def with_pictures(entries: Sequence[Entry]) -> Iterator[Entry | list[str]]:
    """A tool's message cannot hold one, so they follow the last result of their step."""
    for _, run in groupby(entries, lambda entry: isinstance(entry, Result)):
        step = list(run)
        yield from step
        if pictures := [picture for entry in step if isinstance(entry, Result) for picture in entry.pictures]:
            yield pictures


def without_pictures(request: Request, refused: Collection[Result]) -> Request:
    def blind(entry: Entry) -> Entry:
        if isinstance(entry, Result) and entry.pictures and entry in refused:
            return Result(entry.call, f"{entry.text}\n[The picture cannot be shown: your model refused it.]")
        return entry

    return replace(request, entries=list(map(blind, request.entries)))
