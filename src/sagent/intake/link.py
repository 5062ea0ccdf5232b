"""The daemon's line to its relay. It only ever dials out, and acknowledges only what it has committed."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Coroutine
from contextlib import aclosing, suppress
from typing import Any

from sagent.errors import explained
from sagent.intake.backlog import Backlog
from sagent.intake.sorting import turn_of
from sagent.intake.unsealing import Keys, digest_of, unseal
from sagent.records.channels import Arrival
from sagent.records.feed import FeedItem
from sagent.records.times import now, today
from sagent.relay.line import Line
from sagent.relay.wire import PING_SECONDS, Parcel, bundle
from sagent.services import Services
from sagent.store.relaying import RELAY
from sagent.text import counted, fitting
from sagent.waking import deadline_or_wake

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10
_REMEMBERING_SECONDS = 300
_REPLIES_AT_ONCE, _REPLY_TOKENS_AT_ONCE = 200, 300_000


class Link:
    def __init__(self, services: Services, backlog: Backlog, keys: Keys, on_change: Callable[[], None]) -> None:
        self._services, self._store, self._on_change = services, services.store, on_change
        self._backlog, self.keys = backlog, keys
        self.trouble: str | None = "Connecting."
        self.last_heard: str = self._store.mark("relay heard") or now()
        self.refused = 0
        self.pairing = asyncio.Lock()
        self._pause, self._remembered = _FIRST_PAUSE, 0.0

    def line(self) -> Line:
        return Line(self.keys.url, self.keys.bearer, self._services.settings.env)

    async def run(self) -> None:
        while True:
            try:
                async with aclosing(self.line()) as line:
                    await self.drop_revoked(line)
                    await _until_one_fails(self._receive(line), self._post(line))
            except Exception as error:  # noqa: BLE001
                trouble = str(explained(error))
                if trouble != self.trouble:
                    log.info("%s", trouble)
                    self.trouble = trouble
                    self._on_change()
            pause, self._pause = self._pause, min(self._pause * 2, _LONGEST_PAUSE)
            with suppress(TimeoutError):
                async with deadline_or_wake(pause * random.uniform(0.75, 1)):
                    await asyncio.Event().wait()

    async def drop_revoked(self, line: Line) -> None:
        async with self.pairing:
            await line.ask("senders", keep=list(self._store.relaying.senders()))

    async def _receive(self, line: Line) -> None:
        """An answer may have lain in a buffer all night, so the backlog ends only where a later one says."""
        ack, wait, end, away_since = 0, 0, None, self.last_heard
        while True:
            asked = time.time()
            heading, parcels = await line.parcels("take", ack=ack, wait=wait)
            if end is None and not wait and time.time() - asked < PING_SECONDS:
                end = heading["newest"]
            ack = await self._take(parcels)
            self._heard()
            if wait and not parcels:
                away_since = self.last_heard
                await asyncio.sleep(asked + 1 - time.time() if time.time() >= asked else 0)  # a relay that never waits
            elif end is not None and (not parcels or ack >= end):
                self._backlog.caught_up(RELAY, away_since)
                wait, end, away_since = PING_SECONDS, None, self.last_heard
            else:
                wait = 0

    async def _take(self, parcels: list[Parcel]) -> int:
        """Returns the number to acknowledge."""
        relaying, senders, mask = self._store.relaying, self._store.relaying.senders(), self._services.access.mask_typed
        if not parcels:
            return 0

        def opened() -> list[Arrival | None]:
            claimed = ((senders.get(str(parcel.label["sender"])), parcel) for parcel in parcels)
            return [unseal(self.keys, sender, parcel) if sender else None for sender, parcel in claimed]

        arrivals = await asyncio.to_thread(opened) if sum(len(p.body) for p in parcels) > 1 << 20 else opened()
        with self._store.transaction():
            for parcel, arrival in zip(parcels, arrivals, strict=True):
                if not parcel.label["sender"]:
                    self._tell_of_expiry(parcel.body)
                elif arrival is None:
                    self.refused += 1
                    log.info("refused a message from the relay: its seal or signature is not a known sender's")
                elif relaying.is_new(digest_of(arrival)):
                    if "text" in arrival.params:
                        arrival.params["text"] = mask(str(arrival.params["text"]))
                    relaying.hold(arrival, turn_of(arrival))
        return int(parcels[-1].label["number"])

    def _heard(self) -> None:
        self.trouble, self.last_heard, self._pause = None, now(), _FIRST_PAUSE
        if abs(time.time() - self._remembered) > _REMEMBERING_SECONDS:
            self._remembered = time.time()
            with self._store.transaction(durable=False):
                self._store.set_mark("relay heard", self.last_heard)
        self._on_change()

    def _tell_of_expiry(self, count: bytes) -> None:
        how_many = counted(int(count), "message") if count[:20].isdigit() and len(count) < 20 else "some messages"
        text = f"The relay says that it dropped {how_many} for their age, before sagent could take them."
        self._store.feed.open(f"relay:expired:{today()}", FeedItem(kind="notice", text=text))

    async def _post(self, line: Line) -> None:
        relaying = self._store.relaying
        while True:
            waiting = await self._store.until(relaying.OUTBOX, lambda: relaying.unposted(_REPLIES_AT_ONCE))
            numbers = list(waiting)[: len(fitting(map(str, waiting.values()), _REPLY_TOKENS_AT_ONCE)) or 1]
            senders, parcels = relaying.senders(), []
            for reply in (waiting[number] for number in numbers):
                if sender := senders.get(reply.pop("device")):
                    label = {"device": sender.id, "id": reply["id"], "to": reply["to"]}
                    parcels.append(Parcel(label, self.keys.seals_of(sender)[1].close(reply)))
            await line.post("answer", bundle(parcels))
            relaying.posted_up_to(numbers[-1])


async def _until_one_fails(*loops: Coroutine[Any, Any, None]) -> None:
    """Raises that one failure, where a TaskGroup would raise a group."""
    running = [asyncio.create_task(loop) for loop in loops]
    try:
        await asyncio.gather(*running)
    finally:
        for task in running:
            task.cancel()
