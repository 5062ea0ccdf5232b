"""One exact command of the person's own tools, run as them, once they have approved it."""

import os
import re

from sagent.errors import SagentError
from sagent.people import tiers
from sagent.records.feed import Action, FeedItem
from sagent.text import clip, listed, one_line
from sagent.worker.run import SHOWN_OUTPUT, Run
from sagent.workspace.environment import GIT_LOCATORS
from sagent.workspace.outside import run_outside


async def request_for(run: Run, command: str, reason: str) -> FeedItem:
    """The Worker's processes are ended first, so that the files stay as the request describes them."""
    task = run.task
    if task.machine:
        raise SagentError(f"Nothing runs outside the sandbox on {task.machine}, where you are.", "`ask` instead.")
    tiers.require_possible_outside(run.store, task, command)
    await run.workspace.close()
    if task.repo and not task.read_only:
        tree = (await run.workspace.snapshot(run.base)).tree
        changed = [change.path for change in await run.repo.changes(run.base, tree) if change.how != "deleted"]
        changed += await run.workspace.leftovers(with_dependencies=True)
    else:
        changed = [] if task.repo else sorted(os.listdir(run.workspace.path))
    words = {
        os.path.normpath(word)
        for word in re.split(r"[\s\"'=;|&<>()]+", command.replace(f"{run.workspace.path}/", ""))
        if word
    }
    named = [
        path
        for path in changed
        if any(f"{word}/".startswith(path.rstrip("/") + "/") or path.endswith(f"/{word}") for word in words)
    ]
    if named or str(run.workspace.layout.own) in command:
        warning = f"It would run or read files that the Worker changed: {listed(named) or 'in its own folders'}."
    elif changed:
        warning = f"It names none, but make or docker could run files that the Worker changed: {listed(changed)}."
    else:
        warning = "The Worker has changed no file there."
    asking = f"{tiers.asker_of(task, '')}, asks to run this as you, outside the sandbox, in its worktree:"
    text = "\n".join(
        [asking, "    " + command.replace("\n", "\n    "), warning, f"Its reason: {one_line(reason, 300)}"]
    )
    return tiers.asking(task, text, Action("outside", command))


async def run_approved(run: Run) -> None:
    """It is struck off before it starts, so that a crash can never run it twice."""
    services, store, command = run.services, run.store, run.task.approved
    if not command:
        return None
    try:
        tiers.require_possible(store, run.task, command)
        if run.task.machine:
            raise SagentError("It has been moved.")
    except SagentError:  # a rule has been added since
        with store.transaction():
            return tiers.withdraw_approvals(store, run.task)
    with store.transaction():
        run.update(approved="")
        store.audit.settle(run.id, "outside", "begun")
        store.letters.post(
            run.id, "news", "The person approved your command. If no result follows, it was interrupted."
        )
    run.doing(f"outside: {command}")
    known, minutes = (
        services.approvers_env.pop(run.id, run.task.origin.shell),
        services.settings.config.workers.check_minutes,
    )
    env = {
        name: value
        for name, value in known.items()
        if services.access.mask(value) == value and name not in GIT_LOCATORS
    }
    env["PATH"] = ":".join(entry for entry in env.get("PATH", os.defpath).split(":") if entry.startswith("/"))
    ended = await run_outside(
        ["bash", "-c", command], str(run.workspace.path), env | {"TERM": "dumb", "PAGER": "cat"}, minutes * 60
    )
    output, status = (
        services.access.mask_typed(ended.output),
        "timed out" if ended.code is None else f"exit {ended.code}",
    )
    with store.transaction():
        store.audit.settle(run.id, "outside", status, was="begun")
        shown = (
            clip(output, SHOWN_OUTPUT, f"recall {store.spills.add('output', run.id, command, output).id}")
            if output
            else ""
        )
        store.letters.post(run.id, "news", f"{shown}\n[{status}]".lstrip())
    return None
