"""A connected machine, as its daemon sees it: the little that the machine may ask for."""

import asyncio
import socket
from collections import defaultdict
from weakref import WeakValueDictionary

from sagent.errors import SagentError
from sagent.remote import packs
from sagent.remote.link import Body, Link
from sagent.remote.tunnels import CHUNK, Tunnels
from sagent.workspace.repository import Repository
lazy from sagent.remote.workspace import RemoteWorkspace


class Connection:
    def __init__(self, link: Link) -> None:
        self.link, self._tunnels = link, Tunnels(link)
        self.workspaces: WeakValueDictionary[str, RemoteWorkspace] = WeakValueDictionary()
        self.copies: dict[str, Repository] = {}  # by the machine's checkouts, while they are being brought up to date
        self.sending: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by repository
        self.mirrored: dict[str, object] = {}  # for each repository, the last base that was sent
        link.verbs |= {
            "objects": self._objects,
            "secrets": self._secrets,
            "dial": self._dial,
            "mask": self._mask,
            "history": self._history,
        }

    async def _objects(self, folder: str, body: Body) -> None:
        await self._workspace(folder).worktree.repo.take_in(body)

    async def _history(self, checkout: str, body: Body) -> None:
        if checkout not in self.copies:
            raise SagentError("That was not asked for.")
        await packs.unpack(self.copies[checkout], body)

    async def _secrets(self, folder: str) -> dict[str, str]:
        """Only their placeholders."""
        workspace = self._workspace(folder)
        variables = await workspace.secrets()
        await workspace.catch_up()
        return variables

    async def _mask(self, folder: str, text: str) -> str | None:
        """None if it holds no key."""
        if not (mask := self._workspace(folder).mask):
            raise SagentError("That was not asked for.")
        return masked if (masked := mask(text)) != text else None

    async def _dial(self, folder: str, name: str, forward_to: int | None) -> None:
        proxy, (ours, theirs) = self._workspace(folder).proxy, socket.socketpair()
        if proxy is None:
            raise SagentError("The task's sandbox has been closed.")
        proxy.accept(forward_to, *await asyncio.open_unix_connection(sock=theirs))
        reader, writer = await asyncio.open_unix_connection(sock=ours, limit=CHUNK)
        self._tunnels.add(name, writer)
        self.link.spawn(self._tunnels.carry(name, reader))

    def _workspace(self, folder: str) -> RemoteWorkspace:
        if workspace := self.workspaces.get(folder):
            return workspace
        raise SagentError("That task is not running on this machine.")
