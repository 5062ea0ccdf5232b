"""Turning a request into a task: its base, its commands and its brief. Nothing is stored or created here."""

import os
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from sagent.config.reading import parse_repo_file
from sagent.errors import SagentError
from sagent.paths import Home, checkout_around
from sagent.records import Command, Origin, Task
from sagent.text import clip, one_line, printable, storable
from sagent.worker.services import Services
from sagent.workspace.environment import capture_shell
from sagent.workspace.repository import Repository

_LONGEST_TITLE = 72
_LONGEST_INSTRUCTIONS = 32_000


@dataclass(frozen=True)
class Plan:
    task: Task
    brief: str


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
    title = one_line(printable(services.access.mask(wish.title)), _LONGEST_TITLE)
    if not title:
        raise SagentError("The task has no title.", "Say what should be done.")
    if error := services.settings.error:
        raise error
    task, instructions = replace(wish, title=title), ""
    await services.require_tools(task.origin.shell, services.settings.for_repo(task.repo).sandbox == "on")
    if task.repo:
        repo = Repository(Path(task.repo), task.origin.shell)
        await _keep_apart(services.home, repo)
        task, instructions = await _read_repository(await with_base(task), repo)
    else:
        _require_plain_folder(services.home, task)
    parts = [
        f"# Task: {title}",
        brief.strip() and f"## Brief\n{brief.strip()}",
        f"## The person's own words\n{words.strip()}",
        instructions,
    ]
    return Plan(task, services.access.mask("\n\n".join(filter(None, parts))))


async def with_base(task: Task) -> Task:
    """The task, starting from the checkout as it is now; or from its base branch's tip, if it has one already."""
    assert task.repo
    repo = Repository(Path(task.repo), task.origin.shell)
    sees_edits = task.read_only or task.uncommitted
    if task.base and not sees_edits and (tip := await repo.git.resolve(f"refs/heads/{task.base}")):
        return replace(task, base_commit=tip, dirty=False)
    head = await repo.head()
    if sees_edits and (head.dirty or not head.commit):
        return replace(task, base=head.branch, base_commit=await repo.snapshot(head.commit), dirty=False)
    if head.commit is None:
        raise SagentError(
            f"{repo.root} has no commits yet.", "Make a first commit, or start the task with --uncommitted."
        )
    return replace(task, base=head.branch, base_commit=head.commit, dirty=head.dirty)


async def _read_repository(task: Task, repo: Repository) -> tuple[Task, str]:
    assert task.base_commit
    typed_in = PurePosixPath(os.path.relpath(task.origin.folder, repo.root))
    folders = ["" if folder == PurePosixPath() else f"{folder}/" for folder in (typed_in, *typed_in.parents)]
    names = (".sagent.toml", "AGENTS.md", "CLAUDE.md")
    wanted = [*(folder[:-1] for folder in folders[:-1]), *(folder + name for folder in folders for name in names)]
    found = await repo.read(task.base_commit, wanted)
    subfolder = task.subfolder or next((folder for folder in folders if folder[:-1] in found), "")

    check = task.check and replace(task.check, folder=subfolder)
    setup = None
    for folder in folders:  # the nearest file that sets a command wins
        if content := found.get(f"{folder}.sagent.toml"):
            file = parse_repo_file(content, f"{repo.root}/{folder}.sagent.toml")
            check = check or (Command(file.check, "repository", folder) if file.check else None)
            setup = setup or (Command(file.setup, "repository", folder) if file.setup else None)

    sections = []
    for folder in reversed(folders):
        if path := next((folder + name for name in names[1:] if found.get(folder + name)), None):
            text = storable((found[path] or b"").decode("utf-8-sig", errors="replace")).strip()
            sections.append(f"## The repository's instructions ({path})\n{text}")
    instructions = clip("\n\n".join(sections), _LONGEST_INSTRUCTIONS)
    return replace(task, subfolder=subfolder, check=check, setup=setup), instructions


async def _keep_apart(home: Home, repo: Repository) -> None:
    for folder in (home.work, home.state):
        if folder.is_relative_to(repo.root):
            probe = f"./{folder.relative_to(repo.root)}/any"
            if not await repo.git.given(GIT_LITERAL_PATHSPECS="0").succeeds("check-ignore", "-q", probe):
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
