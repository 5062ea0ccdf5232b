"""Starting each schedule's run when it is due. It never waits for one, so a slow run delays no other."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sagent.errors import SagentError
from sagent.intake import timing, watches
from sagent.intake.running import Running
from sagent.intake.watches import Echoes
from sagent.llm.failures import Paused
from sagent.records.watchers import Schedule, ScheduleRun
from sagent.services import Services
from sagent.worker.directing.control import Control

log = logging.getLogger(__name__)

_LOOK_SECONDS = 15  # timers stand still while the machine sleeps, so the wall clock is looked at this often
_STAGGER_SECONDS = 0.02
_PATIENCE_SECONDS, _PAUSE_AFTER_FAULT_SECONDS = 10, 5
_SET_BACK_SECONDS = 60


class Scheduler:
    def __init__(self, services: Services, control: Control, clock: Callable[[], float] | None = None) -> None:
        self._services, self._store, self._control = services, services.store, control
        self.clock = clock or time.time
        self._live: dict[str, asyncio.Task[ScheduleRun | None]] = {}
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._echoes: dict[str, Echoes] = {}
        self._stirred: set[str] = set()
        self._awake = asyncio.Event()
        self._looked = 0.0
        self.on_change: Callable[[str], None] = lambda _: None

    async def run(self) -> None:
        for schedule in self._store.schedules.watching():
            self.follow(schedule.name)
        try:
            for name in self._store.schedules.due_by(math.inf):  # the clock may have been set back while no daemon ran
                if found := self._store.schedules.find(name):
                    self._set_back(found)
                await asyncio.sleep(0)
            while True:
                self._awake.clear()
                self.start_due()
                due = self._store.schedules.next_after(self._looked)
                with suppress(TimeoutError):
                    async with asyncio.timeout(due and min(due - self.clock(), _LOOK_SECONDS)):
                        await self._awake.wait()
        finally:
            for coroutine in (ending := [*self._live.values(), *self._watches.values()]):
                coroutine.cancel()
            await asyncio.gather(*ending, return_exceptions=True)

    def start_due(self) -> list[asyncio.Task[ScheduleRun | None]]:
        now, before = self.clock(), self._looked
        self._looked = now
        if now < before - _SET_BACK_SECONDS:
            with self._store.transaction():
                for schedule in self._store.schedules.all():
                    self._set_back(schedule)
        if self._services.is_paused:
            return []
        names = [
            name
            for name in dict.fromkeys([*self._store.schedules.due_by(now), *self._stirred])
            if name not in self._live
        ]
        return [self._start(name, None, place * _STAGGER_SECONDS) for place, name in enumerate(names)]

    def follow(self, name: str) -> None:
        """After a schedule has been added, paused, resumed or removed."""
        schedule = self._store.schedules.find(name)
        for coroutine in (self._watches.pop(name, None), None if schedule else self._live.get(name)):
            if coroutine:
                coroutine.cancel()
        self._stirred.discard(name)
        if schedule and schedule.timing.kind == "watch" and not schedule.paused:
            self._watches[name] = asyncio.create_task(
                watches.watch(Path(schedule.timing.value), partial(self._stir, name))
            )
            self._stirred.add(name)
        self._awake.set()
        self.on_change(name)

    async def mind_pause(self) -> None:
        """An interrupted run is still due."""
        halted = list(self._live.values()) if self._services.is_paused else []
        for coroutine in halted:
            coroutine.cancel()
        await asyncio.gather(*halted, return_exceptions=True)
        self._stirred.update(self._watches)
        self._awake.set()

    async def run_now(self, name: str, key: str) -> ScheduleRun:
        """A run that is under way is given a moment to end, since runs never overlap."""
        deadline = asyncio.get_running_loop().time() + _PATIENCE_SECONDS
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self._last_task_ended(name)
                while live := self._live.get(name):
                    await asyncio.wait([live])
        if self._services.is_paused:
            raise Paused
        if earlier := self._store.schedules.run_with(key):
            return earlier
        if name in self._live or self._is_working(name):
            what = f"its task {self._store.schedules.get(name).task}" if self._is_working(name) else "its check"
            raise SagentError(f"The last run of {name} has not ended: {what} is under way.", "Run it again after that.")
        await asyncio.wait([running := self._start(name, key, 0)])
        if running.cancelled() or (run := running.result()) is None:
            raise SagentError(
                f"The run of {name} was broken off.", "See `sagent schedule list`, and `sagent daemon logs`."
            )
        return run

    def _stir(self, name: str) -> None:
        self._stirred.add(name)
        self._awake.set()

    def _start(self, name: str, key: str | None, delay: float) -> asyncio.Task[ScheduleRun | None]:
        def ended(_: object) -> None:
            del self._live[name]
            self._awake.set()

        self._live[name] = coroutine = asyncio.create_task(self._run(name, key, delay))
        coroutine.add_done_callback(ended)
        return coroutine

    async def _run(self, name: str, key: str | None, delay: float) -> ScheduleRun | None:
        try:
            await asyncio.sleep(delay)
            await self._last_task_ended(name)
            schedule = self._store.schedules.get(name)
            run = await (self._asked(schedule, key) if key else self._due(schedule))
        except Exception:  # not even its failure could be recorded: the disk is full, say
            log.exception("the schedule %s cannot run", name)
            await asyncio.sleep(_PAUSE_AFTER_FAULT_SECONDS)
            return None
        if run:
            self.on_change(name)
        return run

    async def _asked(self, schedule: Schedule, key: str) -> ScheduleRun | None:
        run = ScheduleRun(
            schedule=schedule.name, at=self._shown(schedule, self.clock()), due=None, outcome="nothing_new"
        )
        return await Running(self._services, self._control, schedule, key, run).go()

    async def _due(self, schedule: Schedule) -> ScheduleRun | None:
        now, is_watch = self.clock(), schedule.timing.kind == "watch"
        self._stirred.discard(schedule.name)
        if schedule.paused or not (is_watch or (schedule.due and schedule.due <= now)):
            return None
        due, missed = timing.catch_up(schedule.timing, schedule.due, now) if schedule.due else (now, 0)
        key = f"schedule:{schedule.key}:{due:.3f}"

        def next_due() -> dict[str, Any]:
            was_resumed = self._store.schedules.get(schedule.name).due != schedule.due
            return {} if was_resumed else {"due": next(timing.after(schedule.timing, due), None)}

        if self._store.schedules.run_with(key):  # the clock has been set back over it
            self._store.schedules.update(schedule.name, **next_due())
            return None
        at, shown_due = self._shown(schedule, now), self._shown(schedule, due)
        run = ScheduleRun(
            schedule=schedule.name, at=at, due=shown_due, outcome="nothing_new", missed=missed, late=round(now - due, 1)
        )
        ended = await Running(self._services, self._control, schedule, key, run).go(next_due)
        if ended and is_watch and schedule.check and ended.outcome != "failed":
            await self._echoes.setdefault(schedule.key, Echoes()).damp(self._store, schedule, self.clock() - now)
        return ended

    def _set_back(self, schedule: Schedule) -> None:
        due = timing.first_due(schedule.timing, self.clock()) if schedule.due else None
        if schedule.due and due and due < schedule.due - _SET_BACK_SECONDS:
            self._store.schedules.update(schedule.name, due=due)

    def _is_working(self, name: str) -> bool:
        task = self._store.schedules.get(name).task
        return bool(task and self._store.tasks.get(task).state.under_way)

    async def _last_task_ended(self, name: str) -> None:
        if task := self._store.schedules.get(name).task:
            await self._store.until(task, lambda: not self._store.tasks.get(task).state.under_way)

    def _shown(self, schedule: Schedule, moment: float) -> str:
        return timing.shown(moment, schedule.timing.zone)
