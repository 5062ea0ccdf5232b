"""Inviting, listing and removing machines, and moving tasks between them."""

import re
from dataclasses import replace

from sagent.daemon.call import Call
from sagent.daemon.views import task_view
from sagent.errors import SagentError
from sagent.people import tiers
from sagent.protocol import Json
from sagent.worker.directing import placing


async def invite(
    call: Call, name: str, nats: str, credentials: str | None = None, authority: str | None = None
) -> Json:
    repo = call.scope() if call.origin().repo else None
    invited = await call.daemon.docking.invite(name, nats, (credentials, authority), repo)
    what = f"invite {invited['name']} for {repo or 'no repository'}"
    tiers.record(call.store, "machine", what, call.by, None, "done")
    return invited


async def every(call: Call) -> list[Json]:
    return call.daemon.docking.views()


async def allow(call: Call, name: str, is_allowed: bool = True) -> Json:
    """Taken back, the repository's tasks leave the machine. The code that it was sent stays there."""
    store, machine, repo = call.store, call.store.machines.get(name), call.scope()
    if not call.origin().repo:
        raise SagentError("This folder is in no repository.", "Run it in one, or name one with --repo.")
    store.machines.put(
        replace(machine, repos=(*(r for r in machine.repos if r != repo), *([repo] if is_allowed else [])))
    )
    tiers.record(
        store, "machine", f"let {repo} use {machine.name}", call.by, None, "allowed" if is_allowed else "refused"
    )
    machine, fleet = store.machines.get(name), call.services.fleet
    await call.daemon.docking.move([t for t in fleet.bound_to(machine) if not fleet.may_use(machine, t.repo)], "")
    placing.wake_stranded(store)
    call.daemon.pool.fill()
    return call.daemon.docking.view(machine.name)


async def move(call: Call, what: str, to: str = "") -> list[Json]:
    """A machine's tasks, or one task."""
    store = call.store
    is_task = re.fullmatch(r"t\d+", what.strip().lower()) and not store.machines.find(what)
    tasks = [store.tasks.get(what)] if is_task else call.services.fleet.bound_to(store.machines.get(what))
    if is_task and not tasks[0].state.is_open:
        raise SagentError(f"{tasks[0].id} is {tasks[0].state}.", "There is nothing to move.")
    return [task_view(call.services, task, whole=False) for task in await call.daemon.docking.move(tasks, to)]


async def remove(call: Call, name: str) -> Json:
    removed = await call.daemon.docking.remove(name)
    tiers.record(call.store, "machine", f"remove {removed['name']}", call.by, None, "done")
    return removed
