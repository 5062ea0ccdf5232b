"""The person takes a task's worktree over, and hands it back."""

from sagent.errors import SagentError
from sagent.people import tiers
from sagent.people.waiting import wake
from sagent.records.feed import Action
from sagent.records.machines import HERE
from sagent.records.tasks import Phase, Task
from sagent.services import Services
from sagent.text import clip, listed
from sagent.worker.directing.control import Control
from sagent.worker.files import checkpoints
from sagent.worker.files.preparing import prepare
from sagent.worker.run import SHOWN_OUTPUT, Run


async def take(services: Services, control: Control, task: Task) -> Task:
    """`taken_at` holds it still. Its feed item lets it go on if the person's terminal is lost."""
    await control.settled(task.id)
    task = services.store.tasks.get(task.id)
    if not task.state.is_open or task.merging_from or (task.after and not task.has_begun):
        raise SagentError(
            f"{task.id} is {task.state}, and has no worktree to take.", f"See `sagent tasks why {task.id}`."
        )
    if task.machine or task.site not in ("", HERE):
        cause = f"{task.id}'s worktree is on {task.machine or task.on}."
        raise SagentError(cause, f"`sagent machine move {task.id} --to here` brings it.")
    text = f"You have taken over {task.id} ({task.title}). Hand it back?"
    item = tiers.asking(task, text, Action("hand back", ""))
    run = Run(services, task.id)
    with run.store.transaction():
        run.update(taken_at=task.taken_at or "")
        run.store.feed.open(f"taken:{task.id}", item)
        if task.state.under_way:
            control.hold(task.id, f"taken:{task.id}", item)
    await control.at_rest(task.id)
    try:
        await prepare(run)
        return run.update(taken_at=run.task.taken_at or await _files(run))
    finally:
        await run.workspace.close()


async def hand_back(services: Services, control: Control, task: Task) -> list[str]:
    """Returns the files that they changed. A finished task is taken up again only if there are some."""
    store, run, before = services.store, Run(services, task.id), task.taken_at
    if before is None or not task.state.is_open:
        return []
    if after := await _files(run):
        await checkpoints.record(run, after)
    changed = [f"{change.how} {change.path}" for change in await run.repo.changes(before, after)] if before else []
    letter = "The person took over your worktree for a while, and has handed it back. Any background jobs have ended. "
    if changed:
        diff = (await run.repo.diff(before, after, binary=False)).decode(errors="replace").replace("\0", "")
        letter += f"They {listed(changed, 30)}. Keep their changes, and go on from them:\n{clip(diff, SHOWN_OUTPUT)}"
    else:
        letter += "They changed no file that git tracks." if before else "Look at what they changed."
    with store.transaction():
        task = run.update(taken_at=None, last_good=store.transcript(task.id).length() if changed else task.last_good)
        if task.state.under_way or changed:
            store.letters.post(task.id, "news", services.access.mask_typed(letter))
        wake(store, store.feed.close_key(f"taken:{task.id}", "handed back"))
        if changed and task.phase is not Phase.WORK:
            control.reopen(task)
    control.look_at_queue()
    return changed


async def _files(run: Run) -> str:
    return (await run.workspace.snapshot(run.base)).tree if run.task.branch and run.has_worktree else ""
