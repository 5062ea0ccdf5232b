"""Every step that changed files is a commit under a private ref, to which files and transcript can be rewound."""

import asyncio
import logging
from dataclasses import dataclass, replace

from sagent.entries import Reply, Said
from sagent.errors import SagentError
from sagent.records.tasks import Checkpoint, State, Task
from sagent.store import Store
from sagent.text import one_line
from sagent.worker.files.preparing import put_back
from sagent.worker.run import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    number: int
    at: str
    what: str
    end: int  # the position of its last entry
    checkpoint: Checkpoint | None  # made before the next step began


def ref_of(task: Task) -> str:
    """By its branch, since another profile's task in this repository may have the same id."""
    return f"refs/sagent/checkpoints/{(task.branch or '').removeprefix('sagent/')}"


class Checkpointing:
    """One is made while the model thinks, and is finished before the next call can touch a file."""

    def __init__(self, run: Run) -> None:
        self._run, self._making = run, asyncio.create_task(asyncio.sleep(0))
        self._is_due = bool(run.store.transcript(run.id).length())  # a crash may have come before the last one

    async def before_change(self) -> None:
        await self.finish()
        self._is_due = True

    def begin(self) -> None:
        if self._is_due and self._run.task.branch:
            self._is_due = False
            self._making = asyncio.create_task(self._make(self._run.store.transcript(self._run.id).length()))

    async def finish(self) -> None:
        await asyncio.wait([self._making])

    async def abandon(self) -> None:
        self._making.cancel()
        await self.finish()

    async def _make(self, position: int) -> None:
        run = self._run
        last = run.store.checkpoints.latest(run.id)
        try:
            if made := await run.workspace.checkpoint(run.base, last):
                await _keep(run, Checkpoint(position, run.base, *made))
        except (SagentError, OSError) as error:  # the files are too large, say: the report will be told why
            log.info("no checkpoint for %s: %s", run.id, error)


async def record(run: Run, tree: str) -> None:
    """Of a snapshot that has been taken anyway."""
    last = run.store.checkpoints.latest(run.id)
    if tree != (last.tree if last else await run.repo.tree_of(run.base)):
        commit = await run.repo.commit(tree, [run.base, *([last.commit] if last else [])], "A checkpoint\n")
        await _keep(run, Checkpoint(run.store.transcript(run.id).length(), run.base, tree, commit))


async def save_before_rewind(run: Run) -> None:
    """What no checkpoint can hold, because it is ignored or too large, is left where it is from now on."""
    await put_back(run)
    await run.workspace.exclude(await run.workspace.oversized())
    await record(run, (await run.workspace.snapshot(run.base)).whole_tree)
    await run.workspace.set_aside()


async def back_to_last_good(run: Run) -> None:
    if run.task.branch:
        await save_before_rewind(run)
        with run.store.transaction():
            run.update(**files_at(run.store, run.task, run.task.last_good))
        await put_back(run)


async def discard(run: Run) -> None:
    """Unless they are all that is left of work that nobody chose to lose."""
    task = run.task
    if not run.store.checkpoints.latest(run.id):
        return
    if task.was_rewound and task.state is State.DONE:
        run.note(f"What it did before it was rewound is kept: see `git log -p {ref_of(task)}`.")
    else:
        run.store.checkpoints.remove(run.id)
        await run.repo.point(ref_of(task), None)


def steps_of(store: Store, task: Task) -> list[Step]:
    """Each reply of the model is one, and so is each rewind. Step 0 is the start."""
    steps = [Step(0, task.created, "the start", 0, None)]
    begins = [0]
    for position, (at, entry) in enumerate(store.transcript(task.id).after(0), start=1):
        if isinstance(entry, Reply) or (isinstance(entry, Said) and entry.rewinds_to is not None):
            calls = [f"{call.name} {call.arguments[:200]}" for call in entry.calls] if isinstance(entry, Reply) else []
            steps.append(Step(len(steps), at, one_line("; ".join(calls) or entry.text, 100), position, None))
            begins.append(position)
        elif not isinstance(entry, Said) or len(steps) == 1:
            steps[-1] = replace(steps[-1], end=position)
    for point in store.checkpoints.of(task.id):
        number = sum(begin <= point.position for begin in begins) - 1
        steps[number] = replace(steps[number], checkpoint=point)
    return steps


def files_at(store: Store, task: Task, position: int) -> dict[str, object]:
    """The changes to a task's record that put its files back to how they were. The next phase carries them out."""
    points = store.checkpoints.of(task.id)
    if not points:
        return {}
    start = Checkpoint(0, points[0].base, points[0].base, points[0].base)
    point = next((point for point in reversed(points) if point.position <= position), start)
    # The newest commit still reaches all the others, so it stays the parent of the next.
    store.checkpoints.add(
        task.id, replace(point, position=store.transcript(task.id).length(), commit=points[-1].commit)
    )
    return {"restore": point.tree, "base_commit": point.base, "conflicts": (), "was_rewound": True}


async def _keep(run: Run, point: Checkpoint) -> None:
    await run.repo.point(ref_of(run.task), point.commit)
    run.store.checkpoints.add(run.id, point)
    run.services.conflicts.look_at(run.task)
