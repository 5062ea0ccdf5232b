"""A repository's AGENTS.md files: those above where a task was asked for, and those of the folders that it works in."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from sagent.config.reading import decode
from sagent.records.tasks import Task
from sagent.store import Store
from sagent.text import clip, storable
from sagent.worker.commands import folders_up_from
from sagent.workspace.repository import Repository

_FILES = ("AGENTS.md", "CLAUDE.md")
_LONGEST = 32_000
_MOST_WORDS = 100


async def instructions_in(repo: Repository, commit: str, folders: Sequence[str]) -> str:
    files = await repo.spelled(commit, [folder + name for folder in folders for name in _FILES])
    found, sections = await repo.read(commit, list(files.values())), []
    for folder in folders:
        if path := next(filter(found.get, (files.get(folder + name, "") for name in _FILES)), None):
            text = storable(decode(found[path] or b"", f"{repo.root}/{path}")).strip()
            sections.append(f"## The repository's instructions ({path})\n{text}")
    return clip("\n\n".join(sections), _LONGEST)


def paths_in(command: str) -> list[str]:
    """Whatever in it could be one."""
    return re.findall(r"[^\s\"'`;|&<>()=$*]+", command)[:_MOST_WORDS]


async def folders_with_any(repo: Repository, commit: str) -> set[str]:
    return {f"{os.path.dirname(path)}/" for path in await repo.find(commit, [f"*/{name}" for name in _FILES])}


def unread_folders(store: Store, task: Task, worktree: str, paths: Iterable[str], instructed: set[str]) -> list[str]:
    """Those of the `instructed` that are on the way to these paths, the outermost first."""
    if not instructed:
        return []
    inner = (
        PurePosixPath(os.path.relpath(os.path.join(worktree, path), worktree)) for path in paths if "\0" not in path
    )
    folders = {f"{folder}/" for path in inner if ".." not in path.parts for folder in (path, *path.parents)}
    unread = folders.intersection(instructed).difference(folders_up_from(task))
    return sorted(folder for folder in unread if not store.letters.was_posted(key_of(task, folder)))


def key_of(task: Task, folder: str) -> str:
    return f"instructions {task.id} {folder}"
