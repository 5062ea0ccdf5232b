"""Replacing one span of a file. It works on bytes, so that nothing outside the span changes, in any encoding."""

import codecs
import difflib
import re
from collections.abc import Callable

from sagent.errors import SagentError

_NEWLINE = rb"(?:\r\n|\n|\r(?!\n))"
_LOOKALIKES = ("'‘’", '"“”', "-‐‑–—−", " \u00a0")  # noqa: RUF001
_MOST_LINES_SEARCHED = 20_000


def replace_span(content: bytes, old: str, new: str) -> tuple[bytes, int]:
    """The edited file, and the number of the line where the change starts."""
    if not old:
        raise SagentError("`old` is empty.", "Quote the text to replace, or use write for a whole file.")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content[:8000]:
        raise SagentError("The file is binary or UTF-16.", "Change it with a script through bash.")
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not new.isascii() and not _is_utf8(content):
        raise SagentError(
            "The file is not UTF-8, so only ASCII can be put in it.", "Use a script that knows its encoding."
        )
    start, end, reindent = _find(content, old)
    replacement = _rewrite(content, start, end, old, new, reindent)
    return content[:start] + replacement + content[end:], len(re.findall(_NEWLINE, content[:start])) + 1


def _find(content: bytes, old: str) -> tuple[int, int, Callable[[str], str]]:
    """Exactly; then ignoring trailing space; then indentation; then typographic punctuation."""
    for level in range(4 if old.strip() else 1):
        pattern = re.compile(_pattern(old, level))
        if first := pattern.search(content):
            # From just after its start, since two matches may overlap.
            if pattern.search(content, first.start() + len(first[0]) - len(first[0].lstrip()) + 1):
                raise SagentError("`old` matches in more than one place.", "Quote more of the lines round it.")
            return first.start(), first.end(), _reindenter(old, first[0]) if level >= 2 else str
    raise SagentError("`old` is not in the file.", _nearest(content, old))


def _pattern(old: str, level: int) -> bytes:
    lines, parts = old.split("\n"), []
    for number, line in enumerate(lines, start=1):
        last = number == len(lines)
        if last and not line:
            parts.append(b"")
        elif level == 0:
            parts.append(re.escape(line.encode()))
        else:
            text = line.strip(" \t") if level >= 2 else line.rstrip(" \t")
            line_start = rb"(?:(?<![^\r\n])|(?<=\A\xef\xbb\xbf))" if number == 1 else b""
            indent = line_start + rb"[ \t]*+" if level >= 2 else b""
            indent = b"" if number == 1 and line[:1] not in " \t" and len(lines) == 1 else indent
            body = b"".join(map(_lookalike, text)) if level == 3 else re.escape(text.encode())
            ending = (rb"[ \t]*+(?![^\r\n])" if line != line.rstrip(" \t") else b"") if last else rb"[ \t]*+"
            parts.append(indent + body + ending)
    return _NEWLINE.join(parts)


def _lookalike(character: str) -> bytes:
    group = next((group for group in _LOOKALIKES if character in group), character)
    return b"(?:" + b"|".join(re.escape(other.encode()) for other in group) + b")"


def _reindenter(old: str, found: bytes) -> Callable[[str], str]:
    """Gives a new line the indentation that the file has where `old` had the same."""
    pairs = zip(old.split("\n"), re.split(_NEWLINE, found), strict=True)
    real = {_indent(quoted): _indent(line.decode("latin-1")) for quoted, line in pairs if quoted.strip()}

    def reindent(line: str) -> str:
        known = max((indent for indent in real if line.startswith(indent)), key=len, default=None)
        return line if known is None or not line.strip() else real[known] + line[len(known) :]

    return reindent


def _rewrite(content: bytes, start: int, end: int, old: str, new: str, reindent: Callable[[str], str]) -> bytes:
    """Lines that `new` merely repeats keep their own bytes, and other lines end as their neighbours do."""
    pieces = re.split(b"(%s)" % _NEWLINE, content[start:end])
    texts, endings = pieces[::2], pieces[1::2]
    nearby = re.compile(_NEWLINE).search(content, end) or re.search(
        _NEWLINE, content[max(0, content.rfind(b"\n") - 1) :]
    )
    endings.append(endings[-1] if endings and not texts[-1] else nearby[0] if nearby else b"\n")
    new_lines, result = new.split("\n"), []
    for how, first, last, new_first, new_last in difflib.SequenceMatcher(
        None, old.split("\n"), new_lines
    ).get_opcodes():
        for offset, line in enumerate(new_lines[new_first:new_last]):
            neighbour = min(first + offset, max(first, last - 1), len(texts) - 1)
            result += [texts[neighbour] if how == "equal" else reindent(line).encode(), endings[neighbour]]
    return b"".join(result[:-1])


def _nearest(content: bytes, old: str) -> str:
    lines = content.decode(errors="replace").splitlines()[:_MOST_LINES_SEARCHED]
    quoted = old.split("\n")
    offset, anchor = max(enumerate(quoted), key=lambda pair: len(pair[1].strip()))
    stripped = [line.strip()[:200] for line in lines]
    close = difflib.get_close_matches(anchor.strip()[:200], stripped, n=1, cutoff=0.5)
    if not close:
        return "Nothing is close to it: read the file again."
    first = max(0, stripped.index(close[0]) - offset)
    passage = "\n".join(line[:400] for line in lines[first : first + min(len(quoted) + 1, 30)])
    return f"The nearest passage starts at line {first + 1}:\n{passage}"


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content
