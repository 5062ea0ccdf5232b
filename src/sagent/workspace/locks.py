"""Locks by name; and those that a child inherits, so that the next daemon waits for what the last left running."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from sagent.errors import SagentError

_PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.02


class NamedLocks:
    """Each exists only while someone has it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def __getitem__(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())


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
