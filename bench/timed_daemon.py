"""The daemon, which also writes down each time that one callback holds its event loop: timed_daemon.py FILE

A hold is wall time, so the disk and waits for the GIL count, less the time spent in line for a processor. Linux only.
"""

import asyncio
import ctypes
import os
import sys
import time

from sagent.daemon.__main__ import main

NOTED_SECONDS = 0.01
SCHEDSTAT, BUFFER = os.open("/proc/thread-self/schedstat", os.O_RDONLY), ctypes.create_string_buffer(80)
pread = ctypes.PyDLL(None).pread  # os.pread would hand the GIL to another thread twice in every callback
pread.argtypes = ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_long


def seconds_in_line():
    pread(SCHEDSTAT, BUFFER, len(BUFFER), 0)
    return int(BUFFER.raw.split()[1]) / 1e9


def place_of(task):
    """Where it waits, innermost last."""
    places, waiting = [], task and task.get_coro()
    while code := getattr(waiting, "cr_code", None):
        places += [code.co_name] * ("sagent" in code.co_filename)
        waiting = waiting.cr_await
    return ">".join(places[-4:])


def run(handle, plain=asyncio.Handle._run):
    task = owner if isinstance(owner := getattr(handle._callback, "__self__", None), asyncio.Task) else None
    before, waited, used, start = place_of(task), seconds_in_line(), time.thread_time(), time.monotonic()
    plain(handle)
    if (held := time.monotonic() - start - (seconds_in_line() - waited)) > NOTED_SECONDS:
        place = f"{before}..{place_of(task)}" if task else getattr(handle._callback, "__qualname__", "?")
        print(held, time.thread_time() - used, place, file=log, flush=True)


def listen(*arguments, plain=asyncio.start_unix_server, **options):
    """Before this, nobody can be kept waiting."""
    asyncio.Handle._run = run
    return plain(*arguments, **options)


with open(sys.argv[1], "a") as log:
    asyncio.start_unix_server = listen
    main()
