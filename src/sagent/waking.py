"""Noticing that the machine has slept, which shows as the wall clock running ahead of the loop's."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_LOOK_SECONDS = 3


@asynccontextmanager
async def deadline_or_wake(seconds: float) -> AsyncIterator[asyncio.Timeout]:
    """A timeout that also expires on waking, since no connection survives sleep."""
    loop = asyncio.get_running_loop()
    offset = time.time() - loop.time()

    timer: asyncio.TimerHandle

    def look() -> None:
        nonlocal timer
        if time.time() - loop.time() - offset < 3 * _LOOK_SECONDS:
            timer = loop.call_later(_LOOK_SECONDS, look)
        elif not deadline.expired():
            deadline.reschedule(loop.time())

    async with asyncio.timeout(seconds) as deadline:
        timer = loop.call_later(_LOOK_SECONDS, look)
        try:
            yield deadline
        finally:
            timer.cancel()
