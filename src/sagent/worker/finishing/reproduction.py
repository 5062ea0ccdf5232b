"""What work that nobody asked for must show before anybody hears of it."""

from dataclasses import replace

from sagent.records.tasks import Command
from sagent.worker.files.changes import is_test
from sagent.worker.finishing.checks import run_on
from sagent.worker.run import CANNOT_START, TIMED_OUT, Run


async def lack_of_proof(run: Run, commit: str) -> str | None:
    """Why the task is to be dropped; None once the daemon has seen its reproduction fail before and pass after."""
    task = run.task
    if (lines := task.changes.added + task.changes.removed) > task.max_lines:
        return f"It changes {lines} lines, and its monitor allows {task.max_lines}."
    if not (task.report and task.report.repro):
        return "Its report names no reproduction."
    repro, changes = Command(task.report.repro, "worker"), await run.repo.changes(run.base, commit)
    if any(change.is_binary for change in changes):
        return "It changes a binary file, whose size cannot be told in lines."
    # Every new file counts as a test, or a script would fail on the base merely for want of it.
    tests = [c.path for c in changes if c.how == "added" or (c.how == "edited" and is_test(c.path))]
    if len(tests) == len(changes):
        return "It changes no code that was there."
    before = await run.repo.overlay(run.base, commit, tests)
    # On the fix before and after: a command that fails now and then, or only once, proves nothing.
    for tree in (commit, before, commit):
        ran = await run_on(run, repro, tree, commit)
        if tree == commit and ran.exit_code:
            return f"Its reproduction `{repro.command}` fails on the fix (exit {ran.exit_code})."
        if tree == before and ran.exit_code in (0, TIMED_OUT, CANNOT_START - 1, CANNOT_START):
            return f"Its reproduction `{repro.command}` did not fail on the base (exit {ran.exit_code})."
        if tree == before:
            failure = replace(ran, commit=run.base)
    run.update(reproduced=failure)
    return None
