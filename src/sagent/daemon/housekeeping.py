"""What the daemon does unasked, and without a model: indexing, reclaiming space, and measuring it."""

import asyncio
import logging
import os
import shutil
import time
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path

from sagent.errors import SagentError, explained
from sagent.records.tasks import Phase, State
from sagent.services import Services
from sagent.store.index import Index
from sagent.workspace.folders import delete_discarded
from sagent.workspace.processes import run

log = logging.getLogger(__name__)

_GATHERING_SECONDS = 1  # pages are indexed in batches
_SWEEP_SECONDS = 3600
_PAGES_AT_ONCE, _MESSAGES_AT_ONCE = 8, 30
_FRESH_SECONDS, _PATIENCE_SECONDS = 60, 0.03


class Housekeeping:
    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store
        self._unaddressed, self._flooded = 0, asyncio.Event()
        self._measuring: asyncio.Task[None] | None = None
        self._sizes: dict[str, int | None] = dict.fromkeys(("worktrees", "caches", "files"))
        self._measured = -float(_FRESH_SECONDS)

    async def keep_indexing(self) -> None:
        while True:
            with suppress(SagentError):  # the disk is full: a search says so
                await self._store.until(Index.SUBJECT, self._store.index.is_behind)
                await asyncio.sleep(_GATHERING_SECONDS)
                await self._store.index.catch_up(self._services.give_way)

    async def keep_sweeping(self) -> None:
        while True:
            try:
                await self._sweep()
            except Exception as error:  # noqa: BLE001
                log.info("nothing was reclaimed: %s", explained(error))
            with suppress(TimeoutError):
                async with asyncio.timeout(_SWEEP_SECONDS):
                    await self._flooded.wait()
            self._flooded.clear()

    def note_unaddressed(self, count: int) -> None:
        """A flood is not left to grow for an hour."""
        self._unaddressed += count
        if self._unaddressed * 4 > self._services.settings.config.keep.unaddressed_messages:
            self._unaddressed = 0
            self._flooded.set()

    async def disk_use(self) -> dict[str, int | None]:
        """In bytes. Large folders take seconds to measure, so those figures may be the last ones, or None."""
        if time.monotonic() - self._measured > _FRESH_SECONDS and (not self._measuring or self._measuring.done()):
            self._measuring = asyncio.create_task(self._measure())
            await asyncio.wait([self._measuring], timeout=_PATIENCE_SECONDS)
        database = self._services.home.database
        return {
            "database": sum(file.stat().st_size for file in database.parent.glob(f"{database.name}*"))
        } | self._sizes

    async def _measure(self) -> None:
        home, began = self._services.home, time.monotonic()
        folders = {"worktrees": home.work, "caches": home.data / "cache", "files": home.data / "files"}
        with suppress(SagentError):
            said = (await run(["du", "-sk", *folders.values()], {"PATH": os.defpath})).text
            sizes = {path: int(size) << 10 for size, _, path in (line.partition("\t") for line in said.splitlines())}
            self._sizes = {name: sizes.get(str(folder), 0) for name, folder in folders.items()}
        self._measured = began if time.monotonic() - began > _PATIENCE_SECONDS else self._measured

    async def _sweep(self) -> None:
        keep, spills = self._services.settings.config.keep, self._store.spills
        delete_discarded(self._services.home.work)
        for task in self._store.tasks.resting_in_worktrees():
            if self._is_older(task.updated, keep.worktree_days):
                self._store.tasks.update(task.id, phase=Phase.RELEASE)
        for notice in self._store.feed.all_open("kept:"):  # what kept it, a full disk say, may have passed
            if (task := self._store.tasks.get(notice.task or "")).worktree and not (task.phase or task.state.is_open):
                self._store.tasks.update(task.id, phase=Phase.RELEASE)
        while (output := spills.oldest_long_output()) and self._is_older(output.at, keep.output_days):
            spills.cut_down(output, _PAGES_AT_ONCE)
            await self._services.give_way()
        await self._expire_attachments()
        await self._expire_messages()

    async def _expire_attachments(self) -> None:
        store, days = self._store, self._services.settings.config.keep.output_days
        folders = (self._services.home.data / "files").glob("attached-*")
        made = {folder: datetime.fromtimestamp(folder.stat().st_mtime).astimezone() for folder in folders}
        if not (old := {folder for folder, at in made.items() if self._is_older(at.isoformat(), days)}):
            return
        tasks = store.tasks.in_state(*(state for state in State if state.is_open))
        waiting = [*store.messages.unanswered("pending"), *store.messages.unanswered("read")]
        files = chain(*(task.attachments for task in tasks), *(message.attachments for message in waiting))
        for folder in old - {Path(file).parent for file in files}:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def _expire_messages(self) -> None:
        """One that a monitor has judged goes by its age alone, since the rate and the repeats are counted from it."""
        keep, store, last = self._services.settings.config.keep, self._store, 0
        surplus = store.messages.last_surplus(keep.unaddressed_messages)
        while batch := store.messages.oldest_passing(last, _MESSAGES_AT_ONCE):
            with store.transaction(durable=False):
                for message in batch:
                    last, is_old = int(message.id[1:]), self._is_older(message.at, keep.unaddressed_days)
                    if not is_old and last > surplus:
                        return
                    if all(is_old and verdict.why for verdict in store.monitors.verdicts_on(message.id)):
                        store.messages.remove(message.id)
            await self._services.give_way()

    def _is_older(self, time: str, days: float) -> bool:
        since = max(map(datetime.fromisoformat, (time, self._store.mark("reclaiming since"))))
        return datetime.now().astimezone() - since > timedelta(days=min(days, 36_500))
