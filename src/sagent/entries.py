"""The entries of a transcript, in no provider's shape."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Said:
    """Input for the model. One that opens a window stands in for every entry before it."""

    text: str
    opens_window: bool = False
    facts: tuple[str, ...] = ()  # the parts of the text that hold until others under the same first line are told
    rewinds_to: int | None = None  # the window is as it was at that position, and then this
    summary: str = ""  # the part that sums up earlier windows
    kind: Literal["said"] = "said"


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    arguments: str
    opaque: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Usage:
    input: int = 0
    cached: int = 0
    output: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    calls: tuple[Call, ...] = ()
    usage: Usage = Usage()
    cut_short: bool = False
    endpoint: str = ""
    model: str = ""
    opaque: dict[str, Any] = field(default_factory=dict)  # reasoning that its provider wants back untouched
    kind: Literal["reply"] = "reply"


@dataclass(frozen=True, slots=True)
class Result:
    call: str
    text: str
    pictures: tuple[str, ...] = ()  # as data addresses
    kind: Literal["result"] = "result"


@dataclass(frozen=True, slots=True)
class Pictured:
    """What a tool has to say, and to show."""

    text: str
    pictures: tuple[str, ...] = ()


Entry = Said | Reply | Result
_SPEAKERS = {"said": "input", "reply": "you", "result": "result"}


def as_text(entry: Entry) -> str:
    if isinstance(entry, Reply):
        return "\n".join(filter(None, [entry.text, *(f"{call.name} {call.arguments}" for call in entry.calls)]))
    return entry.text


def retold(entry: Entry) -> str:
    """An entry in a plain account of a transcript, less what a new window is told afresh."""
    if isinstance(entry, Said) and entry.opens_window:
        return ""
    text = as_text(entry)
    for fact in entry.facts if isinstance(entry, Said) else ():
        text = text.replace(fact, "")
    return f"[{_SPEAKERS[entry.kind]}] {text.strip()}"
