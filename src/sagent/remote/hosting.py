"""The machine's end of a workspace. It is the same as a daemon's own, but that its git and network lead there."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from sagent.config.schema import RepoSettings
from sagent.errors import SagentError
from sagent.paths import Home
from sagent.protocol import Json
from sagent.records.messages import Origin
from sagent.records.tasks import Task
from sagent.remote.link import Link
from sagent.remote.tunnels import Tunnels
from sagent.workspace.layout import Layout
from sagent.workspace.proxy import Gate, Outlet, Reader, Writer
from sagent.workspace.repository import Repository
from sagent.workspace.session import Job
from sagent.workspace.workspace import Workspace
from sagent.workspace.worktree import Worktree


class HostedWorkspace(Workspace):
    def __init__(
        self, home: Home, shell: dict[str, str], root: Path | None, description: Json, link: Link, tunnels: Tunnels
    ) -> None:
        task = Task(
            id=description["id"],
            created=description["created"],
            title="",
            origin=Origin("/", str(root) if root else None, shell),
            read_only=description["read_only"],
            member=None if description["is_the_owners"] else "someone",
        )
        layout = Layout(home, task, RepoSettings(env=description["env"], lfs=description["lfs"]))
        super().__init__(layout, task, cast(Gate, self), {})
        self.description, self._link, self._tunnels = description, link, tunnels
        self.jobs: dict[str, Job] = {}
        if root:
            self._worktree = Worktree(layout, _Sharing(root, shell, link, layout.root.name), is_registered=False)

    def forwarded_ports(self) -> list[int]:
        """All that a workspace asks of its gate, when the proxy is elsewhere."""
        return list(self.description["ports"])

    async def secrets(self) -> dict[str, str]:
        return dict(await self._link.call("secrets", folder=self.layout.root.name))

    def new_outlet(self) -> Outlet:
        return _Tunnelling(self._link, self._tunnels, self.layout.root.name)


class _Sharing(Repository):
    """What the keeper saves has reached the daemon before anyone hears of it."""

    def __init__(self, root: Path, env: Mapping[str, str], link: Link, folder: str) -> None:
        super().__init__(root, env)
        self._link, self._folder = link, folder

    async def take_in(self, pack: bytes | IO[bytes]) -> None:
        assert not isinstance(pack, bytes), "the keeper writes to a file"
        start = pack.tell()
        await super().take_in(pack)
        pack.seek(start)
        await self._link.call("objects", pack, folder=self._folder)


class _Tunnelling(Outlet):
    def __init__(self, link: Link, tunnels: Tunnels, folder: str) -> None:
        super().__init__()
        self._link, self._tunnels, self._folder = link, tunnels, folder

    def _take(self, forward_to: int | None, reader: Reader, writer: Writer) -> asyncio.Task[None]:
        async def carry(name: str) -> None:
            self._tunnels.add(name, writer)
            try:
                with suppress(SagentError):
                    await self._link.call("dial", folder=self._folder, name=name, forward_to=forward_to)
                    await self._tunnels.carry(name, reader)
            finally:
                self._tunnels.discard(name)

        return self._link.spawn(carry(os.urandom(8).hex()))
