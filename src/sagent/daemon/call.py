"""One request, as its handler sees it."""

import asyncio
import re
from collections.abc import Callable

from sagent.daemon.wiring import Daemon
from sagent.errors import SagentError
from sagent.intake.checking import MARKER
from sagent.paths import repo_scope
from sagent.protocol import Json, check_size
from sagent.records.messages import Origin
from sagent.worker import dispatch
from sagent.worker.working import attachments
from sagent.workspace.repository import Repository


class Call:
    def __init__(
        self, daemon: Daemon, key: str, folder: str, env: dict[str, str], emit: Callable[[Json], None]
    ) -> None:
        self.daemon, self.services, self.store = daemon, daemon.services, daemon.store
        self.key, self.folder, self.env, self.emit = key, folder, env, emit
        self.by = f"the check of {env[MARKER][:60]}" if MARKER in env else "the owner"  # for the audit

    async def take_in(self, text: str) -> None:
        check_size(text)
        await self.services.know_keys()

    async def attach(self, paths: list[str] | None) -> tuple[str, ...]:
        mask = self.daemon.access.mask
        return await asyncio.to_thread(attachments.keep, self.daemon.home, self.key, paths, mask) if paths else ()

    def scope(self) -> str:
        return repo_scope(self.origin().repo)

    def origin(self) -> Origin:
        return dispatch.locate(self.daemon.home, self.folder, self.env)

    async def place_for_watcher(self, name: str, branch: str | None) -> tuple[str, Origin, str | None]:
        """The name, folder and branch of a new schedule or monitor."""
        if MARKER in self.env:
            raise SagentError("A scheduled run cannot add schedules or monitors.", "Add it yourself.")
        if not re.fullmatch(r"\w[\w .-]{0,59}", name.strip()):
            raise SagentError(
                f"{name[:60]} cannot be a name.", "Use up to 60 letters, digits, spaces, dots and dashes."
            )
        if (origin := self.origin()).repo:
            repo = Repository.at(origin)
            if branch and not await repo.tip_of(branch):
                raise SagentError(f"There is no branch {branch[:80]}.", "`git branch` lists them.")
            branch = branch or await repo.current_branch()
        return name.strip(), origin, branch if origin.repo else None
