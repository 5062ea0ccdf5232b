"""Running the person's own command, outside any sandbox."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sagent.text import readable_output

_KEPT_BYTES = 1 << 19  # of the head, and of the tail
_DRAIN_SECONDS = 0.2
# The guard reads a pipe that only the daemon holds open, so the command's processes end even if the daemon is killed.
_GUARDED = 'exec 3<&0 </dev/null; { read _ <&3; kill -9 0; } >/dev/null 2>&1 & exec "$@" 3<&-'


@dataclass(frozen=True)
class Ended:
    code: int | None  # None: it was stopped at its time limit
    output: str


class _Collector(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.head, self.tail, self.total = bytearray(), bytearray(), 0
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        room = _KEPT_BYTES - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        del self.tail[:-_KEPT_BYTES]
        self.total += len(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()


async def run_outside(argv: Sequence[str], folder: str, env: Mapping[str, str], seconds: float) -> Ended:
    """Its output and errors together. Whatever it leaves running is ended. Raises OSError if the folder is gone."""
    transport, collector = await asyncio.get_running_loop().subprocess_exec(
        _Collector, "/bin/sh", "-c", _GUARDED, "sagent", *argv, cwd=folder, env=env,
        stderr=asyncio.subprocess.STDOUT, start_new_session=True,
    )  # fmt: skip
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await collector.exited.wait()
        code = transport.get_returncode()
        with suppress(TimeoutError):  # what it left running may hold the pipe open
            async with asyncio.timeout(_DRAIN_SECONDS):
                await collector.drained.wait()
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        await collector.exited.wait()
        transport.close()
    gap = collector.total - len(collector.head) - len(collector.tail)
    middle = f"\n[… {gap:,} bytes were not kept …]\n".encode() if gap else b""
    text = (collector.head + middle + collector.tail).decode(errors="replace")
    return Ended(128 - code if code and code < 0 else code, readable_output(text))
