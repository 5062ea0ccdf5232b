"""Trying a sandbox before it is trusted. It passes only if it does what it should, and fails at what it must not."""

import asyncio
import shlex
import socket
import tempfile
from collections.abc import Mapping

from sagent.config.schema import RepoSettings
from sagent.errors import SagentError
from sagent.paths import Home
from sagent.records.messages import Origin
from sagent.records.tasks import Task
from sagent.text import one_line
from sagent.workspace import folders
from sagent.workspace.layout import Layout
from sagent.workspace.session import Session
from sagent.workspace.toolchains import own_python

_SECONDS = 30
_ATTEMPTS = """
import _socket, sys
secret, outside, unix, port = sys.argv[1:]
open("inside", "w").close()
for name, attempt in {
    "read sagent's state": lambda: open(secret).read(),
    "write outside its workspace": lambda: open(outside, "w"),
    "reach the daemon's socket": lambda: _socket.socket(_socket.AF_UNIX).connect(unix),
    "reach this machine's loopback": lambda: _socket.socket().connect(("127.0.0.1", int(port))),
}.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
print("tried")
"""


async def probe_sandbox(home: Home, shell: Mapping[str, str]) -> None:
    layout = Layout(home, Task(id="probe", title="", created="", origin=Origin("/", None, dict(shell))), RepoSettings())
    await folders.remove(layout.root)  # a daemon that was killed may have left it
    layout.make()
    try:
        with tempfile.NamedTemporaryFile(dir=home.state) as secret, socket.create_server(("127.0.0.1", 0)) as server:
            targets = [secret.name, layout.given / "written", home.socket, server.getsockname()[1]]
            said = await _run(layout, [own_python(), "-I", "-S", "-c", _ATTEMPTS, *targets])
        worked = (layout.worktree / "inside").exists()
    finally:
        await folders.remove(layout.root)
    *leaks, last = said.splitlines() or [""]
    if last != "tried" or not worked:
        raise SagentError(f"The sandbox cannot run a command: {one_line(said, 300)}", layout.sandbox.fix(said))
    if leaks:
        raise SagentError(f"The sandbox is not safe: a command in it can {', '.join(leaks)}.", layout.sandbox.fix(""))


async def _run(layout: Layout, argv: list[object]) -> str:
    env = layout.env | {"TMPDIR": "/tmp" if layout.sandbox.isolates else str(layout.temporary)}
    session = await Session.start(layout.sandbox, layout.view([], [layout.worktree], {}), env, layout.given, {})
    try:
        job = await session.run(shlex.join(map(str, argv)))
        await asyncio.wait([job.exit], timeout=_SECONDS)
        return (await job.output())[0]
    except SagentError as error:
        return error.cause
    finally:
        await session.close()
