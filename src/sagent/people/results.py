"""A task's result in words, written by code from the evidence."""

import re
import shlex
from dataclasses import replace

from sagent.records.tasks import CheckRun, State, Task
from sagent.text import INDENT, counted, listed

_CHOSEN_BY = {"person": "your check", "repository": "the repository's check", "worker": "the Worker's own check"}
_LINES_OF_OUTPUT = 5
_FAILING_TEST = re.compile(r"\s*(FAILED |FAIL[: ]|ERROR[: ]|not ok |--- FAIL|test \S+ \.\.\. FAILED|[✕✖] )")


def describe_result(task: Task, repo_name: str | None) -> str:
    """Only what code has written starts a line, so that no Worker's words can pass for evidence."""
    where = f"{repo_name}, on {task.base or 'a detached HEAD'}" if repo_name else "no repository"
    lines = [f"{task.id} {task.state}: {task.title} ({where})", task.summary and INDENT + task.summary]
    if task.report and task.report.findings and task.summary:
        lines.append(f"Findings: {task.report.findings}")
    if task.commit:
        lines += _evidence(task)
    elif task.state is State.DONE and task.repo and not task.read_only:
        lines.append("No changes.")
    lines += [f"File: {file}" for file in task.files]
    if task.monitor or task.schedule:
        lines.append(
            f"From the schedule {task.schedule}."
            if task.schedule
            else f"From {task.request}, by the monitor {task.monitor}."
        )
    if task.agent:
        lines.append(f"Its Worker was {task.agent}, whose cost is not counted here.")
    if task.member:
        lines.append(f"Asked for by {task.member}.")
    if task.pull and task.pull.url:
        lines.append(
            f"Pull request ({'no longer followed' if task.pull.state == 'left' else task.pull.state}): {task.pull.url}"
        )
    if task.dirty:
        lines.append("It started from the last commit, without your uncommitted edits.")
    if task.unconfined:
        lines.append("It ran with the sandbox off.")
    lines += task.notes
    if task.state in (State.FAILED, State.UNPROVEN, State.STOPPED):
        lines += task.obstacles
    if task.offers_check and task.workers_check and task.state in (State.READY, State.MERGED):
        command = shlex.quote(task.workers_check)
        lines.append(f"This repository has no check. To keep this one: sagent config set --here check {command}")
    return "\n".join(f"\n{INDENT}".join(line.splitlines()) for line in lines if line)


def evidence_for_all(task: Task) -> list[str]:
    """Without what the checks printed, which may tell of the owner's machine."""
    lines = (line.partition("\n")[0] for line in _evidence(replace(task, clashes={})))
    return [re.sub(r", commit \w+$", "", line.replace("(your check", "(the owner's check")) for line in lines]


def _evidence(task: Task) -> list[str]:
    changes = task.changes
    landing = "; lands as uncommitted edits" if task.uncommitted else ""
    size = f"{counted(changes.files, 'file')}, +{changes.added} -{changes.removed}"
    lines = [f"{size}, commit {(task.commit or '')[:8]}{landing}"]
    if repro := task.reproduced:
        lines.append(f"Reproduced: `{repro.command}` failed before the fix (exit {repro.exit_code}), and passed after")
    for check in task.checks:
        earlier = "" if check.commit == task.commit else f", on the earlier commit {check.commit[:8]}"
        lines.append(_verdict(check, f"{_CHOSEN_BY[check.chosen_by]}{earlier}"))
    if task.base_check and any(_telling_lines(task.base_check) == _telling_lines(check) for check in task.checks):
        lines.append(_verdict(replace(task.base_check, output=""), "on the base commit too, failing alike"))
    elif task.base_check:
        lines.append(_verdict(task.base_check, "on the base commit too"))
    if not task.checks:
        lines.append("This work is unchecked" + (" but for that." if task.reproduced else ": no check was run."))
    if changes.tests:
        lines.append(f"Tests or their configuration changed: {listed(list(changes.tests))}")
    if (review := task.review) and review.diff == changes.diff:
        lines += [f"Reviewer: {problem}" for problem in review.problems]
        if not review.problems:
            lines.append(f"The review failed. {review.failure}" if review.failure else "Reviewed: no objection")
    if task.state.is_open:
        lines += [f"Conflicts with {other} in {listed(files)}" for other, files in task.clashes.items()]
    return lines


def _verdict(check: CheckRun, remark: str) -> str:
    if not check.exit_code:
        return f"Passed: `{check.command}` ({remark})"
    tail = "".join(f"\n{INDENT}{line}" for line in _telling_lines(check))
    return f"Failed, exit {check.exit_code}: `{check.command}` ({remark}){tail}"


def _telling_lines(check: CheckRun) -> list[str]:
    """Those that name the failing tests, as the usual runners print them; or else the last."""
    lines = check.output.splitlines()
    return [line[:200] for line in (list(filter(_FAILING_TEST.match, lines)) or lines)[-_LINES_OF_OUTPUT:]]
