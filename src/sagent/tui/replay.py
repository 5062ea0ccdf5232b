"""Stepping through a task: what people saw on the left, and what the agent did on the right."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical

from sagent.protocol import Json
from sagent.text import clip
from sagent.tui import detail, looks
from sagent.tui.base import LiveScreen
from sagent.tui.widgets import Line, Rows

SIDES = {"people": "what people saw", "agent": "what the agent did"}
_KEYS = [("→", "next", "screen.step(1)"), ("←", "back", "screen.step(-1)"), ("end", "last", "screen.step(999999)")]
_KEYS += [("↑↓", "scroll", ""), ("q", "close", "app.close_replay")]
_EARLIER_STEP = 240  # characters; the current step is shown whole


def readable(step: Json) -> str:
    is_call = step["label"].startswith("calls ")
    return detail.describe_call("", step["text"])[1] if is_call else str(step["text"])


class Replay(LiveScreen):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,space,l", "step(1)", priority=True),
        Binding("left,h", "step(-1)", priority=True),
        Binding("home", "step(-999999)", priority=True),
        Binding("end", "step(999999)", priority=True),
        Binding("escape,q", "app.close_replay"),
    ]

    def __init__(self, story: Json) -> None:
        super().__init__()
        self._story, self._at = story, 0
        self._panes = {side: Rows(lambda row, width: detail.draw(row, width, True)) for side in SIDES}
        self._earlier: dict[tuple[int, int], list[detail.Row]] = {}

    def compose(self) -> ComposeResult:
        yield Line(id="banner")
        yield Line(id="status")
        with Horizontal():
            for side, heading in SIDES.items():
                with Vertical(id=side):
                    yield (title := Line(classes="title"))
                    yield self._panes[side]
                title.show(Text(f" {heading}", "dim"))
        yield Line(id="keys")

    def on_resize(self) -> None:
        self.call_after_refresh(self.action_step, 0)

    def action_step(self, by: int) -> None:
        steps = self._story["steps"]
        self._at = max(0, min(self._at + by, len(steps) - 1))
        heading = looks.plain(f"{self._story['id']} {self._story['title']}", "bold")
        self.show_frame(Text.assemble((f"step {self._at + 1} of {len(steps)}  ", "cyan"), heading), looks.hints(_KEYS))
        for side, pane in self._panes.items():
            blocks = [self._rows(n, pane.line_width) for n in range(self._at + 1) if steps[n]["side"] == side]
            pane.fill(rows := [row for block in blocks for row in block], len(rows) - len(blocks[-1]) if blocks else 0)
            pane.call_after_refresh(pane.scroll_to, y=pane.cursor, animate=False)
        self._panes[steps[self._at]["side"]].focus()

    def _rows(self, number: int, width: int) -> list[detail.Row]:
        is_current, step = number == self._at, self._story["steps"][number]
        if is_current or (number, width) not in self._earlier:
            text = readable(step) if is_current else clip(readable(step), _EARLIER_STEP)
            label = Text.assemble(
                (step["at"][11:19], "dim"), " ", looks.plain(step["label"], "bold cyan" if is_current else "bold")
            )
            body = detail.wrapped(looks.plain(text, "" if is_current else "dim"), width, 2) if text else ()
            rows = [detail.Row(label), *body]
            if is_current:
                return rows
            self._earlier[number, width] = rows
        return self._earlier[number, width]
