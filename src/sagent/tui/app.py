"""One app with two ways in, the chat and the dashboard. It owns the link to the daemon; screens only draw."""

import asyncio
import signal
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.screen import Screen

from sagent.client import Client
from sagent.errors import SagentError
from sagent.plain.commands import COMMANDS
from sagent.plain.following import Follower
from sagent.protocol import Json
from sagent.tui import looks
from sagent.tui.acting import Acting
from sagent.tui.base import LiveScreen, off_thread
from sagent.tui.board import Board
from sagent.tui.chat import ChatScreen
from sagent.tui.dashboard import Dashboard
from sagent.tui.dialogs import Help, Telling
from sagent.tui.moves import moves_for
from sagent.tui.replay import Replay

_FOR_THE_CHAT = ("created", "opened")
_FRAME_SECONDS = 0.08  # events are drawn in batches, so that keys never wait behind them
# Many terminals never report their focus (tmux, by default), so a screen that is left alone counts as unwatched.
UNTOUCHED_SECONDS = 120


class Sagent(App[None]):
    CSS_PATH = Path(__file__).with_name("app.tcss")
    MODES: ClassVar[dict[str, Any]] = {"chat": ChatScreen, "dashboard": Dashboard}
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+t", "other_screen", priority=True), Binding("f1", "help")]

    class Arrived(Message):
        pass

    def __init__(self, client: Client, start: str = "chat", story: Json | None = None) -> None:
        super().__init__()
        self.client, self._start, self._story = client, start, story
        self.opening: Json = client.call("screens.opening")
        self.board = Board(self.opening)
        self._inbox: deque[Json] = deque()
        self._is_due = self._is_listed = self._is_watched = False
        self._touched, self._reporting = time.monotonic(), asyncio.Lock()
        self._follower = Follower(client, self.opening["cursor"], self._arrive)
        self._acting = Acting(self)
        self._screens: list[LiveScreen] = []
        self._before_chat: list[Json] = []  # what the chat must catch up on, if it is not the first screen
        self.animation_level = "none"
        self.ansi_theme_dark, self.ansi_theme_light = looks.palette(dark=True), looks.palette(dark=False)

    def banner(self) -> str:
        return ""

    async def ask(self, method: str, **params: Any) -> Any:
        return await off_thread(partial(self.client.call, method, **params))

    def press(self, subject: str, event: events.Key) -> bool:
        if isinstance(self.screen, Telling):  # it was typed just after the key that opened this
            self.screen.type_ahead(event)
        elif move := next((m for m in moves_for(*self.board.subject(subject)) if m.key == event.character), None):
            self.action_move(subject, move.key, move.id)
        else:
            return False
        event.stop()
        return True

    def action_move(self, subject: str, key: str, id: str) -> None:
        """Only the very move that was shown: another question may have taken its place since."""
        task, item = self.board.subject(subject)
        if move := next((move for move in moves_for(task, item) if (move.key, move.id) == (key, id)), None):
            self._acting.begin(move, task or {}, item)
        else:
            self.notify(f"That does not apply to {id} now.", severity="warning", markup=False)

    async def on_mount(self) -> None:
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self.exit)
        self.watch(self, "app_focus", lambda: self._mind_attention(), init=False)
        self.set_interval(UNTOUCHED_SECONDS / 4, lambda: self._mind_attention())
        await (self.push_screen(Replay(self._story)) if self._story else self._show(self._start))
        self.call_after_refresh(self._follower.start)

    def on_unmount(self) -> None:
        self._follower.ended.set()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.AppFocus):
            self._touched = time.monotonic()
            self._mind_attention()
        await super().on_event(event)

    def on_sagent_arrived(self) -> None:
        arrived = [self._inbox.popleft() for _ in range(len(self._inbox))]
        for event in arrived:
            self.board.apply(event)
            if event["kind"] == "connected":
                self.run_worker(self._greet())
        if not any(isinstance(screen, ChatScreen) for screen in self._screens):
            self._before_chat += [event for event in arrived if "number" in event and event["change"] in _FOR_THE_CHAT]
        if arrived:
            if self.is_running:
                for screen in self._screens:
                    screen.take(arrived)
            is_streaming = any(event["kind"] == "text" for event in arrived)
            self.set_timer(_FRAME_SECONDS * (1 if is_streaming else 3), self.on_sagent_arrived)
        else:
            self._is_due = False
            if self._inbox:  # it came just now, and saw a frame still due
                self._wake()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        subject = getattr(screen.focused, "subject", "") or getattr(screen, "subject", "")
        for move in moves_for(*self.board.subject(subject)):
            act = partial(self.action_move, subject, move.key, move.id)
            yield SystemCommand(f"{move.label.capitalize()} {move.id}", f"Key: {move.key}", act)
        for name in ("queue", "audit", "grants", "secrets", "usage", "unpause" if self.board.is_paused else "pause"):
            yield SystemCommand(
                COMMANDS[name].about.capitalize(), f"/{name}", partial(self._acting.command, f"/{name}")
            )
        yield SystemCommand("Chat or dashboard", "Key: ctrl+t", self.action_other_screen)
        yield SystemCommand("Light or dark theme", "TEXTUAL_THEME=textual-light starts light", self.action_toggle_dark)
        yield SystemCommand("Help", "Key: f1", self.action_help)
        yield SystemCommand("Quit", "The work goes on", self.action_quit)

    async def action_chat(self) -> None:
        await self._show("chat")

    async def action_dashboard(self) -> None:
        await self._show("dashboard")

    async def action_other_screen(self) -> None:
        if isinstance(self.screen, ChatScreen | Dashboard):
            await self._show("dashboard" if self.current_mode == "chat" else "chat")

    def action_pause(self) -> None:
        self._acting.command("/unpause" if self.board.is_paused else "/pause")

    def action_help(self) -> None:
        if not isinstance(self.screen, Help):
            self.push_screen(Help())

    def action_help_quit(self) -> None:
        """Ctrl-C clears the draft first, and otherwise leaves."""
        if isinstance(self.screen, ChatScreen) and (composer := self.screen.composer).text:
            composer.sent.append(composer.text)
            composer.clear()
        elif isinstance(self.screen, Telling):
            self.screen.action_cancel()
        else:
            self.exit()

    def action_close_replay(self) -> None:
        if self._story:
            self.exit()
        else:
            self.pop_screen()

    async def _show(self, mode: str) -> None:
        await self.switch_mode(mode)
        if isinstance(screen := self.screen, LiveScreen) and screen not in self._screens:
            self._screens.append(screen)
            screen.take(self._before_chat)

    async def _greet(self) -> None:
        """On each connection: say whether the person is looking, and fetch the tasks that the opening left out."""
        self._mind_attention(anew=True)
        with suppress(SagentError):
            if (watchers := await self.ask("screens.watchers", start=False)) or self.board.watchers:
                self.board.watchers.clear()
                self.board.learn_watchers(watchers)
                self._arrive({"kind": "listed"})
            if not self._is_listed:
                self.board.learn(await self.ask("tasks.every", start=False))
                self._is_listed = True
                self._arrive({"kind": "listed"})

    def _arrive(self, event: Json) -> None:
        self._inbox.append(event)
        self._wake()

    def _wake(self) -> None:
        if not self._is_due:
            self._is_due = True
            self.post_message(self.Arrived())

    def _mind_attention(self, *, anew: bool = False) -> None:
        is_watched = self.app_focus and time.monotonic() - self._touched < UNTOUCHED_SECONDS
        if anew or is_watched != self._is_watched:
            self._is_watched = is_watched
            self.run_worker(self._report_focus())

    async def _report_focus(self) -> None:
        async with self._reporting:  # in order, so that the last word is the true one
            with suppress(SagentError):
                await self.ask("screens.focus", start=False, screen=self._follower.screen, focused=self._is_watched)
