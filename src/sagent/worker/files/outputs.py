"""A Worker's files that are not part of its commit: those it hands over, and those that git ignores."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from sagent.errors import SagentError
from sagent.text import listed
from sagent.worker.run import Run
from sagent.workspace.session import RunnerError


def inside_worktree(run: Run, path: str) -> str | None:
    whole = Path(os.path.normpath(run.workspace.path / path))
    return str(whole.relative_to(run.workspace.path)) if whole.is_relative_to(run.workspace.path) else None


async def hand_over(run: Run, paths: Sequence[str]) -> None:
    """Keep a report's files. They leave the worktree, so that no check passes on a file that the commit lacks."""
    inside = [name for path in paths if (name := inside_worktree(run, path))] if run.task.branch else []
    if inside and (tracked := list(await run.repo.read(run.base, inside))):
        fix = "`files` is for outputs that are not committed; your changes are found without it."
        raise SagentError(f"{listed(tracked)} belongs to the repository.", fix)
    for path in paths:
        if not await keep(run, path):
            raise SagentError(f"{path} does not exist.", "Mend `files`.")
    if inside:
        await run.to_end(f"rm -f -- {shlex.join(inside)}")


async def keep(run: Run, path: str) -> bool:
    """Copy a file out through the sandbox, so that no path or link can reach what it could not."""
    name = inside_worktree(run, path) or "outside" + os.path.normpath(run.workspace.path / path)
    copy = run.workspace.layout.kept_files / name
    try:
        content = await run.workspace.read(path)
    except RunnerError as error:
        raise SagentError(f"{path} cannot be kept: {error.cause}.") from None
    if content is not None:
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
        run.update(files=tuple(dict.fromkeys([*run.task.files, str(copy)])))
    return copy.is_file()


async def left_out(run: Run, tree: str) -> list[str]:
    """Files that the Worker wrote with its tools, and that the commit lacks all the same."""
    written = [path for path in run.task.written if not path.startswith(".git/")]
    present = await run.workspace.plain_files(written) if written else []
    committed = await run.repo.read(tree, present)
    return [path for path in present if path not in committed]
