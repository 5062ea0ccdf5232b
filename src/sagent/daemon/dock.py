"""One machine's place in the daemon: letting it in, and seeing to its tasks when it comes and goes."""

import asyncio
import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from sagent import __version__
from sagent.errors import SagentError, explained
from sagent.protocol import Json
from sagent.records.feed import FeedItem, Proposal
from sagent.records.machines import Announcement
from sagent.records.tasks import State
from sagent.records.times import now
from sagent.remote import copies, handshake
from sagent.remote.broker import Broker
from sagent.remote.connection import Connection
from sagent.remote.invitation import Invitation, checked_name
from sagent.remote.link import Link
from sagent.services import Services
from sagent.text import counted, listed
from sagent.worker.directing import placing
from sagent.worker.directing.pool import Pool
from sagent.worker.files import moving
from sagent.workspace.environment import capture_shell
from sagent.workspace.layout import folder_of

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 3
_ANNOUNCEMENT = TypeAdapter(Announcement)


class Dock:
    def __init__(self, services: Services, pool: Pool, name: str, on_change: Callable[[], None]) -> None:
        self._services, self._store, self._fleet, self._pool = services, services.store, services.fleet, pool
        self._name, self._on_change, self.trouble = name, on_change, ""
        self._link: Link | None = None
        self._absence: asyncio.Task[None] | None = None

    async def run(self) -> None:
        self._fleet.expected.add(self._name)
        self._absence = asyncio.create_task(self._mind_absence())
        try:
            while True:
                try:
                    await self._listen()
                except Exception as error:  # noqa: BLE001
                    self._set_trouble(str(explained(error)))
                await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            self._absence.cancel()
            self._fleet.expected.discard(self._name)
            self._close_offer()

    async def _listen(self) -> None:
        broker = Broker(invitation := await self._invitation(), is_daemon=True)
        async with broker.connected():
            try:
                await broker.receive(lambda sealed: self._link.take(sealed) if self._link else None)
                # First, or it could end a new connection: the machine may still hold one to the last daemon.
                await broker.knock(b"")
                await broker.on_knock(partial(self._on_hello, broker, invitation))
                self._set_trouble("")
                await broker.closed.wait()
            finally:
                if self._link:
                    await self._link.hang_up()

    async def _invitation(self) -> Invitation:
        services, machine = self._services, self._store.machines.get(self._name)
        kept = await services.vault.require(
            machine.vault_name, services.settings.env, "Its keys are", "Invite it again."
        )
        return Invitation.of(kept)

    async def _on_hello(self, broker: Broker, invitation: Invitation, hello: bytes) -> bytes | None:
        machine = self._store.machines.get(self._name)
        if not (key := handshake.greeter_of(invitation, hello)):
            return None
        if machine.key not in ("", key):
            return handshake.refusal(invitation, hello)
        self._store.machines.put(replace(machine, key=key))
        if self._link:
            self._link.end()
        await broker.provide()
        welcome, cipher = handshake.welcome(invitation, hello)
        link = self._link = Link(self._name, broker, cipher, self._services.settings.config.machines.silence_seconds)
        link.verbs |= {
            "patience": partial(asyncio.sleep, 0, link.patience),
            "announce": partial(self._announce, Connection(link)),
        }
        link.on_end = self._on_gone
        return welcome

    async def _announce(self, connection: Connection, version: str, announcement: Json, folders: list[str]) -> None:
        del connection.link.verbs["announce"]
        if version != __version__:
            self._set_trouble(cause := f"The machine has sagent {version[:20]}, and the daemon {__version__}.")
            raise SagentError(cause, "Install the same on both.")
        announced = _ANNOUNCEMENT.validate_python(announcement)
        labels = {checked_name(label, "label") for label in announced.labels} - {
            m.name for m in self._store.machines.all()
        }
        checkouts = tuple(
            path for path in announced.checkouts if re.fullmatch(r"(/(?!\.(\.|git)?(/|$))[^/\n\0]+)+", path, re.I)
        )
        announced = replace(announced, labels=tuple(sorted(labels)), checkouts=checkouts, slots=max(1, announced.slots))
        self._store.machines.put(replace(self._store.machines.get(self._name), announced=announced, last_heard=now()))
        await self._take_stock(connection, folders)
        if self._absence:
            self._absence.cancel()
        self._close_offer()
        self._fleet.expected.discard(self._name)
        self._fleet.connections[self._name] = connection
        placing.wake_stranded(self._store)
        log.info("%s has connected", self._name)
        self._set_trouble("")
        self._pool.fill()

    async def _take_stock(self, connection: Connection, folders: list[str]) -> None:
        """Before any task runs there: what it has and should not, and its checkouts."""
        services, store, name = self._services, self._store, self._name
        for folder in folders:
            try:
                task = store.tasks.get(folder.partition("-")[0])
                if folder == folder_of(task) and not (task.machine == name and task.worktree):
                    await moving.clear_away(services, task, name, connection)
            except SagentError as error:
                log.info("%s stays on %s: %s", folder, name, error)
        for checkout in store.machines.get(name).announced.checkouts:
            root = services.home.copies / name / Path(checkout).relative_to("/")
            await copies.refresh(connection, checkout, root, capture_shell(services.settings.env))
            store.repos.name_of(str(root))

    def _on_gone(self) -> None:
        self._link = None
        if self._fleet.connections.pop(self._name, None):
            log.info("%s is away", self._name)
            self._pool.mind_absence(self._name)
            self._store.machines.put(replace(self._store.machines.get(self._name), last_heard=now()))
            self._absence = asyncio.create_task(self._mind_absence())
            self._on_change()

    async def _mind_absence(self) -> None:
        """A short one is nobody's business."""
        settings, store, name = self._services.settings, self._store, self._name
        if name in self._fleet.expected:
            await asyncio.sleep(settings.config.machines.silence_seconds)
        self._fleet.expected.discard(name)
        self._pool.fill()
        while True:
            await asyncio.sleep(settings.config.machines.away_minutes * 60)
            bound = self._fleet.bound_to(store.machines.get(name))
            if waiting := [task.id for task in bound if task.state is State.WAITING]:
                text = f"{name} is away, with {counted(len(waiting), 'task')} waiting: {listed(waiting)}."
                text += f" Move them, from their last checkpoints?\n    sagent machine move {name}"
                proposal = Proposal(("machine", "move", name), "/")
                store.feed.open(f"machine:{name}", FeedItem(kind="approval", text=text, proposal=proposal))
                return

    def _close_offer(self) -> None:
        self._store.feed.close_key(f"machine:{self._name}", "withdrawn")

    def _set_trouble(self, trouble: str) -> None:
        if trouble and trouble != self.trouble:
            log.info("%s: %s", self._name, trouble)
        self.trouble = trouble
        self._on_change()
