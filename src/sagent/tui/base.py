"""What the screens ask of the app that shows them, and what they have in common."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any, Protocol, cast

from rich.text import Text
from textual import events
from textual.screen import Screen

from sagent.client import Client
from sagent.errors import explained
from sagent.protocol import Json
from sagent.tui.board import Board
from sagent.tui.widgets import Line


class Host(Protocol):
    board: Board
    client: Client
    opening: Json

    def ask(self, method: str, **params: Any) -> Awaitable[Any]: ...

    def press(self, subject: str, event: events.Key) -> bool:
        """Make the move that a key stands for on a task or a feed item. False if it stands for none."""

    def banner(self) -> str: ...


class LiveScreen(Screen[None]):
    @property
    def host(self) -> Host:
        return cast(Host, self.app)

    def take(self, events: list[Json]) -> None:
        """The board has just been brought up to date with these events."""

    def show_frame(self, status: Text, keys: Text) -> None:
        self.query_one("#banner").display = bool(banner := self.host.banner())
        for name, text in (("banner", Text(banner)), ("status", status), ("keys", keys)):
            self.query_one(f"#{name}", Line).show(text)


async def off_thread[Result](call: Callable[[], Result]) -> Result:
    """On a thread that cannot keep the person from leaving: a merge may take as long as its tests."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:  # noqa: BLE001
            outcome.set_exception(explained(error))

    outcome.set_running_or_notify_cancel()
    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
