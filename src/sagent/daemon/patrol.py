"""The Watchdog's round of the daemon itself: what waits on nothing, and queues that do not move."""

import asyncio
import logging
from collections import Counter

from sagent.errors import explained
from sagent.people.waiting import wake
from sagent.records.feed import FeedItem
from sagent.records.tasks import Phase, State
from sagent.services import Services
from sagent.worker.directing.placing import machine_awaited_by
from sagent.worker.order import awaits

log = logging.getLogger(__name__)

ROUND_SECONDS = 60
_FIX = "`sagent daemon logs` may say why, and `sagent daemon restart` loses nothing."


class Patrol:
    """It counts its own rounds, which stand still while the machine sleeps."""

    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store
        self._rounds: Counter[tuple[str, object]] = Counter()

    async def run(self) -> None:
        while True:
            try:
                self.go_round()
            except Exception as error:  # noqa: BLE001
                log.info("no round was made: %s", explained(error))
            await asyncio.sleep(ROUND_SECONDS)

    def go_round(self) -> None:
        store, config, fleet = self._store, self._services.settings.config, self._services.fleet
        for task in store.tasks.in_state(State.WAITING):
            machine = machine_awaited_by(self._services, task)
            is_away = machine and not any(each.answers_to(machine) for each in fleet.connected())
            if not (store.feed.awaited_by(task.id) or awaits(store, task) or is_away):
                log.info("%s waited on nothing", task.id)
                with store.transaction():
                    wake(store, [task.id])
        working = store.tasks.in_state(State.WORKING)
        self._services.conflicts.look_at(
            *(task for task in working if task.phase is Phase.WORK)
        )  # its base may have moved
        unanswered = [*store.messages.unanswered("read", 1), *store.messages.unanswered("pending", 1)]
        is_stuck = unanswered and not unanswered[0].is_parked
        heads = {
            "The Router has not answered": (unanswered[0].id, store.transcript("router").length())
            if is_stuck
            else None,
            "Replies have not reached the relay": next(iter(store.relaying.unposted(1)), None)
            if self._services.is_linked
            else None,
            "What came through the relay has not been handed out": next(
                iter(store.relaying.released("message", 1)), None
            ),
        }
        self._rounds = Counter({sign: self._rounds[sign] + 1 for sign in heads.items() if sign[1]})
        most = max(2, round(max(config.workers.stall_minutes * 60, config.models.first_token_seconds) / ROUND_SECONDS))
        for what, head in heads.items():
            if self._rounds[what, head] == most:
                store.feed.open(f"stuck:{what}", FeedItem(kind="notice", text=f"{what} for {most} minutes.\n{_FIX}"))
            elif self._rounds[what, head] < most:
                store.feed.close_key(f"stuck:{what}", "mended")
