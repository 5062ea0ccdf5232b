"""Landing a task on today's tip of its base: all of it, checked, or nothing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from sagent.errors import SagentError
from sagent.paths import fingerprint, repo_scope
from sagent.records.tasks import Phase, State
from sagent.services import Services
from sagent.text import listed
from sagent.worker.commands import read_commands
from sagent.worker.files.commits import offer
from sagent.worker.files.preparing import prepare, put_back, set_up
from sagent.worker.files.release import rescue_edits
from sagent.worker.finishing.checks import checks_pass
from sagent.worker.finishing.endings import mark_merged, send_back
from sagent.worker.run import Run
from sagent.workspace import landing
from sagent.workspace.locks import inherited_lock

_MOST_TRIES = 3


@asynccontextmanager
async def merging_in(services: Services, checkout: str | None) -> AsyncIterator[int]:
    """One at a time for each repository. Gives the lock that the git which lands it is to inherit."""
    name = f"merge-{fingerprint(Path(repo_scope(checkout)))}.lock"
    async with services.locks[name], inherited_lock(services.home.state / name) as lock:
        yield lock


def not_proven(id: str, state: State) -> SagentError:
    again = "Merge it once its base is mended, and it is checked there. " if state is State.UNPROVEN else ""
    fix = f"{again}`sagent tasks merge {id} --anyway` lands it all the same."
    return SagentError(f"{id} is {state}: no passing check stands behind it.", fix)


async def merge(run: Run) -> None:
    run.doing("merging")
    async with merging_in(run.services, run.task.repo) as lock:
        for _ in range(_MOST_TRIES):
            with suppress(landing.BaseMoved):
                return await _try_merge(run, lock)
    raise SagentError(f"The base changed during each of {_MOST_TRIES} tries.", "Merge again when it is quiet.")


async def _try_merge(run: Run, lock: int) -> None:
    task, repo = run.task, run.repo
    assert task.commit
    await run.services.fleet.refresh(task.repo, task.origin.shell)
    branch, tip = await _todays_base(run)
    if await landing.contains(repo, tip, task.commit):  # landed just before a crash, or by hand
        return mark_merged(run.store, run.id, branch)
    run.update(phase=Phase.MERGE)  # nothing has landed, so it can be stopped again
    parent = await repo.parent_of(task.commit)
    if task.conflicts and (marked := await repo.conflict_markers(parent, task.commit)):
        raise SagentError(
            f"{listed(marked)} still has conflict markers.", f"`sagent tasks resume {run.id}` mends that."
        )
    moved = await repo.tree_of(tip) != await repo.tree_of(parent) if task.uncommitted else tip != parent
    if task.merging_from is State.UNPROVEN and task.must_pass_to_land and not (moved or task.is_between_bases):
        raise not_proven(run.id, State.UNPROVEN)
    if moved:
        combined = await landing.combine(repo, parent, task.commit, tip)
        if not combined.conflicts and combined.tree == await repo.tree_of(tip):  # squashed or applied by hand
            return mark_merged(run.store, run.id, branch)
        await prepare(run)
        await rescue_edits(run)
        today = await read_commands(task, tip)
        run.update(check=today.check, setup=today.setup)
        if combined.conflicts:
            return _conflict(run, tip, combined)
        commit = await repo.commit(combined.tree, [tip], await repo.message_of(task.commit))
        await offer(run, tip, commit, restore=commit, set_up_with="", base_check=None)
    if run.has_worktree:
        await put_back(run)

    task = run.task
    assert task.commit
    # Decided from the evidence, not from `moved`: a crash may have come between the move and its check.
    passed = {check.command for check in task.checks if check.commit == task.commit and not check.exit_code}
    if task.must_pass_to_land and any(check.command not in passed for check in run.checks):
        if not moved:  # else that has just been done
            await prepare(run)
            await rescue_edits(run)
        await set_up(run)
        if not await checks_pass(run, task.commit):
            return None
        run.update(merging_from=State.READY)
    await run.services.fleet.refresh(task.repo, task.origin.shell)  # a wait for its machine can still be stopped
    run.update(phase=Phase.LAND)
    if task.uncommitted:
        await _keep_drafts(run, tip, task.commit)
    await run.services.fleet.land(repo, None if task.uncommitted else branch, tip, task.commit, lock)
    if not task.uncommitted and await repo.signs_commits():  # the daemon has no terminal to ask for a passphrase in
        run.note("The commit is unsigned: `git commit --amend --no-edit -S` signs it.")
    return mark_merged(run.store, run.id, branch)


async def _keep_drafts(run: Run, tip: str, commit: str) -> None:
    """Uncommitted versions of the files that are about to change exist nowhere else."""
    head = await run.repo.resolve(f"{tip}^")
    touched = {change.path for change in await run.repo.changes(tip, commit) if change.how != "added"}
    if touched & {change.path for change in await run.repo.changes(head, tip)} if head else touched:
        await run.repo.point(ref := f"refs/sagent/before/{run.id}-{tip[:8]}", tip)
        run.note(f"What your files held before is kept: `git restore --source={ref} FILE` brings one back.")


async def _todays_base(run: Run) -> tuple[str | None, str]:
    task, repo = run.task, run.repo
    by_hand = f"`git cherry-pick {task.branch}` puts the work wherever you are."
    if task.uncommitted:
        head = await repo.head()
        if head.branch != task.base:
            raise SagentError(
                f"{run.id} edits your files as they were on {task.base}.", "Switch back, then merge again."
            )
        return task.base, await repo.snapshot(head.commit)
    branch = task.base or (await repo.head()).branch
    tip = await repo.tip_of(branch) if branch else None
    if task.base is None and not (tip and await landing.contains(repo, tip, run.base)):
        raise SagentError(f"{run.id} started from a detached HEAD, and you are on no branch that holds it.", by_hand)
    if tip is None:
        raise SagentError(f"The branch {branch} no longer exists.", by_hand)
    return branch, tip


def _conflict(run: Run, tip: str, combined: landing.Combined) -> None:
    files = listed(combined.conflicts, 20)
    letter = (
        f"The person asked to merge your work, but the base has moved, and it conflicts in: {files}. Your worktree now "
        "holds the new base with your changes on top. Between conflict markers the base's side comes first, and yours "
        "second. Resolve each conflict so that both intentions hold, and report again, summarising the whole task."
    )
    with run.store.transaction():
        run.update(base_commit=tip, restore=combined.tree, conflicts=tuple(combined.conflicts), set_up_with="")
        run.update(checks=(), base_check=None)
        send_back(run, f"it conflicts in {files}", letter)
