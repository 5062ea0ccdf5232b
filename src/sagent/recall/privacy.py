"""Keeping what the owner said in private out of what others read."""

import re
from collections.abc import Callable, Iterable

from sagent.store import Store

_QUOTED_WORDS = 6
_TELLING_WORD = re.compile(r"(?=\S*\d)(?=\S*[^\W\d])\S{10,}")  # a password or a token, say
_ORDINARY = re.compile(r"^[^@]*(/|\d\.\d|\.[a-z]{1,4}\b)[^@]*$")  # a path, an address or a version
_SENTENCE = re.compile(r"(?<=[.!?])(?=\s)|(?<=[\n。])")


def said_in_private(store: Store, with_messages: bool) -> list[str]:
    """What the owner has had remembered; and for a window that may hold them, their latest messages."""
    messages = store.messages.newest_from_owner(200) if with_messages else []
    notes = store.notes.kept("instruction", "note")
    return [*(message.text for message in messages if message.is_private), *(note.text for note in notes)]


def private_results(store: Store) -> list[str]:
    tasks = (task for task in store.tasks.newest(200) if not (task.member or task.is_shared))
    return [f"{task.report.summary}\n{task.report.findings or ''}"[:2000] for task in tasks if task.report]


def quote_finder(store: Store, private: Iterable[str], threads: Iterable[str], public: str) -> Callable[[str], bool]:
    """For whatever of the private texts has not been said in these threads too."""
    heard = (m for thread in threads for m in store.messages.latest_in(thread, 50) if m.is_shared)
    known = _marks(" ".join([public, *(f"{message.text} {message.context}" for message in heard)]))
    secret = set[object]().union(*(_marks(words[:20_000]) for words in private)) - known
    return lambda text: not secret.isdisjoint(_marks(text))


def without_quotes(text: str, is_quote: Callable[[str], bool]) -> str:
    """Sentence by sentence; or all of it, where a quote runs across several."""
    kept = "".join(" […]" if is_quote(sentence) else sentence for sentence in _SENTENCE.split(text)).strip()
    return "[…]" if is_quote(kept) else kept


def _marks(text: str) -> set[object]:
    words = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.lower())
    runs = zip(*(words[start:] for start in range(_QUOTED_WORDS)), strict=False)
    return {*runs, *(word.strip(".,;:!?\"'`()") for word in _TELLING_WORD.findall(text) if not _ORDINARY.search(word))}
