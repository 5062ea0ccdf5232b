"""The channels, as the daemon sees them: adding and removing them, and keeping each one's loops alive."""

import asyncio
import logging
import math
import os
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from sagent.channels.transport import ChannelError, Rejected, Setting, Transport, Unauthorised, transport_for
from sagent.errors import SagentError, explained
from sagent.intake.backlog import Backlog
from sagent.intake.delivery import Delivery
from sagent.intake.listening import Listening
from sagent.protocol import Json
from sagent.records.channels import Channel
from sagent.records.feed import FeedItem
from sagent.services import Services
from sagent.waking import deadline_or_wake
from sagent.worker.directing.control import Control
lazy from sagent.channels.forge import Forge
lazy from sagent.intake.pulls import Pulls

log = logging.getLogger(__name__)

type _MaybePulls = Pulls | None  # a dataclass would evaluate this, and so import it

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 120
_RECENT_THREADS = 50
_PATIENCE_SECONDS = 20


@dataclass
class _Line:
    bell: asyncio.Event = field(default_factory=asyncio.Event)
    troubles: dict[str, str] = field(default_factory=lambda: {"listening": "Connecting."})
    running: asyncio.Task[None] | None = None
    transport: Transport | None = None
    listening: Listening | None = None
    pulls: _MaybePulls = None


class Channeling:
    def __init__(self, services: Services, control: Control, backlog: Backlog) -> None:
        self._services, self._store, self._control, self._backlog = services, services.store, control, backlog
        self._lines: dict[str, _Line] = {}

    async def run(self) -> None:
        try:
            for channel in self._store.channels.all():
                self._start(channel)
            await asyncio.Event().wait()
        finally:
            await asyncio.gather(*map(self._stop, list(self._lines)))

    def views(self) -> list[Json]:
        return [self._view(channel) for channel in self._store.channels.all()]

    def ring(self, project: str) -> bool:
        """For a webhook. It only says when to look, so an event counts once, and is believed only from the forge."""
        named = [channel for channel in self._store.channels.all() if channel.project.lower() == project.lower() != ""]
        for line in filter(None, (self._lines.get(channel.name) for channel in named)):
            line.bell.set()
        return bool(named)

    def stir(self) -> None:
        self._store.touch(self._store.outbox.SUBJECT)
        for pulls in filter(None, (line.pulls for line in self._lines.values())):
            pulls.stirred.set()

    async def add(self, wish: Channel, tokens: list[str], env: dict[str, str]) -> Json:
        """For one that is there already, this changes its tokens and loses nothing."""
        transport = await transport_for(self._setting(wish, tokens))
        try:
            channel = await transport.examine()
        finally:
            await transport.aclose()
        earlier = self._store.channels.find(channel.name)
        if earlier and earlier.site != channel.site:
            raise SagentError(f"{earlier.name} is at another server or workspace.", "`sagent channel remove` it first.")
        channel = replace(channel, name=earlier.name if earlier else channel.name)
        place = await self._services.vault.store(channel.vault_name, " ".join(tokens), env)
        await self._stop(channel.name)
        earlier = self._store.channels.find(channel.name) or replace(channel, mark=os.urandom(6).hex())
        self._store.channels.put(
            channel := replace(channel, mark=earlier.mark, since=earlier.since, cursor=earlier.cursor)
        )
        self._start(channel)
        return self._view(channel) | {"place": place}

    async def remove(self, name: str) -> Json:
        channel = self._store.channels.get(name)
        await self._stop(channel.name)
        with self._store.transaction():
            self._store.channels.remove(channel.name)
            self._close_notice(channel.name)
            for task in self._store.tasks.with_open_pull():
                if task.pull and task.pull.place.channel == channel.name:
                    self._store.tasks.update(task.id, pull=replace(task.pull, state="left"))
        await self._services.vault.forget(channel.vault_name, self._services.settings.env)
        self._show()
        return self._view(channel)

    async def transport(self, name: str) -> Transport:
        return await self._part(name, lambda line: line.transport)

    async def pulls(self, name: str) -> Pulls:
        return await self._part(name, lambda line: line.pulls)

    async def _part[Part](self, name: str, of: Callable[[_Line], Part | None]) -> Part:
        if not (line := self._lines.get(self._store.channels.get(name).name)):
            raise SagentError(f"The channel {name} is being changed.", "Try again.")
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await self._store.until("channel", lambda: of(line))
        raise SagentError(next(iter(line.troubles.values())), "See `sagent channel list`.")

    def _start(self, channel: Channel) -> None:
        self._backlog.expect(channel.name)
        line = self._lines[channel.name] = _Line()
        line.running = asyncio.create_task(self._keep(channel.name, "listening", partial(self._serve, channel, line)))

    async def _stop(self, name: str) -> None:
        self._backlog.forget(name)
        line = self._lines.pop(name, None)
        while line and line.running and line.running.cancel():  # an HTTP client that is closing may swallow the first
            await asyncio.wait([line.running], timeout=2)

    async def _serve(self, channel: Channel, line: _Line) -> None:
        """Its connections last until the machine sleeps."""
        services, name = self._services, channel.name
        await services.know_keys()
        transport = await transport_for(replace(self._setting(channel, await self._tokens(channel)), bell=line.bell))
        listening, delivery = (
            Listening(services, self._backlog, channel, transport),
            Delivery(services, name, transport),
        )
        listening.last_heard = line.listening.last_heard if line.listening else None
        listening.on_heard, delivery.on_progress = partial(self._heard, name), partial(self._mended, name, "posting")
        loops = {"listening": listening.run, "posting": delivery.run}
        if channel.is_forge:
            assert isinstance(transport, Forge)
            services.access.hide(transport.git_login)
            line.pulls = Pulls(services, self._control, transport)
            line.pulls.on_progress, loops["pulls"] = partial(self._mended, name, "pulls"), line.pulls.run
        line.transport, line.listening = transport, listening
        self._store.touch("channel")
        running = [asyncio.create_task(self._keep(name, part, loop)) for part, loop in loops.items()]
        try:
            with suppress(TimeoutError):
                async with deadline_or_wake(math.inf):
                    await asyncio.wait(running)
        finally:
            line.transport = line.pulls = None
            while any([loop.cancel() for loop in running]):  # noqa: C419
                await asyncio.wait(running, timeout=1.5)
            await transport.aclose()

    async def _keep(self, name: str, part: str, loop: Callable[[], Awaitable[None]]) -> None:
        line, pause = self._lines[name], _FIRST_PAUSE
        while True:
            try:
                await loop()
                continue
            except Exception as caught:  # noqa: BLE001
                error = explained(caught)
            pause = min(pause * 2, _LONGEST_PAUSE) if part in line.troubles else _FIRST_PAUSE
            if line.troubles.get(part) != str(error):
                log.info("%s: %s", name, error)
            line.troubles[part] = str(error)
            if isinstance(error, Unauthorised) or (isinstance(error, Rejected) and part == "listening"):
                text = f"The channel {name} is cut off. {error.cause}\n{error.fix}"
                if self._store.mark(f"cut off {name}") != text:
                    with self._store.transaction():
                        self._store.set_mark(f"cut off {name}", text)
                        self._store.feed.open(f"channel:{name}", FeedItem(kind="notice", text=text))
            self._show()
            await asyncio.sleep(
                max(pause * random.uniform(0.75, 1), error.wait if isinstance(error, ChannelError) else 0)
            )

    def _heard(self, name: str) -> None:
        if (line := self._lines.get(name)) and line.pulls:
            line.pulls.stirred.set()
        if line and "listening" in line.troubles:
            self._close_notice(name)
        self._mended(name, "listening")

    def _mended(self, name: str, part: str) -> None:
        if (line := self._lines.get(name)) and line.troubles.pop(part, None):
            self._show()

    def _close_notice(self, name: str) -> None:
        if self._store.mark(f"cut off {name}"):
            with self._store.transaction():
                self._store.set_mark(f"cut off {name}", None)
                self._store.feed.close_key(f"channel:{name}", "mended")

    async def _tokens(self, channel: Channel) -> list[str]:
        tokens = await self._services.vault.require(
            channel.vault_name,
            self._services.settings.env,
            "Its token is",
            "Give it again with `sagent channel add`.",
            Unauthorised,
        )
        return tokens.split()

    def _setting(self, channel: Channel, tokens: list[str]) -> Setting:
        store, settings = self._store, self._services.settings
        for token in tokens:
            self._services.access.hide(token)

        def followed() -> list[str]:
            directs = (member.direct for member in store.members.all())
            recent = store.subscriptions.recent_threads(channel.name, _RECENT_THREADS)
            return [*recent, *(place.thread for place in directs if place and place.channel == channel.name)]

        def is_monitored() -> bool:
            return any(each.source in ("*", channel.kind, channel.name.lower()) for each in store.monitors.all())

        return Setting(
            channel, tokens, settings.env, lambda: settings.config.channels.poll_seconds, followed, is_monitored
        )

    def _view(self, channel: Channel) -> Json:
        line = self._lines.get(channel.name, _Line())
        return {
            "name": channel.name,
            "kind": channel.kind,
            "url": channel.url,
            "account": channel.me.name,
            "repo": channel.origin.repo,
            "connected": "listening" not in line.troubles,
            "trouble": next(iter(line.troubles.values()), None),
            "last_heard": line.listening and line.listening.last_heard,
            "unsent": self._store.outbox.count_for(channel.name),
        }

    def _show(self) -> None:
        if self._services.screens:
            self._services.broadcast({"kind": "channels", "views": self.views()})
