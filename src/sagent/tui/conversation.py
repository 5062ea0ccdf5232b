"""The chat's scrolling part: messages, and one card for each task."""

from typing import Any

from markdown_it import MarkdownIt
from rich.console import Group, RenderableType
from rich.markdown import Heading, Markdown
from rich.text import Text
from textual.containers import VerticalScroll
from textual.message import Message
from textual.widget import Widget

from sagent.protocol import Json
from sagent.text import clip, printable
from sagent.tui import looks
from sagent.tui.board import Board
from sagent.tui.moves import moves_for
from sagent.tui.widgets import Line

_MOST_MOUNTED = 80
_LONGEST_SHOWN = 30_000
# HTML and escapes stay as they were written: `List<T>` must not vanish, nor `&#8238;` or `<http://%1B>` come alive.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(["entity", "autolink"])


class _Prose(Markdown):
    def __init__(self, text: str, dark: bool) -> None:
        super().__init__("", code_theme="ansi_dark" if dark else "ansi_light", hyperlinks=False)
        self.parsed = _PARSER.parse(printable(clip(text, _LONGEST_SHOWN)))


Heading.LEVEL_ALIGN["h1"] = "left"


class Said(Line):
    """A message. `number` is its event's, from which earlier ones can be fetched."""

    def __init__(self, message: Json, number: int | None = None) -> None:
        super().__init__(classes="failed" if message.get("failed") else message["sender"])
        self.message, self.number = message, number

    def on_mount(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        text = self.message["text"]
        if self.has_class("sagent"):
            self.update(_Prose(text, self.app.current_theme.dark))
        else:
            via = looks.plain(f"{self.message['via']}: " if self.message.get("via") else "", "bold dim")
            self.show(via + looks.plain(clip(text, 2000 if self.has_class("owner") or via else _LONGEST_SHOWN)))


class Card(Line, can_focus=True):
    """A task, or a notice that belongs to none."""

    def __init__(self, board: Board, subject: str, number: int | None = None) -> None:
        super().__init__()
        self.board, self.subject, self.number = board, subject, number
        self._drawn: object = None

    def on_mount(self) -> None:
        self.redraw()

    def on_focus(self) -> None:
        self.call_later(self.redraw)

    on_blur = on_focus

    def redraw(self) -> None:
        task, item = self.board.subject(self.subject)
        if (look := (task, item, self.has_focus, self.app.theme)) == self._drawn:
            return
        self._drawn, self.display = look, bool(task or item)
        self.set_classes([task["state"] if task else "waiting", *(["needs"] if item else [])])
        parts = [*self._heading(task, item), *self._body(task, item)]
        if moves := moves_for(task, item) if item or self.has_focus else []:
            keys = looks.hints(looks.move_hints(self.subject, moves if self.has_focus else moves[:3]))
            parts.append(keys if self.has_focus else Text.assemble(("tab, then  ", "dim"), keys))
        self.update(Group(*parts), layout=len(parts) > 1 or self.size.height != 1)

    def _heading(self, task: Json | None, item: Json | None) -> list[RenderableType]:
        if task is None:
            return []
        asides = [task["repo_name"] or "", "" if item else looks.doing(task)]
        title = looks.plain(f"{task['id']} {task['title']}", "bold" if item else "")
        heading = Text.assemble(
            looks.cell(looks.state(task["state"]), 11),
            title,
            looks.plain("  " + " · ".join(filter(None, asides)), "dim"),
        )
        heading.no_wrap, heading.overflow = True, "ellipsis"
        return [heading]

    def _body(self, task: Json | None, item: Json | None) -> list[RenderableType]:
        is_result = bool(task and item and item["kind"] == "result")
        body: list[RenderableType] = [*looks.result_lines(item["text"])] if task and item and is_result else []
        if task and task["state"] == "done" and task["summary"]:  # an answer, which stays once it has been read
            return [_Prose(task["summary"], self.app.current_theme.dark), *body[len(task["summary"].splitlines()) :]]
        return [looks.plain(item["text"])] if item and not is_result else body


class Conversation(VerticalScroll, can_focus=False):
    """Only a window of the conversation is mounted. It follows new output only while it is at the bottom."""

    class AtTop(Message):
        pass

    def __init__(self, board: Board, **options: Any) -> None:
        super().__init__(**options)
        self.board = board
        self.cards: dict[str, Card] = {}
        self.streaming: Said | None = None

    @property
    def oldest(self) -> int | None:
        return next((number for child in self.children if (number := getattr(child, "number", None))), None)

    def block_for(self, event: Json) -> Widget | None:
        record = event["record"]
        if event["kind"] == "message":
            return Said(record, event["number"]) if record["text"] else None
        self.board.learn([record])
        return None if record["id"] in self.cards else self.new_card(record["id"], event["number"])

    def new_card(self, subject: str, number: int | None = None) -> Card:
        card = self.cards[subject] = Card(self.board, subject, number)
        return card

    def add(self, block: Widget | None) -> None:
        if block:
            self.mount(block, before=self.streaming)
        if self.is_vertical_scroll_end and len(self.children) > _MOST_MOUNTED:
            surplus = [child for child in self.children[: -_MOST_MOUNTED // 2] if not child.has_focus]
            if isinstance(kept := self.screen.focused, Card):
                kept.number = None  # earlier pages must begin where the rest do
            self.cards = {subject: card for subject, card in self.cards.items() if card not in surplus}
            self.remove_children(surplus)

    def bring_up(self, subject: str) -> Card:
        """A card that now needs the person comes down to where they are reading, unless it is there already."""
        card = self.cards.get(subject)
        if card is None:
            self.add(card := self.new_card(subject))
        elif card.is_mounted and card.region.height and card.region.y < self.region.y and self.is_vertical_scroll_end:
            card.number = None
            self.move_child(card, after=-1)
        return card

    def stream(self, text: str | None) -> None:
        if text is None and self.streaming:
            self.streaming.remove()
            self.streaming = None
        elif text and self.streaming:
            self.streaming.message["text"] += text
        elif text:
            self.streaming = Said({"sender": "sagent", "text": text})
            self.mount(self.streaming)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if new_value == 0 < old_value:
            self.post_message(self.AtTop())
