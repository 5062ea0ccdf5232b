"""What needs the person, and the events by which clients follow changes."""

from dataclasses import dataclass, field
from typing import Literal

from sagent.records.times import now


@dataclass(frozen=True, slots=True)
class Proposal:
    words: tuple[str, ...]  # after `sagent`
    folder: str


@dataclass(frozen=True, slots=True)
class Action:
    """What an approval is bound to."""

    kind: Literal[
        "outside", "send", "retry", "hand back", "go on", "steer", "start", "rounds", "let in", "call", "agent"
    ]
    subject: str  # the command; the request's first line; what went wrong
    key: str = ""  # a request's digest; a letter's key
    rules: tuple[str, ...] = ()  # the grants that "always" would give
    words: str = ""  # a member's, which wait for this


@dataclass(frozen=True, slots=True, kw_only=True)
class FeedItem:
    id: str = ""
    kind: Literal["result", "question", "approval", "notice"]
    text: str
    task: str | None = None
    repo: str | None = None
    host: str | None = None
    cap: Literal["day", "task"] | None = None  # the one that approving it raises
    proposal: Proposal | None = None
    action: Action | None = None
    schedule: str | None = None
    at: str = field(default_factory=now)
    answer: str | None = None  # how it was closed; None while it is open


@dataclass(frozen=True, slots=True)
class Event:
    number: int
    kind: Literal["message", "task", "feed"]
    subject: str
    change: str
    at: str
