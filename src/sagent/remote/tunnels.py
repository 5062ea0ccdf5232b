"""A sandbox's connections, carried to the daemon's proxy. A machine dials nothing for a task."""

import asyncio
from contextlib import suppress

from sagent.errors import SagentError
from sagent.remote.link import LARGEST_INLINE, Link

CHUNK = LARGEST_INLINE - 1024


class Tunnels:
    """The same at both ends. Each piece is answered once it has been written, so a slow reader slows the writer."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._open: dict[str, tuple[asyncio.StreamWriter, asyncio.Event]] = {}
        link.verbs["pour"] = self._pour

    def add(self, name: str, writer: asyncio.StreamWriter) -> None:
        self._open[name] = writer, asyncio.Event()

    def discard(self, name: str) -> None:
        if found := self._open.pop(name, None):
            found[0].close()
            found[1].set()

    async def carry(self, name: str, reader: asyncio.StreamReader) -> None:
        """Until both directions have ended, or one has broken."""
        has_ended, how = self._open[name][1], "break"
        try:
            with suppress(OSError, SagentError):
                while data := await reader.read(CHUNK):
                    await self._link.call("pour", data, name=name)
                await self._link.call("pour", name=name, how="end")
                await has_ended.wait()
                how = ""
        finally:
            if how and name in self._open:
                self._link.spawn(self._tell_of_break(name))
            self.discard(name)

    async def _tell_of_break(self, name: str) -> None:
        with suppress(SagentError):
            await self._link.call("pour", name=name, how="break")

    async def _pour(self, name: str, body: bytes = b"", how: str = "") -> None:
        if name not in self._open:
            raise SagentError("The connection has been closed.")
        writer, has_ended = self._open[name]
        if how == "break":
            return self.discard(name)
        if how == "end":
            has_ended.set()
            return writer.write_eof()
        writer.write(body)
        return await writer.drain()
