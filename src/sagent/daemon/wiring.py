"""The daemon's parts, put together."""

import asyncio
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from sagent.config.live import Settings
from sagent.daemon.attention import Attention
from sagent.daemon.channeling import Channeling
from sagent.daemon.docking import Docking
from sagent.daemon.housekeeping import Housekeeping
from sagent.daemon.relaying import Relaying
from sagent.daemon.watcher_views import monitor_view, schedule_view
from sagent.errors import SagentError
from sagent.intake.backlog import Backlog
from sagent.intake.checking import MARKER
from sagent.intake.monitoring import Monitoring
from sagent.intake.scheduler import Scheduler
from sagent.llm.access import Access, Sourced
from sagent.llm.failures import Outage
from sagent.paths import Home, repo_scope
from sagent.protocol import Json, check_size
from sagent.records import Origin, now
from sagent.router.router import Router
from sagent.store import Store
from sagent.vault import KeyringUnavailable, Vault
from sagent.worker import attachments, dispatch
from sagent.worker.awake import KeepAwake
from sagent.worker.control import Control
from sagent.worker.pool import Pool
from sagent.worker.services import Services
from sagent.workspace.repository import Repository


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
        if self.services.watchers:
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


class Call:
    """One request, as its handler sees it."""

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
            repo = Repository(Path(origin.repo or ""), origin.shell)
            if branch and not await repo.git.resolve(f"refs/heads/{branch}"):
                raise SagentError(f"There is no branch {branch[:80]}.", "`git branch` lists them.")
            branch = branch or await repo.current_branch()
        return name.strip(), origin, branch if origin.repo else None
