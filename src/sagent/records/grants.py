"""What the owner has allowed, and the audit of what was done."""

from dataclasses import dataclass, field
from typing import Literal

from sagent.records.times import now


@dataclass(frozen=True, slots=True)
class Grant:
    repo: str | None  # None: every repository
    host: str
    port: int | None = None
    allowed: bool = True

    @property
    def target(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    def __str__(self) -> str:
        return f"{'reach' if self.allowed else 'do not reach'} {self.target}, in {self.repo or 'every repository'}"


_RULES = {
    "send": "send {} in any request",
    "publish": "open pull requests on {}",
    "steer": "let {} steer your tasks",
    "call": "call {} unasked",
    "agent": "let {}",
    "never": "never `{}`",
}


@dataclass(frozen=True, slots=True)
class Rule:
    repo: str | None
    kind: Literal["send", "publish", "steer", "call", "agent", "never"]
    subject: str

    def __str__(self) -> str:
        return f"{_RULES[self.kind].format(self.subject)}, in {self.repo or 'every repository'}"


@dataclass(frozen=True, slots=True)
class Secret:
    name: str
    repo: str | None
    hosts: tuple[str, ...]  # each with a port, or for any
    placeholder: str
    in_body: bool = False  # a body is what a host stores and shows, so the value goes there only by the owner's wish

    @property
    def vault_name(self) -> str:
        return f"secret {self.name} {self.repo or '*'}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Deed:
    """An effect or an approval, in the audit."""

    at: str = field(default_factory=now)
    kind: str
    what: str
    task: str | None
    asked_by: str
    allowed_by: str
    outcome: str  # "allowed" until it has been done
    key: str = ""
