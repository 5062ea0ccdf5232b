"""The parts that every screen uses."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Static


class Line(Static):
    """Styled text that is never read as markup, and whose hints can be clicked."""

    def __init__(self, **options: Any) -> None:
        super().__init__(markup=False, **options)
        self._text: Text | None = None

    def show(self, text: Text) -> None:
        if text != self._text:
            self._text = text
            self.update(text, layout=not self.styles.height or self.styles.height.is_auto)

    async def on_click(self, event: events.Click) -> None:
        if action := event.style.meta.get("action"):
            event.stop()
            await self.run_action(action)


class Rows(ScrollView, can_focus=True):
    """A list of any length, of which only the rows in view are ever drawn."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)"),
        Binding("down,j", "step(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown,space", "page(1)"),
        Binding("home,g", "step(-999999999)"),
        Binding("end,G", "step(999999999)"),
        Binding("enter", "choose"),
    ]

    class Passed(Message):
        """A step beyond the first or the last row."""

        def __init__(self, downward: bool) -> None:
            super().__init__()
            self.downward = downward

    class Chosen(Message):
        pass

    def __init__(self, draw: Callable[[Any, int], Text], empty: str = "", **options: Any) -> None:
        super().__init__(**options)
        self._draw, self.empty = draw, empty
        self.items: Sequence[Any] = ()
        self.cursor = 0
        self.moved: Callable[[], None] = lambda: None  # not a message, so that what follows is drawn in the same frame
        self._drawn: LRUCache[tuple[int, int, bool], tuple[object, Strip]] = LRUCache(256)

    @property
    def current(self) -> Any:
        return self.items[self.cursor] if self.items else None

    @property
    def line_width(self) -> int:
        return max(self.size.width - 1, 10)  # the scroll bar's column is always kept

    def fill(self, items: Sequence[Any], cursor: int | None = None) -> None:
        before, old_cursor = self.items, self.cursor
        self.items = items
        self.cursor = max(0, min(self.cursor if cursor is None else cursor, len(items) - 1))
        if self.virtual_size.height != (height := max(len(items), 1)):
            self.virtual_size = Size(0, height)
        if len(before) != len(items) or old_cursor != self.cursor or not (items and self.size.height):
            self.refresh()
            return
        for row in range(self.scroll_offset.y, min(self.scroll_offset.y + self.size.height, len(items))):
            if before[row] is not items[row]:
                self.refresh_line(row)

    def go_to(self, row: int) -> None:
        self.refresh_line(self.cursor)
        self.cursor = max(0, min(row, len(self.items) - 1))
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, force=True, immediate=True)
        self.refresh_line(self.cursor)
        self.moved()

    def action_step(self, rows: int) -> None:
        if abs(rows) == 1 and not 0 <= self.cursor + rows < len(self.items):
            self.post_message(self.Passed(rows > 0))
        self.go_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.scroll_relative(y=pages * self.size.height, animate=False, immediate=True)
        self.go_to(self.cursor + pages * self.size.height)

    def action_choose(self) -> None:
        if self.items:
            self.post_message(self.Chosen())

    def on_click(self, event: events.Click) -> None:
        if (place := event.get_content_offset(self)) and (row := place.y + self.scroll_offset.y) < len(self.items):
            again = row == self.cursor
            self.go_to(row)
            if again or self.has_class("one-click"):
                self.action_choose()

    def redraw(self) -> None:
        """Rows are drawn once for each item, so this is for when something else has changed their look."""
        self._drawn.clear()
        self.refresh()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._drawn.clear()

    def render_line(self, y: int) -> Strip:
        row = y + self.scroll_offset.y
        if row >= len(self.items):
            return self._strip(Text(f" {self.empty}" if row == 0 else "", "dim"), False)
        item = self.items[row]
        if (key := (id(item), self.size.width, row == self.cursor)) not in self._drawn:
            # The item is held with its row, so that its id cannot come to mean another.
            self._drawn[key] = item, self._strip(self._draw(item, self.line_width), row == self.cursor)
        return self._drawn[key][1]

    def _strip(self, text: Text, is_cursor: bool) -> Strip:
        style = self.rich_style + (self.get_component_rich_style("rows--cursor") if is_cursor else None)
        segments = Text.assemble(text, end="").render(self.app.console)
        return Strip(segments).simplify().apply_style(style).crop_extend(0, self.size.width, style)
