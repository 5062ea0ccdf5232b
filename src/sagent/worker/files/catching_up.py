"""A task that failed is tried again on today's base, where the cause may have been mended."""

from sagent.records.tasks import State, Task
from sagent.text import listed
from sagent.worker.commands import read_commands
from sagent.worker.files import checkpoints
from sagent.worker.files.commits import offer, rescue_strays
from sagent.worker.files.preparing import put_back
from sagent.worker.run import Run
from sagent.workspace import landing

_MOVED = "{} has moved, and changed {}. Your worktree now holds that, with your own changes on top."


def should_catch_up(task: Task) -> bool:
    """Not from uncommitted edits; nor work that others see, since the owner's branch may be ahead of theirs."""
    is_on_branch = task.base and task.branch and not (task.uncommitted or task.is_shared or task.pull)
    return bool(is_on_branch) and task.state in (State.FAILED, State.UNPROVEN)


async def catch_up(run: Run) -> None:
    """If the two conflict, it stays where it is until it is merged."""
    task, repo = run.task, run.repo
    tip = await repo.tip_of(task.base)
    if tip and tip != run.base and await landing.contains(repo, tip, run.base):
        files = await run.workspace.snapshot(run.base)
        combined = await landing.combine(repo, run.base, files.tree, tip)
        if not (files.problems or combined.conflicts):
            await _move(run, tip, combined.tree)
    run.update(catches_up=False)


async def _move(run: Run, tip: str, tree: str) -> None:
    task, position = await read_commands(run.task, tip), run.store.transcript(run.id).length()
    news = listed([change.path for change in await run.repo.changes(run.base, tip)], 10) or "no file"
    await rescue_strays(run)
    has_changes = tree != await run.repo.tree_of(tip)
    commit = await run.repo.commit(tree, [tip], f"{task.title}\n\nUnfinished work.\n") if has_changes else None
    await offer(run, tip, commit, restore=tree, set_up_with="", check=task.check, setup=task.setup)
    if position:
        run.store.letters.post(run.id, "news", _MOVED.format(task.base, news))
    await put_back(run)
    await checkpoints.record(run, tree)
