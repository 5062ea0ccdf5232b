"""What the chat and the dashboard ask of the app that shows them."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol, cast

from textual.screen import Screen

from sagent.client import Client
from sagent.protocol import Json
from sagent.tui.board import Board


class Host(Protocol):
    board: Board
    client: Client
    opening: Json

    def ask(self, method: str, **params: Any) -> Awaitable[Any]:
        """Call the daemon, off the screen's own thread."""

    def off_thread(self, call: Callable[[], Any]) -> Awaitable[Any]: ...

    def banner(self) -> str: ...


class LiveScreen(Screen[None]):
    @property
    def host(self) -> Host:
        return cast(Host, self.app)

    def take(self, events: list[Json]) -> None:
        """The board has just been brought up to date with these events."""
