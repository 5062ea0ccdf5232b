"""Starting up and shutting down. Both are plain, because the database is always ready for a crash."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Mapping
from functools import partial

from sagent import __version__
from sagent.daemon.handlers import METHODS
from sagent.daemon.patrol import Patrol
from sagent.daemon.server import Server
from sagent.daemon.wiring import Call, Daemon
from sagent.llm.model import load_sdk
from sagent.paths import Home
from sagent.records import Arrival, Event, Sender

log = logging.getLogger(__name__)


async def serve(home: Home, env: Mapping[str, str]) -> None:
    if sys.version_info < (3, 12) and sys.platform == "linux":  # else a thread for each child, which stalls the loop
        asyncio.set_child_watcher(watcher := asyncio.PidfdChildWatcher())
        watcher.attach_loop(asyncio.get_running_loop())
    daemon = Daemon(home, env)
    daemon.store.listeners.append(_log_event)
    server = Server(daemon)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, server.stop)
    log.info("sagent %s started as process %d", __version__, os.getpid())
    daemon.pool.start()
    daemon.services.outages.retry()
    daemon.services.budget.look_for_change()
    await server.listen()
    try:
        async with asyncio.TaskGroup() as group:
            loops = [daemon.router.run(), daemon.scheduler.run(), daemon.monitoring.run()]
            loops += [daemon.housekeeping.keep_indexing(), daemon.housekeeping.keep_sweeping()]
            loops += [daemon.services.conflicts.run(), Patrol(daemon.services).run()]
            loops.append(daemon.relaying.run(daemon.on_sorted, partial(_for_device, daemon)))
            running = [group.create_task(each) for each in loops]
            group.create_task(_warm_up())
            await server.stopped()
            for loop in running:
                loop.cancel()
    finally:
        await daemon.pool.close()
        daemon.awake.let_go()
        daemon.store.close()
        log.info("stopped")


async def _for_device(daemon: Daemon, sender: Sender, arrival: Arrival) -> object:
    """As if it were typed where the device was paired."""
    call = Call(
        daemon, f"relay:{sender.id}:{arrival.request}", sender.origin.folder, sender.origin.shell, lambda _: None
    )
    call.by = f"the owner, from {sender.name}"
    return await METHODS[arrival.method](call, **arrival.params)


async def _warm_up() -> None:
    await load_sdk()
    gc.freeze()  # or every full collection would pause to walk the SDK's classes
    gc.enable()


def _log_event(event: Event) -> None:
    if event.kind != "message":  # a backlog would flood the log
        log.info("%s %s", event.subject, event.change)
