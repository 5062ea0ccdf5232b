"""Turning records into styled text. Outside text only ever enters a `Text` as literal characters.

Colours go by the terminal's names, which `palette` gives values for the light and the dark theme.
"""

from collections.abc import Sequence

from rich.color import parse_rgb_hex
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from sagent.plain import lines, watching
from sagent.protocol import Json
from sagent.text import INDENT, listed, one_line, printable
from sagent.tui.board import Board
from sagent.tui.moves import Move, is_in_review

_STATES = {
    "queued": ("·", "dim"),
    "working": ("●", "blue"),
    "waiting": ("?", "yellow"),
    "ready": ("✓", "green"),
    "unproven": ("!", "yellow"),
    "failed": ("✗", "red"),
    "stopped": ("■", "dim"),
    "merged": ("✓", "dim"),
    "done": ("✓", "dim"),
    "dropped": ("-", "dim"),
}
_ROOMY = 115  # columns; in fewer, what a task is doing and how it ended share one
_VERDICTS = {"passed": "green", "failed": "red", "unchecked": "yellow"}
_WATCHER_STATES = {"failing": "red", "held": "yellow", "on": "green", "auto": "green", "observe": "blue"}
_KINDS = {"question": "? asks", "approval": "? allow", "notice": "! notice"}
_LEADS = {
    "Passed": "green",
    "Reproduced": "green",
    "Failed": "red",
    "Reviewer": "yellow",
    "Conflicts": "yellow",
    "Tests or their": "yellow",
    "This work is unchecked": "yellow",
    "    ": "dim",
}


def palette(dark: bool) -> TerminalTheme:
    # Black, red, green, yellow, blue, magenta, cyan and white, each readable on its background.
    on_dark, on_light = (
        "484f58 ff7b72 56d364 e3b341 79b8ff d2a8ff 56d4dd e0e0e0",
        "24292f c4202c 116329 8a5a00 0550ae 7a3ec8 0a6770 6e7781",
    )
    colours = [parse_rgb_hex(colour) for colour in (on_dark if dark else on_light).split()]
    night, day = (18, 18, 18), (224, 224, 224)
    return TerminalTheme(night if dark else day, day if dark else night, [*colours], [*colours])


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text).expandtabs(4), style)


def cell(text: Text | str, width: int, style: str = "") -> Text:
    fitted = plain(one_line(text, width * 2), style) if isinstance(text, str) else text.copy()
    fitted.truncate(width, overflow="ellipsis", pad=True)
    return fitted


def state(name: str) -> Text:
    mark, style = _STATES[name]
    return Text(f"{mark} {name}", style)


def cost(task: Json) -> str:
    if task["usd"] is not None:
        return f"${task['usd']:.2f}"
    tokens = task["tokens"]
    return f"{tokens / 1e6:.1f}M tok" if tokens >= 1e6 else f"{tokens / 1000:.0f}k tok" if tokens >= 500 else "-"


def doing(task: Json) -> str:
    machine = task["machine"] if task["state"] == "working" else ""
    pull = f"in review, #{task['pull']['number']}" if is_in_review(task) else ""
    conflicts = f"conflicts: {', '.join(task['conflicts'])}" if task["conflicts"] else ""
    earlier = task["after"] if task["state"] == "waiting" else None
    awaited = ", ".join(task["waits"]) or earlier or task["awaits_machine"]
    return " · ".join(filter(None, [machine, pull, conflicts, f"waits on {awaited}" if awaited else task["doing"]]))


def _column_widths(width: int) -> dict[str, int]:
    """A narrow screen gives up the columns that matter least."""
    if width >= _ROOMY:
        fixed = {"id": 4, "state": 10, "repo": 12, "age": 3, "lines": 9, "check": 9, "cost": 8}
    else:
        fixed = {"id": 4, "state": 10, "repo": 8, "age": 3, "evidence": 15, "cost": 5}
    free = max(width - sum(size + 1 for size in fixed.values()) - 1, 8)
    title = free * 3 // 5
    return fixed | ({"title": title, "doing": free - title - 1} if width >= _ROOMY else {"title": free})


def task_row(task: Json | None, width: int) -> Text:
    """With no task, the heading."""
    widths = _column_widths(width)
    order = ("id", "state", "title", "repo", "doing", "age", "lines", "check", "evidence", "cost")
    if task is None:
        values: dict[str, Text | str] = {name: name.replace("evidence", "now") for name in order}
    else:
        verdict = Text(lines.verdict(task), _VERDICTS.get(lines.verdict(task), "dim"))
        result = Text.assemble(verdict, " ", (lines.size(task), "dim")) if task["commit"] else ""
        values = {
            "id": task["id"],
            "state": state(task["state"]),
            "title": plain(task["title"], "dim" if _STATES[task["state"]][1] == "dim" else ""),
            "repo": task["repo_name"] or "-",
            "doing": doing(task),
            "age": lines.age(task["created"]),
            "lines": lines.size(task),
            "check": verdict,
            "evidence": doing(task) or result,
            "cost": cost(task) if width >= _ROOMY else cost(task).removesuffix(" tok"),
        }
    return Text.assemble((" ", "dim")).join(
        [Text(), *(cell(values[name], widths[name], "dim") for name in order if name in widths)]
    )


def feed_row(item: Json, task: Json | None, width: int) -> Text:
    if item["kind"] == "result" and task:
        label, verdict = state(task["state"]), lines.verdict(task)
        what = Text.assemble(plain(task["title"]), ("  " + one_line(printable(task["summary"] or ""), 200), "dim"))
        what = Text.assemble((f"{verdict}  ", "yellow"), what) if verdict == "unchecked" else what
    else:
        label = Text(
            "? confirm" if item["proposal"] or item["action"] else _KINDS.get(item["kind"], "result"), "yellow"
        )
        what = plain(one_line(item["text"], 300))
    return Text(" ").join([Text(), cell(item["task"] or "", 4, "dim"), cell(label, 10), cell(what, max(width - 18, 1))])


def watcher_row(view: Json, width: int) -> Text:
    style = _WATCHER_STATES.get(view["state"], "dim")
    when = view["when"] if view["kind"] == "schedule" else f"monitors {view['source']}"
    upcoming = f"next {watching.moment(view['next'][0])}" if view.get("next") and width >= _ROOMY else ""
    sizes = (16, 8, 24, 29 if width >= _ROOMY else 0)
    parts = [cell(view["name"], sizes[0]), cell(view["state"], sizes[1], style), cell(when, sizes[2], "dim")]
    if width >= _ROOMY:
        parts.append(cell(upcoming, sizes[3], "dim"))
    return Text(" ").join([Text(), *parts, cell(watching.latest(view), max(width - sum(sizes) - 6, 1), "dim")])


def result_lines(text: str) -> list[Text]:
    """A result, less its heading. Only the daemon's own lines are coloured, and none of those is indented."""
    return [
        plain(line.removeprefix(INDENT), next((style for lead, style in _LEADS.items() if line.startswith(lead)), ""))
        for line in text.splitlines()[1:]
    ]


def hints(pairs: Sequence[tuple[str, str, str]]) -> Text:
    """Keys with their labels, each of which can be clicked for its action."""
    parts = []
    for key, label, action in pairs:
        part = Text.assemble((key, "bold cyan"), f" {label}".replace(" ", "\N{NO-BREAK SPACE}"))
        part.stylize(Style(meta={"action": action}))
        parts.append(part)
    return Text("  ").join(parts)


def move_hints(subject: str, moves: Sequence[Move]) -> list[tuple[str, str, str]]:
    return [(move.key, move.label, f"app.move('{subject}', '{move.key}', '{move.id}')") for move in moves]


def health(board: Board) -> Text:
    if board.trouble:
        return plain(f"✗ {board.trouble} Waiting for it.", "bold red")
    counts = board.counts()
    parts = [Text(lines.needs_you(len(board.feed)), "bold yellow")] if board.feed else []
    if board.is_paused:
        parts.append(Text("PAUSED", "bold red"))
    parts += [Text(f"{counts[name]} {name}", _STATES[name][1]) for name in ("working", "queued") if counts[name]]
    return Text.assemble((" · ", "dim")).join(parts) if parts else Text("all is quiet", "dim")


def relay(board: Board) -> Text:
    if not (link := board.relay):
        return Text()
    if link["connected"]:
        return Text(f"  relay heard {link['last_heard'][11:19]}", "dim")
    return Text(f"  relay down, {lines.last_heard(link)}", "yellow")


def channels(board: Board) -> Text:
    """Only those that are in trouble."""
    troubled = [channel["name"] for channel in board.channels if channel["trouble"]]
    return plain(f"  {listed(troubled, 2)} down" if troubled else "", "yellow")


def machines(board: Board) -> Text:
    """Each one's load and tasks."""
    line = Text(" machines", "dim")
    for machine in board.machines:
        tasks = [
            t for t in board.tasks.values() if t["machine"] == machine["name"] and t["state"] in ("working", "waiting")
        ]
        load = f"{sum(task['state'] == 'working' for task in tasks)}/{machine['slots']}"
        said = f"{machine['name']} {load if machine['connected'] else lines.machine_state(machine)}"
        line.append(plain(f"  {said}", "not dim" if machine["connected"] else "not dim yellow"))
        if tasks:
            line.append(f" ({listed([task['id'] for task in tasks], 3)})")
    return line
