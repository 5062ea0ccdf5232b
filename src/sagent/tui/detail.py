"""The dashboard's third question: what happened to this task. Each tab is a list of lines."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from rich.cells import chop_cells
from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from sagent.protocol import Json
from sagent.text import counted, one_line, printable
from sagent.tui import looks

_CONSOLE = Console()
_BACKGROUNDS = {
    ("+", True): "on #12321f",
    ("-", True): "on #3d1a1e",
    ("+", False): "on #d6f5dc",
    ("-", False): "on #fcdcdc",
}


@dataclass(frozen=True, slots=True)
class Row:
    text: Text | str  # a line of a diff stays a string, and gets its colours only when it comes into view
    fold: str | None = None  # choosing the row opens or closes this
    file: str = ""
    sign: str = ""


def draw(row: Row, width: int, dark: bool) -> Text:
    if isinstance(row.text, Text):
        return Text.assemble(" ", row.text)
    syntax = _syntax(row.file.rpartition("/")[2], dark)
    code = syntax.highlight(row.text)
    code.rstrip()
    line = Text.assemble(
        " ", (row.sign, "green" if row.sign == "+" else "red"), " ", Text(code.plain, spans=code.spans)
    )
    line.truncate(width, pad=True)
    line.stylize(_BACKGROUNDS.get((row.sign, dark), ""))
    return line


def wrapped(text: Text, width: int, indent: int = 0, fold: str | None = None) -> Iterator[Row]:
    for line in text.wrap(_CONSOLE, max(width - indent - 1, 8), overflow="fold"):
        yield Row(Text.assemble(" " * indent, line), fold)


def result_rows(task: Json | None, item: Json | None, width: int, opened: set[str]) -> Iterator[Row]:
    """`task` is the whole view, with its result in words and its checks' output."""
    if item and item["kind"] != "result":
        yield from wrapped(
            looks.plain(item["text"], "" if item["kind"] in ("schedule", "monitor") else "yellow"), width
        )
        yield Row(Text())
    if task is None:
        return
    where = f"{task['repo_name']}, on {task['base'] or 'a detached HEAD'}" if task["repo"] else "no repository"
    yield from wrapped(Text.assemble(looks.state(task["state"]), "  ", looks.plain(task["title"], "bold")), width)
    yield from wrapped(
        looks.plain(" · ".join(filter(None, [where, looks.cost(task).strip("-"), looks.doing(task)])), "dim"), width
    )
    for line in looks.result_lines(task["text"]):
        yield from wrapped(line, width)
    for number, check in enumerate(filter(None, [*task["checks"], task["base_check"]])):
        label = f"Output on {check['commit'][:8]} of `{check['command']}`"
        yield from _folded(looks.plain(one_line(label, 200), "dim"), check["output"], f"check {number}", opened, width)


def transcript_rows(entry: Json, number: int, width: int, opened: set[str]) -> Iterator[Row]:
    text, steering = entry["text"], entry["text"].partition("## Message from the person\n")[2]
    if entry["kind"] == "reply":
        if text.strip():
            yield from wrapped(looks.plain(text), width)
        for position, call in enumerate(entry["calls"]):
            head, whole = describe_call(call["name"], call["arguments"])
            label = Text.assemble((call["name"], "bold blue"), " ", looks.plain(one_line(head, 300)))
            yield from _folded(label, whole, f"{number}.{position}", opened, width, shown=head)
    elif steering:
        yield from wrapped(Text.assemble(("you ", "bold cyan"), looks.plain(steering[:2000])), width)
    else:
        lines = text.strip().splitlines() or [""]
        heading = next((line for line in lines if entry["kind"] == "said" and line.startswith("# Task: ")), lines[0])
        gist = lines[-1] if lines[-1].startswith("[") else heading
        is_bad = gist.startswith(("Error:", "[exit")) and gist != "[exit 0]"
        label = looks.plain(one_line(gist.lstrip("# "), 300), "red" if is_bad else "dim")
        yield from _folded(
            label, text, str(number), opened, width, indent=2 if entry["kind"] == "result" else 0, shown=gist
        )


def describe_call(name: str, arguments: str) -> tuple[str, str]:
    """A call's gist, and all of it, as a person would write them."""
    with suppress(ValueError, RecursionError):
        if isinstance(given := json.loads(arguments), dict) and given:
            values = [str(value) for value in given.values()]
            whole = values[0] if len(given) == 1 else "\n".join(f"{key}: {value}" for key, value in given.items())
            return " ".join(values[:2]) if name in ("job", "report") else values[0], whole
    return arguments, arguments


def diff_rows(patch: str, width: int, closed: set[str]) -> Iterator[Row]:
    text = base64.b64decode(patch).decode(errors="replace")
    for part in re.split(r"^diff --git ", text, flags=re.MULTILINE)[1:]:
        header, mark, body = part.partition("\n@@")
        file = _file_in(header)
        facts = re.findall(r"^(new file|deleted file|rename from .*|new mode .*|GIT binary)", header, re.MULTILINE)
        added, removed = body.count("\n+"), body.count("\n-")
        size = f"  +{added} -{removed}  {', '.join(facts).replace('GIT ', '')}"
        yield Row(Text.assemble("▸ " if file in closed else "▾ ", (file, "bold"), looks.plain(size, "dim")), file)
        if file in closed:
            continue
        for line in printable(mark[1:] + body).expandtabs(4).split("\n")[:-1]:
            if line.startswith("@@"):
                yield Row(Text(line, "dim cyan"))
            else:  # a long line is folded, never cut: the person is about to merge it
                code = line[1:]
                for piece in [code] if code.isascii() and len(code) <= width - 3 else chop_cells(code, width - 3):
                    yield Row(piece, None, file, line[:1] or " ")


def _file_in(header: str) -> str:
    """Its new name; or if it was deleted, its old one."""
    named = re.search(r"^rename to (.*)|^\+\+\+ \"?b/(.*)|^--- \"?a/(.*)(?=\n\+\+\+ /dev/null)", header, re.MULTILINE)
    name = next(filter(None, named.groups())) if named else header.partition("\n")[0].rpartition(" b/")[2]
    return printable(name).strip('"\t')


def _folded(
    label: Text, whole: str, key: str, opened: set[str], width: int, indent: int = 0, shown: str = ""
) -> Iterator[Row]:
    has_more = bool(whole.strip()) and (
        whole.strip() != shown.strip() or "\n" in shown or label.cell_len > width - indent - 3
    )
    size = f"  {counted(whole.count(chr(10)) + 1, 'line')}" if has_more and "\n" in whole else ""
    mark = ("▾ " if key in opened else "▸ ") if has_more else "  "
    label.truncate(width - indent - len(size) - 3, overflow="ellipsis")
    yield Row(Text.assemble(" " * indent, (mark, "dim"), label, (size, "dim")), key if has_more else None)
    if has_more and key in opened:
        yield from wrapped(looks.plain(whole), width, indent + 4, key)


@lru_cache(maxsize=64)
def _syntax(name: str, dark: bool) -> Syntax:
    return Syntax("", Syntax.guess_lexer(name), theme="ansi_dark" if dark else "ansi_light")
