"""What every task, and the Router, works with."""

import asyncio
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from sagent.config.schema import RepoSettings
from sagent.errors import SagentError
from sagent.llm.access import Access, Endpoint, Role
from sagent.llm.failures import Outage, OverBudget, Paused
from sagent.llm.model import Model
from sagent.paths import Home
from sagent.protocol import Json
from sagent.records.tasks import Tally, Task
from sagent.records.times import today
from sagent.services.budget import Budget
from sagent.services.conflicts import Conflicts
from sagent.services.fleet import Fleet
from sagent.services.outages import Outages
from sagent.services.servers import Servers
from sagent.store import Store
from sagent.vault import KeyringUnavailable, Vault
from sagent.workspace.locks import NamedLocks
from sagent.workspace.probe import probe_sandbox
from sagent.workspace.repository import check_git_version

_LEAST_FREE_BYTES = 200 << 20
_MOST_QUESTIONS = 16
_MANNERS_SECONDS = 0.05


class Services:
    def __init__(self, home: Home, store: Store, access: Access, vault: Vault) -> None:
        self.vault, self._unread_keys = vault, [name for name in vault.names() if "://" in name]
        self.home, self.store, self.access, self.settings = home, store, access, access.settings
        self.outages, self.budget = Outages(store, access), Budget(store, self.settings)
        self.locks = NamedLocks()
        # Making worktrees is all processor and disk, so more at once would only starve the chat.
        self.starting = asyncio.Semaphore(max(2, os.cpu_count() or 2))
        self.questions = asyncio.Semaphore(_MOST_QUESTIONS)  # read-only tasks skip the queue, but not without end
        self.is_talking = self.is_linked = False
        self.is_paused = bool(store.mark("paused"))
        self.conflicts, self.servers = Conflicts(store), Servers(store, vault, access, self.secret_value)
        self.fleet = Fleet(home, store, self.settings)
        self.approvers_env: dict[str, dict[str, str]] = {}  # by task: of the shell that allowed its outside command
        self._secrets: dict[str, str] = {}
        self._unread_secrets = [secret.vault_name for secret in store.secrets.all()]
        self.variables: dict[str, dict[str, str]] = {}  # each schedule's, once read from the vault
        self.doing: dict[str, str] = {}
        self.screens: set[Callable[[Json], None]] = set()
        self._proven: set[str] = set()

    def model(self, role: Role, billed_as: str = "", task: Task | None = None) -> Model:
        meter = _Meter(self, billed_as or role, task.id if task else None)
        return Model(self.access, role, meter, task.model if task and role == "worker" else "")

    async def know_keys(self) -> None:
        """Before any text is taken in: a stored key must be masked in it even if it has not been used yet."""
        for url in self._unread_keys:
            with suppress(KeyringUnavailable):
                self.access.hide(await self.vault.fetch(url, self.settings.env) or "")
        for name in self._unread_secrets:
            await self.secret_value(name)
        self._unread_secrets = []
        self._unread_keys = []

    async def secret_value(self, vault_name: str) -> str | None:
        if vault_name not in self._secrets:
            with suppress(KeyringUnavailable):
                if value := await self.vault.fetch(vault_name, self.settings.env):
                    self.learn_secret(vault_name, value)
        return self._secrets.get(vault_name)

    def learn_secret(self, vault_name: str, value: str) -> None:
        self._secrets[vault_name] = value
        self.access.hide(value, shortest=1)

    def settings_for(self, task: Task) -> RepoSettings:
        settings = self.settings.for_repo(task.repo)
        if not task.is_the_owners:
            return replace(settings, copy=[], env={}, sandbox="on")
        return replace(settings, env={name: self.access.mask(value) for name, value in settings.env.items()})

    async def give_way(self) -> None:
        """Between batches of work that nobody is waiting for."""
        await asyncio.sleep(_MANNERS_SECONDS if self.is_talking else 0.0005)

    def park(self, outage: Outage, task: str | None = None) -> None:
        if isinstance(outage, OverBudget):
            self.budget.park(outage, task)
        elif not isinstance(outage, Paused):
            self.outages.park(outage, task)

    def broadcast(self, fragment: Json) -> None:
        """Tell the open screens something that is not worth storing."""
        for show in self.screens:
            show(fragment)

    def require_space(self) -> None:
        self.home.data.mkdir(parents=True, exist_ok=True)
        if (free := shutil.disk_usage(self.home.data).free) < _LEAST_FREE_BYTES:
            fix = "Free some space. Merging or dropping a task removes its worktree."
            raise SagentError(f"Only {free >> 20} MB is free on the disk of {self.home.data}.", fix)

    async def require_tools(self, shell: Mapping[str, str], sandbox: bool) -> None:
        """Each is tried until it has worked once."""
        async with self.locks["probe"]:
            if "git" not in self._proven:
                await check_git_version(shell)
                self._proven.add("git")
            if sandbox and "sandbox" not in self._proven:
                await probe_sandbox(self.home, shell)
                self._proven.add("sandbox")


@dataclass(frozen=True)
class _Meter:
    services: Services
    role: str
    task: str | None

    def before_call(self, is_priced: bool) -> None:
        if self.role != "doctor":  # the person's own command, and the way to find out what is wrong
            if self.services.is_paused:
                raise Paused
            self.services.budget.admit(self.role, self.task, is_priced)

    def charge(self, endpoint: Endpoint, tally: Tally) -> None:
        self.services.budget.charge(self.role, self.task, endpoint.url, endpoint.model, tally)
        if self.services.screens:
            self.services.broadcast({"kind": "spent", "today": asdict(self.services.store.usage.of_day(today()))})

    def worked(self, endpoint: Endpoint, is_fallback: bool, prompt_was_cut: bool) -> None:
        self.services.outages.worked(endpoint, prompt_was_cut)
        if is_fallback and self.task:
            self.services.store.tasks.note(self.task, f"The fallback, {endpoint.model}, did some of this work.")
