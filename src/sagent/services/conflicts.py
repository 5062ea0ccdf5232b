"""Telling tasks, while they still work, that they will conflict with each other or with their moved base."""

import asyncio
import logging

from sagent.errors import SagentError
from sagent.records.feed import Event
from sagent.records.tasks import Checkpoint, Phase, State, Task
from sagent.store import Store
from sagent.text import listed
from sagent.workspace import landing
from sagent.workspace.repository import Repository

log = logging.getLogger(__name__)

_GATHERING_SECONDS = 0.2
_MOST_COMPARED = 8
_LIVE = (State.QUEUED, State.WORKING, State.WAITING, State.READY, State.UNPROVEN)


class Conflicts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._due: dict[str, None] = {}
        self._paths: dict[str, tuple[str, set[str]]] = {}  # by task: a tree, and the files that it changes
        self._stirred = asyncio.Event()
        store.listeners.append(self._on_event)

    def look_at(self, *tasks: Task) -> None:
        self._due |= dict.fromkeys(task.id for task in tasks)
        self._stirred.set()

    async def run(self) -> None:
        while await self._stirred.wait():
            await asyncio.sleep(_GATHERING_SECONDS)
            self._stirred.clear()
            while self._due:
                del self._due[id := next(iter(self._due))]
                try:
                    await self._examine(self._store.tasks.get(id))
                except (SagentError, OSError) as error:
                    log.info("no look for conflicts of %s: %s", id, error)

    def _on_event(self, event: Event) -> None:
        if event.kind == "task" and event.change in (State.MERGED, State.DROPPED, State.DONE):
            self._paths.pop(event.subject, None)
            others = self._others(self._store.tasks.get(event.subject))
            self.look_at(
                *(
                    task
                    for task in others
                    if event.subject in task.clashes or (event.change == State.MERGED and task.phase is Phase.WORK)
                )
            )

    def _others(self, task: Task) -> list[Task]:
        live = self._store.tasks.in_state(*_LIVE, limit=200)
        return [
            each
            for each in live
            if (each.repo, each.base) == (task.repo, task.base) and each.id != task.id and not each.is_on_trial
        ]

    async def _examine(self, task: Task) -> None:
        point = self._store.checkpoints.latest(task.id)
        if not (point and task.repo and task.state in _LIVE) or task.is_on_trial or task.merging_from:
            return
        repo, found = Repository.at(task.origin), dict[str, list[str]]()
        tip = None if task.uncommitted or task.after else await repo.tip_of(task.base)
        if tip and not await landing.contains(repo, point.base, tip):
            found[f"today's {task.base}"] = await _conflicts(repo, point, tip)
        others = [other for other in self._others(task) if task.after != other.id and other.after != task.id]
        for other in others:
            theirs = self._store.checkpoints.latest(other.id)
            if theirs and theirs.tree != point.tree and len(found) <= _MOST_COMPARED:
                shared = await self._changed(repo, task, point) & await self._changed(repo, other, theirs)
                if shared:
                    found[other.id] = [path for path in await _conflicts(repo, point, theirs.tree) if path in shared]
        with self._store.transaction():
            self._tell(task.id, found)
            for other in (other for other in others if found.get(other.id) or task.id in other.clashes):
                self._tell(other.id, dict(self._store.tasks.get(other.id).clashes) | {task.id: found.get(other.id, [])})

    def _tell(self, id: str, clashes: dict[str, list[str]]) -> None:
        task, clashes = self._store.tasks.get(id), {other: files[:20] for other, files in clashes.items() if files}
        if clashes != task.clashes:
            self._store.tasks.update(id, clashes=clashes)
            self._store.emit("task", id, "conflicts")
        for other, files in clashes.items():
            key = f"conflict {id} {other} {files}"
            if task.phase is Phase.WORK and not self._store.letters.was_posted(key):
                advice = "Go on, but change no more there than your task needs. You resolve it when you are asked to."
                self._store.letters.post(
                    id, "news", f"Your changes conflict with {other} in {listed(files)}. {advice}", key
                )

    async def _changed(self, repo: Repository, task: Task, point: Checkpoint) -> set[str]:
        if self._paths.get(task.id, ("",))[0] != point.tree:
            self._paths[task.id] = point.tree, {change.path for change in await repo.changes(point.base, point.tree)}
        return self._paths[task.id][1]


async def _conflicts(repo: Repository, point: Checkpoint, other: str) -> list[str]:
    return (await landing.combine(repo, point.base, point.tree, other)).conflicts
