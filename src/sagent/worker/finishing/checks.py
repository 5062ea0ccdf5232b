"""Running a task's checks on the very commit that it offers, and judging what they say."""

import hashlib
import re
from contextlib import AsyncExitStack

from sagent.records.tasks import CheckRun, Command, State
from sagent.worker.files.preparing import put_back
from sagent.worker.finishing.endings import finish, send_back
from sagent.worker.run import TIMED_OUT, Run

_WHOSE = {"person": "The check", "repository": "The check", "worker": "Your own check (kept until you name another)"}
_STRICT = "set -eo pipefail; "  # or `pytest | tail` and `pytest; echo done` would always pass
_TIMING = re.compile(r"\d+\.\d+ ?m?s\b")
# Such a failure says more about this worktree than about the commit, so no other task may inherit it.
_UNFIT_ENVIRONMENT = re.compile(r"\[sagent\] |No module named|Cannot find (module|package)|not found")


async def checks_pass(run: Run, commit: str) -> bool:
    """If they do not, the task has been sent back to its Worker or has ended."""
    checks = run.checks
    runs = tuple([await run_on(run, check, commit, commit) for check in checks])
    run.update(checks=runs)
    failed = [(check, result) for check, result in zip(checks, runs, strict=True) if result.exit_code]
    if not failed:
        run.update(base_check=None)
        return True
    check, failure = failed[0]
    told = "\n\n".join(
        f"{_WHOSE[r.chosen_by]} `{r.command}` failed on your commit (exit {r.exit_code}):\n{r.output}"
        for _, r in failed
    )
    told += "".join(f"\n\n`{result.command}` passed." for result in runs if not result.exit_code)
    # A Worker's own check may well fail on the base: it tests the fix.
    on_base = await _run_on_base(run, check, failure) if check.chosen_by != "worker" else None
    reason = f"the check `{check.command}` fails"
    with run.store.transaction():
        was_told = run.task.base_check is not None
        run.update(base_check=on_base if on_base and on_base.exit_code else None)
        if not (on_base and on_base.exit_code):
            send_back(run, reason, f"{told}\n\nMend the cause, and report again.")
        elif was_told:
            finish(run, State.UNPROVEN, reason)
        else:
            is_same = _TIMING.sub("", on_base.output) == _TIMING.sub("", failure.output)
            output = "(The output is the same.)" if is_same else on_base.output
            letter = (
                f"{told}\n\nIt also fails on the base commit, without your changes (exit {on_base.exit_code}):\n"
                f"{output}\n\nCompare the two. Mend what your change broke and what your task is about, and install "
                "any missing package. Do not chase unrelated failures: if only those remain, report done again and "
                "say so."
            )
            send_back(run, reason, letter, counts=False)
    return False


async def _run_on_base(run: Run, check: Command, failure: CheckRun) -> CheckRun:
    task, reach = run.task, (run.gate.forwarded_ports(), run.gate.placeholders())
    conditions = (task.repo, run.base, check.command, check.folder, task.setup, task.origin.shell, run.settings, reach)
    key = hashlib.sha256(repr(conditions).encode()).hexdigest()
    async with run.services.locks[f"base check {key}"]:  # tasks that fail together run it once
        cached = run.store.repos.base_check(key)
        if cached and (not cached.exit_code or _fails_alike(cached, failure)):
            return cached
        is_tainted = bool(await run.workspace.leftovers())  # by what was built from the task's code
        result = await run_on(run, check, run.base, failure.commit)
        is_unfit = is_tainted or result.exit_code >= TIMED_OUT or _UNFIT_ENVIRONMENT.search(result.output)
        if task.is_the_owners and not (result.exit_code and is_unfit):
            run.store.repos.keep_base_check(key, result)
        return result


def _fails_alike(earlier: CheckRun, now: CheckRun) -> bool:
    """If not, the earlier failure may have had a passing cause: a database that was down, say."""
    before, after = (
        {re.sub(r"\S*/\S*|\d+", "", line) for line in run.output.splitlines()[-10:]} for run in (earlier, now)
    )
    return earlier.exit_code == now.exit_code and len(before & after) * 2 >= len(before)


async def run_on(run: Run, check: Command, commit: str, offered: str) -> CheckRun:
    """In the worktree, with its installed dependencies. Whatever the check does to the files is undone."""
    run.doing(f"checking{'' if commit == offered else ' the base'}: {check.command}")
    async with AsyncExitStack() as ports:
        for port in run.gate.forwarded_ports():  # in ascending order, so that two tasks never deadlock
            await ports.enter_async_context(run.services.locks[f"port {port}"])
        run.update(restore=offered)
        if commit != offered:
            await run.workspace.check_out(commit)
        ran = await run.to_end(_STRICT + check.command if check.chosen_by == "worker" else check.command, check.folder)
    await put_back(run)
    return CheckRun(
        command=check.command, chosen_by=check.chosen_by, commit=commit, exit_code=ran.exit_code, output=ran.output
    )
