"""The daemon's end of one running sandbox."""

import asyncio
import itertools
import json
import socket
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from sagent.errors import SagentError
from sagent.text import one_line, readable_output, storable
from sagent.workspace.locks import inherited_lock
from sagent.workspace.processes import end, spawn
from sagent.workspace.sandbox.view import Sandbox, View
from sagent.workspace.toolchains import own_python

# Read once: the package may be replaced under a running daemon.
_RUNNER = Path(__file__).with_name("runner.py").read_bytes()
LARGEST_FILE = 10 << 20
_ANSWER_SECONDS = 120
_CLOSING_SECONDS = 0.5
KILLED = 137


class RunnerError(SagentError):
    """A call failed inside the sandbox, as the operating system said."""


class SandboxEnded(SagentError):
    def __init__(self) -> None:
        super().__init__("The sandbox ended, and its background jobs with it.", "The next call starts a fresh one.")


class Runner(Protocol):
    async def call(self, verb: str, **arguments: object) -> Any: ...


@dataclass
class Job:
    name: str
    command: str
    session: Runner
    exit: asyncio.Future[int]

    async def output(self) -> tuple[str, str]:
        """What it has printed since this was last asked, and the file in the sandbox that it is logged to."""
        text, log = await self.session.call("output", job=self.name)
        return readable_output(str(text)), storable(str(log))

    async def stop(self) -> None:
        with suppress(SandboxEnded):
            await self.session.call("stop", job=self.name)
        await asyncio.wait([self.exit], timeout=_ANSWER_SECONDS)


class Session:
    def __init__(self, process: asyncio.subprocess.Process, listeners: socket.socket) -> None:
        self._process, self._listeners = process, listeners
        self._numbers = itertools.count()
        self._answers: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._exits: dict[str, asyncio.Future[int]] = {}
        self._listening = asyncio.Lock()
        self._writer: asyncio.StreamWriter | None = None
        self._reading: asyncio.Task[None] | None = None

    @classmethod
    async def start(
        cls, sandbox: Sandbox, view: View, env: Mapping[str, str], given: Path, links: Mapping[str, str]
    ) -> Session:
        """`given` is a folder that the sandbox can read and not write."""
        runner = given / "runner.py"
        runner.write_bytes(_RUNNER)
        calls, their_calls = socket.socketpair()
        listeners, their_listeners = socket.socketpair()
        with their_calls, their_listeners, tempfile.TemporaryFile() as errors:
            async with inherited_lock(given.parent / "processes.lock") as lock:
                passed = [their_calls.fileno(), their_listeners.fileno(), lock]
                argv = sandbox.wrap([str(own_python()), "-I", "-S", str(runner), *map(str, passed)], view)
                null = asyncio.subprocess.DEVNULL
                process = await spawn(argv, env=env, stdin=null, stdout=null, stderr=errors, pass_fds=passed)
            their_calls.close()
            session = cls(process, listeners)
            try:
                reader, session._writer = await asyncio.open_unix_connection(sock=calls, limit=8 * LARGEST_FILE)
                session._reading = asyncio.create_task(session._read(reader))
                await session.call("enter", folder=str(view.folder), links=links)
            except BaseException as error:
                await session.close()
                if not isinstance(error, SagentError):
                    raise
                errors.seek(0)
                said = one_line(errors.read(2000).decode(errors="replace"), 300) or error.cause
                raise SagentError(f"The sandbox does not start: {said}", sandbox.fix(said)) from None
        return session

    @property
    def alive(self) -> bool:
        return self._reading is not None and not self._reading.done()

    async def call(self, verb: str, **arguments: object) -> Any:
        if not (self.alive and self._writer):
            raise SandboxEnded
        number = next(self._numbers)
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        self._writer.write(json.dumps({"call": number, "verb": verb, "arguments": arguments}).encode() + b"\n")
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                frame = await answer
        except TimeoutError:
            await self.close()
            frame = {}
        finally:
            del self._answers[number]
        if "error" in frame:
            raise RunnerError(storable(str(frame["error"])))
        if "result" not in frame:
            raise SandboxEnded
        return frame["result"]

    async def run(self, command: str, folder: str = "") -> Job:
        name = str(await self.call("start", command=command, folder=folder))
        return Job(name, command, self, self._exit_of(name))

    async def listen(self, port: int, host: str = "127.0.0.1") -> socket.socket:
        """A socket that listens on the sandbox's loopback, for the daemon to accept from."""
        return (await self._with_socket("listen", host=host, port=port))[1]

    async def converse(self, command: str) -> tuple[Job, socket.socket]:
        """A job whose input and output are the socket. What it prints as errors is the job's output."""
        name, line = await self._with_socket("converse", command=command)
        return Job(str(name), command, self, self._exit_of(str(name))), line

    async def _with_socket(self, verb: str, **arguments: object) -> tuple[Any, socket.socket]:
        async with self._listening:
            answer = await self.call(verb, **arguments)
            self._listeners.setblocking(False)
            _, descriptors, _, _ = socket.recv_fds(self._listeners, 1, 1)
        passed = socket.socket(fileno=descriptors[0])
        passed.set_inheritable(False)
        return answer, passed

    async def close(self) -> None:
        """When this returns, every process in the sandbox has ended."""
        if self._writer:
            self._writer.transport.abort()
        self._listeners.close()
        await end(self._process, _CLOSING_SECONDS)

    def _exit_of(self, job: str) -> asyncio.Future[int]:
        exit = self._exits.setdefault(job, asyncio.get_running_loop().create_future())
        if not self.alive and not exit.done():
            exit.set_result(KILLED)
        return exit

    async def _read(self, reader: asyncio.StreamReader) -> None:
        # The runner shares its sandbox with the Worker's commands, so nonsense from it only ends the session.
        with suppress(ValueError, TypeError, KeyError, OSError, asyncio.InvalidStateError):
            while line := await reader.readline():
                frame = json.loads(line)
                if "ended" in frame:
                    self._exit_of(frame["ended"]).set_result(int(frame["code"]))
                elif (answer := self._answers.get(frame["call"])) and not answer.done():
                    answer.set_result(frame)
        for answer in (answer for answer in self._answers.values() if not answer.done()):
            answer.set_result({})
        for exit in (exit for exit in self._exits.values() if not exit.done()):
            exit.set_result(KILLED)
