"""After a report: commit the work, and find out whether it holds."""

import os
import re
import shlex
from pathlib import Path

from sagent.records import Phase, Report, State
from sagent.text import listed
from sagent.worker.checks import checks_pass
from sagent.worker.endings import fail, finish, send_back
from sagent.worker.run import Run
from sagent.workspace import private_git
from sagent.workspace.hooks import find_pre_commit
from sagent.workspace.keeper import KeeperError
from sagent.workspace.session import RunnerError

_CANNOT_RUN = re.compile(r"(command|[:`]) not found")


async def prove(run: Run) -> None:
    task = run.task
    assert task.report
    if run.store.letters.has_unread(run.id, "steer"):  # it arrived as the report was being made
        run.update(phase=Phase.WORK)
        return
    await run.prepare()
    if problems := await _keep_files(run, task.report):
        send_back(run, "its files cannot be kept", f"{problems} Mend `files`, and report again.")
    elif task.report.outcome == "blocked":
        await fail(run, "The Worker is blocked.")
    elif task.read_only or not task.repo:
        finish(run, State.DONE)
    else:
        await _prove_changes(run)


async def _prove_changes(run: Run) -> None:
    await run.set_up()
    if not await _commit(run):
        return
    commit = run.task.commit
    if commit is None:
        finish(run, State.DONE)
    elif await _hook_accepts(run, commit) and await checks_pass(run, run.task.commit or run.base):
        finish(run, State.READY if run.task.commit else State.DONE)


async def _commit(run: Run) -> bool:
    """False if the files cannot be committed as they are, and the Worker has been told."""
    try:
        snapshot = await run.workspace.snapshot(run.base)
    except KeeperError as error:
        problems = [str(error)]
    else:
        problems = snapshot.problems
        if run.task.conflicts and (marked := await run.repo.conflict_markers(run.base, snapshot.tree)):
            problems.append(f"There are still conflict markers in {listed(marked)}.")
    if problems:
        send_back(run, "its files cannot be committed", "\n".join([*problems, "Then report again."]))
        return False
    await run.commit(snapshot.tree)
    run.update(conflicts=())
    return True


async def _hook_accepts(run: Run, commit: str) -> bool:
    hook = await find_pre_commit(run.repo, run.workspace.path)
    if hook is None:
        return True
    run.workspace.extra_readable = hook.needs
    try:
        ran = await run.to_end(run.workspace.staging(run.base, commit) + shlex.quote(str(hook.path)))
    finally:
        run.workspace.extra_readable = ()
    if ran.exit_code in (126, 127) or (ran.exit_code and _CANNOT_RUN.search(ran.output)):
        run.note(
            f"The pre-commit hook could not run in the sandbox: {(ran.output.splitlines() or ['no output'])[-1][:200]}"
        )
    elif ran.exit_code:
        letter = f"The repository's pre-commit hook refused the commit (exit {ran.exit_code}):\n{ran.output}"
        send_back(run, "the pre-commit hook refuses it", f"{letter}\n\nMend the cause, and report again.")
        return False
    return await _commit(run)  # a hook may have formatted the files


async def _keep_files(run: Run, report: Report) -> str:
    """Copy the report's outputs out through the sandbox, so that no path or link can reach what it could not."""
    kept, inside, problems = {}, [], []
    for path in dict.fromkeys(report.files):
        try:
            content = await run.workspace.read(path)
        except RunnerError as error:
            problems.append(f"{path} cannot be kept: {error.cause}.")
            continue
        if content is None:
            problems.append(f"{path} does not exist.")
            continue
        whole = Path(os.path.normpath(run.workspace.path / path))
        is_inside = whole.is_relative_to(run.workspace.path)
        name = whole.relative_to(run.workspace.path) if is_inside else Path("outside", *whole.parts[1:])
        inside += [str(name)] * is_inside
        target = kept[path] = run.workspace.layout.kept_files / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
    if kept and not problems:
        if run.task.repo:
            private_git.exclude(run.workspace.layout, inside)
        run.update(files=tuple(dict.fromkeys([*run.task.files, *map(str, kept.values())])))
    return " ".join(problems)
