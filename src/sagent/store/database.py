"""The SQLite file: migrations, transactions, and telling others only after a commit."""

import asyncio
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sagent.errors import StorageError
from sagent.records.feed import Event
from sagent.records.times import now
from sagent.text import paged

_MIGRATIONS = Path(__file__).with_name("migrations")


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._depth = 0
        self._after_commit: list[Callable[[], object]] = []
        self._waiters: dict[str, set[asyncio.Future[None]]] = {}
        self.listeners: list[Callable[[Event], None]] = []
        with self._explained():
            self._connection = sqlite3.connect(path, isolation_level=None)
            self._connection.execute("PRAGMA journal_mode = WAL")
            self._connection.execute("PRAGMA synchronous = FULL")
            self._migrate()

    def close(self) -> None:
        self._connection.close()

    def rows(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except sqlite3.DatabaseError:  # entering the context for every statement would take a third of its time
            with self._explained():
                raise

    def value(self, sql: str, *values: object) -> Any:
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def mark(self, name: str) -> Any:
        return json.loads(self.value("SELECT value FROM marks WHERE name = ?", name) or "null")

    def set_mark(self, name: str, value: object) -> None:
        self.rows("INSERT OR REPLACE INTO marks VALUES (?, ?)", name, json.dumps(value))

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[None]:
        """All or nothing. Transactions nest, and must not span an `await`: all coroutines share one connection.

        One that is not `durable` does not wait for the disk. It gets there with the next that is.
        """
        told_so_far, is_hasty = len(self._after_commit), not (durable or self._depth)
        if is_hasty:
            self.rows("PRAGMA synchronous = NORMAL")
        self.rows("SAVEPOINT step")
        self._depth += 1
        try:
            yield
            self.rows("RELEASE step")
        except BaseException:
            del self._after_commit[told_so_far:]
            if self._connection.in_transaction:  # a full disk has rolled back already
                self.rows("ROLLBACK TO step")
                self.rows("RELEASE step")
            raise
        finally:
            self._depth -= 1
            if is_hasty:
                self.rows("PRAGMA synchronous = FULL")
        if not self._depth:
            actions, self._after_commit = self._after_commit, []
            for action in actions:
                action()

    @contextmanager
    def attached(self, path: Path) -> Iterator[None]:
        """A transaction in which another database can be read as `other`."""
        self.rows("ATTACH ? AS other", str(path))
        try:
            with self.transaction():
                yield
        finally:
            self.rows("DETACH other")

    def after_commit(self, action: Callable[[], object]) -> None:
        self._after_commit.append(action)

    def emit(self, kind: Any, subject: str, change: str) -> None:
        at = now()
        sql = "INSERT INTO events (kind, subject, change, at) VALUES (?, ?, ?, ?) RETURNING number"
        event = Event(self.value(sql, kind, subject, change, at), kind, subject, change, at)
        self.after_commit(lambda: [listener(event) for listener in list(self.listeners)])
        self.touch(subject)

    def touch(self, subject: str) -> None:
        """Have whoever waits on this subject look again, once any open transaction has committed."""
        if self._depth:
            self.after_commit(lambda: self.touch(subject))
            return
        for waiter in self._waiters.get(subject, ()):
            if not waiter.done():
                waiter.set_result(None)

    async def until[Found](self, subject: str, look: Callable[[], Found | None]) -> Found:
        """Wait until `look` finds something, looking again after each change to the record with that id."""
        while not (found := look()):
            waiter = asyncio.get_running_loop().create_future()
            waiters = self._waiters.setdefault(subject, set())
            waiters.add(waiter)
            try:
                await waiter
            finally:
                waiters.discard(waiter)
                if not waiters:
                    del self._waiters[subject]
        return found

    async def aside[Found](self, read: Callable[[Callable[..., list[Any]]], Found]) -> Found:
        """Do a long read on a thread, with a connection of its own."""

        def run() -> Found:
            with self._explained(), closing(sqlite3.connect(self._path)) as connection:
                return read(lambda sql, *values: connection.execute(sql, values).fetchall())

        return await asyncio.to_thread(run)

    async def damage(self) -> str | None:
        verdict = await self.aside(lambda rows: str(rows("PRAGMA quick_check(1)")[0][0]))
        return None if verdict == "ok" else verdict

    async def copy_to(self, path: Path) -> None:
        await self.aside(lambda rows: rows("VACUUM INTO ?", str(path)))

    def _migrate(self) -> None:
        scripts = sorted(_MIGRATIONS.glob("*.sql"))
        version = self.value("PRAGMA user_version")
        if version > len(scripts):
            raise StorageError(f"{self._path} was written by a newer sagent.", "Install that version again.")
        self._connection.create_function("paged", 1, lambda text: json.dumps(list(paged(text))))
        for number, script in enumerate(scripts[version:], start=version + 1):
            self._connection.executescript(f"BEGIN; {script.read_text()}; PRAGMA user_version = {number}; COMMIT;")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
                raise
            fix = "Free some disk space, or if the file is damaged move it aside. It was left as it is."
            raise StorageError(f"The database {self._path} cannot be used: {error}.", fix) from error
