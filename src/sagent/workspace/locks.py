"""Locks that a child process inherits, so that the next daemon waits for whatever the last one left running."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from sagent.errors import SagentError

_PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.02


@asynccontextmanager
async def inherited_lock(path: Path) -> AsyncIterator[int]:
    """The lock lasts until this block has ended and every child that was given the descriptor has too."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        for _ in range(int(_PATIENCE_SECONDS / _POLL_SECONDS)):
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(_POLL_SECONDS)
        else:
            raise SagentError("A process from before the daemon restarted is still running.", f"It holds {path}.")
        yield descriptor
    finally:
        os.close(descriptor)
