"""The other machines, as tasks see them: which are there, and which may run what."""

from functools import partial
from pathlib import Path

from sagent.config.live import Settings
from sagent.config.schema import RepoSettings
from sagent.errors import SagentError
from sagent.paths import Home, repo_scope
from sagent.records.machines import HERE, Machine, MachineAway
from sagent.records.tasks import Task
from sagent.store import Store
from sagent.workspace import landing
from sagent.workspace.repository import Repository
lazy from sagent.remote import copies
lazy from sagent.remote.connection import Connection
lazy from sagent.remote.workspace import Site


class Fleet:
    def __init__(self, home: Home, store: Store, settings: Settings) -> None:
        self._home, self._store, self._settings = home, store, settings
        self.connections: dict[str, Connection] = {}
        self.leaving: set[str] = set()
        self.expected = {machine.name for machine in store.machines.all()}  # they have had no time to connect yet

    def site_of(self, task: Task, name: str, connection: Connection | None = None) -> Site:
        machine, (owner, checkout) = self._store.machines.find(name), self.original_of(task.repo)
        line = (lambda: connection) if connection else partial(self.connection, name)
        return Site(machine or Machine(name=name, nats=""), line, checkout if owner == name else "")

    def connection(self, name: str) -> Connection:
        if name not in self.connections:
            raise MachineAway(name)
        return self.connections[name]

    def connected(self) -> list[Machine]:
        return [machine for machine in self._store.machines.all() if machine.name in self.connections]

    def bound_to(self, machine: Machine, tasks: list[Task] | None = None) -> list[Task]:
        """The open tasks that are on it, and those for a label that no other machine in reach has."""
        others = [other for other in self.connected() if other.name != machine.name]
        return [
            task
            for task in (self._store.tasks.elsewhere() if tasks is None else tasks)
            if machine.answers_to(task.site) and not any(other.answers_to(task.site) for other in others)
        ]

    def original_of(self, repo: str | None) -> tuple[str, str]:
        """The machine whose checkout this is a copy of, and its path there; empty for any other repository."""
        if not (repo and Path(repo).is_relative_to(self._home.copies)):
            return "", ""
        machine, *parts = Path(repo).relative_to(self._home.copies).parts
        return machine, str(Path("/", *parts))

    def may_use(self, machine: Machine, repo: str | None) -> bool:
        if machine.name in self.leaving:
            return False
        return repo is None or repo_scope(repo) in machine.repos or self.original_of(repo)[0] == machine.name

    def why_only_here(self, task: Task, settings: RepoSettings) -> str:
        if task.agent:
            return "An outside agent needs its login"
        if settings.sandbox == "off":
            return "This repository has its sandbox off"
        if settings.lfs and not self.original_of(task.repo)[0]:
            return "This repository's Git LFS files are not sent anywhere"
        return "A monitor's task was not asked for" if task.monitor else ""

    def site_for(self, task: Task, settings: RepoSettings) -> str:
        """Where a new task must run. Unless it says, that is where its repository is."""
        wish, obstacle = task.on.strip().lower(), self.why_only_here(task, settings)
        if wish == HERE or (obstacle and not wish):
            return wish
        usual = self._settings.config.machines.default.lower()
        named = [machine for machine in self._store.machines.all() if machine.answers_to(wish or usual)]
        if not wish:
            may_use_usual = any(self.may_use(machine, task.repo) for machine in named)
            return self.original_of(task.repo)[0] or (usual if may_use_usual else "")
        if not named:
            raise SagentError(f"No machine has the name or label {wish[:40]}.", "`sagent machine list` shows them.")
        if obstacle:
            raise SagentError(f"{obstacle}, so its task runs only beside the daemon.", "Leave out --on.")
        if not any(self.may_use(machine, task.repo) for machine in named):
            fix = f"`sagent machine allow {named[0].name}` lets it, and sends its code there."
            raise SagentError(f"This repository may not use {named[0].name}.", fix)
        return wish

    async def refresh(self, repo: str | None, shell: dict[str, str]) -> None:
        """If it is a copy."""
        name, checkout = self.original_of(repo)
        if name and not self._store.machines.find(name):
            raise SagentError(f"This is a copy of a checkout on {name}, which was removed.", "Invite it again.")
        if name:
            await copies.refresh(self.connection(name), checkout, Path(repo or ""), shell)

    async def land(self, repo: Repository, branch: str | None, tip: str, commit: str, lock: int) -> None:
        name, checkout = self.original_of(str(repo.root))
        if not name:
            return await landing.land(repo, branch, tip, commit, lock)
        return await copies.land(self.connection(name), checkout, repo, branch, tip, commit)
