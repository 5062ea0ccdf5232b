"""`sagent machine join`: staying connected to a daemon, and ending every sandbox whenever it is gone."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace

from sagent import __version__
from sagent.errors import SagentError
from sagent.paths import Home
from sagent.records.machines import Announcement, MachineAway
from sagent.remote.broker import Broker
from sagent.remote.handshake import Cipher, Greeting, Refused
from sagent.remote.invitation import Invitation
from sagent.remote.link import Link
from sagent.remote.serving import Serving
from sagent.workspace import sandbox
from sagent.workspace.environment import capture_shell
from sagent.workspace.probe import probe_sandbox
from sagent.workspace.repository import check_git_version

_PAUSE_SECONDS, _MOMENT_SECONDS, _FIRST_PATIENCE = 3, 0.2, 20


class Joining:
    def __init__(self, home: Home, invitation: Invitation, wish: Announcement, say: Callable[[str], None]) -> None:
        self._home, self._invitation, self._say, self._shell = home, invitation, say, capture_shell(os.environ)
        self._announcement = replace(wish, work=str(home.work), isolates=sandbox.choose(True).isolates)
        self._link: Link | None = None
        self._knocked, self._said = asyncio.Event(), ""

    async def run(self) -> None:
        """Until it is interrupted. Only a first failure to reach NATS is taken for a mistake."""
        logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns of how nats-py closes TLS
        await check_git_version(self._shell)
        await probe_sandbox(self._home, self._shell)
        staying = asyncio.create_task(self._stay())
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, staying.cancel)
        with suppress(asyncio.CancelledError):
            await staying

    async def _stay(self) -> None:
        while True:
            broker = Broker(self._invitation, is_daemon=False)
            try:
                async with broker.connected():
                    await broker.receive(lambda sealed: self._link.take(sealed) if self._link else None)
                    await broker.on_knock(self._on_knock)
                    await self._serve(broker, await self._greet(broker))
            except SagentError as error:
                if isinstance(error, Refused) or not self._said:
                    raise
                self._tell(error.cause)
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _greet(self, broker: Broker) -> Cipher:
        pause = _MOMENT_SECONDS
        while not broker.closed.is_set():
            if cipher := (greeting := Greeting(self._invitation)).finish(await broker.knock(greeting.hello)):
                return cipher
            self._tell(f"Waiting for the daemon, at {self._invitation.shown}.")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._knocked.wait(), pause)
            pause = _MOMENT_SECONDS if self._knocked.is_set() else min(2 * pause, _PAUSE_SECONDS)
            self._knocked.clear()
        raise SagentError("NATS closed the connection.")

    async def _serve(self, broker: Broker, cipher: Cipher) -> None:
        link = self._link = Link(self._invitation.name, broker, cipher, _FIRST_PATIENCE)
        serving = Serving(self._home, self._shell, self._announcement.checkouts, link)
        try:
            folders = [folder.name for folder in self._home.work.glob("t*")]
            about = {"version": __version__, "announcement": asdict(self._announcement), "folders": folders}
            with suppress(MachineAway):
                link.bear(await link.call("patience"))
                await link.call("announce", **about)
                self._tell(f"Joined as {self._invitation.name}. Ctrl-C leaves.")
                await link.ended.wait()
            self._tell("The daemon has gone. Its tasks here are paused.")
        finally:
            self._link = None
            await asyncio.gather(link.hang_up(), *(each.close() for each in serving.workspaces.values()))
            await asyncio.gather(*(each.close() for each in serving.workspaces.values()))  # any that were starting

    async def _on_knock(self, _: bytes) -> bytes:
        """A daemon has started, so any connection is stale. Anyone in NATS can say so, as they can cut it."""
        self._knocked.set()
        if self._link:
            self._link.end()
        return b"."

    def _tell(self, news: str) -> None:
        if news != self._said:
            self._said = news
            self._say(news)
            sys.stdout.flush()
