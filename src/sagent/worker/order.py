"""Tasks that start from another's result."""

from sagent.errors import SagentError
from sagent.people.waiting import Parked, wake
from sagent.records.feed import Event
from sagent.records.tasks import State, Task
from sagent.store import Store
from sagent.worker import dispatch
from sagent.worker.commands import read_commands
from sagent.worker.run import Run

_RESULTS = (State.READY, State.UNPROVEN, State.MERGED, State.DONE, State.DROPPED)


def awaits(store: Store, task: Task) -> bool:
    """A failed or stopped task may yet be resumed, so what comes after it waits on."""
    return bool(task.after and not task.has_begun and store.tasks.get(task.after).state not in _RESULTS)


def release_followers(store: Store, event: Event) -> None:
    if event.kind == "task" and event.change in _RESULTS:
        with store.transaction():
            wake(store, [task.id for task in store.tasks.coming_after(event.subject)])


async def start_from_predecessor(run: Run) -> None:
    task = run.task
    if not task.after or task.has_begun:
        return
    if awaits(run.store, task):
        run.update(state=State.WAITING)
        raise Parked
    earlier = run.store.tasks.get(task.after)
    if earlier.state is State.DROPPED:
        raise SagentError(f"{earlier.id}, which it was to start from, was dropped.", "Start a new task.")
    changes: dict[str, object] = {"base_commit": None}  # it is looked up afresh
    if earlier.repo == task.repo and earlier.commit:
        changes |= {"base": earlier.base, "uncommitted": earlier.uncommitted and not task.read_only, "dirty": False}
        if earlier.state is not State.MERGED:
            stacked = task if task.read_only else await read_commands(task, earlier.commit)
            changes |= {"base_commit": earlier.commit, "check": stacked.check, "setup": stacked.setup}
    with run.store.transaction():
        run.store.letters.post(run.id, "brief", dispatch.report_of(earlier, "You start from the result of"))
        run.update(has_begun=True, **changes)
