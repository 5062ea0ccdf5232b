"""The daemon's parts, put together."""

from collections.abc import Mapping
from functools import partial

from sagent.config.live import Settings
from sagent.daemon.attention import Attention
from sagent.daemon.channeling import Channeling
from sagent.daemon.docking import Docking
from sagent.daemon.housekeeping import Housekeeping
from sagent.daemon.relaying import Relaying
from sagent.daemon.watcher_views import monitor_view, schedule_view
from sagent.intake.backlog import Backlog
from sagent.intake.monitoring import Monitoring
from sagent.intake.scheduler import Scheduler
from sagent.llm.access import Access, Sourced
from sagent.llm.failures import Outage
from sagent.paths import Home
from sagent.records.times import now
from sagent.router.router import Router
from sagent.services import Services
from sagent.store import Store
from sagent.vault import KeyringUnavailable, Vault
from sagent.worker.directing.awake import KeepAwake
from sagent.worker.directing.control import Control
from sagent.worker.directing.pool import Pool


class Daemon:
    def __init__(self, home: Home, env: Mapping[str, str]) -> None:
        self.home, self.started = home, now()
        self.settings, self.vault = Settings(home.config), Vault(home)
        self.access = Access(self.settings, self._stored_key)
        self.access.hand_over(env)
        self.store = Store(home.database)
        self.services = Services(home, self.store, self.access, self.vault)
        self.pool = Pool(self.services)
        self.control = Control(self.services, self.pool)
        self.router = Router(self.services, self.control)
        self.scheduler, self.monitoring = (
            Scheduler(self.services, self.control),
            Monitoring(self.services, self.control),
        )
        self.scheduler.on_change = partial(self._show_watcher, "schedule")
        self.monitoring.on_change = partial(self._show_watcher, "monitor")
        backlog = Backlog(self.store, self.pool.mind_backlog)
        self.relaying = Relaying(self.services, self.control, backlog)
        self.channeling, self.awake = Channeling(self.services, self.control, backlog), KeepAwake(self.services)
        self.docking = Docking(self.services, self.pool)
        self.attention = Attention(self.store, self.settings)
        self.housekeeping = Housekeeping(self.services)

    def take_settings(self, env: Mapping[str, str]) -> None:
        """Any request may bring the key, or follow the edit, that parked work waits for."""
        self.access.hand_over(env)
        self.services.outages.look_for_change()
        self.services.budget.look_for_change()
        self.pool.fill()
        self.awake.look()

    def on_sorted(self, unaddressed: int) -> None:
        """All of a backlog has been handed out."""
        self.store.touch(self.store.relaying.INBOX)
        self.housekeeping.note_unaddressed(unaddressed)
        self.router.look_for_work()
        self.pool.fill()

    def _show_watcher(self, kind: str, name: str) -> None:
        if self.services.screens:
            schedule, monitor = self.store.schedules.find(name), self.store.monitors.find(name)
            view = (
                schedule and schedule_view(self.store, schedule)
                if kind == "schedule"
                else monitor and monitor_view(self.store, monitor)
            )
            self.services.broadcast({"kind": "watcher", "record": {"id": f"{kind}:{name}"}, "view": view})

    async def _stored_key(self, url: str) -> Sourced:
        try:
            return Sourced(await self.vault.fetch(url, self.settings.env) or "", self.vault.place(url))
        except KeyringUnavailable as reason:
            raise Outage(f"The keyring cannot be read: {reason}.", "Unlock it, or run `sagent setup`.", url) from None
