"""Letting go of what has arrived. After a start or a sleep, the relay's and the channels' backlogs go together."""

import asyncio
import time
from collections.abc import Callable

from sagent.store import Store

_PATIENCE_SECONDS = 10  # with a source that is slow to catch up
_ASLEEP_SECONDS = 9


class Backlog:
    def __init__(self, store: Store, on_heard: Callable[[], None]) -> None:
        """`on_heard` is called when what was sent while the daemon was down is in, or has been waited for enough."""
        self._store, self._loop, self._on_heard = store, asyncio.get_running_loop(), on_heard
        self._sources: set[str] = set()
        self._behind: set[str] = set()
        self._whole: dict[str, tuple[int, str]] = {}  # up to which arrival each is, and since when it was away
        self._offset = time.time() - self._loop.time()
        patience = _PATIENCE_SECONDS if store.mark("relay") or store.channels.all() else 0
        self._timer: asyncio.TimerHandle | None = self._loop.call_later(patience, self._release)

    def expect(self, source: str) -> None:
        self._sources.add(source)
        self._behind.add(source)

    def forget(self, source: str) -> None:
        self._sources.discard(source)
        self._behind.discard(source)

    def caught_up(self, source: str, away_since: str) -> None:
        offset, self._offset = self._offset, time.time() - self._loop.time()
        if self._offset - offset > _ASLEEP_SECONDS:
            self._behind = set(self._sources)
        self._behind.discard(source)
        if last := self._store.relaying.last_held(source):
            self._whole[source] = last, self._whole.get(source, (0, away_since))[1]
        if not self._behind:
            self._release()
        elif not self._timer:
            self._timer = self._loop.call_later(_PATIENCE_SECONDS, self._release)

    def _release(self) -> None:
        """One live message must not prolong a catching up, or steady talk would hold its tasks for ever."""
        if self._timer:
            self._timer.cancel()
        store, whole = self._store, self._whole
        self._timer, self._behind, self._whole = None, set(), {}
        if whole:
            with store.transaction(durable=False):
                count = sum(store.relaying.release(source, last) for source, (last, _) in whole.items())
                if not (earlier := store.mark("catching up")) or count > 1:
                    since = earlier["since"] if earlier else min(since for _, since in whole.values())
                    store.set_mark("catching up", {"since": since, "last": None, "is_many": count > 1})
        self._on_heard()
