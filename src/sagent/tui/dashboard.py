"""The dashboard. From the top it answers: what needs me, is all well, what happened to this task."""

import time
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.widgets import Input

from sagent.plain import usage
from sagent.protocol import Json
from sagent.tui import looks
from sagent.tui.base import LiveScreen
from sagent.tui.detail_pane import TABS, DetailPane
from sagent.tui.moves import Move, moves_for
from sagent.tui.widgets import Line, Rows

_AGEING_SECONDS = 20
_SETTLING_SECONDS = 0.8


class Dashboard(LiveScreen):
    AUTO_FOCUS = ""
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (200, "wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number), f"tab('{tab}')") for number, tab in enumerate(TABS, start=1)),
        Binding("slash", "filter"),
        Binding("escape", "back"),
        Binding("question_mark", "app.help"),
        Binding("P", "app.pause"),
        Binding("q", "app.quit"),
    ]

    def compose(self) -> ComposeResult:
        board = self.host.board
        self.feed = Rows(
            lambda item, width: looks.feed_row(item, board.tasks.get(item["task"]), width),
            "Nothing needs you.",
            id="feed",
        )
        self.list = Rows(looks.task_row, id="tasks")
        self.watching = Rows(looks.watcher_row, id="watching")
        self.detail, self.filter = DetailPane(self.host), Input(placeholder="Filter by any words", compact=True)
        self.feed.moved = self.list.moved = self.watching.moved = self._on_moved
        self._source, self._came_from_chat, self._deaf_until = self.list, False, 0.0
        yield Line(id="banner")
        yield Line(id="status")
        yield Line(id="machines")
        with Container(id="panes"):
            with Vertical(id="lists"):
                yield Line(id="feed-title", classes="title")
                yield self.feed
                yield Line(id="tasks-title", classes="title")
                yield self.list
                yield self.filter
                yield Line(id="watching-title", classes="title")
                yield self.watching
            with Vertical(id="detail"):
                yield Line(id="detail-title", classes="title")
                yield self.detail
        yield Line(id="keys")

    def on_mount(self) -> None:
        self.filter.display, self.filter.cursor_blink = False, False
        self.set_interval(_AGEING_SECONDS, self._age)
        self._fill()
        (self.feed if self.feed.items else self.list).focus()

    def on_screen_resume(self) -> None:
        self.feed.redraw()
        self._fill()
        self._select()

    def on_resize(self) -> None:
        self.call_after_refresh(self._fill)

    @property
    def subject(self) -> str:
        return str(self._source.current["id"]) if self._source.current else ""

    @property
    def _lists(self) -> tuple[Rows, ...]:
        return self.feed, self.list, self.watching

    @property
    def _moves(self) -> list[Move]:
        return moves_for(*self.host.board.subject(self.subject))

    def take(self, events: list[Json]) -> None:
        if self.is_current:
            shown = self.subject
            if any("number" in event or event["kind"] == "listed" for event in events):
                self.feed.redraw()  # its rows show their tasks too
            self._fill()
            if shown and shown != self.subject:  # its row has gone, and a key meant for it must not hit the next
                self._deaf_until = time.monotonic() + _SETTLING_SECONDS
                self.remove_class("zoomed")
            task, _ = self.host.board.subject(self.subject)
            touched = {event["record"]["id"] if "record" in event else event["kind"] for event in events}
            if self.subject != self.detail.subject or touched & {self.subject, task and task["id"], "connected"}:
                self._select()

    def open(self, task: str, from_chat: bool) -> None:
        """Show a task's diff on the whole screen."""
        self._came_from_chat = from_chat
        if self.host.board.subject(self.subject)[0] is not self.host.board.tasks[task]:
            self.filter.value, self._source = "", self.list
            self._fill()
            self.list.go_to(next(row for row, listed in enumerate(self.list.items) if listed["id"] == task))
        self.detail.point_at(self.subject, "diff")
        self._zoom()

    def on_screen_suspend(self) -> None:
        if self.app.current_mode != "dashboard":
            self._came_from_chat = False
            self.remove_class("zoomed")
            self._source.focus()

    def on_key(self, event: events.Key) -> None:
        if self.focused is self.filter:
            return
        is_settling = time.monotonic() < self._deaf_until
        if is_settling and any(move.key == event.character for move in self._moves if move.method):
            self._deaf_until = time.monotonic() + _SETTLING_SECONDS  # a key that is held down stays harmless
        else:
            self.host.press(self.subject, event)

    def on_descendant_focus(self) -> None:
        self._source = next((rows for rows in self._lists if rows is self.focused), self._source)
        self._select()

    def _on_moved(self) -> None:
        if self.subject != self.detail.subject:
            self._select()

    @on(Rows.Chosen)
    def _zoom(self) -> None:
        self.add_class("zoomed")
        self.detail.focus()

    @on(Rows.Passed)
    def _on_passed(self, event: Rows.Passed) -> None:
        """The feed, the tasks and what watches are walked as one list."""
        lists = [rows for rows in self._lists if rows.can_focus]
        if self.focused not in lists:
            return
        place = lists.index(self._source) + (1 if event.downward else -1)
        if 0 <= place < len(lists):
            lists[place].focus()

    @on(Input.Changed)
    def _on_filter(self) -> None:
        self._fill()
        self.list.go_to(0)

    @on(Input.Submitted)
    def _on_filtered(self) -> None:
        self.list.focus()

    def action_filter(self) -> None:
        self.remove_class("zoomed")
        self._source, self.filter.display = self.list, True
        self.filter.focus()

    def action_tab(self, tab: str) -> None:
        self.detail.point_at(self.subject, tab)
        self._frame()

    def action_back(self) -> None:
        if self.filter.display and not self.has_class("zoomed"):
            self.filter.value, self.filter.display = "", False
        self.remove_class("zoomed")
        self._source.focus()
        if self._came_from_chat:
            self.app.call_later(self.app.run_action, "chat")

    def _age(self) -> None:
        self.list.redraw()
        self._frame()

    def _select(self) -> None:
        self.detail.point_at(self.subject)
        self._frame()

    def _fill(self) -> None:
        """The cursor stays with its row, wherever that has moved, so that a key never acts on another task."""
        board = self.host.board
        watchers = [board.watchers[id] for id in sorted(board.watchers)]
        for rows, items in zip(self._lists, (board.needs(), board.ordered(self.filter.value), watchers), strict=True):
            kept = rows.current and next(
                (row for row, item in enumerate(items) if item["id"] == rows.current["id"]), None
            )
            has_moved = kept is not None and kept != rows.cursor
            rows.fill(items, kept)
            if has_moved:
                self.call_after_refresh(rows.action_step, 0)
        self.list.empty = (
            "No task matches." if self.filter.value else "No tasks yet. Press ctrl+t, and ask for something."
        )
        height, is_wide = self.app.size.height, self.has_class("wide")
        self.feed.styles.height = feed_height = max(1, min(len(self.feed.items), height // 6))
        self.watching.styles.height = watching_height = min(len(watchers), max(1, height // 8))
        self.watching.display = self.query_one("#watching-title").display = bool(watchers)
        room = height * 2 // 3 - feed_height - watching_height - bool(watchers) - 4
        self.list.styles.height = "1fr" if is_wide else max(3, min(len(board.tasks) + 1, room))
        self.feed.can_focus, self.watching.can_focus = bool(self.feed.items), bool(watchers)
        if not self._source.can_focus:
            self._source = self.list
            self.remove_class("zoomed")
            self.list.focus()
        self._frame()

    def _frame(self) -> None:
        if not self.app.is_running:  # a last callback, as the screen is taken apart
            return
        for rows in self._lists:
            rows.set_class(rows is self._source, "source")
        board = self.host.board
        today, asides = board.today, self.host.opening["model"]
        if today["input"]:
            asides += f" · today {usage.spending(today)}, {today['cached'] / today['input']:.0%} cached"
        status = Text.assemble(
            ("sagent  ", "bold"),
            looks.health(board),
            looks.relay(board),
            looks.channels(board),
            looks.plain(f"  {asides}", "dim"),
        )
        self.query_one("#machines").display = bool(board.machines)
        self.query_one("#machines", Line).show(looks.machines(board))
        count = f" ({len(self.feed.items)})" if self.feed.items else ""
        self.query_one("#feed-title", Line).show(Text(f" needs you{count}", "dim"))
        self.query_one("#tasks-title", Line).show(looks.task_row(None, self.list.line_width))
        self.query_one("#watching-title", Line).show(Text(f" schedules and monitors ({len(board.watchers)})", "dim"))
        self.query_one("#detail-title", Line).show(self._detail_title())
        self.show_frame(status, self._keys())

    def _detail_title(self) -> Text:
        task, _ = self.host.board.subject(self.subject)
        if not task:
            return Text()
        title = Text(f" {task['id']:<4}", "bold")
        for number, tab in enumerate(TABS, start=1):
            look = Style.parse("reverse" if tab == self.detail.tab else "dim not bold")
            title.append(f" {number} {tab} ", look + Style(meta={"action": f"screen.tab('{tab}')"}))
        return title

    def _keys(self) -> Text:
        """As many of the moves as fit."""
        if self.has_class("zoomed") or self.filter.display:
            back = [("esc", "back", "screen.back")]
        else:
            back = [("/", "filter", "screen.filter"), ("^t", "chat", "app.chat")]
        keys, ending = looks.move_hints(self.subject, self._moves), [*back, ("?", "help", "app.help")]
        while keys and looks.hints([*keys, *ending]).cell_len > self.size.width - 2:
            keys.pop()
        return looks.hints([*keys, *ending])
