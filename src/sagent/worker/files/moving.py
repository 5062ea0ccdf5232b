"""What becomes of a task when its machine is away, is left for another, or comes back too late."""

from contextlib import suppress

from sagent.errors import SagentError
from sagent.people.waiting import wake
from sagent.records.machines import MachineAway
from sagent.records.tasks import Phase, State, Task
from sagent.services import Services
from sagent.store import Store
from sagent.worker.files.commits import commit_tree
from sagent.worker.files.release import keep_loose_ends, save_files
from sagent.worker.run import Run
lazy from sagent.remote.connection import Connection

_MOVED = (
    "You have been moved to another machine, and your worktree is a new one. Its files are as of your last checkpoint, "
    "which may lack your latest steps: look before you go on. Ignored files and your own commits are gone."
)
_EMPTIED = "You have been moved to another machine, and your scratch folder is a new one. Make again what you need."


async def notice_loss(run: Run) -> None:
    """Someone may have deleted its folder on a machine, or the machine's whole disk."""
    with suppress(SagentError):
        await run.workspace.look()
    if (task := run.task).machine and not run.workspace.exists:
        with run.store.transaction():
            uproot(run.store, task, task.on)
            run.update(machine=task.machine)


async def do_without_machine(run: Run) -> None:
    """What is under way waits. What is being put away is put away from its last checkpoint."""
    task = run.task
    if task.state.under_way:
        run.update(state=State.WAITING, resumes=0)
        return
    last = run.store.checkpoints.latest(run.id)
    latest = task.restore or (last.tree if last and last.base == task.base_commit else None)
    if latest and task.branch and task.state in (State.STOPPED, State.DROPPED):
        tree = await run.repo.tree_of(latest)
        if tree != await run.repo.tree_of(task.commit or run.base):
            await commit_tree(run, tree)
    run.update(**{"phase": None} if task.phase is Phase.SAVE or task.state.is_open else {"worktree": None})


async def move(services: Services, task: Task, site: str) -> None:
    """None of its processes may be running."""
    if task.taken_at is not None or (task.worktree and not task.repo and not task.machine):
        why = "You have taken it over" if task.repo else "Its scratch folder has no checkpoints"
        raise SagentError(f"{task.id} cannot be moved. {why}.", "Leave it where it is.")
    if not task.state.is_open or (task.worktree and site == task.site):
        return
    run = Run(services, task.id)
    try:
        if run.has_worktree and task.branch:
            if task.state.under_way and not task.merging_from:
                await save_files(run)
            await keep_loose_ends(run)
        is_saved = bool(task.repo)
    except MachineAway:
        is_saved = False
    finally:
        await run.workspace.close()
    uproot(services.store, run.task, site)
    if is_saved and task.worktree:
        await run.workspace.remove()


def uproot(store: Store, task: Task, site: str) -> None:
    """Its next workspace is made afresh at `site`. Nothing that the old one still does counts."""
    last, changes = store.checkpoints.latest(task.id), dict[str, object]()
    is_unfinished = not task.merging_from and (task.state.under_way or task.state is State.STOPPED)
    if task.worktree and is_unfinished:
        if last and not task.restore:
            changes = {"restore": last.tree, "base_commit": last.base}
            changes |= {} if last.base == task.base_commit else {"conflicts": ()}
        if task.phase is Phase.PROVE:  # its report may be about files that did not come along
            changes |= {"phase": Phase.WORK}
    with store.transaction():
        if task.worktree and store.transcript(task.id).length():
            store.letters.post(task.id, "news", _MOVED if task.repo else _EMPTIED)
        if task.worktree and not task.repo:
            store.tasks.note(
                task.id, f"It began again in an empty folder. Its first was {task.machine}:{task.worktree}"
            )
        machine = site if store.machines.find(site) else ""
        store.tasks.update(task.id, on=site, machine=machine, worktree=None, set_up_with="", **changes)
        wake(store, [task.id])


async def clear_away(services: Services, task: Task, machine: str, connection: Connection) -> None:
    """A workspace that was left behind. Files that are nowhere else are kept, out of the task's way."""
    run = Run(services, task.id, services.fleet.site_of(task, machine, connection))
    if task.repo and not task.read_only and task.base_commit:
        tree = (await run.workspace.snapshot(run.base)).tree
        known = [point.tree for point in services.store.checkpoints.of(task.id)]
        for commit in filter(None, (task.commit, task.base_commit, *task.made)):
            with suppress(SagentError):
                known.append(await run.repo.tree_of(commit))
        if tree not in known:
            commit = await run.repo.commit(tree, [run.base], f"What {task.id} left on {machine}\n")
            [ref] = await run.repo.keep(f"refs/sagent/rescue/{task.id}", [commit])
            run.note(
                f"What it left on {machine} is no part of it, and is kept: `git switch -c NAME {ref}` restores it."
            )
    elif not task.repo and await run.workspace.find(["**/*"]):
        return run.note(f"Its scratch folder is kept on {machine}: {run.workspace.path}")
    return await run.workspace.remove()
