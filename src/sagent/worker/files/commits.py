"""A task's one commit on its branch, and the refs that keep whatever else turns up in its worktree."""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import replace

from sagent.text import listed, printable, storable
from sagent.worker.files.changes import summarise
from sagent.worker.run import Run

_LONGEST_DIFF = 2 << 20


async def commit_tree(run: Run, tree: str, also_keeping: Sequence[str] = ()) -> None:
    """Make this tree the task's commit; or leave the task with none, if the tree is the base's."""
    task = run.task
    await rescue_strays(run)
    commit = None
    if task.commit and task.report and task.report == task.earlier_report and not also_keeping:
        commit = task.commit if await run.repo.consists_of(task.commit, tree, run.base) else None
    if not commit and (also_keeping or tree != await run.repo.tree_of(run.base)):
        body = task.report.summary.strip() if task.report else "Unfinished work."
        commit = await run.repo.commit(tree, [run.base, *also_keeping], printable(f"{task.title}\n\n{body}\n"))
    await offer(run, run.base, commit)


async def offer(run: Run, base: str, commit: str | None, **changes: object) -> None:
    files = await run.repo.changes(base, commit) if commit else []
    run.update(made=(*run.task.made[-3:], commit or base))
    await run.workspace.worktree.point_branch(run.branch, commit or base)
    summary = summarise(files, [check.command for check in run.checks])
    if commit and files:
        summary = replace(summary, diff=await _keep_diff(run, base, commit, [file.path for file in files]))
    run.update(base_commit=base, commit=commit, changes=summary, **changes)


async def rescue_strays(run: Run, *others: str) -> bool:
    """Keep the commits that a person made in the worktree, and these others, which no ref would otherwise reach."""
    commits = [*await run.workspace.worktree.strays(run.branch, [run.task.commit, run.base, *run.task.made]), *others]
    for ref in await run.repo.keep(f"refs/sagent/rescue/{run.id}", commits) if commits else ():
        run.note(f"Other work found in the worktree is kept: `git switch -c NAME {ref}` restores it.")
    return bool(commits)


async def _keep_diff(run: Run, base: str, commit: str, paths: list[str]) -> str:
    """The same changes on a new base keep their id."""
    patch = await run.repo.diff(base, commit, binary=False)
    rest = (
        f"\n[The rest is left out: `sagent tasks diff {run.id}` has all of it.]" if len(patch) > _LONGEST_DIFF else ""
    )
    text = run.services.access.mask(storable(patch[:_LONGEST_DIFF].decode(errors="replace"))) + rest
    digest = (await asyncio.to_thread(hashlib.sha256, patch)).hexdigest()
    return run.store.spills.add("diff", run.id, listed(paths), text, f"{run.id}:{digest}").id
