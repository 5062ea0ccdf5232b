"""The relay, as the daemon sees it: joining and leaving, and pairing."""

import asyncio
import importlib
import os
from contextlib import aclosing, suppress
from typing import Literal

from sagent.errors import SagentError
from sagent.intake.backlog import Backlog
from sagent.protocol import Json
from sagent.records.messages import Origin, Sender
from sagent.relay import codes
from sagent.relay.wire import hashed
from sagent.services import Services
from sagent.store.relaying import RELAY
from sagent.worker.directing.control import Control
lazy from sagent.intake.link import Link
lazy from sagent.intake.unsealing import Keys
lazy from sagent.relay.line import Line

_SECRET = "relay"
_PAUSE_AFTER_FAULT_SECONDS = 30
_CLOSING_SECONDS = 0.1


class Relaying:
    def __init__(self, services: Services, control: Control, backlog: Backlog) -> None:
        self._services, self._store, self._vault = services, services.store, services.vault
        self._control, self._backlog, self._changing = control, backlog, asyncio.Lock()
        self._link: Link | None = None
        self._running: asyncio.Task[None] | None = None
        self._trouble = "Connecting."

    async def run(self) -> None:
        try:
            self._start()
            await asyncio.Event().wait()
        finally:
            await self._stop()

    def view(self) -> Json | None:
        if not (url := self._store.mark("relay")):
            return None
        link = self._link
        trouble, heard = (link.trouble, link.last_heard) if link else (self._trouble, self._store.mark("relay heard"))
        return {
            "url": url,
            "connected": not trouble,
            "trouble": trouble,
            "last_heard": heard,
            "held": self._store.relaying.count_held(),
            "refused": link.refused if link else 0,
        }

    async def connect(self, code: str, env: dict[str, str]) -> None:
        url, invitation = codes.unpack(codes.INVITATION, code)
        await _load()
        async with self._changing:
            if joined := self._store.mark("relay"):
                raise SagentError(f"This daemon has joined {joined} already.", "`sagent relay disconnect` leaves it.")
            # Kept before it is used, and for this invitation alone: after a lost answer the same command works again.
            if self._store.mark("relay invitation") != hashed(invitation.hex()):
                await self._vault.store(_SECRET, os.urandom(codes.SECRET_BYTES).hex(), env)
                self._store.set_mark("relay invitation", hashed(invitation.hex()))
            async with aclosing(Line(url, invitation.hex(), self._services.settings.env)) as line:
                await line.ask("join", token=hashed(Keys(url, await self._secret()).bearer))
            with self._store.transaction():
                for name, value in (("relay", url), ("relay heard", None), ("relay invitation", None)):
                    self._store.set_mark(name, value)
            self._start()
        await self.linked()

    async def disconnect(self) -> bool:
        """False if the relay could not be told. Every token is dead all the same."""
        async with self._changing:
            self._require_joined()
            was_told = False
            with suppress(SagentError):
                async with aclosing((await self.linked()).line()) as line:
                    await self._stop()
                    was_told = bool(await line.ask("leave"))
            await self._stop()
            with self._store.transaction():
                for sender in self._store.relaying.senders().values():
                    self._cut_off(sender)
                self._store.relaying.leave()
            await self._vault.forget(_SECRET, self._services.settings.env)
            self._show()
            return was_told

    async def add(self, name: str, role: Literal["owner", "member", "hook"], origin: Origin, key: str) -> Json:
        link = await self.linked()
        sender = Sender(link.keys.id_for(key), name, role, origin)
        bearer, shown = link.keys.bearer_of(sender), link.keys.shown_for(sender)
        async with link.pairing, aclosing(link.line()) as line:
            self._store.relaying.add_sender(sender)
            try:
                await line.ask(
                    "senders",
                    add={"id": sender.id, "kind": "hook" if role == "hook" else "device", "token": hashed(bearer)},
                )
            except BaseException:
                self._store.relaying.remove_sender(sender.id)
                raise
        self._services.access.hide(shown)
        return {"name": name, "role": role} | (
            {"url": f"{link.keys.url}/hook/{bearer}", "secret": shown} if role == "hook" else {"token": shown}
        )

    async def revoke(self, name: str) -> Sender:
        """It holds from this commit, whether or not the relay can be told."""
        if not (sender := self._store.relaying.named(name)):
            raise SagentError(f"There is no token or webhook named {name[:60]}.", "`sagent relay list` shows them.")
        with self._store.transaction():
            self._cut_off(sender)
        with suppress(SagentError):
            async with aclosing((link := await self.linked()).line()) as line:
                await link.drop_revoked(line)
        return sender

    async def linked(self) -> Link:
        self._require_joined()
        with suppress(TimeoutError):
            async with asyncio.timeout(15):
                return await self._store.until("relay", lambda: self._link)
        raise SagentError(self._trouble, "See `sagent status`.")

    def _cut_off(self, sender: Sender) -> None:
        self._store.relaying.remove_sender(sender.id)
        self._control.cut_off(sender.name)

    def _require_joined(self) -> None:
        if not self._store.mark("relay"):
            raise SagentError("This daemon has joined no relay.", "`sagent relay connect CODE` joins one.")

    def _start(self) -> None:
        if url := self._store.mark("relay"):
            self._backlog.expect(RELAY)
            self._running = asyncio.create_task(self._keep_linked(url))

    async def _stop(self) -> None:
        self._backlog.forget(RELAY)
        running, self._running, self._link = self._running, None, None
        while running and running.cancel():  # an HTTP client that is closing may swallow the first
            await asyncio.wait([running], timeout=_CLOSING_SECONDS)

    async def _keep_linked(self, url: str) -> None:
        await _load()
        while self._link is None:
            try:
                self._link = Link(self._services, self._backlog, Keys(url, await self._secret()), self._show)
            except SagentError as error:
                self._trouble = str(error)
                await asyncio.sleep(_PAUSE_AFTER_FAULT_SECONDS)
        for sender in self._store.relaying.senders().values():
            self._services.access.hide(self._link.keys.shown_for(sender))
        self._store.touch("relay")
        await self._services.know_keys()
        await self._link.run()

    async def _secret(self) -> bytes:
        secret = await self._vault.require(
            _SECRET,
            self._services.settings.env,
            "The relay's key is",
            "Run `sagent relay disconnect`, and connect afresh.",
        )
        return bytes.fromhex(secret)

    def _show(self) -> None:
        self._services.is_linked = bool(self._link and not self._link.trouble)
        if self._services.screens:
            self._services.broadcast({"kind": "relay", "view": self.view()})


async def _load() -> None:
    """Only a daemon that has a relay pays for its HTTP client and ciphers, and its loop does not wait for them."""
    await asyncio.to_thread(importlib.import_module, "sagent.intake.link")
