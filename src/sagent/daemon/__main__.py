"""`python -m sagent.daemon [--foreground | --service]`"""

import fcntl
import gc
import logging
import os
import resource
import sys
import time
from contextlib import suppress
from logging.handlers import RotatingFileHandler

from sagent.errors import SagentError
from sagent.paths import Home, private_folder

_LOG_BYTES, _OLD_LOGS = 2 << 20, 2
_DESCRIPTORS = 10_000


def take_lock(home: Home) -> bool:
    """The kernel holds it for as long as this process lives, however that ends."""
    lock = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    for _ in range(10):  # a client that only looks holds it for an instant
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.005)
        else:
            os.ftruncate(lock, 0)
            os.write(lock, str(os.getpid()).encode())
            return True
    return False


def main() -> None:
    home, foreground = Home.locate(), "--foreground" in sys.argv
    private_folder(home.state)
    if not take_lock(home):
        sys.exit("A daemon is running already.\nStop it first with `sagent daemon stop`." if foreground else 0)
    file = RotatingFileHandler(home.log, maxBytes=_LOG_BYTES, backupCount=_OLD_LOGS, errors="replace")
    logging.basicConfig(
        handlers=[file, *([logging.StreamHandler()] if foreground else [])], format="%(asctime)s %(message)s"
    )
    logging.getLogger("sagent").setLevel(logging.INFO)
    # asyncio reports these though they are handled, which would be a traceback for each reconnection to Discord.
    logging.getLogger("asyncio").addFilter(lambda record: "exception in shielded future" not in record.getMessage())
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(soft, _DESCRIPTORS if hard < 0 else min(hard, _DESCRIPTORS)), hard)
        )

    # The SDK would send what OPENAI_* variables say to whichever provider it is talking to.
    env = dict(os.environ)
    for name in env:
        if name.startswith("OPENAI_"):
            del os.environ[name]

    gc.disable()  # until all is imported: a quarter of the start-up time is otherwise spent collecting nothing
    import asyncio

    from sagent.daemon.process import serve
    from sagent.workspace.pidfd import supply_pidfd

    supply_pidfd()
    try:
        asyncio.run(serve(home, env))
    except SagentError as error:
        logging.getLogger("sagent").error("cannot run: %s", error)
        sys.exit(f"{error.cause}\n{error.fix}")


if __name__ == "__main__":
    main()
