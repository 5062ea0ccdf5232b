"""Keeping the machine awake while tasks run, if the person wants that."""

import asyncio
import os
import sys

from sagent.records.feed import Event, FeedItem
from sagent.records.tasks import State
from sagent.services import Services
from sagent.text import one_line
from sagent.workspace.outside import run_outside

_HOLD_SECONDS = 600  # then it is taken afresh, so that no fault can hold it for good
_INHIBITOR = (
    ("caffeinate", "-i")
    if sys.platform == "darwin"
    else ("systemd-inhibit", "--what=idle:sleep", "--who=sagent", "--why=Tasks are running")
)


class KeepAwake:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._holding: asyncio.Task[None] | None = None
        self._can_hold = True
        services.store.listeners.append(self._on_event)

    def look(self) -> None:
        if not self._is_wanted():
            self.let_go()
        elif self._holding is None:
            self._holding = asyncio.create_task(self._hold())

    def let_go(self) -> None:
        holding, self._holding = self._holding, None
        if holding:
            holding.cancel()

    def _on_event(self, event: Event) -> None:
        if event.kind == "task":
            self.look()

    def _is_wanted(self) -> bool:
        wish = self._services.settings.config.workers.keep_awake and self._can_hold and not self._services.is_paused
        return wish and bool(self._services.store.tasks.in_state(State.WORKING, State.QUEUED, limit=1))

    async def _hold(self) -> None:
        """The inhibitor ends with the daemon, however that ends."""
        while self._is_wanted():
            known = self._services.settings.env
            env = {"PATH": os.defpath} | {
                name: known[name] for name in ("PATH", "DBUS_SYSTEM_BUS_ADDRESS") if name in known
            }
            ended = await run_outside([*_INHIBITOR, "sleep", str(2 * _HOLD_SECONDS)], "/", env, _HOLD_SECONDS)
            if ended.code is not None:
                self._can_hold = False
                text = f"The machine cannot be kept awake (workers.keep_awake): {one_line(ended.output, 200)}"
                self._services.store.feed.open("awake", FeedItem(kind="notice", text=text))
                return
