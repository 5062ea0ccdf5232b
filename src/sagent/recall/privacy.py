"""Keeping what the owner said in private out of what others read."""

import re
from collections.abc import Callable, Iterable

from sagent.store import Store

_QUOTED_WORDS = 6
_TELLING_WORD = re.compile(r"(?=\S*\d)(?=\S*[^\W\d])\S{10,}")  # a password or a token, say
_SENTENCE = re.compile(r"(?<=[.!?])(?=\s)|(?<=[\n。])")


def quote_finder(
    store: Store, threads: Iterable[str], public: str = "", also: Iterable[str] = ()
) -> Callable[[str], bool]:
    """For what the owner has said lately, or has had remembered, and that has not been said in these threads too."""
    private = [m.text for m in store.messages.newest_from_owner(200) if m.is_private]
    private += [*also, *(note.text for note in store.notes.kept("instruction", "note"))]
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
    return {*runs, *(word.strip(".,;:!?\"'`()") for word in _TELLING_WORD.findall(text))}
