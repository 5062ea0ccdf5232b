"""One app with two ways in, the chat and the dashboard. It owns the link to the daemon; screens only draw."""

import asyncio
import os
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any, ClassVar

from textual import work
from textual.app import App, SuspendNotSupported, SystemCommand
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.screen import Screen

from sagent.client import Client
from sagent.errors import SagentError
from sagent.protocol import Json
from sagent.text import printable
from sagent.tui import lines, looks
from sagent.tui.base import LiveScreen
from sagent.tui.board import Board
from sagent.tui.chat import ChatScreen
from sagent.tui.dashboard import Dashboard
from sagent.tui.dialogs import Help, Telling
from sagent.tui.following import Follower
from sagent.tui.moves import Move, moves_for
from sagent.tui.replay import Replay

_FRAME_SECONDS = 0.1  # events are drawn in batches, so that keys never wait behind them
_OUTCOMES = {"tasks.merge": lines.merged, "tasks.drop": lines.ended}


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
        self._is_due, self._reporting = False, asyncio.Lock()
        self._follower = Follower(client, self.opening["cursor"], self._arrive)
        self._drafts: dict[str, str] = {}
        self._screens: list[LiveScreen] = []
        self.animation_level = "none"
        self.ansi_theme_dark, self.ansi_theme_light = looks.palette(dark=True), looks.palette(dark=False)

    def banner(self) -> str:
        return ""

    async def ask(self, method: str, **params: Any) -> Any:
        return await self.off_thread(partial(self.client.call, method, **params))

    async def off_thread(self, call: Callable[[], Any]) -> Any:
        """On a thread that cannot keep the person from leaving: a merge may take as long as its tests."""
        outcome: Future[Any] = Future()

        def run() -> None:
            try:
                outcome.set_result(call())
            except (SagentError, OSError) as error:
                outcome.set_exception(error if isinstance(error, SagentError) else SagentError(f"{error}."))

        outcome.set_running_or_notify_cancel()
        Thread(target=run, daemon=True).start()
        return await asyncio.wrap_future(outcome)

    async def on_mount(self) -> None:
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self.exit)
        self.watch(self, "app_focus", self._on_focus_changed, init=False)
        await (self.push_screen(Replay(self._story)) if self._story else self._show(self._start))
        self.call_after_refresh(self._connect)

    def on_unmount(self) -> None:
        self._follower.ended.set()

    def on_sagent_arrived(self) -> None:
        events = [self._inbox.popleft() for _ in range(len(self._inbox))]
        for event in events:
            self.board.apply(event)
            if event["kind"] == "connected":
                self._on_focus_changed()
        for screen in self._screens if events else ():
            screen.take(events)
        if events:
            self.set_timer(_FRAME_SECONDS, self.on_sagent_arrived)
        else:
            self._is_due = False
            if self._inbox:  # it came just now, and saw a frame still due
                self._wake()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        subject = getattr(screen.focused, "subject", "") or getattr(screen, "subject", "")
        for move in moves_for(*self.board.subject(subject)):
            yield SystemCommand(
                f"{move.label.capitalize()} {move.id}", f"Key: {move.key}", partial(self.action_move, subject, move.key)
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

    def action_help(self) -> None:
        if not isinstance(self.screen, Help):
            self.push_screen(Help())

    def action_help_quit(self) -> None:
        """Ctrl-C clears the draft first, and otherwise leaves."""
        if isinstance(self.screen, ChatScreen) and (composer := self.screen.composer).text:
            composer.sent.append(composer.text)
            composer.clear()
        else:
            self.exit()

    def action_close_replay(self) -> None:
        self.exit() if self._story else self.pop_screen()

    @work
    async def action_move(self, subject: str, key: str) -> None:
        task, item = self.board.subject(subject)
        if move := next((move for move in moves_for(task, item) if move.key == key), None):
            if isinstance(self.screen, ChatScreen) and move.method:
                self.screen.action_compose()
            try:
                await (self._act(move, task, item) if move.method else self._look(move, task or {}))
            except SagentError as error:
                self.notify(
                    printable(f"{error.cause}\n{error.fix}".strip()), severity="error", timeout=12, markup=False
                )

    async def _act(self, move: Move, task: Json | None, item: Json | None) -> None:
        params = dict(move.params)
        if move.takes_text:
            about = item["text"] if item and item["kind"] == "question" else task["title"] if task else ""
            dialog = Telling(
                f"{move.label.capitalize()} {task['id'] if task else ''}", about, self._drafts.get(move.id, "")
            )
            if not (text := await self.push_screen_wait(dialog)):
                return
            params["text"] = self._drafts[move.id] = text  # kept until the daemon has it
        result = await self.ask(move.method, id=move.id, **params)
        self._drafts.pop(move.id, None)
        if move.method in _OUTCOMES and "\n" in (said := _OUTCOMES[move.method](result)):
            self.notify(printable(said), timeout=15, markup=False)  # where something was kept

    async def _look(self, move: Move, task: Json) -> None:
        if move.key == "p":
            self.push_screen(Replay(await self.ask("replay.steps", id=move.id)))
        elif move.key == "d":
            from_chat = self.current_mode == "chat"
            await self._show("dashboard")
            if isinstance(dashboard := self.screen, Dashboard):
                dashboard.call_after_refresh(dashboard.open, move.id, from_chat)
        else:
            editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
            with suppress(SuspendNotSupported), self.suspend():
                subprocess.run(
                    ["sh", "-c", f'{editor} "$@"', "sagent", *(task["files"] or [task["worktree"]])], check=False
                )

    async def _show(self, mode: str) -> None:
        await self.switch_mode(mode)
        if isinstance(screen := self.screen, LiveScreen) and screen not in self._screens:
            self._screens.append(screen)

    @work(exit_on_error=False)
    async def _connect(self) -> None:
        """After the first paint: follow the daemon, and fetch the tasks that the opening left out."""
        self._follower.start()
        self.board.learn(await self.ask("tasks.every"))
        self._arrive({"kind": "listed"})

    def _arrive(self, event: Json) -> None:
        self._inbox.append(event)
        self._wake()

    def _wake(self) -> None:
        if not self._is_due:
            self._is_due = True
            self.post_message(self.Arrived())

    def _on_focus_changed(self) -> None:
        self.run_worker(self._report_focus())

    async def _report_focus(self) -> None:
        async with self._reporting:  # in order, so that the last word is the true one
            with suppress(SagentError):
                await self.ask("screens.focus", start=False, screen=self._follower.screen, focused=self.app_focus)
