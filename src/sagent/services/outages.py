"""Parking work while a provider cannot serve it: one notice, and the work goes on once that is mended."""

import asyncio
from collections.abc import Callable

from sagent.llm.access import ROLES, Access, Endpoint
from sagent.llm.failures import Outage
from sagent.people.waiting import wait_on, wake
from sagent.records.feed import FeedItem
from sagent.store import Store

_KEY = "outage:"
# A top-up or a returning network changes nothing here, so parked work tries again by itself, for about a day.
_LONGEST_PAUSE_SECONDS = 600
_MOST_RETRIES = 150


class Outages:
    def __init__(self, store: Store, access: Access) -> None:
        self._store, self._access = store, access
        self._settings_seen: object = None
        self._retries = 0
        self._timer: asyncio.TimerHandle | None = None
        self._warned: set[str] = set()
        self.on_retry: list[Callable[[], None]] = []

    def park(self, outage: Outage, task: str | None = None) -> None:
        notice = FeedItem(kind="notice", text=f"{outage.cause}\n{outage.fix} The work is kept, and goes on after that.")
        if task:
            wait_on(self._store, task, _KEY + outage.subject, notice)
        else:
            self._store.feed.open(_KEY + outage.subject, notice)
        self._settings_seen = self._access.fingerprint()
        if self._timer is None and self._retries < _MOST_RETRIES:
            first = 30 * self._access.settings.config.models.retry_seconds
            pause = min(_LONGEST_PAUSE_SECONDS, first * 2**self._retries)
            self._retries += 1
            self._timer = asyncio.get_running_loop().call_later(pause, self.retry)

    def retry(self) -> None:
        """Let the parked work try again. The notice stays until a call has worked, so it is not told twice."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        with self._store.transaction():
            for notice in self._store.feed.all_open(_KEY):
                wake(self._store, self._store.feed.release(notice.id))
        for listener in self.on_retry:
            listener()

    def look_for_change(self) -> None:
        if self._settings_seen and self._settings_seen != self._access.fingerprint():
            self._end(self._store.feed.all_open(_KEY))

    def worked(self, endpoint: Endpoint, prompt_was_cut: bool) -> None:
        feed = self._store.feed
        if notices := feed.all_open(_KEY):
            # This call says nothing of another model at its address, nor of another address that is still in use.
            in_use = {self._access.address(role).value for role in ROLES} | {endpoint.url}
            others = [item for url in in_use for item in (feed.find(_KEY + url), *feed.all_open(f"{_KEY}{url} "))]
            own = [feed.find(_KEY + subject) for subject in (endpoint.url, f"{endpoint.url} {endpoint.model}")]
            if mended := [item for item in notices if item in own or item not in others]:
                self._end(mended)
        if prompt_was_cut and endpoint.url not in self._warned:
            self._warned.add(endpoint.url)
            text = f"{endpoint.url} silently cuts long prompts, so the model misses parts of its instructions."
            self._store.feed.open(
                f"cut:{endpoint.url}", FeedItem(kind="notice", text=f"{text}\n{endpoint.provider.window_fix}")
            )

    def _end(self, notices: list[FeedItem]) -> None:
        self._settings_seen, self._retries = None, 0
        with self._store.transaction():
            for notice in notices:
                wake(self._store, self._store.feed.close(notice.id, "mended"))
        self.retry()
