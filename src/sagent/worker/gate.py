"""The owner's say over one task's network: grants, and asking for the hosts that have none."""

import asyncio
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from sagent.errors import SagentError
from sagent.network import is_loopback
from sagent.paths import repo_scope
from sagent.people import tiers, waiting
from sagent.records.feed import Action, FeedItem
from sagent.records.grants import Grant, Secret
from sagent.records.tasks import Task
from sagent.services import Services
from sagent.text import clip, storable
from sagent.worker import obstacles
from sagent.workspace.injection import Known, Refused, Sending

# For so long a connection is held open for the answer. After that the task gives up its slot until there is one.
HOLD_SECONDS = 60
_MOST_OPEN_QUESTIONS = 10
_MOST_OBSTACLES = 5
_SHOWN_BODY = 2000


class TaskGate:
    def __init__(self, services: Services, task: Task) -> None:
        self._services, self._store, self._task, self._scope = services, services.store, task, repo_scope(task.repo)
        self._deadlines: dict[str, float] = {}
        self._hints: list[str] = []
        self._agents_hosts: Sequence[str] = ()
        self._given: dict[str, str] = {}

    @property
    def times_asked(self) -> int:
        return len(self._deadlines)

    @property
    def is_waiting(self) -> bool:
        return bool(self._store.feed.awaited_by(self._task.id))

    def forwarded_ports(self) -> list[int]:
        return sorted({grant.port for grant in self._grants() if grant.port and is_loopback(grant.host)})

    def names_exactly(self, host: str, port: int) -> bool:
        return any((grant.host, grant.port) == (host, port) for grant in self._grants())

    async def admit(self, host: str, port: int) -> None:
        if self._task.monitor and self._decision(host) is None:
            raise Refused(
                self.meet(f"A monitor's task reaches only the hosts that are allowed already, and {host} is not.")
            )
        if self._may_ask() and self._decision(host) is None:
            await self._hold(self._ask(host))
        decision = self.names_exactly(host, port) or self._decision(host)
        if decision is None:
            self._hints.append(pending := f"The person has not yet answered about {host}. You are told when they do.")
            raise Refused(pending)
        if not decision:
            raise Refused(self.meet(obstacles.denied_host(host)))

    def secrets(self) -> list[Secret]:
        return [] if self._task.monitor else self._store.secrets.applying_to(self._scope)

    def placeholders(self) -> dict[str, str]:
        """For a sandbox that is starting. One that is older than a secret does not trust the proxy's authority."""
        self._given = {secret.name: secret.placeholder for secret in self.secrets()}
        return self._given

    async def secrets_for(self, host: str, port: int) -> list[Known]:
        known = []
        given = (secret for secret in self.secrets() if secret.name in self._given)
        for secret in (secret for secret in given if {host, f"{host}:{port}"}.intersection(secret.hosts)):
            if value := await self._services.secret_value(secret.vault_name):
                known.append(Known(secret, value))
            else:
                self.meet(f"${secret.name} cannot be read, so only its placeholder was sent. Is the keyring locked?")
        return known

    async def permit(self, sending: Sending) -> None:
        store, line = self._store, self._services.access.mask(storable(sending.line))
        try:
            tiers.require_possible(store, self._task, line)
        except SagentError as error:
            raise Refused(self.meet(error.cause)) from None
        if tiers.may_send(store, self._task, sending.secrets, sending.host, sending.changes_things):
            if sending.changes_things:
                tiers.record(store, "send", line, "a grant", self._task, "sent")
            return
        try:
            await self.approval(self._request_for(sending, line))
        except SagentError as error:
            raise Refused(error.cause) from None

    async def approval(self, request: FeedItem) -> None:
        """Return once the owner has approved this exact action, which uses that up. It is waited for a while."""
        assert request.action
        store, id, kind, digest = self._store, self._task.id, request.action.kind, request.action.key
        if store.audit.settle(id, kind, "sent", digest):
            return
        if self._may_ask() and not store.audit.settle(id, kind, "refused", digest, was="refused"):
            await self._hold(waiting.wait_on(store, id, f"{kind}:{id}:{digest}", request).id)
            if store.audit.settle(id, kind, "sent", digest):
                return
        if store.feed.find(f"{kind}:{id}:{digest}"):
            raise SagentError("The person has not yet answered about this request. You are told when they do.")
        raise SagentError("The person has not approved this request.")

    @contextmanager
    def reaching(self, hosts: Sequence[str]) -> Iterator[None]:
        """An outside agent's own hosts, while it runs."""
        self._agents_hosts = hosts
        try:
            yield
        finally:
            self._agents_hosts = ()

    def _request_for(self, sending: Sending, line: str) -> FeedItem:
        task, names = self._task, ", ".join(f"${name}" for name in sending.secrets)
        body = self._services.access.mask(storable(sending.content.decode(errors="replace")))
        whole = (
            f"recall {self._store.spills.add('output', task.id, line, body, f'{task.id}:{sending.digest}').id}"
            if len(body) > _SHOWN_BODY
            else ""
        )
        text = f"{tiers.asker_of(task, '')}, asks to send this with {names}:\n" + textwrap.indent(
            f"{line}\n{clip(body, _SHOWN_BODY, whole)}".strip(), "    "
        )
        grantable = sending.secrets if task.is_the_owners_alone else ()
        rules = tuple(tiers.sending_rule(None, name, sending.host).subject for name in grantable)
        return tiers.asking(task, text, Action("send", line, sending.digest, rules))

    def _may_ask(self) -> bool:
        """A job's last request may come after the task has been stopped."""
        is_live = self._store.tasks.get(self._task.id).state.under_way
        return is_live and len(self._store.feed.awaited_by(self._task.id)) < _MOST_OPEN_QUESTIONS

    async def _hold(self, item: str) -> None:
        id, deadline = self._task.id, self._deadlines.setdefault(item, asyncio.get_running_loop().time() + HOLD_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self._store.until(id, lambda: item not in self._store.feed.awaited_by(id))

    def refuse_private(self, host: str, port: int) -> Refused:
        return Refused(self.meet(obstacles.private_address(host, port)))

    async def answered(self) -> bool:
        """Wait for the open questions while their connections are held. False if some are still open after that."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(max(self._deadlines.values(), default=0)):
                await self._store.until(self._task.id, lambda: not self.is_waiting)
        return not self.is_waiting

    def stop_waiting(self) -> None:
        if self.is_waiting:
            with self._store.transaction():
                waiting.stop_waiting(self._store, self._task.id)
                waiting.wake(self._store, [self._task.id])

    def meet(self, *hints: str) -> str:
        """Keep what was blocked, for the Worker's next result and for the person."""
        known = self._store.tasks.get(self._task.id).obstacles
        self._hints = list(dict.fromkeys([*self._hints, *hints]))[-_MOST_OBSTACLES:]
        if new := [hint for hint in hints if hint not in known][: _MOST_OBSTACLES - len(known)]:
            self._store.tasks.update(self._task.id, obstacles=(*known, *new))
        return " ".join(hints)

    def take_hints(self) -> list[str]:
        hints, self._hints = list(dict.fromkeys(self._hints)), []
        return hints

    def _ask(self, host: str) -> str:
        task = self._task
        where = f"in {self._store.repos.name_of(task.repo)}" if task.repo else "with no repository"
        text = f"Let tasks {where} reach {host}? {task.id} ({task.title}) asked first."
        item = FeedItem(kind="approval", text=text, task=task.id, repo=task.repo, host=host)
        return waiting.wait_on(self._store, task.id, f"host:{host} {self._scope}", item).id

    def _decision(self, host: str) -> bool | None:
        grants = [
            grant for grant in self._store.grants.applying_to(self._scope) if grant.host == host and not grant.port
        ]
        # The repository's own comes last.
        return grants[-1].allowed if grants else host in self._agents_hosts or None

    def _grants(self) -> list[Grant]:
        """Those that name a port lead to the person's own services, which only their own tasks get."""
        grants = self._store.grants.applying_to(self._scope) if self._task.is_the_owners else []
        return [grant for grant in grants if grant.allowed]
