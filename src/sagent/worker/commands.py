"""Which commands set a task up and check it, and who chose each."""

import os
from dataclasses import replace
from pathlib import PurePosixPath

from sagent.config.reading import parse_repo_file
from sagent.config.schema import RepoSettings
from sagent.records.tasks import Command, Task
from sagent.workspace.repository import Repository


def checks_of(task: Task, settings: RepoSettings) -> list[Command]:
    """The person's check, else the repository's; and besides it, any that the Worker has named."""
    chosen = task.check
    if settings.check and not (chosen and chosen.chosen_by == "person"):
        chosen = Command(settings.check, "repository")
    is_extra = task.workers_check and not (chosen and chosen.command == task.workers_check)
    return [check for check in (chosen, Command(task.workers_check, "worker") if is_extra else None) if check]


def setup_of(task: Task, settings: RepoSettings) -> Command | None:
    return Command(settings.setup, "repository") if settings.setup else task.setup


def folders_up_from(task: Task) -> list[str]:
    """From where the task was asked for up to the top of the repository, each with its slash; the top is ""."""
    typed_in = PurePosixPath(os.path.relpath(task.origin.folder, task.repo))
    return ["" if folder == PurePosixPath() else f"{folder}/" for folder in (typed_in, *typed_in.parents)]


async def read_commands(task: Task, base: str) -> Task:
    """The task with the commands that `.sagent.toml` has at this base. The nearest file that sets one wins."""
    folders = folders_up_from(task)
    repo = Repository.at(task.origin)
    files = await repo.spelled(base, [f"{folder}.sagent.toml" for folder in folders])
    found = await repo.read(base, [*(folder[:-1] for folder in folders[:-1]), *files.values()])
    subfolder = next((folder for folder in folders if folder[:-1] in found), "")
    check = replace(task.check, folder=subfolder) if task.check and task.check.chosen_by == "person" else None
    setup = None
    for folder in folders:
        if content := found.get(path := files.get(f"{folder}.sagent.toml", "")):
            file = parse_repo_file(content, f"{task.repo}/{path}")
            check = check or (Command(file.check, "repository", folder) if file.check else None)
            setup = setup or (Command(file.setup, "repository", folder) if file.setup else None)
    return replace(task, check=check, setup=setup)
