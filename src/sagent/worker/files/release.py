"""Saving a task's files, and giving its worktree back. Work is never deleted while it exists nowhere else."""

from contextlib import suppress

from sagent.errors import SagentError
from sagent.records.tasks import State
from sagent.worker.files import checkpoints
from sagent.worker.files.commits import commit_tree, rescue_strays
from sagent.worker.files.outputs import keep
from sagent.worker.files.preparing import prepare, put_back
from sagent.worker.run import Run
from sagent.workspace.session import RunnerError
from sagent.workspace.workspace import MOST_FOUND, Workspace

_MOST_LOOSE_FILES = 50


async def save(run: Run) -> None:
    if run.task.restore and not run.has_worktree:  # it is being rewound
        await prepare(run)
    await save_files(run)
    run.update(phase=None)


async def save_files(run: Run, with_workers_commits: bool = False) -> None:
    """Commit unfinished work to the task's branch."""
    await run.workspace.close()
    if run.task.branch and run.has_worktree:
        tree = await _whole_snapshot(run)
        await checkpoints.record(run, tree)
        others = await run.workspace.workers_commits(run.base, run.branch) if with_workers_commits else []
        if others or tree != await run.repo.tree_of(run.task.commit or run.base):
            await commit_tree(run, tree, others)


async def rescue_edits(run: Run, *others: str) -> None:
    """Whatever someone did in the worktree after the offer is not part of it, and must not be lost with it."""
    offered, tree = run.task.commit or run.base, await _whole_snapshot(run)
    if tree != await run.repo.tree_of(offered):
        others = (*others, await run.repo.commit(tree, [offered], f"Edits found in the worktree of {run.id}\n"))
    if await rescue_strays(run, *others):
        run.update(restore=offered)
        await put_back(run)


async def release(run: Run) -> None:
    await run.workspace.close()
    task = run.task
    if task.state.is_open:
        return await _shelve(run)
    for item in run.store.feed.all_open(f"steer:{run.id}:") if task.state is not State.DONE else ():
        run.store.feed.close(item.id, "withdrawn")
    if task.branch and run.has_worktree:
        if task.state is State.DROPPED:
            await save_files(run, with_workers_commits=True)
            await rescue_edits(run)
        else:  # a merged result stands for the Worker's own commits, but not for what it stashed
            await rescue_edits(run, *await run.workspace.workers_commits(run.base, "" if task.commit else task.branch))
    elif not task.repo and run.has_worktree and await _holds_unkept_files(run.workspace):
        run.note(f"Its scratch folder is kept: {run.workspace.path}")
        run.update(phase=None)
        return None
    task = run.update(worktree=None)  # first, so that a half-removed worktree is never taken for work
    await run.workspace.remove()
    await checkpoints.discard(run)
    if task.branch and task.commit and task.silent:  # no branch appears in the person's list for work they never saw
        await run.repo.point(ref := f"refs/sagent/dropped/{run.id}-{task.commit[:8]}", task.commit)
        run.note(f"Its work is kept: `git switch -c NAME {ref}` restores it.")
        await run.workspace.worktree.delete_branch(task.branch, [task.commit])
    elif task.branch and task.state is State.DROPPED and task.commit:
        run.note(f"Its work is kept on a branch: `git switch {task.branch}` restores it.")
    elif task.branch:
        await run.workspace.worktree.delete_branch(task.branch, [task.commit, task.base_commit, *task.made])
    run.store.feed.close_key(f"kept:{run.id}", "mended")
    run.update(phase=None, branch=task.branch if task.commit and not task.silent else None)
    return None


async def keep_loose_ends(run: Run) -> None:
    """Of a worktree that is about to go while its task stays open: single ignored files, late edits and stashes."""
    loose = [path for path in await run.workspace.leftovers() if not path.endswith("/")]
    for path in loose[:_MOST_LOOSE_FILES]:
        with suppress(SagentError):  # it is too large, or no regular file
            await keep(run, path)
    await rescue_edits(run, *await run.workspace.workers_commits(run.base))


async def _shelve(run: Run) -> None:
    """A task that has been left alone gives up its worktree. It can still be merged or resumed, from its branch."""
    if run.has_worktree:
        await keep_loose_ends(run)
        run.note("Its worktree was reclaimed after keep.worktree_days, with its ignored folders.")
    run.update(worktree=None)
    await run.workspace.remove()
    run.update(phase=None)


async def _whole_snapshot(run: Run) -> str:
    await put_back(run)
    return (await run.workspace.snapshot(run.base)).whole_tree


async def _holds_unkept_files(workspace: Workspace) -> bool:
    names = await workspace.find(["**/*"])
    if len(names) == MOST_FOUND or names != await workspace.plain_files(names):
        return True
    for name, copy in ((name, workspace.layout.kept_files / name) for name in names):
        with suppress(RunnerError):
            if copy.is_file() and copy.read_bytes() == await workspace.read(name):
                continue
        return True
    return False
