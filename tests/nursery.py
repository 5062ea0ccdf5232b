"""Forks the real daemon and the real command from processes that have imported them, which halves the tests' time."""

import gc
import importlib
import inspect
import json
import os
import platform
import signal
import subprocess
import sys
import threading
import time
from datetime import datetime
from functools import cache
from pathlib import Path
from types import MethodType

_COMMAND_SECONDS = 90
_DAEMONS_MODULES = (
    *("genai_prices.data", "sagent.daemon.process", "sagent.llm.connection", "sagent.intake.link"),
    "sagent.daemon.dock",
    *("httpcore2", "anyio._backends._asyncio", "concurrent.futures.thread"),
)
_turn = threading.Lock()


def fork_daemon(env, errors):
    """Returns its process id."""
    return _ask("daemon", [], env, "/", [os.devnull, errors, errors])


def fork_command(arguments, env, cwd, streams):
    """Returns its exit status. `streams` are the files of its input, output and errors."""
    return _ask("command", arguments, env, cwd, streams)


def _ask(kind, *request):
    with _turn:
        print(json.dumps(request, default=str), file=_nursery(kind).stdin, flush=True)
        return int(_nursery(kind).stdout.readline())


@cache
def _nursery(kind):
    return subprocess.Popen([sys.executable, __file__, kind], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _become(main, arguments, env, cwd, streams):
    os.setsid()
    os.chdir(cwd)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, file in enumerate(streams):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY), number)
    os.environ.clear()
    os.environ.update(env)
    sys.stdin, sys.argv = open(0, closefd=False), ["sagent", *arguments]  # noqa: SIM115
    if "CLOCK_OFFSET_FILE" in env:
        _skew_clock(Path(env["CLOCK_OFFSET_FILE"]))
    try:
        main()
    except SystemExit as exit:
        if not isinstance(exit.code, str):
            sys.stdout.flush()
            os._exit(exit.code or 0)
        raise
    os._exit(0)


def _skew_clock(file):
    """The wall clock runs ahead by as many seconds as the file says at any moment."""

    class Skewed(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(time.time(), tz)

    time.time = lambda real=time.time: real() + int(file.read_bytes() or 0)
    for name, module in list(sys.modules.items()):
        if name.startswith("sagent.") and getattr(module, "datetime", None) is datetime:
            module.datetime = Skewed


def share_validators():
    """Each store builds the same validators for its records, which takes longer than all its migrations."""
    from sagent.store import Store, table, watching

    table.TypeAdapter = watching.TypeAdapter = cache(table.TypeAdapter)
    Store(Path(":memory:")).close()


def _describe_tools():
    from sagent.agent.tools import Tool

    for module in map(
        importlib.import_module, ("sagent.worker.working.tools", "sagent.router.tools", "sagent.recall.tools")
    ):
        for _, kind in inspect.getmembers(module, inspect.isclass):
            for name, method in inspect.getmembers(kind, inspect.iscoroutinefunction):
                if method.__module__ == module.__name__ and not name.startswith("_"):
                    _ = Tool(MethodType(method, kind)).spec


def _serve_daemons():
    for module in _DAEMONS_MODULES:
        importlib.import_module(module)
    from sagent.daemon.__main__ import main
    from sagent.entries import Usage
    from sagent.llm.prices import cost_of

    # What every daemon would work out alike, and then remember.
    share_validators()
    _describe_tools()
    platform.platform()  # for the SDK's headers; it runs uname
    cost_of("http://127.0.0.1/v1", "scripted", Usage())
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        print(os.fork() or _become(main, *json.loads(line)), flush=True)


def _serve_commands():
    import typer

    from sagent.cli.main import NOUNS, app, main

    for module in (*(f"sagent.cli.{noun}" for noun in NOUNS), "sagent.config.editing", "sagent.relay.device"):
        importlib.import_module(module)
    typer.main.get_command = cache(typer.main.get_command)  # building the parsers is half of a short command's time
    for each in (app, *(sys.modules[f"sagent.cli.{noun}"].app for noun in NOUNS)):
        typer.main.get_command(each)
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        if not (pid := os.fork()):
            signal.alarm(_COMMAND_SECONDS)
            _become(main, *json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    gc.disable()  # until all is imported
    _serve_daemons() if sys.argv[1] == "daemon" else _serve_commands()
