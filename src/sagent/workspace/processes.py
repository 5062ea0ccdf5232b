"""Running one short program to its end."""

import asyncio
import os
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from sagent.errors import SagentError

_FINISHING_SECONDS, _DYING_SECONDS = 20, 2


@dataclass(frozen=True)
class Finished:
    code: int
    output: bytes
    errors: str

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace").strip()


async def run(
    argv: Sequence[str | Path],
    env: Mapping[str, str],
    *,
    stdin: bytes | IO[bytes] = b"",
    stdout: IO[bytes] | None = None,
    keep_open: Sequence[int] = (),
    let_finish: bool = False,
) -> Finished:
    """Files stand in for pipes, so that a program outlives a killed daemon instead of dying half-way.

    When cancelled, the program is ended first; with `let_finish` it is given time to end by itself.
    """
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        if isinstance(stdin, bytes):
            given.write(stdin)
            given.seek(0)
        async with _outliving() as witness:
            try:
                process = await spawn(
                    argv,
                    env=env,
                    stdin=given if isinstance(stdin, bytes) else stdin,
                    stdout=stdout or output,
                    stderr=errors,
                    pass_fds=(*keep_open, witness),
                )
            except FileNotFoundError:
                raise SagentError(f"{argv[0]} is not installed.", "Install it, or put it on your PATH.") from None
            try:
                code = await process.wait()
            except asyncio.CancelledError:
                await end(process, _FINISHING_SECONDS if let_finish else 0)
                raise
        output.seek(0)
        errors.seek(0)
        return Finished(code, output.read(), errors.read(100_000).decode(errors="replace").strip())


@asynccontextmanager
async def _outliving() -> AsyncIterator[int]:
    """A descriptor to hand down. If cancelled, wait until none holds it: a sandbox's processes die after it does."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        try:
            yield theirs.fileno()
        except asyncio.CancelledError:
            theirs.close()
            ours.setblocking(False)
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.get_running_loop().sock_recv(ours, 1), _DYING_SECONDS)
            raise


async def spawn(argv: Sequence[str | Path], **options: Any) -> asyncio.subprocess.Process:
    """As the leader of a group. Cancelled meanwhile, asyncio would kill only the leader."""
    starting = asyncio.create_task(asyncio.create_subprocess_exec(*argv, cwd="/", start_new_session=True, **options))
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        with suppress(OSError):
            await end(await starting, 0)
        raise


async def end(process: asyncio.subprocess.Process, grace: float) -> None:
    """Wait for a process that leads its own group, and after the grace end the group."""
    if await _ends_within(process, grace):
        return
    try:
        _signal_group(process, signal.SIGTERM)  # on which git removes its lock files
        await _ends_within(process, 1)
    finally:
        _signal_group(process, signal.SIGKILL)  # a sandbox's process 1 ignores the other, and may outlive its leader
    await process.wait()


async def _ends_within(process: asyncio.subprocess.Process, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await process.wait()
    return process.returncode is not None


def _signal_group(process: asyncio.subprocess.Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
