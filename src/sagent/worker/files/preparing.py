"""Making a task's workspace what its record says that it is."""

import re
import unicodedata
from contextlib import nullcontext, suppress

from sagent.errors import SagentError
from sagent.text import clip, listed, one_line
from sagent.worker import dispatch
from sagent.worker.commands import setup_of
from sagent.worker.files.commits import rescue_strays
from sagent.worker.run import Run

_LONGEST_SLUG = 40


async def prepare(run: Run) -> None:
    task, confined = run.task, run.settings.sandbox == "on"
    await run.services.require_tools(task.origin.shell, confined and not task.machine)
    if not (confined or task.unconfined or task.machine):
        run.update(unconfined=True)
    if not run.has_worktree:
        run.doing("making its worktree")
        async with nullcontext() if task.machine else run.services.starting:
            await _create(run)
    if task.repo and not task.read_only:
        await run.workspace.close()
        await put_back(run)
        await run.workspace.copy_in(run.settings.copy, run.services.access.mask)


async def put_back(run: Run) -> None:
    """Undo what a check or set-up did to the files, or bring them to a new base."""
    workspace, tree = run.workspace, run.task.restore
    if tree is None:
        return
    if await workspace.restore(tree) != run.base:
        await run.to_end(workspace.staging(run.base, tree))
        run.note(*await workspace.follow(run.base))
    run.update(restore=None)


async def set_up(run: Run) -> None:
    """Run the repository's set-up command. Nothing that it does to the files becomes part of the task's commit."""
    task = run.task
    setup = setup_of(task, run.settings)
    if setup is None or task.read_only or task.set_up_with == setup.command:
        return
    run.doing(f"setting up: {setup.command}")
    run.update(restore=(await run.workspace.snapshot(run.base)).tree)
    ran = await run.to_end(setup.command, setup.folder)
    if ran.exit_code:
        cause = f"The set-up command `{setup.command}` failed (exit {ran.exit_code}):\n{clip(ran.output, 2000)}\n"
        fix = f"Mend it (`sagent config set --here setup CMD` replaces it), then `sagent tasks resume {run.id}`."
        raise SagentError(cause, fix)
    whole = await run.workspace.set_aside()
    said = f"Set-up fills {listed(whole)}, which git does not ignore. Nothing in it is committed."
    if whole and said not in task.notes:
        run.note(said)
        run.store.letters.post(run.id, "news", said)
    await put_back(run)
    run.update(set_up_with=setup.command)


async def _create(run: Run) -> None:
    task, workspace = run.task, run.workspace
    if not task.repo:
        await workspace.create_scratch()
        run.update(worktree=str(workspace.path))
        return
    if task.base_commit is None:
        if not await dispatch.refreshed(run.services, task):
            run.note("Its repository's machine was away, so it started from the files as they were last seen.")
        now = await dispatch.with_base(task)
        task = run.update(base=now.base, base_commit=now.base_commit, dirty=now.dirty, check=now.check, setup=now.setup)
    if not (task.branch or task.read_only):
        task = run.update(branch=await run.repo.free_branch(f"sagent/{task.id}{_slug(task.title)}"))
    if task.branch and task.worktree:  # someone deleted the folder: what they committed there must survive
        await rescue_strays(run)
        await workspace.remove()
    try:
        notes = await workspace.create(task.branch, run.base, task.commit or run.base)
    except SagentError, OSError:
        with suppress(SagentError):
            await workspace.remove()
            if task.branch and not task.commit:
                await workspace.worktree.delete_branch(task.branch, [run.base])
        run.update(worktree=None, branch=task.branch if task.commit else None)
        raise
    with run.store.transaction():
        run.note(*notes)
        run.update(worktree=str(workspace.path), set_up_with="")


def _slug(title: str) -> str:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    words = one_line(" ".join(re.findall(r"[a-z0-9]+", plain)), _LONGEST_SLUG)
    return "".join(f"-{word}" for word in words.split() if word.isalnum())
