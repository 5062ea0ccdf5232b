"""Keeping one coroutine alive for each task that the daemon owes something, up to `workers.max` Workers."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import islice

from sagent.people.waiting import asked_from_afar
from sagent.records.feed import Event
from sagent.records.machines import HERE
from sagent.records.tasks import Phase, State
from sagent.services import Services
from sagent.worker.directing import placing
from sagent.worker.directing.life import live
from sagent.worker.order import release_followers

log = logging.getLogger(__name__)

_PAUSE_AFTER_FAULT_SECONDS = 5
_LOOKED_AT = 200  # of those in line, for one that a free machine may run


@dataclass
class _Live:
    coroutine: asyncio.Task[None]
    has_slot: bool
    yields: bool
    machine: str
    interrupted: bool = False


class Pool:
    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store
        self._live: dict[str, _Live] = {}
        self._held: set[str] = set()
        self._filling: asyncio.Handle | None = None
        self._open = self._knows_backlog = False

    def start(self) -> None:
        """Recovery only re-queues: each phase can be run again from its start."""
        with self._store.transaction():
            for task in self._store.tasks.in_state(State.WORKING):
                self._store.tasks.update(task.id, state=State.QUEUED, resumes=task.resumes + (task.phase is Phase.WORK))
        self._open = True
        self._store.listeners.append(self._on_event)
        self.fill()

    async def close(self) -> None:
        self._open = False
        for id in self._live:
            self.interrupt(id)
        await asyncio.gather(*(live.coroutine for live in self._live.values()), return_exceptions=True)

    def interrupt(self, id: str) -> None:
        """End what the task is doing. Whatever its record then asks for starts once its processes are gone."""
        if (running := self._live.get(id)) and not running.interrupted:
            running.interrupted = True
            running.coroutine.cancel()

    async def settled(self, id: str) -> None:
        """Wait until a task that has been stopped, merged or dropped has been tidied up after."""

        def is_settled() -> bool:
            task = self._store.tasks.get(id)
            return task.state.under_way or (task.phase is None and id not in self._live)

        await self._store.until(id, is_settled)

    async def at_rest(self, id: str) -> None:
        await self._store.until(id, lambda: id not in self._live)

    async def mind_pause(self) -> None:
        """Whatever is interrupted goes back to the queue, as after a restart."""
        halted = {id: running.coroutine for id, running in self._live.items() if self._is_paused(id)}
        for id in halted:
            self.interrupt(id)
        for id in halted:
            if self._is_paused(id) and self._store.tasks.get(id).state is State.WORKING:
                with self._store.transaction(durable=False):  # a restart would do the same
                    self._store.tasks.update(id, state=State.QUEUED)
                await asyncio.sleep(0)
        await asyncio.gather(*halted.values(), return_exceptions=True)
        self.fill()

    @asynccontextmanager
    async def holding(self, id: str) -> AsyncIterator[None]:
        """Keep a task still for a moment."""
        async with self._services.locks[f"hold {id}"]:
            self._held.add(id)
            try:
                await self.mind_pause()
                yield
            finally:
                self._held.discard(id)
                self.fill()

    def mind_absence(self, machine: str) -> None:
        """Its tasks go back to the queue, as after a restart. Those that cannot do without it then wait."""
        with self._store.transaction():
            for id in [id for id, running in self._live.items() if running.machine == machine]:
                self._requeue(id)
        self.fill()

    def busy(self) -> Counter[str]:
        """The slots in use, by machine."""
        return Counter(live.machine for live in self._live.values() if live.has_slot)

    def _is_paused(self, id: str) -> bool:
        """Nothing runs in a worktree that the person has. A pause lets saving, tidying up and a landing through."""
        task = self._store.tasks.get(id)
        return (
            id in self._held
            or task.taken_at is not None
            or (self._services.is_paused and task.phase in (Phase.WORK, Phase.PROVE, Phase.MERGE))
        )

    def mind_backlog(self) -> None:
        """Until then nothing that was asked for from afar resumes, since a stop for it may be on its way."""
        self._knows_backlog = True
        self.fill()

    def fill(self) -> None:
        """Start whatever can start, soon, and once for any number of calls."""
        self._filling = self._filling or asyncio.get_running_loop().call_soon(self._fill)

    def _on_event(self, event: Event) -> None:
        release_followers(self._store, event)
        if event.kind == "task":
            self.fill()
            running = self._live.get(event.subject)
            if event.change == State.QUEUED and running and not running.interrupted:
                asyncio.get_running_loop().call_soon(self._carry_on, event.subject)

    def _carry_on(self, id: str) -> None:
        """A task that was answered before it had given up its slot needs no new one."""
        running = self._live.get(id)
        if running and running.has_slot and not running.interrupted and self._store.tasks.get(id).state is State.QUEUED:
            self._store.tasks.update(id, state=State.WORKING)

    def _fill(self) -> None:
        self._filling = None
        if not self._open:
            return
        most = self._services.settings.config.workers.max
        free = most - self.busy()[""]
        runnable = self._startable(True, most + len(self._live), ("", HERE))
        asked = [id for id, yields in runnable.items() if not yields and id not in self._live]
        unasked = [id for id, yields in runnable.items() if yields and id not in self._live]
        yielding = [id for id, live in self._live.items() if live.has_slot and live.yields]
        self._make_room(yielding, len(asked) - free)
        # Monitors' tasks take at most a quarter of the slots.
        for id in [*asked, *unasked[: max(0, max(1, most // 4) - len(yielding))]][: max(0, free)]:
            self._begin(id, "", True, id in unasked)
        placing.park_stranded(self._services)
        questions = []
        for task in (self._store.tasks.get(id) for id in self._startable(False) if id not in self._live):
            if task.phase in (Phase.WORK, Phase.PROVE) and task.site not in ("", HERE):
                questions.append(task.id)
            elif (machine := placing.machine_for(self._services, task)) not in self._services.fleet.expected:
                self._begin(task.id, machine, False)
        if self._services.fleet.connections:
            self._fill_machines(questions)

    def _fill_machines(self, questions: list[str]) -> None:
        sites, free = placing.open_sites(self._services, busy := self.busy())
        in_line = self._startable(True, len(self._live) + _LOOKED_AT, ("", *sites)) if free else {}
        for id, machine in placing.place(self._services, questions, busy):
            self._begin(id, machine, False)
        for id, machine in islice(
            placing.place(self._services, (i for i in in_line if i not in self._live), busy), free
        ):
            self._begin(id, machine, True)

    def _begin(self, id: str, machine: str, has_slot: bool, yields: bool = False) -> None:
        if self._store.tasks.get(id).machine != machine:
            self._store.tasks.update(id, machine=machine)
        coroutine = asyncio.create_task(self._run(id, has_slot), name=id)
        self._live[id] = _Live(coroutine, has_slot, yields, machine)
        coroutine.add_done_callback(self._ended)

    def _startable(self, needs_slot: bool, limit: int = -1, sites: Sequence[str] = ()) -> dict[str, bool]:
        """What a backlog asks for waits until the Router has read all of it: a later message may take it back."""
        found = self._store.tasks.runnable(needs_slot, limit, sites)
        runnable = {id: yields for id, yields in found.items() if not self._is_paused(id)}
        if self._store.relaying.is_sorting():  # tidying up must go on, since the sorting may be waiting for it
            return {id: False for id in runnable if self._store.tasks.get(id).phase in (Phase.SAVE, Phase.RELEASE)}
        backlog = self._store.mark("catching up")
        if self._knows_backlog and not backlog:
            return runnable
        is_many = not self._knows_backlog or bool(backlog.get("is_many"))  # until it has been looked for, it may be
        return {id: yields for id, yields in runnable.items() if id in self._live or not self._is_held(id, is_many)}

    def _is_held(self, id: str, with_posts: bool) -> bool:
        task = self._store.tasks.get(id)
        is_posted = with_posts and task.request and self._store.messages.get(task.request).place
        return task.phase is Phase.WORK and bool(is_posted or asked_from_afar(self._store, task))

    def _make_room(self, yielding: list[str], wanted: int) -> None:
        """A monitor's task goes back to the queue when requested work needs its slot."""
        for id in sorted(yielding, key=lambda id: not self._live[id].interrupted)[: max(0, wanted)]:
            task = self._store.tasks.get(id)
            if task.is_on_trial and task.state.under_way and not self._live[id].interrupted:
                self._requeue(id)

    def _requeue(self, id: str) -> None:
        self.interrupt(id)
        if self._store.tasks.get(id).state is State.WORKING:
            self._store.tasks.update(id, state=State.QUEUED)

    async def _run(self, id: str, has_slot: bool) -> None:
        try:
            await live(self._services, id, has_slot)
        except Exception:  # not even its failure could be recorded: the disk is full, say
            log.exception("%s cannot go on", id)
            await asyncio.sleep(_PAUSE_AFTER_FAULT_SECONDS)

    def _ended(self, coroutine: asyncio.Task[None]) -> None:
        del self._live[coroutine.get_name()]
        self._store.touch(coroutine.get_name())
        self.fill()
