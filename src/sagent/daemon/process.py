"""Starting up and shutting down. Both are plain, because the database is always ready for a crash."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Mapping

from sagent import __version__
from sagent.daemon.inbox import Inbox
from sagent.daemon.patrol import Patrol
from sagent.daemon.server import Server
from sagent.daemon.wiring import Daemon
from sagent.llm.model import load_sdk
from sagent.paths import Home
from sagent.records.feed import Event

log = logging.getLogger(__name__)


async def serve(home: Home, env: Mapping[str, str]) -> None:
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
            loops += [daemon.relaying.run(), daemon.channeling.run(), daemon.docking.run(), Inbox(daemon).run()]
            running = [group.create_task(each) for each in loops]
            group.create_task(_warm_up())
            await server.stopped()
            for loop in running:
                loop.cancel()
    finally:
        await daemon.pool.close()
        await daemon.services.servers.close()
        daemon.awake.let_go()
        daemon.store.close()
        log.info("stopped")


async def _warm_up() -> None:
    await load_sdk()
    gc.freeze()  # or every full collection would pause to walk the SDK's classes
    gc.enable()


def _log_event(event: Event) -> None:
    if event.kind != "message":  # a backlog would flood the log
        log.info("%s %s", event.subject, event.change)
