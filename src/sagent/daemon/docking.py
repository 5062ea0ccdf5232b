"""The machines, as the daemon sees them: inviting and removing them, and their coming and going."""

import asyncio
import os
from dataclasses import replace

from sagent.errors import SagentError
from sagent.extras import load_extra
from sagent.protocol import Json
from sagent.records.machines import Machine
from sagent.records.tasks import Task
from sagent.services import Services
from sagent.worker.directing import placing
from sagent.worker.directing.pool import Pool
from sagent.worker.files import moving
lazy from sagent.daemon.dock import Dock
lazy from sagent.remote import handshake, invitation
lazy from sagent.remote.broker import Broker


class Docking:
    def __init__(self, services: Services, pool: Pool) -> None:
        self._services, self._store, self._pool = services, services.store, pool
        self._docks: dict[str, tuple[Dock, asyncio.Task[None]]] = {}
        self._trouble = ""

    async def run(self) -> None:
        try:
            for machine in self._store.machines.all():
                try:
                    await self._load()
                    self._start(machine.name)
                except SagentError as error:
                    self._trouble = str(error)
                    self._services.fleet.expected.clear()
            await asyncio.Event().wait()
        finally:
            await asyncio.gather(*map(self._stop, list(self._docks)))

    async def invite(self, name: str, nats: str, files: tuple[str | None, str | None], repo: str | None) -> Json:
        """For a name that is taken, the new code replaces the old one and whoever joined with that."""
        await self._load()
        store, own_key = self._store, handshake.new_key()
        store.set_mark("space", space := store.mark("space") or os.urandom(6).hex())
        invited = invitation.Invitation(
            name=invitation.checked_name(name),
            space=space,
            servers=invitation.checked(nats),
            secret=handshake.new_key(),
            daemon=handshake.public_of(own_key),
            own_key=own_key,
        ).with_files(*files)
        async with Broker(invited, is_daemon=True).connected():
            await self._stop(invited.name)
        machine = store.machines.find(invited.name) or Machine(name=invited.name, nats="")
        await self._services.vault.store(machine.vault_name, invited.kept, self._services.settings.env)
        repos = tuple(dict.fromkeys([*machine.repos, *filter(None, [repo])]))
        store.machines.put(replace(machine, nats=invited.shown, repos=repos, key=""))
        self._start(machine.name)
        return self.view(machine.name) | {"code": invited.code}

    async def remove(self, name: str) -> Json:
        machine = self._store.machines.get(name)
        view, fleet = self.view(machine.name), self._services.fleet
        fleet.leaving.add(machine.name)
        try:
            await self.move(fleet.bound_to(machine), "")
            await self._stop(machine.name)
            self._store.machines.remove(machine.name)
        finally:
            fleet.leaving.discard(machine.name)
        placing.wake_stranded(self._store)
        await self._services.vault.forget(machine.vault_name, self._services.settings.env)
        self.show()
        return view

    async def move(self, tasks: list[Task], to: str) -> list[Task]:
        """From a machine that is there, with all their files; from one that is away, from their last checkpoints."""
        services, store = self._services, self._store
        sites = [self._next_site(task, to) for task in tasks]
        for task, site in zip(tasks, sites, strict=True):
            async with self._pool.holding(task.id):
                await moving.move(services, store.tasks.get(task.id), site)
        return [store.tasks.get(task.id) for task in tasks]

    def views(self) -> list[Json]:
        if not (machines := self._store.machines.all()):
            return []
        tasks = self._store.tasks.elsewhere()
        return [self._view(machine, self._services.fleet.bound_to(machine, tasks)) for machine in machines]

    def view(self, name: str) -> Json:
        return self._view(machine := self._store.machines.get(name), self._services.fleet.bound_to(machine))

    def show(self) -> None:
        if self._services.screens:
            self._services.broadcast({"kind": "machines", "views": self.views()})

    def _next_site(self, task: Task, to: str) -> str:
        """Unless it is named, another machine with its label; failing that, anywhere."""
        fleet = self._services.fleet
        if to:
            return fleet.site_for(replace(task, on=to), self._services.settings_for(task))
        others = (machine for machine in fleet.connected() if machine.name != task.machine)
        return task.on if any(m.answers_to(task.on) and fleet.may_use(m, task.repo) for m in others) else ""

    def _view(self, machine: Machine, tasks: list[Task]) -> Json:
        is_connected, dock = machine.name in self._services.fleet.connections, self._docks.get(machine.name)
        return {
            "name": machine.name,
            "state": "connected" if is_connected else "away" if machine.key else "invited",
            "connected": is_connected,
            "trouble": (dock[0].trouble if dock else self._trouble) or None,
            "last_heard": machine.last_heard,
            "nats": machine.nats,
            "labels": machine.announced.labels,
            "slots": machine.announced.slots,
            "busy": self._pool.busy()[machine.name],
            "tasks": [task.id for task in tasks],
            "repos": machine.repos,
            "checkouts": machine.announced.checkouts,
        }

    async def _load(self) -> None:
        await asyncio.to_thread(load_extra, "sagent.daemon.dock", "nats")

    def _start(self, name: str) -> None:
        self._docks[name] = (dock := Dock(self._services, self._pool, name, self.show)), asyncio.create_task(dock.run())
        self.show()

    async def _stop(self, name: str) -> None:
        if found := self._docks.pop(name, None):
            found[1].cancel()
            await asyncio.wait([found[1]])
