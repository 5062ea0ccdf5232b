"""Making any text safe to store, send and show."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

INDENT = "  "
BYTES_A_TOKEN = 3  # on the safe side for code and JSON
_PAGE_BYTES = 6000
_UNITS = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
_UNENCODABLE = re.compile("[\0\ud800-\udfff]")
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
# Controls and direction overrides. With ESC itself gone, half a sequence is as harmless as a whole one.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def storable(text: str) -> str:
    """Text that SQLite, UTF-8 and every provider accept."""
    return _UNENCODABLE.sub("\ufffd", text)


def storable_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): storable_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable_json(item) for item in value]
    return storable(value) if isinstance(value, str) else value


def without_escapes(text: str) -> str:
    return _ESCAPE_SEQUENCE.sub("", text)


def readable_output(text: str) -> str:
    """What a command printed, without its colours. Of a progress bar that redraws its line, the last state."""
    text = without_escapes(text).replace("\r\n", "\n")
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return storable(text).rstrip()


def printable(text: str) -> str:
    """Text that cannot control a terminal. Nothing is dropped: a sequence could hide code in a diff."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def clip(text: str, limit: int, whole: str = "") -> str:
    """The head and tail of a long text, saying how much lies between, and where the `whole` is."""
    if len(text) <= limit:
        return text
    half = limit // 2
    gap = f"{len(text) - 2 * half:,} of {len(text):,} characters left out{'; ' if whole else ''}{whole}"
    return f"{text[:half]}\n[… {gap} …]\n{text[len(text) - half :]}"


def tokens_in(text: str) -> int:
    return len(text.encode()) // BYTES_A_TOKEN


def fit(text: str, tokens: int, whole: str = "") -> str:
    """As `clip`, for a room in tokens: a character of Chinese takes three times that of a Latin one."""
    return clip(text, len(text) * tokens // size, whole) if (size := tokens_in(text)) > tokens else text


def fitting(texts: Iterable[str], tokens: int) -> list[str]:
    """As many of the first as there is room for."""
    taken = []
    for text in texts:
        if (tokens := tokens - tokens_in(text) - 1) < 0:
            break
        taken.append(text)
    return taken


def paged(text: str) -> Iterator[str]:
    """Parts of about 2,000 tokens, which end with a line, or else a word, where they can."""
    start = 0
    while start < len(text):
        page = text[start : start + _PAGE_BYTES].encode()[:_PAGE_BYTES].decode(errors="ignore")
        if start + len(page) < len(text):
            half = len(page) // 2
            page = page[: page.rfind("\n", half) + 1 or page.rfind(" ", half) + 1 or len(page)]
        yield page
        start += len(page)


def one_line(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: list[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def in_bytes(size: int) -> str:
    if size < 2**20:
        return f"{size / 2**10:.0f} KB"
    return f"{size / 2**30:.1f} GB" if size >= 2**30 else f"{size / 2**20:.1f} MB"


def in_dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.01 or not usd else f"${usd:.4f}"


def ago(time: str) -> str:
    """How long since an ISO time, in its largest unit."""
    seconds = (datetime.now().astimezone() - datetime.fromisoformat(time)).total_seconds()
    return next((f"{seconds // size:.0f}{unit}" for size, unit in _UNITS if seconds >= size), "0s")


def shared_start(texts: Sequence[str]) -> str:
    first, last = min(texts), max(texts)  # what these two share, all between them do
    differences = (at for at, letter in enumerate(first) if letter != last[at])
    return first[: next(differences, len(first))]
