"""Without `os.pidfd_open`, which conda's builds of Python lack, asyncio starts a thread for each child, and stalls."""

import os
import sys
from functools import cache
lazy import ctypes

_PIDFD_OPEN = 434


def supply_pidfd() -> None:
    """Call it before the event loop is made."""
    if sys.platform == "linux":
        vars(os).setdefault("pidfd_open", _pidfd_open)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _pidfd_open(pid: int, flags: int = 0) -> int:
    descriptor: int = _libc().syscall(_PIDFD_OPEN, pid, flags)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor
