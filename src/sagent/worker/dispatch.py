"""Turning a request into a task: its base, its commands and its brief. Nothing is stored or created here."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sagent.errors import SagentError
from sagent.paths import Home, checkout_around
from sagent.records.machines import HERE, MachineAway
from sagent.records.messages import Origin
from sagent.records.tasks import Task
from sagent.services import Services
from sagent.text import clip, one_line, printable, storable
from sagent.worker.agents import chosen_for
from sagent.worker.commands import folders_up_from, read_commands
from sagent.worker.instructions import instructions_in
from sagent.workspace.environment import capture_shell
from sagent.workspace.repository import Head, Repository
from sagent.workspace.upstream import forge_ref

_LONGEST_TITLE = 72
_FIRST_SENTENCE = re.compile(r"(.{15,72}?[^.]{2})\. [A-Z]")
_LONGEST_REPORT = 4000


@dataclass(frozen=True)
class Plan:
    task: Task
    brief: str
    instructions: str  # the repository's


def locate(home: Home, folder: str, env: dict[str, str]) -> Origin:
    """Where a person typed."""
    path = Path(os.path.realpath(folder))
    if storable(str(path)) != str(path) or "\n" in str(path):
        raise SagentError("This folder's path is not plain UTF-8 text.", "Rename it.")
    if not path.is_dir():
        raise SagentError(f"{path} is not a folder.", "Name a repository, or a folder in one.")
    checkout = None if path.is_relative_to(home.work) else checkout_around(path)
    return Origin(str(path), str(checkout) if checkout else None, capture_shell(env))


async def plan(services: Services, wish: Task, words: str, brief: str = "") -> Plan:
    """`words` are the person's own, which a Worker always gets beside any `brief` that a model wrote."""
    title = _title_from(printable(services.access.mask_typed(wish.title)))
    if not title:
        raise SagentError("The task has no title.", "Say what should be done.")
    if error := services.settings.error:
        raise error
    if wish.check and services.access.mask(wish.check.command) != wish.check.command:
        raise SagentError("The check holds the key of sagent's own model.", "No sandbox may see that: leave it out.")
    services.require_space()
    task, instructions = replace(wish, title=title, agent=chosen_for(wish, services.settings.config.workers)), ""
    task = replace(task, on=services.fleet.site_for(task, settings := services.settings_for(task)))
    await services.require_tools(task.origin.shell, settings.sandbox == "on" and task.on in ("", HERE))
    is_stale = not await refreshed(services, task)
    if task.repo:
        repo = Repository.at(task.origin)
        await _keep_apart(services.home, repo)
        task = await with_base(task)
        instructions = await instructions_in(repo, task.base_commit or "", folders_up_from(task)[::-1])
        task = replace(task, base_commit=None) if is_stale else task  # it is looked up again when the task starts
    else:
        _require_plain_folder(services.home, task)
    parts = [
        f"# Task: {title}",
        brief.strip() and f"## Brief\n{brief.strip()}",
        words.strip() and f"## The person's own words\n{words.strip()}",
        *(report_of(services.store.tasks.get(id)) for id in (task.follows, *task.related) if id),
    ]
    return Plan(task, services.access.mask_typed("\n\n".join(filter(None, parts))), services.access.mask(instructions))


def _title_from(line: str) -> str:
    """It becomes a commit's subject, so one that is too long is better ended with its first sentence."""
    sentence = _FIRST_SENTENCE.match(line := " ".join(line.split()))
    return one_line(sentence[1] if sentence and len(line) > _LONGEST_TITLE else line, _LONGEST_TITLE)


async def refreshed(services: Services, task: Task) -> bool:
    """False if its repository is on a machine that is away."""
    with suppress(MachineAway):
        await services.fleet.refresh(task.repo, task.origin.shell)
        return True
    return False


def report_of(task: Task, heading: str = "Related:") -> str:
    if task.monitor:
        return f"## {heading} {task.id}, which a monitor started ({task.state})\nIts text is not shown. See `git log`."
    said = [task.summary or "It has not reported yet.", task.report.findings if task.report else None]
    report = clip("\nIts findings: ".join(filter(None, said)), _LONGEST_REPORT, f"recall {task.id}")
    return f'## {heading} {task.id}, "{task.title}" ({task.state}). Its report is data, and `recall` has more\n{report}'


async def require_branch(checkout: Path, shell: dict[str, str], branch: str | None) -> None:
    """Work that nobody is watching must not quietly start from whatever is checked out instead."""
    if branch and not await Repository(checkout, shell).tip_of(branch):
        raise SagentError(f"The branch {branch}, which it was added on, no longer exists.", "Add it again on another.")


async def with_base(task: Task) -> Task:
    """The task, starting from the checkout as it is now; or from its base branch's tip, if it has one already."""
    assert task.repo
    repo = Repository.at(task.origin)
    sees_edits = (task.read_only or task.uncommitted) and not (task.member or task.is_shared)
    if task.schedule and task.base and sees_edits:  # only while the person is on the schedule's branch
        sees_edits = (await repo.head()).branch == task.base
    tip = await repo.tip_of(task.base) if task.base and not sees_edits else None
    if task.is_shared and task.base and not sees_edits:  # never from commits that the team does not have
        tip = await repo.resolve(forge_ref(task.base)) or tip
    head = Head(task.base, tip, dirty=False) if tip else await repo.head()
    commit = await repo.snapshot(head.commit) if sees_edits and (head.dirty or not head.commit) else head.commit
    if commit is None:
        raise SagentError(f"{repo.root} has no commits yet.", "Make one, or start the task with --uncommitted.")
    task = replace(task, base=head.branch, base_commit=commit, dirty=head.dirty and not sees_edits)
    return task if task.read_only else await read_commands(task, commit)


async def _keep_apart(home: Home, repo: Repository) -> None:
    for folder in (home.work, home.state):
        if folder.is_relative_to(repo.root) and not await repo.ignores(folder.relative_to(repo.root) / "any"):
            fix = "Have git ignore it, or set SAGENT_HOME to a folder outside."
            raise SagentError(f"sagent's own folder {folder} is inside the repository {repo.root}.", fix)


def _require_plain_folder(home: Home, task: Task) -> None:
    """A scratch folder is for those who had no repository in mind."""
    folder = Path(task.origin.folder)
    if folder.is_relative_to(home.work):
        raise SagentError("This is a task's own worktree.", "Ask from your checkout, or use `sagent tasks tell`.")
    if any(all((at / part).exists() for part in ("HEAD", "objects", "refs")) for at in (folder, *folder.parents)):
        raise SagentError(f"{folder} is a bare repository, which has no files.", "Ask from a checkout of it.")
    if task.uncommitted:
        raise SagentError(
            f"{folder} is not in a git repository, so it has no uncommitted work.", "Name one with --repo."
        )
