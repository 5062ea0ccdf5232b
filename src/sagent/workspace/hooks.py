"""Finding the repository's pre-commit hook, as a sandbox can run it."""

import os
from dataclasses import dataclass
from pathlib import Path

from sagent.workspace.repository import Repository


@dataclass(frozen=True)
class Hook:
    path: Path
    needs: Path | None  # what the sandbox must show for it


async def find_pre_commit(repo: Repository, worktree: Path) -> Hook | None:
    common = await repo.common_folder()
    # The daemon's git has hooks turned off on its command line, so the person's own value is the one before that.
    *configured, _ = (await repo.git("config", "-z", "--type=path", "--get-all", "core.hooksPath")).split("\0")[:-1]
    folder = repo.root / configured[-1] if configured else common / "hooks"
    if not os.access(folder / "pre-commit", os.X_OK):
        return None
    script = (folder / "pre-commit").resolve()
    if script.is_relative_to(repo.root) and not script.is_relative_to(common):
        return Hook(worktree / script.relative_to(repo.root), None)
    return Hook(script, script.parent if script.parent == common / "hooks" else script)
