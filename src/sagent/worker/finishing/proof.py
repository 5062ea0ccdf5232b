"""After a report: commit the work, and find out whether it holds."""

import re
import shlex
from contextlib import suppress

from sagent.errors import SagentError
from sagent.records.tasks import Phase, State
from sagent.text import listed
from sagent.worker.files import checkpoints, outputs
from sagent.worker.files.commits import commit_tree
from sagent.worker.files.preparing import prepare, set_up
from sagent.worker.finishing.checks import checks_pass
from sagent.worker.finishing.endings import fail, finish, finish_quietly, send_back
from sagent.worker.finishing.incoming import take_incoming
from sagent.worker.finishing.reproduction import lack_of_proof
from sagent.worker.finishing.review import review_lets_through
from sagent.worker.run import Run
from sagent.workspace.keeper import KeeperError

# As bash, dash and the pre-commit framework say it.
_CANNOT_RUN = re.compile(r": command not found$|: \d+: \S+: not found$|^`pre-commit` not found", re.MULTILINE)


async def prove(run: Run) -> None:
    task = run.task
    assert task.report
    if run.store.letters.has_unread(run.id, "steer"):  # it arrived as the report was being made
        run.update(phase=Phase.WORK)
        return
    run.doing("committing")
    await prepare(run)
    try:
        await outputs.hand_over(run, task.report.files)
    except SagentError as error:
        send_back(run, "its files cannot be kept", f"{error} Then report again.")
        return
    if task.report.outcome == "blocked":
        await fail(run, "The Worker is blocked.")
    elif task.report.outcome == "nothing" and task.silent:
        finish_quietly(run, "Its Worker found nothing to tell.")
    elif task.read_only or not task.repo:
        finish(run, State.DONE)
    else:
        await _prove_changes(run)


async def _prove_changes(run: Run) -> None:
    if not await take_incoming(run):
        return
    await set_up(run)
    if not await _commit(run) or await _warned_of_lost_work(run):
        return
    commit = run.task.commit
    if commit is None:
        finish(run, State.DONE)
    elif (
        await _hook_accepts(run, commit)
        and await _stands_trial(run)
        and await checks_pass(run, run.task.commit or run.base)
        and await review_lets_through(run)
    ):
        await _offer_check(run)
        finish(run, State.READY if run.task.commit else State.DONE)


async def _stands_trial(run: Run) -> bool:
    task = run.task
    if task.is_on_trial and (lack := await lack_of_proof(run, task.commit) if task.commit else "It changes nothing."):
        finish_quietly(run, lack)
        return False
    return True


async def _offer_check(run: Run) -> None:
    """Once for a repository that has none; a setting for all of it would override its folders' own."""
    task = run.task
    is_only_check = [check.chosen_by for check in task.checks] == ["worker"]
    if task.repo and task.commit and is_only_check and not task.monitor:
        added = [change.path for change in await run.repo.changes(run.base, task.commit) if change.how == "added"]
        if any(path in task.workers_check.split() for path in added) or str(run.workspace.path) in task.workers_check:
            return  # it is about this task alone
        if re.search(r"[|;\n]", re.sub(r"'[^']*'|\"[^\"]*\"", "", task.workers_check)):
            return  # as the repository's it would not be run strictly, and could hide a failure
        folder_files = await run.repo.find(run.base, ["*/.sagent.toml"])
        with run.store.transaction():
            if not folder_files and run.store.repos.first_check_offer(task.repo):
                run.update(offers_check=True)


async def _commit(run: Run) -> bool:
    """False if the files cannot be committed as they are, and the Worker has been told."""
    try:
        snapshot = await run.workspace.snapshot(run.base)
    except KeeperError as error:
        run.services.require_space()  # which no Worker can mend
        problems = [str(error)]
    else:
        problems = snapshot.problems
        if run.task.conflicts and (marked := await run.repo.conflict_markers(run.base, snapshot.tree)):
            problems.append(f"There are still conflict markers in {listed(marked)}.")
    if problems:
        send_back(run, "its files cannot be committed", "\n".join([*problems, "Then report again."]))
        return False
    await checkpoints.record(run, snapshot.tree)
    await commit_tree(run, snapshot.tree)
    run.update(conflicts=())
    return True


async def _warned_of_lost_work(run: Run) -> bool:
    """Work that the commit lacks goes back to the Worker once. If it stays so, it is kept, and the person is told."""
    task, warnings = run.task, []
    if missing := await outputs.left_out(run, task.commit or run.base):
        warnings.append(
            f"You wrote {listed(missing)}, which git ignores or cannot commit, so the commit lacks it. "
            "If it belongs in the change, `git add -f` it; if it was temporary, delete it."
        )
    if task.commit is None and await run.workspace.workers_commits(run.base):
        warnings.append("The files are the same as the base's, but you have something in `git stash`.")
    if warnings and not task.warned:
        with run.store.transaction():
            run.update(warned=True)
            send_back(run, "its commit lacks work", "\n".join([*warnings, "Then report again."]), counts=False)
        return True
    for path in missing:
        with suppress(SagentError):
            await outputs.keep(run, path)
    if missing:
        run.note(f"The Worker also wrote {listed(missing)}, which the check could see but the commit lacks.")
    return False


async def _hook_accepts(run: Run, commit: str) -> bool:
    if (hook := await run.workspace.pre_commit()) is None:
        return True
    ran = await run.to_end(run.workspace.staging(run.base, commit) + shlex.quote(str(hook)))
    if ran.exit_code in (126, 127) or (ran.exit_code and _CANNOT_RUN.search(ran.output)):
        run.note(
            f"The pre-commit hook could not run in the sandbox: {(ran.output.splitlines() or ['no output'])[-1][:200]}"
        )
    elif ran.exit_code:
        letter = f"The repository's pre-commit hook refused the commit (exit {ran.exit_code}):\n{ran.output}"
        send_back(run, "the pre-commit hook refuses it", f"{letter}\n\nMend the cause, and report again.")
        return False
    return await _commit(run)  # a hook may have formatted the files
