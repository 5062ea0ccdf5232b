"""Keeping up with the daemon's events, across its restarts."""

import threading
from collections.abc import Callable
from contextlib import suppress

from sagent.client import Client, DaemonGone
from sagent.errors import SagentError
from sagent.protocol import Json

_RECONNECT_SECONDS = 0.5


class Follower(threading.Thread):
    """Gives each numbered event once, in order. Between connections it gives one of the kind "disconnected"."""

    def __init__(self, client: Client, cursor: int, on_event: Callable[[Json], object]) -> None:
        super().__init__(daemon=True)
        self.screen, self.ended = client.new_key(), threading.Event()
        self._client, self._cursor, self._on_event = client, cursor, on_event
        self._was_connected = False

    def run(self) -> None:
        while not self.ended.is_set():
            try:
                self._client.call(
                    "screens.follow", start=False, on_event=self._take, cursor=self._cursor, screen=self.screen
                )
            except SagentError as error:
                crashed = self._was_connected and type(error) is DaemonGone and not self.ended.is_set()
                self._was_connected = False
                if crashed:  # one that was stopped is left so
                    with suppress(SagentError):
                        self._client.call("status.show")
                else:
                    self._on_event({"kind": "disconnected", "why": error.cause})
                    self.ended.wait(_RECONNECT_SECONDS)

    def _take(self, event: Json) -> None:
        if self.ended.is_set():
            raise DaemonGone("The screen has closed.")
        self._was_connected, self._cursor = True, event.get("number", self._cursor)
        self._on_event(event)
