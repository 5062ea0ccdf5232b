"""Text on its way to or from a channel."""

import re
from collections.abc import Callable

JOINER = "\N{WORD JOINER}"  # unseen, and enough to keep an @ from pinging
MOST_WORDS = 100

_FENCE = re.compile(r" {0,3}(`{3,})([^`\n]*)$")
_BLOCK = r"^ {0,3}```[^`\n]*\n(?s:.*?)^ {0,3}```+[ \t]*$"
_CODE = re.compile(rf"({_BLOCK}|(?<![`\\])`[^`\n]+`(?!`))", re.MULTILINE)
_BLOCKS = re.compile(f"({_BLOCK})", re.MULTILINE)
# Where words have no spaces between them, two characters are about one.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\s\u3040-\u30ff\u3400-\u9fff]+")


def outside_code(markdown: str, change: Callable[[str], str]) -> str:
    return "".join(part if place % 2 else change(part) for place, part in enumerate(_CODE.split(markdown)))


def names(text: str, account: str) -> bool:
    """Whether it mentions the account itself, and not in code or in a quotation."""
    prose = " ".join(_CODE.split(re.sub(r"(?m)^\s*>.*", "", text))[::2])
    return bool(re.search(rf"(?<![\w/])@{JOINER}?{re.escape(account)}(?![\w/-]|\.\w)", prose, re.IGNORECASE))


def count_words(markdown: str) -> int:
    """Blocks of code are not counted."""
    return sum(len(_WORD.findall(prose)) for prose in _BLOCKS.split(markdown)[::2])


def shortened(markdown: str, most: int) -> str:
    parts = _BLOCKS.split(markdown)
    for place in range(0, len(parts), 2):
        words = list(_WORD.finditer(parts[place]))
        if len(words) > most:
            return ("".join(parts[:place]) + parts[place][: words[max(most, 0)].start()]).rstrip() + "…"
        most -= len(words)
    return markdown


def split(text: str, longest: int) -> list[str]:
    """At line ends where it can. A block of code is closed at the end of a part, and opened again in the next."""
    room = longest // 2
    parts, part, fence = [], "", None
    for line in text.splitlines(keepends=True):
        for piece in re.findall(rf"(?s).{{1,{room}}}\Z|.{{{room // 2},{room - 1}}} |.{{1,{room}}}", line):
            closing = f"\n{fence[1]}" if fence else ""
            marker = _FENCE.match(piece.rstrip()) if piece == line and len(line) < room // 4 else None
            is_closing = bool(fence and marker and not marker[2] and len(marker[1]) >= len(fence[1]))
            opened = None if is_closing else fence or marker
            if len(part + piece) + (len(opened[1]) + 1 if opened else 0) > longest:
                parts.append(part.removesuffix("\n") + closing)
                part = f"{fence[0]}\n" if fence else ""
            part, fence = part + piece, opened
    return [each.rstrip() for each in (*parts, part) if each.strip()]
