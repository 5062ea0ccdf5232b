"""Calling the daemon, and starting it when it is not there."""

import fcntl
import json
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
lazy import signal
lazy import subprocess

from sagent import __version__
from sagent.errors import SagentError
from sagent.paths import Home, private_folder
from sagent.protocol import Code, Json, encode

_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.01
_TRIES = 3


class DaemonGone(SagentError):
    """There is no daemon to answer, and it was not this call's place to start one."""


class DaemonStopped(DaemonGone):
    """It was asked to stop, so nothing should start it again unasked."""


class Client:
    def __init__(self, folder: Path | None = None) -> None:
        self.home = Home.locate()
        self._folder, self._env = folder, dict(os.environ)

    def call(
        self,
        method: str,
        *,
        key: str | None = None,
        start: bool = True,
        on_event: Callable[[Json], None] = lambda _: None,
        **params: object,
    ) -> Any:
        """Ask the daemon. If it dies first, ask the next one: the key makes the repeat harmless."""
        caller = {"key": key or self.new_key(), "folder": self._where(), "env": self._env}
        request = encode({"version": __version__, "method": method, "params": params, "caller": caller})
        for _ in range(_TRIES):
            frame = self._exchange(request, start, on_event)
            if "result" in frame:
                return frame["result"]
            error = frame.get("error")
            if error and error["code"] == Code.REFUSED:
                raise SagentError(error["cause"], error["fix"])
            is_stopping = error and error["code"] == Code.STOPPING
            if is_stopping or not start:
                kind = DaemonStopped if is_stopping else DaemonGone
                raise kind("The daemon has stopped.", "Its work goes on after `sagent daemon start`.")
        raise SagentError("The daemon keeps ending before it answers.", "See `sagent daemon logs`.")

    @staticmethod
    def new_key() -> str:
        return os.urandom(12).hex()

    def holder(self) -> int | None:
        """The process id of the running daemon. The kernel's lock decides, never a leftover file."""
        try:
            with self.home.lock.open("rb") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return int(lock.read() or 0)
        except FileNotFoundError:
            pass
        return None

    def stop(self) -> bool:
        """Stop the daemon and wait for it to go. False if none was running."""
        deadline, told = time.monotonic() + _PATIENCE_SECONDS, None
        while (pid := self.holder()) is not None and told in (None, pid):
            if pid and not told:
                os.kill(pid, signal.SIGTERM)
                told = pid
            if time.monotonic() > deadline:
                raise SagentError(f"The daemon (process {pid}) does not stop.", f"`kill -9 {pid}` loses no work.")
            time.sleep(_POLL_SECONDS)
        return told is not None

    @contextmanager
    def daemon_kept_away(self) -> Iterator[None]:
        """Stop the daemon and hold its lock. Commands that need one wait meanwhile."""
        with self.home.lock.open("ab") as lock:
            while True:
                self.stop()
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
            lock.truncate(0)
            yield

    def _where(self) -> str:
        try:
            return str((self._folder or Path.cwd()).resolve())
        except FileNotFoundError:
            raise SagentError("The current folder no longer exists.", "Change to one that does.") from None

    def _exchange(self, request: bytes, start: bool, on_event: Callable[[Json], None]) -> Json:
        connection = self._connect() or (self._start() if start else None)
        if connection is None:
            return {}
        with connection, connection.makefile("rb") as lines:
            try:
                connection.sendall(request)
            except ConnectionError:
                return {}
            while True:
                try:
                    line = lines.readline()
                except ConnectionError:
                    return {}
                frame: Json = json.loads(line) if line.endswith(b"\n") else {}
                if "event" not in frame:
                    return frame
                on_event(frame["event"])

    def _connect(self) -> socket.socket | None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(bytes(self.home.socket))
        except FileNotFoundError, ConnectionRefusedError:
            connection.close()
            return None
        return connection

    def _start(self) -> socket.socket:
        private_folder(self.home.state)
        deadline, child = time.monotonic() + _PATIENCE_SECONDS, None
        while time.monotonic() < deadline:
            if connection := self._connect():
                return connection
            vacant = self.holder() is None
            if vacant and child and child.poll():
                raise self._last_words()
            if vacant and (child is None or child.poll() == 0):  # 0: it gave way to a daemon that has since gone
                home = {"SAGENT_HOME": str(self.home.data)} if self._env.get("SAGENT_HOME") else {}
                with self.home.crash_log.open("wb") as stderr:
                    child = subprocess.Popen(
                        [sys.executable, "-P", "-m", "sagent.daemon"],
                        cwd="/",
                        env=self._env | home,
                        stdin=subprocess.DEVNULL,
                        stdout=stderr,
                        stderr=stderr,
                        start_new_session=True,
                    )
            time.sleep(_POLL_SECONDS)
        raise SagentError("The daemon does not answer.", "See `sagent daemon logs`, or try `sagent daemon restart`.")

    def _last_words(self) -> SagentError:
        lines = self.home.crash_log.read_text(errors="replace").strip().splitlines() or ["it gave no reason."]
        if len(lines) == 2:
            return SagentError(*lines)
        return SagentError(f"The daemon could not start: {lines[-1]}", f"The whole error is in {self.home.crash_log}.")
