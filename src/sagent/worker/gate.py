"""The owner's say over one task's network: grants, and asking for the hosts that have none."""

import asyncio
from contextlib import suppress

from sagent.network import is_loopback
from sagent.paths import repo_scope
from sagent.records import FeedItem, Grant, Task
from sagent.store import Store
from sagent.worker import obstacles, waiting
from sagent.workspace.proxy import Refused

# For so long a connection is held open for the answer. After that the task gives up its slot until there is one.
HOLD_SECONDS = 60
_MOST_OPEN_QUESTIONS = 10
_MOST_OBSTACLES = 5


class TaskGate:
    def __init__(self, store: Store, task: Task) -> None:
        self._store, self._task, self._scope = store, task, repo_scope(task.repo)
        self._deadlines: dict[str, float] = {}
        self._hints: list[str] = []

    @property
    def times_asked(self) -> int:
        return len(self._deadlines)

    @property
    def is_waiting(self) -> bool:
        return bool(self._store.feed.awaited_by(self._task.id))

    def forwarded_ports(self) -> list[int]:
        return sorted({grant.port for grant in self._grants() if grant.port and is_loopback(grant.host)})

    def names_exactly(self, host: str, port: int) -> bool:
        return any((grant.host, grant.port) == (host, port) for grant in self._grants())

    async def admit(self, host: str, port: int) -> None:
        id = self._task.id
        if self._task.monitor and self._decision(host) is None:
            raise Refused(
                self.meet(f"A monitor's task reaches only the hosts that are allowed already, and {host} is not.")
            )
        # A job's last request may come after the task has been stopped.
        may_ask = (
            self._store.tasks.get(id).state.under_way and len(self._store.feed.awaited_by(id)) < _MOST_OPEN_QUESTIONS
        )
        if may_ask and self._decision(host) is None:
            item = self._ask(host)
            deadline = self._deadlines.setdefault(host, asyncio.get_running_loop().time() + HOLD_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._store.until(id, lambda: item not in self._store.feed.awaited_by(id))
        decision = self.names_exactly(host, port) or self._decision(host)
        if decision is None:
            self._hints.append(pending := f"The person has not yet answered about {host}. You are told when they do.")
            raise Refused(pending)
        if not decision:
            raise Refused(self.meet(obstacles.denied_host(host)))

    def refuse_private(self, host: str, port: int) -> Refused:
        return Refused(self.meet(obstacles.private_address(host, port)))

    async def answered(self) -> bool:
        """Wait for the open questions while their connections are held. False if some are still open after that."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(max(self._deadlines.values(), default=0)):
                await self._store.until(self._task.id, lambda: not self.is_waiting)
        return not self.is_waiting

    def stop_waiting(self) -> None:
        if self.is_waiting:
            with self._store.transaction():
                waiting.stop_waiting(self._store, self._task.id)
                waiting.wake(self._store, [self._task.id])

    def meet(self, *hints: str) -> str:
        """Keep what was blocked, for the Worker's next result and for the person."""
        known = self._store.tasks.get(self._task.id).obstacles
        self._hints = list(dict.fromkeys([*self._hints, *hints]))[-_MOST_OBSTACLES:]
        if new := [hint for hint in hints if hint not in known][: _MOST_OBSTACLES - len(known)]:
            self._store.tasks.update(self._task.id, obstacles=(*known, *new))
        return " ".join(hints)

    def take_hints(self) -> list[str]:
        hints, self._hints = list(dict.fromkeys(self._hints)), []
        return hints

    def _ask(self, host: str) -> str:
        task = self._task
        where = f"in {self._store.repos.name_of(task.repo)}" if task.repo else "with no repository"
        text = f"Let tasks {where} reach {host}? {task.id} ({task.title}) asked first."
        item = FeedItem(kind="approval", text=text, task=task.id, repo=task.repo, host=host)
        return waiting.wait_on(self._store, task.id, f"host:{host} {self._scope}", item).id

    def _decision(self, host: str) -> bool | None:
        grants = [
            grant for grant in self._store.grants.applying_to(self._scope) if grant.host == host and not grant.port
        ]
        return grants[-1].allowed if grants else None  # the repository's own comes last

    def _grants(self) -> list[Grant]:
        """Those that name a port lead to the person's own services, which only their own tasks get."""
        grants = self._store.grants.applying_to(self._scope) if self._task.is_the_owners else []
        return [grant for grant in grants if grant.allowed]
