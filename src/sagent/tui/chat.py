"""The chat screen."""

import asyncio
from collections.abc import Iterator
from typing import ClassVar

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.events import DescendantFocus, Key
from textual.widget import Widget

from sagent.errors import SagentError
from sagent.plain import commands
from sagent.protocol import Json, check_size
from sagent.text import printable
from sagent.tui import looks
from sagent.tui.base import LiveScreen, off_thread
from sagent.tui.composer import Composer
from sagent.tui.conversation import Card, Conversation, Said
from sagent.tui.widgets import Line

_MOST_CARDS_AT_OPENING = 8
_WELCOME = (
    "Ask for anything, or for several things at once. Each becomes a task, done in a sandboxed copy of the repository "
    "and checked before you see it. Nothing of yours changes until you merge."
)
_ON_SCREEN = {"tasks": "app.dashboard", "feed": "app.dashboard", "help": "app.help", "quit": "app.quit"}
_WITH_TASK = {"diff": "d", "replay": "p", "undo": "u"}


class ChatScreen(LiveScreen):
    AUTO_FOCUS = "Composer"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "next_card(1)"),
        Binding("shift+tab", "next_card(-1)"),
        Binding("up", "app.focus_previous"),
        Binding("down", "app.focus_next"),
        Binding("escape", "compose"),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]

    def compose(self) -> ComposeResult:
        self.conversation = Conversation(self.host.board)
        self.composer = Composer("Ask, or / for commands", self._completions)
        self._unanswered, self._sending = False, asyncio.Lock()
        yield Line(id="banner")
        with self.conversation:
            yield from self._opening()
        yield Line(id="status")
        yield self.composer
        yield Line(id="keys")

    def on_mount(self) -> None:
        self.conversation.anchor()
        self.app.theme_changed_signal.subscribe(self, lambda _: [b.redraw() for b in self.query("Said, Card")])  # type: ignore[attr-defined]
        self.take([])

    def take(self, events: list[Json]) -> None:
        conversation = self.conversation
        for event in events:
            kind, record = event["kind"], event.get("record", {})
            if kind in ("text", "connected"):
                conversation.stream(event.get("text"))
            elif event.get("change") == "created":
                if kind == "message":
                    self._unanswered = record["sender"] == "owner"
                    conversation.stream(None if record["sender"] == "sagent" else "")
                conversation.add(conversation.block_for(event))
            elif kind == "feed" and record["id"] in self.host.board.feed:
                conversation.bring_up(record["task"] or record["id"])
        for block in (*conversation.cards.values(), conversation.streaming):
            if block and block.is_mounted:
                block.redraw()
        self._frame()

    @on(Composer.Submitted)
    @work
    async def submit(self, event: Composer.Submitted) -> None:
        self.conversation.anchor()
        try:
            if commands.is_command(event.text):
                await self._command(event.text)
            else:
                check_size(event.text)
                async with self._sending:  # in the order in which they were typed
                    await self.host.ask("chat.send", text=event.text, wait=False)
        except SagentError as error:
            self.conversation.add(Said({"sender": "failed", "text": str(error)}))
            if event.text[0] != "/":  # their words must not be lost
                self.composer.put("\n".join(filter(None, [event.text, self.composer.text])))

    def on_key(self, event: Key) -> None:
        """On a card, a key that is no move is the start of a message: typing is never blocked, and never merges."""
        if isinstance(card := self.focused, Card) and self.host.press(card.subject, event):
            return
        if self.app.screen is not self:
            self.host.press("", event)
        elif event.is_printable and event.character:
            self.action_compose()
            self.composer.type(event.character)

    @on(Composer.Left)
    def _leave_composer(self) -> None:
        self.action_next_card(1)

    def action_next_card(self, step: int = 1) -> None:
        """Through the cards that need the person, and from the last back to the composer."""
        subjects = list(dict.fromkeys(item["task"] or item["id"] for item in self.host.board.needs()))
        subjects = subjects or list(self.conversation.cards)[::-1]
        here = self.focused.subject if isinstance(self.focused, Card) else None
        ring = [None, *subjects]
        following = ring[((ring.index(here) if here in ring else 0) + step) % len(ring)]
        if following is None:
            return self.action_compose()
        card = self.conversation.cards.get(following) or self.conversation.bring_up(following)
        self.conversation.release_anchor()
        card.focus(scroll_visible=False)
        self.call_after_refresh(card.scroll_visible, animate=False)
        return None

    def action_compose(self) -> None:
        self.set_focus(self.composer)
        self.conversation.anchor()

    def action_page(self, pages: int) -> None:
        if pages < 0 and self.conversation.scroll_y == 0:
            self.load_earlier()
        (self.conversation.scroll_page_up if pages < 0 else self.conversation.scroll_page_down)(animate=False)

    def _copy(self, nth: str = "1") -> None:
        replies = [said.message["text"] for said in self.query(Said) if said.has_class("sagent")]
        if not (nth.isdecimal() and 0 < int(nth) <= len(replies)):
            raise SagentError(
                "There is no such reply.", "/copy 2 is the one before the last; c on a card copies a result."
            )
        self.app.copy_to_clipboard(printable(replies[-int(nth)]))
        self.notify("Copied.", timeout=2)

    @on(Conversation.AtTop)
    @work(exclusive=True, group="earlier", exit_on_error=False)
    async def load_earlier(self) -> None:
        conversation = self.conversation
        if before := conversation.oldest:
            earlier = await self.host.ask("screens.conversation", before=before)
            first = conversation.children[0]
            if blocks := list(filter(None, map(conversation.block_for, earlier))):
                conversation.release_anchor()
                await conversation.mount_all(blocks, before=0)
                self.call_after_refresh(conversation.scroll_to_widget, first, animate=False, top=True)

    @on(Composer.Changed)
    @on(DescendantFocus)
    def _on_change(self) -> None:
        self._frame()

    def _opening(self) -> Iterator[Widget]:
        """The latest of the conversation, a line where the person left off, and below that what needs them."""
        opening, conversation = self.host.opening, self.conversation
        needs = [item["task"] or item["id"] for item in self.host.board.needs()[:_MOST_CARDS_AT_OPENING]]
        cards = [conversation.new_card(subject) for subject in dict.fromkeys(needs)]
        changes = ", ".join(f"{count} {state}" for state, count in opening["since"].items())
        divider = Line(classes="divider")
        divider.show(Text(f"Since you last looked: {changes}" if changes else "Since you last looked"))
        is_due = opening["seen"] and (changes or any(e["number"] > opening["seen"] for e in opening["conversation"]))
        if not opening["conversation"]:
            yield Said({"sender": "welcome", "text": _WELCOME})
        for event in opening["conversation"]:
            if is_due and event["number"] > opening["seen"]:
                is_due = False
                yield divider
            if event["kind"] == "message":
                self._unanswered = event["record"]["sender"] == "owner"
                if self._unanswered and not event["record"]["via"]:
                    self.composer.sent.append(event["record"]["text"])
            if block := conversation.block_for(event):
                yield block
        if is_due:
            yield divider
        yield from cards

    async def _command(self, line: str) -> None:
        name, *rest = line[1:].lower().split()
        if name == "copy":
            self._copy(*rest[:1])
        elif name in _ON_SCREEN:
            await self.run_action(_ON_SCREEN[name])
        elif name in _WITH_TASK and len(rest) == 1 and rest[0] in self.host.board.tasks:
            await self.run_action(f"app.move('{rest[0]}', '{_WITH_TASK[name]}', '{rest[0]}')")
        else:
            said = await off_thread(lambda: commands.run_command(self.host.client, line))
            self.conversation.add(Said({"sender": "local", "text": said}))

    def _completions(self, typed: str) -> list[str]:
        board, (command, space, _) = self.host.board, typed.partition(" ")
        if typed[:1] not in ("/", "@"):
            return []
        if typed[0] == "@":
            choices = [f"@{task['id']}" for task in board.ordered() if task["state"] != "dropped"]
        elif not space:
            choices = [f"/{name}" for name in sorted({*commands.COMMANDS, *_ON_SCREEN, *_WITH_TASK, "copy", "clear"})]
        elif not _takes_id(command[1:]):
            choices = []
        elif command in ("/approve", "/deny", "/answer"):
            choices = [f"{command} {id}" for id in board.feed]
        else:
            tasks = [t for t in board.ordered() if command != "/merge" or t["state"] in ("ready", "unproven")]
            choices = [f"{command} {task['id']}" for task in tasks]
        return [choice for choice in choices if choice.startswith(typed)]

    def _frame(self) -> None:
        if not self.app.is_running:  # a last callback, as the screen is taken apart
            return
        board = self.host.board
        place = looks.plain(self.host.opening["repo"] or "no repository", "bold")
        is_thinking = (
            self._unanswered
            and not board.trouble
            and not any(i["kind"] == "notice" and not i["schedule"] for i in board.feed.values())
        )
        status = Text.assemble(place, "  ", looks.health(board), ("  thinking…" if is_thinking else "", "dim"))
        keys = [("^t", "tasks", "app.dashboard"), ("f1", "help", "app.help"), ("^q", "quit", "app.quit")]
        if isinstance(self.focused, Card):
            keys = [("tab", "next", "screen.next_card"), ("esc", "back to typing", "screen.compose"), *keys]
        else:
            to_cards = [("tab", "what needs you", "screen.next_card")] if board.feed else []
            keys = [*to_cards, ("^j", "new line", ""), *keys]
        choices = self._completions(self.composer.text)[:16] if self.focused is self.composer else []
        offered = Text.assemble(("tab ", "bold cyan"), " ".join(choice.split()[-1] for choice in choices))
        self.show_frame(status, offered if choices else looks.hints(keys))


def _takes_id(name: str) -> bool:
    known = commands.COMMANDS.get(name)
    return known.usage.startswith(("TASK", "ITEM", "ID")) if known else name not in _ON_SCREEN
