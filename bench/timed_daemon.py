"""The daemon, which also writes down each time that one callback holds its event loop: timed_daemon.py FILE"""

import asyncio
import sys
import time

from sagent.daemon.__main__ import main

NOTED_SECONDS = 0.01


def place_of(task):
    """Where it waits, innermost last."""
    places, waiting = [], task and task.get_coro()
    while code := getattr(waiting, "cr_code", None):
        places += [code.co_name] * ("sagent" in code.co_filename)
        waiting = waiting.cr_await
    return ">".join(places[-4:])


def run(handle, plain=asyncio.Handle._run):
    """The processor's time, since on a busy machine the rest is other programs' turns."""
    task = owner if isinstance(owner := getattr(handle._callback, "__self__", None), asyncio.Task) else None
    before, start = place_of(task), time.thread_time()
    plain(handle)
    if (held := time.thread_time() - start) > NOTED_SECONDS:
        print(held, f"{before}..{place_of(task)}", file=log, flush=True)


with open(sys.argv[1], "a") as log:
    asyncio.Handle._run = run
    main()
