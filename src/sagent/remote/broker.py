"""All use of NATS. Each owner has one stream and one object store, which hold things only until they are taken."""

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.js import api
from nats.js.errors import BucketNotFoundError, NotFoundError
from nats.js.object_store import ObjectStore

from sagent.errors import SagentError
from sagent.remote.credentials import Credentials
from sagent.remote.invitation import Invitation

log = logging.getLogger(__name__)

_KEPT_SECONDS, _PARCELS_KEPT_SECONDS = 600, 6 * 3600  # all of a large pack is left before any is collected
_CONNECTING_SECONDS, _ANSWER_SECONDS, _PAUSE_SECONDS, _PARCEL_SECONDS = 15, 2, 0.2, 60
_PASSING = (NatsError, TimeoutError, OSError)


class Broker:
    """What it is given reaches the other end at least once, in any order; or never, if NATS loses its disk."""

    def __init__(self, invitation: Invitation, is_daemon: bool) -> None:
        self._invitation, self._client, self._stream = invitation, Client(), f"sagent-{invitation.space}"
        self._own, self._theirs = ("daemon", "machine") if is_daemon else ("machine", "daemon")
        self._jetstream, self._trouble = self._client.jetstream(timeout=_ANSWER_SECONDS), ""
        self._parcels: ObjectStore | None = None
        self._failed, self.closed = asyncio.Event(), asyncio.Event()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        try:
            try:
                async with asyncio.timeout(_CONNECTING_SECONDS):
                    await self._connect()
                    await self.provide()
            except (*_PASSING, ValueError) as error:
                cause = (
                    f"NATS at {self._invitation.shown} cannot be used: {self._trouble or str(error) or 'no answer'}."
                )
                raise SagentError(cause, "Check its address, your login, and that it runs with JetStream.") from None
            yield
        finally:
            with suppress(*_PASSING, AssertionError):
                await asyncio.wait_for(self._client.close(), _ANSWER_SECONDS)

    async def provide(self) -> None:
        """Make whatever is missing. What an administrator has made, or changed, stays."""
        js, replicas = self._jetstream, 3 if self._client._server_info.get("cluster") else 1
        try:
            await js.stream_info(self._stream)
        except NotFoundError:
            subjects, queue = [f"sagent.{self._invitation.space}.*.*.queue"], api.RetentionPolicy.WORK_QUEUE
            await js.add_stream(
                name=self._stream, subjects=subjects, retention=queue, max_age=_KEPT_SECONDS, num_replicas=replicas
            )
        try:
            self._parcels = await js.object_store(self._stream)
        except BucketNotFoundError:
            self._parcels = await js.create_object_store(self._stream, ttl=_PARCELS_KEPT_SECONDS, replicas=replicas)
        try:
            await js.consumer_info(self._stream, name := f"{self._invitation.name}-{self._own}")
        except NotFoundError:
            await js.add_consumer(
                self._stream,
                durable_name=name,
                filter_subject=self._subject(self._own, "queue"),
                deliver_subject=self._subject(self._own, "delivery"),
                ack_wait=_ANSWER_SECONDS,
            )

    async def receive(self, take: Callable[[bytes], None]) -> None:
        async def taken(message: Msg) -> None:
            take(message.data)
            await message.ack()

        await self._client.subscribe(self._subject(self._own, "delivery"), cb=taken)

    async def post(self, message: bytes) -> None:
        subject, headers = self._subject(self._theirs, "queue"), {"Nats-Msg-Id": os.urandom(12).hex()}
        await self._persist(lambda: self._jetstream.publish(subject, message, headers=headers))

    async def leave(self, name: str, parcel: bytes) -> None:
        async with asyncio.timeout(2 * _PARCEL_SECONDS):  # the store may be full, while messages still pass
            await self._persist(lambda: self._store().put(name, parcel), _PARCEL_SECONDS)

    async def collect(self, name: str) -> bytes:
        async with asyncio.timeout(2 * _PARCEL_SECONDS):
            parcel = await self._persist(lambda: self._store().get(name), _PARCEL_SECONDS)
        with suppress(*_PASSING):  # it expires anyway
            await self._store().delete(name)
        return parcel.data or b""

    async def on_knock(self, answer: Callable[[bytes], Awaitable[bytes | None]]) -> None:
        """Greetings are not queued: they are for whoever is there now."""

        async def knocked(message: Msg) -> None:
            if (said := await answer(message.data)) and message.reply:
                await message.respond(said)

        await self._client.subscribe(self._subject(self._own, "door"), cb=knocked)

    async def knock(self, greeting: bytes, seconds: float = _ANSWER_SECONDS * 3) -> bytes:
        with suppress(*_PASSING):
            return (await self._client.request(self._subject(self._theirs, "door"), greeting, seconds)).data
        return b""

    async def _connect(self) -> None:
        invitation, failures = self._invitation, list[Exception]()
        credentials = Credentials(invitation.credentials) if invitation.credentials else None

        async def note(error: Exception) -> None:
            self._trouble = str(error).removeprefix("nats: ") or type(error).__name__
            failures[:] = [error, *failures[: len(invitation.servers)]]
            if len(failures) >= len(invitation.servers):
                self._failed.set()

        async def closed() -> None:
            self.closed.set()

        connecting = asyncio.create_task(
            self._client.connect(
                list(invitation.servers),
                name=f"sagent {self._own} {invitation.name}",
                tls=ssl.create_default_context(cafile=invitation.authority) if invitation.authority else None,
                user_jwt_cb=credentials.token if credentials else None,
                signature_cb=credentials.sign if credentials else None,
                inbox_prefix=f"sagent.{invitation.space}.inbox",
                max_reconnect_attempts=-1,
                reconnect_time_wait=_PAUSE_SECONDS,  # type: ignore[arg-type]
                ping_interval=_ANSWER_SECONDS * 2,
                error_cb=note,
                closed_cb=closed,
            )
        )
        failing = asyncio.create_task(self._failed.wait())  # the client itself would try for ever
        try:
            await asyncio.wait([connecting, failing], return_when=asyncio.FIRST_COMPLETED)
            if not connecting.done():
                raise TimeoutError
            connecting.result()
            self._trouble = ""
        finally:
            connecting.cancel()
            failing.cancel()

    async def _persist[Result](self, attempt: Callable[[], Awaitable[Result]], seconds: float | None = None) -> Result:
        """Through a reconnection or an election. The caller gives up when the other end has been silent too long."""
        while True:
            try:
                async with asyncio.timeout(seconds):
                    return await attempt()
            except _PASSING as error:
                log.debug("NATS: %r", error)
                await asyncio.sleep(_PAUSE_SECONDS)

    def _store(self) -> ObjectStore:
        assert self._parcels, "it is connected"
        return self._parcels

    def _subject(self, end: str, kind: str) -> str:
        return f"sagent.{self._invitation.space}.{self._invitation.name}.{end}.{kind}"
