"""Notes, and the long texts that are recalled by id."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sagent.paths import fingerprint
from sagent.records.times import now


@dataclass(frozen=True, slots=True)
class Spill:
    id: str
    kind: Literal["output", "report", "diff"]
    task: str
    title: str
    size: int
    at: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Note:
    """An instruction is in the owner's own words, a note in the Router's, and a finding in a Worker's."""

    id: str = ""
    kind: Literal["instruction", "note", "finding"]
    text: str
    repo: str | None  # None: everywhere
    source: str | None  # a message or a task; None when it was typed with `sagent memory`
    at: str = field(default_factory=now)

    @property
    def owner(self) -> str:
        return notes_of(self.repo)


def notes_of(repo: str | None) -> str:
    return f"notes{fingerprint(Path(repo)) if repo else ''}"
