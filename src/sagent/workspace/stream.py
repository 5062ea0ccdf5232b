"""Reading a connection that the proxy carries."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress

import h11

CHUNK = 1 << 16
_PEEK_SECONDS = 2


class Stream:
    """The sandbox's side of a connection, whose first bytes can be looked at before it is known what it speaks."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, early: bytes = b"") -> None:
        self.reader, self.writer, self.early = reader, writer, early
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls: ssl.SSLObject | None = None

    async def peek(self) -> bytes:
        with suppress(TimeoutError):  # with some protocols the server speaks first
            async with asyncio.timeout(_PEEK_SECONDS):
                self.early = await self._raw()
        return self.early

    def secure(self, context: ssl.SSLContext) -> None:
        """Be the server's end of TLS. asyncio's own cannot be handed bytes that have been read already."""
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    async def read(self) -> bytes:
        while self._tls:
            try:
                return self._tls.read(CHUNK)
            except ssl.SSLWantReadError:
                self.writer.write(self._outgoing.read())
                if not (data := await self._raw()):
                    return b""
                self._incoming.write(data)
        return await self._raw()

    async def write(self, data: bytes) -> None:
        if self._tls and data:
            self._tls.write(data)
        self.writer.write(self._outgoing.read() if self._tls else data)
        await self.writer.drain()
        await asyncio.sleep(0)  # neither side may have waited, and the daemon has other work

    def close(self) -> None:
        if self._tls:
            with suppress(ssl.SSLError):
                self._tls.unwrap()
            self.writer.write(self._outgoing.read())

    async def _raw(self) -> bytes:
        early, self.early = self.early, b""
        return early or await self.reader.read(CHUNK)


async def next_event(connection: h11.Connection, read: Callable[[], Awaitable[bytes]]) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await read())
    return event
