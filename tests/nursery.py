"""Forks real daemons from one process that has imported everything already, which saves each test a second."""

import gc
import json
import os
import signal
import subprocess
import sys
from functools import cache


@cache
def _nursery():
    return subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def fork_daemon(env, errors):
    """Returns its process id."""
    print(json.dumps([env, str(errors)]), file=_nursery().stdin, flush=True)
    return int(_nursery().stdout.readline())


def _become_daemon(env, errors):
    os.setsid()
    os.chdir("/")
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    os.environ.clear()
    os.environ.update(env)
    main()
    os._exit(0)


if __name__ == "__main__":
    import genai_prices.data  # noqa: F401

    import sagent.daemon.process
    import sagent.llm.connection  # noqa: F401
    from sagent.daemon.__main__ import main

    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        print(os.fork() or _become_daemon(*json.loads(line)), flush=True)
