"""The window of a transcript that the model sees."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from itertools import takewhile
from typing import Protocol

from sagent.entries import Entry, Reply, Result, Said, as_text
from sagent.text import tokens_in

_TOKENS_AN_ENTRY, _TOKENS_A_PICTURE = 10, 1500
INTERRUPTED = (
    "Interrupted: this call may have run fully, partly or not at all, and its processes have ended. "
    "Check what happened before you repeat it."
)


class Journal(Protocol):
    name: str

    def transaction(self) -> AbstractContextManager[None]: ...
    def length(self) -> int: ...
    def append(self, entry: Entry) -> None: ...
    def window(self) -> list[Entry]: ...


class History:
    """Only ever appended to, so that each request extends the one before it until a compaction."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.entries = journal.window()

    def record(self, produce: Callable[[], Iterable[Entry]]) -> None:
        """Append entries, in one transaction with whatever producing them changes."""
        with self.journal.transaction():
            entries = list(produce())
            for entry in entries:
                self.journal.append(entry)
        self.entries += entries

    def repair(self) -> None:
        """Give a result to each call that was left without one."""
        answered = set()
        for entry in reversed(self.entries):
            if not isinstance(entry, Result):
                calls = entry.calls if isinstance(entry, Reply) else ()
                results = [Result(call.id, INTERRUPTED) for call in calls if call.id not in answered]
                return self.record(results.copy)
            answered.add(entry.call)
        return None

    @property
    def awaits_reply(self) -> bool:
        return bool(self.entries) and not isinstance(self.entries[-1], Reply)

    @property
    def unseen(self) -> list[Entry]:
        """The input at the end, which the model has not answered yet."""
        latest = takewhile(lambda entry: isinstance(entry, Said) and not entry.opens_window, reversed(self.entries))
        return list(latest)[::-1]

    @property
    def seen(self) -> list[Entry]:
        return self.entries[: len(self.entries) - len(self.unseen)]

    @property
    def summary(self) -> str:
        return self.entries[0].summary if self.entries and isinstance(self.entries[0], Said) else ""

    def untold(self, facts: Mapping[str, str]) -> list[str]:
        """Of these facts, by their headings, those that this window lacks or has out of date."""
        told = dict(f.split("\n", 1) for entry in self.entries if isinstance(entry, Said) for f in entry.facts)
        current = {heading: fact or "(none any more)" for heading, fact in facts.items() if fact or heading in told}
        return [f"{heading}\n{fact}" for heading, fact in current.items() if told.get(heading) != fact]

    def tokens(self, prompt_tokens: int) -> int:
        """The provider's last count, and an estimate of what came since."""
        estimate = 0
        for entry in reversed(self.entries):
            if isinstance(entry, Reply) and entry.usage.input:
                return estimate + entry.usage.input + entry.usage.output
            estimate += tokens_in(as_text(entry)) + _TOKENS_AN_ENTRY
            estimate += _TOKENS_A_PICTURE * len(entry.pictures) if isinstance(entry, Result) else 0
        return estimate + prompt_tokens

    def open_window(self, opening: Said) -> None:
        """Input that the model has not seen yet is carried over whole."""
        window = [opening, *self.unseen]
        self.record(lambda: window)
        self.entries = window
