"""The owner-only socket: one request on each connection."""

import asyncio
import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

import sagent
from sagent.daemon.call import Call
from sagent.daemon.handlers import METHODS, WORK_WITH_BROKEN_CONFIG
from sagent.daemon.wiring import Daemon
from sagent.errors import SagentError, explained
from sagent.protocol import MAX_REQUEST_BYTES, Code, Json, encode
from sagent.text import storable, storable_json

log = logging.getLogger(__name__)

_LARGEST_BACKLOG = 32 << 20  # of events, for a client that has stopped reading; it can come back from its cursor


class _Request(BaseModel):
    method: str
    params: Json
    caller: Json


class _Outdated(Exception):
    pass


class Server:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._code_stamp = _code_stamp()
        self._stopping = asyncio.Event()
        self._farewell = Code.STOPPING
        self._connections: set[asyncio.Task[None]] = set()
        self._server: asyncio.Server | None = None

    async def listen(self) -> None:
        path = self._daemon.home.socket
        path.unlink(missing_ok=True)  # ours to replace: we hold the lock
        self._server = await asyncio.start_unix_server(self._accept, path, limit=MAX_REQUEST_BYTES, backlog=1024)
        path.chmod(0o600)

    def stop(self, farewell: Code = Code.STOPPING) -> None:
        if self._server and not self._stopping.is_set():
            self._server.close()
            self._daemon.home.socket.unlink(missing_ok=True)
            self._farewell = farewell
        self._stopping.set()

    async def stopped(self) -> None:
        await self._stopping.wait()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(connection := asyncio.create_task(self._serve(reader, writer)))
        connection.add_done_callback(self._connections.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def send(frame: Json) -> None:
            if writer.transport.get_write_buffer_size() > _LARGEST_BACKLOG:
                writer.transport.abort()
            elif not writer.is_closing():
                writer.write(encode(frame))

        try:
            send({"result": await self._answer(reader, lambda event: send({"event": event}))})
        except asyncio.CancelledError, _Outdated:
            send(_error(self._farewell, SagentError("The daemon is stopping.")))
        except Exception as error:  # noqa: BLE001
            send(_error(Code.REFUSED, explained(error)))
        finally:
            writer.close()

    async def _answer(self, reader: asyncio.StreamReader, emit: Callable[[Json], None]) -> object:
        try:
            frame = json.loads(await reader.readline())
            self._shake_hands(str(frame["version"]))
            request = _Request.model_validate(frame)
            caller = request.caller
            env = {str(name): str(value) for name, value in caller["env"].items()}
            call = Call(self._daemon, storable(str(caller["key"])), str(caller["folder"]), env, emit)
            method, params = METHODS[request.method], storable_json(request.params)
            if b"\0" in "".join([call.folder, *env, *env.values()]).encode(errors="surrogateescape"):
                raise ValueError("no process has such a folder or variable")
        except ValueError, KeyError, TypeError, AttributeError, RecursionError:
            raise SagentError("The request is malformed, or too large.", "Use the `sagent` command.") from None
        self._daemon.take_settings(env)
        if (broken := self._daemon.settings.error) and request.method not in WORK_WITH_BROKEN_CONFIG:
            raise broken
        hung_up = asyncio.create_task(_cancel_on_hang_up(reader, asyncio.current_task()))
        try:
            return await method(call, **params)
        except OverflowError:
            raise SagentError("A number in the request is out of range.", "Give one nearer to zero.") from None
        except ValidationError as error:
            raise SagentError(
                f"The request is malformed: {error.errors()[0]['msg']}.", "Use the `sagent` command."
            ) from None
        finally:
            hung_up.cancel()

    def _shake_hands(self, version: str) -> None:
        """A daemon whose code has been replaced would import half of each version, so it makes way."""
        theirs, ours = _numbers(version), _numbers(sagent.__version__)
        if theirs > ours or _code_stamp() != self._code_stamp:
            log.info("making way for a newer sagent")
            self.stop(Code.OUTDATED)
            raise _Outdated
        if theirs < ours:
            fix = "Start this command again from the newer installation, or run `sagent daemon stop` first."
            raise SagentError(f"This command is sagent {version}, but the daemon is {sagent.__version__}.", fix)


async def _cancel_on_hang_up(reader: asyncio.StreamReader, answering: asyncio.Task[object] | None) -> None:
    with suppress(OSError):
        while await reader.read(4096):
            pass
    if answering:
        answering.cancel()


def _error(code: Code, error: SagentError) -> Json:
    return {"error": {"code": code, "cause": error.cause, "fix": error.fix}}


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _code_stamp() -> tuple[int, int] | None:
    with suppress(OSError):
        found = Path(sagent.__file__).stat()
        return found.st_ino, found.st_mtime_ns
    return None
