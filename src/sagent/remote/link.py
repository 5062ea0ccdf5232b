"""One connection between a daemon and a machine, on which either end calls the other.

Messages are sealed and numbered, so each is acted on once and in order, however often NATS delivers it. Nothing lasting
rests on NATS: when a number stays missing, or the other end silent, the connection ends, as in a crash.
"""

import asyncio
import io
import itertools
import json
import logging
import os
import tempfile
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import IO, Any, Protocol

from sagent.errors import SagentError, explained
from sagent.protocol import Json
from sagent.records.machines import MachineAway
from sagent.text import storable
from sagent.workspace.keeper import KeeperError
from sagent.workspace.session import RunnerError, SandboxEnded

log = logging.getLogger(__name__)

Body = bytes | IO[bytes]
Verb = Callable[..., Awaitable[Any]]  # with a `body` among its arguments, if one was sent

LARGEST_INLINE = 256 << 10
_PART = 4 << 20
_BEATS = 5  # in the time that silence is borne
_ERRORS = {kind.__name__: kind for kind in (RunnerError, KeeperError)}


class Carrier(Protocol):
    async def post(self, message: bytes) -> None: ...

    async def leave(self, name: str, parcel: bytes) -> None: ...

    async def collect(self, name: str) -> bytes: ...


class Seal(Protocol):
    def close(self, content: bytes, label: bytes = b"") -> bytes: ...

    def open(self, sealed: bytes, label: bytes = b"") -> bytes | None: ...


@dataclass
class _Heard:
    expected: int = 0
    at: float = 0


class Link:
    def __init__(self, name: str, carrier: Carrier, seal: Seal, patience: float) -> None:
        self.name, self._carrier, self._seal, self.patience = name, carrier, seal, patience
        self.verbs: dict[str, Verb] = {}
        self.on_end: Callable[[], None] = lambda: None
        self.ended, self._clock = asyncio.Event(), asyncio.get_running_loop().time
        self._numbers, self._calls, self._heard = itertools.count(), itertools.count(), _Heard(at=self._clock())
        self._early: dict[int, bytes] = {}
        self._answers: dict[int, asyncio.Future[Json]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._beating = self.spawn(self._beat())

    async def call(self, verb: str, body: Body | None = None, /, **arguments: object) -> Any:
        """Cancelled, it still waits until the other end has stopped, as one does for a process."""
        if self.ended.is_set():
            raise MachineAway(self.name)
        number = next(self._calls)
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        sending = self.spawn(self._send({"call": number, "verb": verb, "arguments": arguments}, body))
        try:
            frame = await asyncio.shield(answer)
        except asyncio.CancelledError:
            if sending.done():
                self._queue({"cancel": number})
                await asyncio.wait([answer])
            sending.cancel()
            raise
        finally:
            del self._answers[number]
        if "result" not in frame:
            raise _error_in(frame) if "error" in frame else MachineAway(self.name)
        return frame["result"]

    def take(self, sealed: bytes) -> None:
        if self.ended.is_set() or not (message := self._seal.open(sealed)):
            return
        heard = self._heard
        if (number := int.from_bytes(message[:8])) >= heard.expected:
            self._early[number] = message[8:]
        while heard.expected in self._early:
            message, heard.expected, heard.at = self._early.pop(heard.expected), heard.expected + 1, self._clock()
            self.spawn(self._act(message))

    def bear(self, patience: float) -> None:
        """Take the other end's word for how long a silence may last."""
        self.patience = patience
        self._beating.cancel()
        self._beating = self.spawn(self._beat())

    def end(self) -> None:
        if not self.ended.is_set():
            self.ended.set()
            self.on_end()  # first, so that whoever waits for an answer can be interrupted instead
            for task in self._tasks:
                task.cancel()
            for answer in (answer for answer in self._answers.values() if not answer.done()):
                answer.set_result({})

    async def hang_up(self, seconds: float = 1) -> None:
        """End it, and tell the other end if that can be done at once."""
        if not self.ended.is_set():
            farewell = self._sealed(_joined({"bye": True}))
            self.end()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._carrier.post(farewell), seconds)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """It lasts no longer than the connection, and ends that if it fails."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._done)
        if self.ended.is_set():
            task.cancel()
        return task

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            log.info("the connection of %s has failed: %r", self.name, explained(error))
            self.end()

    async def _beat(self) -> None:
        """The daemon says nothing until it has heard, since until then the machine may lack the keys."""
        while self._clock() - self._heard.at < self.patience:
            if self._heard.expected:
                self._queue({})
            await asyncio.sleep(self.patience / _BEATS)
        self.end()

    async def _send(self, frame: Json, body: Body | None) -> None:
        """What is large goes through the object store, in parts."""
        head, rest = _joined(frame | {"has_body": body is not None}), _as_file(body or b"")
        start = head + rest.read(LARGEST_INLINE + 1)
        if len(start) <= LARGEST_INLINE:
            return self._post_soon(start)
        parts = []
        for source in (io.BytesIO(start), rest):
            while part := source.read(_PART):
                parts.append(name := os.urandom(16).hex())
                await self._carrier.leave(name, self._seal.close(part, name.encode()))
        return self._queue({"parts": parts})

    def _queue(self, frame: Json) -> None:
        self._post_soon(_joined(frame))

    def _post_soon(self, message: bytes) -> None:
        self.spawn(self._carrier.post(self._sealed(message)))

    def _sealed(self, message: bytes) -> bytes:
        return self._seal.close(next(self._numbers).to_bytes(8) + message)

    async def _act(self, message: bytes) -> None:
        with ExitStack() as files:
            frame = _frame_in(inline := io.BytesIO(message))
            body: Body = inline.read()
            if "parts" in frame:
                body = files.enter_context(tempfile.TemporaryFile(buffering=0))
                for name in frame["parts"]:
                    if (part := self._seal.open(await self._carrier.collect(name), name.encode())) is None:
                        raise SagentError("A parcel was changed on its way.")
                    body.write(part)
                body.seek(0)
                frame = _frame_in(body)
            if "verb" in frame:
                await self._serve(
                    frame["call"], frame["verb"], frame["arguments"] | ({"body": body} if frame["has_body"] else {})
                )
            elif "cancel" in frame and (serving := self._serving.get(frame["cancel"])):
                serving.cancel()
            elif "answers" in frame and (answer := self._answers.get(frame["answers"])) and not answer.done():
                answer.set_result(frame)
            elif "bye" in frame:
                self.end()

    async def _serve(self, number: int, verb: str, arguments: Mapping[str, Any]) -> None:
        self._serving[number] = asyncio.current_task()  # type: ignore[assignment]
        try:
            answer = {"result": await self.verbs[verb](**arguments)}
        except asyncio.CancelledError:
            if self.ended.is_set():
                raise
            answer = {}
        except Exception as caught:  # noqa: BLE001
            answer = {"error": [type(caught).__name__, (error := explained(caught)).cause, error.fix]}
        finally:
            del self._serving[number]
        await self._send({"answers": number} | answer, None)


def _joined(frame: Json) -> bytes:
    return len(text := json.dumps(frame).encode()).to_bytes(4) + text


def _frame_in(file: IO[bytes]) -> Json:
    return dict(json.loads(file.read(int.from_bytes(file.read(4)))))


def _as_file(body: Body) -> IO[bytes]:
    return io.BytesIO(body) if isinstance(body, bytes) else body


def _error_in(frame: Json) -> SagentError:
    kind, cause, fix = (storable(str(part)) for part in frame["error"])
    return SandboxEnded() if kind == SandboxEnded.__name__ else _ERRORS.get(kind, SagentError)(cause, fix)
