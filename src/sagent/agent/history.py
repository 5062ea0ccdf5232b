"""The window of a transcript that the model sees."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from itertools import takewhile
from typing import Protocol

from sagent.entries import Entry, Reply, Result, Said, as_text
from sagent.text import clip

CHARACTERS_A_TOKEN = 3  # on the safe side for code and JSON
INTERRUPTED = (
    "Interrupted: this call may have run fully, partly or not at all, and its processes have ended. "
    "Check what happened before you repeat it."
)
_RETOLD_ENTRY = 2000
_SPEAKERS = {"said": "input", "reply": "you", "result": "result"}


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

    def tokens(self) -> int:
        """The provider's last count, and an estimate of what came since."""
        estimate = 0
        for entry in reversed(self.entries):
            if isinstance(entry, Reply) and entry.usage.input:
                return estimate + entry.usage.input + entry.usage.output
            estimate += len(as_text(entry).encode()) // CHARACTERS_A_TOKEN
        return estimate

    def compact(self, preface: str, tokens: int, leave_out: int = 0) -> None:
        """Open a new window: the preface, then as many of the latest entries as fit, less the last `leave_out`.

        They are retold as plain text, so no call is parted from its result and no reasoning from what it signed.
        Input that the model has not seen yet is carried over whole.
        """
        newest_first = self.entries[::-1][leave_out:]
        unseen = list(takewhile(lambda entry: isinstance(entry, Said) and not entry.opens_window, newest_first))
        room, retold = tokens * CHARACTERS_A_TOKEN, list[str]()
        for entry in newest_first[len(unseen) :]:
            told = clip(as_text(entry), max(room, _RETOLD_ENTRY) if not retold else _RETOLD_ENTRY)
            room -= len(told.encode())
            if retold and (room < 0 or (isinstance(entry, Said) and entry.opens_window)):
                break
            retold.append(f"[{_SPEAKERS[entry.kind]}] {told}")
        latest = "\n\n".join(["Earlier steps no longer fit. The latest were:", *reversed(retold)])
        window = [Said(f"{preface}\n\n{latest}".strip(), opens_window=True), *reversed(unseen)]
        self.record(window.copy)
        self.entries = window
