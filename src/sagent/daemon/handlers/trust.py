"""Grants and rules, the audit, and the switch that stops everything."""

import asyncio
import zlib
from dataclasses import asdict

from sagent.daemon.call import Call
from sagent.errors import SagentError
from sagent.people import tiers
from sagent.protocol import Json, Listing
from sagent.records.grants import Grant, Rule
from sagent.text import one_line


async def grants(call: Call) -> list[Json]:
    return [{"id": id, "what": str(grant)} | asdict(grant) for id, grant in _by_id(call).items()]


async def forbid(call: Call, pattern: str, here: bool = False) -> Json:
    if len(said := one_line(pattern.replace('"', "").replace("'", ""), 200).strip("* ")) < 2:
        raise SagentError("That would rule out everything.", "Give some words of a command or a request.")
    rule = Rule(call.scope() if here else None, "never", said)
    with call.store.transaction():
        call.store.grants.put(rule)
        tiers.record(call.store, "grant", str(rule), call.by, outcome="done")
    return {"what": str(rule)}


async def revoke(call: Call, id: str) -> Json:
    if not (grant := _by_id(call).get(id.strip().lower())):
        raise SagentError(f"There is no grant {id[:40]}.", "`sagent grants` lists them.")
    with call.store.transaction():
        call.store.grants.remove(grant)
        tiers.record(call.store, "grant", f"revoked: {grant}", call.by, outcome="done")
    return {"what": str(grant)}


async def history(call: Call) -> list[Json]:
    return [{"change": number, "at": at, "what": what} for number, at, what in call.store.grants.history()]


async def roll_back(call: Call, change: int) -> list[Json]:
    with call.store.transaction():
        call.store.grants.roll_back(min(change, 1 << 62))
        tiers.record(call.store, "grant", f"rolled back to before change {change}", call.by, outcome="done")
    return await grants(call)


async def audit(call: Call, task: str | None = None, limit: int = 200) -> Listing:
    listing = Listing()
    for page in call.store.audit.pages(task and call.store.tasks.get(task).id, limit):
        listing.add([{name: value for name, value in asdict(deed).items() if name != "key"} for deed in page])
        await asyncio.sleep(0)
    return listing


async def pause(call: Call, paused: bool = True) -> Json:
    daemon = call.daemon
    if paused != daemon.services.is_paused:
        with call.store.transaction():
            call.store.set_mark("paused", paused)
            tiers.record(call.store, "pause", "paused everything" if paused else "resumed", call.by, outcome="done")
        daemon.services.is_paused = paused
        daemon.services.broadcast({"kind": "paused", "paused": paused})
        daemon.services.outages.retry()
        daemon.channeling.stir()
        await daemon.scheduler.mind_pause()
        await daemon.pool.mind_pause()
    return {"paused": paused}


def _by_id(call: Call) -> dict[str, Grant | Rule]:
    every: list[Grant | Rule] = [*call.store.grants.all(), *call.store.grants.rules()]
    return {f"g{zlib.crc32(repr(grant).encode()) % 16**5:05x}": grant for grant in every}
