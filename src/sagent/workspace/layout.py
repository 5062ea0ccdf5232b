"""The folders of one task, and what its sandboxes see of them."""

import re
import zlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from sagent.config.schema import RepoSettings
from sagent.paths import Home, fingerprint, main_checkout
from sagent.records.tasks import Task
from sagent.workspace import sandbox
from sagent.workspace.environment import unconfined_env
from sagent.workspace.sandbox.view import View
from sagent.workspace.toolchains import Toolchains, find_toolchains


def folder_of(task: Task) -> str:
    """Ids begin again if the database is ever removed, and a new task must not meet an old one's files."""
    return f"{task.id}-{zlib.crc32(task.created.encode()) & 0xFFFFFF:06x}"


class Layout:
    def __init__(self, home: Home, task: Task, settings: RepoSettings) -> None:
        self.settings = settings
        self.sandbox = sandbox.choose(settings.sandbox == "on")
        self.shell = task.origin.shell
        self.checkout = Path(task.repo) if task.repo else None
        self._sagent = home

        self.root = home.work / (name := folder_of(task))
        self.worktree = self.root / (re.sub(r"[^\w.-]", "-", self.checkout.name).strip(".-") if self.checkout else "")
        self.worktree = self.root / "scratch" if self.worktree == self.root else self.worktree
        self.own = self.root / ".sagent"
        self.given = self.own / "given"  # written by the daemon, read in the sandbox
        # Once a sandbox has been able to write a folder, the daemon only ever removes it.
        self.home, self.agents_home, self.temporary = self.own / "home", self.own / "agent", self.own / "tmp"
        self.workers_git, self.keepers_git = self.own / "git", self.own / "keeper"
        self.repository = fingerprint(main_checkout(self.checkout)) if self.checkout else "scratch"
        # What someone else's words set going must not leave anything for the owner's tasks to install.
        self.cache = home.data / "cache" / self.repository if task.is_the_owners else self.own / "cache"
        self.kept_files = home.data / "files" / name

    def make(self) -> None:
        for folder in (self._sagent.work, self._sagent.data / "cache"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.worktree, self.given, self.home, self.agents_home, self.temporary, self.cache):
            folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def toolchains(self) -> Toolchains:
        return find_toolchains(self.shell, self._off_limits)

    @cached_property
    def env(self) -> dict[str, str]:
        return unconfined_env(self.shell, self.checkout, self.worktree)

    def view(
        self,
        readable: Sequence[Path],
        writable: Sequence[Path],
        replaced: dict[Path, Path],
        ports: Sequence[int] = (),
    ) -> View:
        readable = [*self.toolchains.readable, self.given, *readable]
        hidden = [Path(self.shell["HOME"]).resolve(), *self._off_limits, *self.toolchains.credentials]
        return View(self.worktree, self.temporary, readable, writable, hidden, replaced, ports)

    @cached_property
    def _off_limits(self) -> list[Path]:
        checkouts = [self.checkout, main_checkout(self.checkout)] if self.checkout else []
        return [self._sagent.config, self._sagent.state, self._sagent.data, *checkouts]
