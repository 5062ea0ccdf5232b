"""Keeping up with the daemon's events, across its restarts."""

import threading
import time
from collections.abc import Callable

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
        self._may_start = True

    def run(self) -> None:
        while not self.ended.is_set():
            try:
                self._client.call(
                    "screens.follow",
                    start=self._may_start,
                    on_event=self._take,
                    cursor=self._cursor,
                    screen=self.screen,
                )
            except SagentError as error:
                self._may_start = False  # a daemon that crashed is started again; one that was stopped is left so
                self._on_event({"kind": "disconnected", "why": error.cause})
                time.sleep(_RECONNECT_SECONDS)

    def _take(self, event: Json) -> None:
        if self.ended.is_set():
            raise DaemonGone("The screen has closed.")
        self._may_start = True
        if "number" in event:
            if event["number"] <= self._cursor:  # the client asked again by itself, from where it first began
                return
            self._cursor = event["number"]
        self._on_event(event)
