"""What the Router reads next: the messages that wait, with what code knows about them."""

import itertools
from collections.abc import Sequence
from datetime import datetime

from sagent.entries import Entry
from sagent.recall.similar import SimilarTasks
from sagent.records.messages import Message
from sagent.router import notes
from sagent.store import Store
from sagent.text import ago, counted, fitting, one_line

_CLEAR = "/clear"
_MOST_AT_ONCE, _MOST_SIMILAR = 600, 3
_STALE_SECONDS = 10


class Reading:
    def __init__(self, store: Store) -> None:
        self._store, self._similar = store, SimilarTasks(store)

    def take(self, window: int, entries: Sequence[Entry]) -> str:
        """As many as there is room for. The others stay pending, and the Router is told of them."""
        store = self._store
        if store.relaying.is_sorting():
            return ""
        backlog = store.mark("catching up")
        waiting = list(
            itertools.takewhile(lambda m: not is_clear(m), store.messages.unanswered("pending", _MOST_AT_ONCE))
        )
        described = [notes.describe_message(store, message, window) for message in waiting[:1]]
        room = window * 2 // 5 if backlog else window // 5
        described += fitting((notes.describe_message(store, message, window) for message in waiting[1:]), room)
        if not (batch := waiting[: len(described)]):
            return ""
        for message in batch:
            store.messages.mark(message.id, status="read")
        similar = self._similar.to(" ".join(message.text[:500] for message in batch), _MOST_SIMILAR)
        if any(message.is_shared for message in batch):
            similar = [task for task in similar if task.member or task.is_shared]
        firsts = {message.thread: message for message in reversed(batch)}.values()
        changed = notes.describe_tasks(store, "task notes", store.tasks.take_unseen(notes.MOST_TASKS), window // 10)
        shown = [changed, *(entry.text for entry in reversed(entries))]
        parts = [
            changed,
            notes.take_feed_notes(store, window // 40),
            notes.take_passed_notes(store, window // 40),
            _unless_shown(notes.describe_tasks(store, "similar tasks", similar, window // 40), shown),
            *fitting((self._neighbours(message, entries) for message in firsts), window // 40),
            _away(backlog["since"], batch) if backlog else "",
            *described,
            self._digest(window // 20) if backlog else "",
        ]
        return "\n\n".join(filter(None, parts))

    def _neighbours(self, message: Message, entries: Sequence[Entry]) -> str:
        """Only where the window does not hold them."""
        earlier = self._store.messages.before(message, 2)
        marks = [f"[{before.id}, " for before in earlier if before.sender != "sagent"]
        if any(mark in entry.text for entry in reversed(entries) for mark in marks):
            return ""
        return notes.describe_neighbours(self._store, message, earlier, self._store.mark("cleared") or 0)

    def _digest(self, tokens: int) -> str:
        """With the end of each thread, which is where a "never mind" would be."""
        lines = []
        for thread, count, first, last in self._store.messages.pending_by_thread():
            latest = [m for m in self._store.messages.latest_in(thread, min(count, 3)) if m.status == "pending"]
            ends = "".join(f"\n  {m.id}: {one_line(m.text, 100)}" for m in latest)
            lines.append(f"{thread}: {counted(count, 'message')}, {first} to {last}, ending with{ends}")
        heading = (
            "[still waiting: you are shown these next, and no task that you start runs until you have seen them all]"
        )
        return "\n".join([heading, *fitting(lines, tokens)]) if lines else ""


def is_clear(message: Message) -> bool:
    return message.is_private and message.text.strip().lower() == _CLEAR


def _unless_shown(tasks: str, shown: Sequence[str]) -> str:
    """Of a task that the window describes in the same words, only its id."""

    def is_shown(line: str) -> bool:
        return line.startswith("t") and any(line in text for text in shown)

    return "\n".join(f"{line.split()[0]}, as above" if is_shown(line) else line for line in tasks.split("\n"))


def _away(since: str, batch: Sequence[Message]) -> str:
    """One message that has only just been sent is no catching up."""
    relayed = [message for message in batch if message.via]
    ages = [(datetime.now().astimezone() - datetime.fromisoformat(message.at)).total_seconds() for message in relayed]
    if len(ages) < 2 and max(ages, default=0) < _STALE_SECONDS:
        return ""
    today = datetime.now().astimezone().strftime("%a %Y-%m-%d %H:%M")
    advice = "Read all of these before you act, and do only what still stands"
    return f"[catching up, {today}: you were away for {ago(since)}. {advice}]"
