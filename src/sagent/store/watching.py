"""Schedules with their runs, and monitors with their verdicts."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any

from pydantic import TypeAdapter

from sagent.errors import SagentError
from sagent.records.watchers import Monitor, Schedule, ScheduleRun, Verdict
from sagent.store.database import Database

Files = dict[str, list[int]]

_RUN = TypeAdapter(ScheduleRun)
_FILES_A_LINE = 1000
_RUNS_KEPT = 100  # of those with nothing new, and again of the others


class Named[Watcher: (Schedule, Monitor)]:
    noun: str

    def __init__(self, database: Database, kind: type[Watcher]) -> None:
        self._db = database
        self._shape: TypeAdapter[Watcher] = TypeAdapter(kind)

    def find(self, name: str) -> Watcher | None:
        return next(iter(self._select("name = ?", name.strip())), None)

    def get(self, name: str) -> Watcher:
        if found := self.find(name):
            return found
        raise SagentError(f"There is no {self.noun} {name[:60]}.", f"`sagent {self.noun} list` shows them.")

    def all(self, limit: int = -1) -> list[Watcher]:
        return self._select("true ORDER BY name LIMIT ?", limit)

    def require_free(self, watcher: Watcher) -> None:
        if (earlier := self.find(watcher.name)) and earlier.key != watcher.key:
            fix = f"Choose another name, or `sagent {self.noun} remove` that one first."
            raise SagentError(f"There is a {self.noun} named {earlier.name} already.", fix)

    def add(self, watcher: Watcher) -> Watcher:
        self.require_free(watcher)
        self._db.rows(
            f"INSERT OR IGNORE INTO {self.noun}s (name, body) VALUES (?, ?)", watcher.name, self._dump(watcher)
        )
        self._db.touch(self.noun)
        return self.get(watcher.name)

    def update(self, name: str, **changes: Any) -> Watcher:
        watcher = replace(self.get(name), **changes)
        self._db.rows(f"UPDATE {self.noun}s SET body = ? WHERE name = ?", self._dump(watcher), watcher.name)
        self._db.touch(self.noun)
        return watcher

    def _select(self, condition: str, *values: object) -> list[Watcher]:
        rows = self._db.rows(f"SELECT body FROM {self.noun}s WHERE {condition}", *values)
        return [self._shape.validate_json(body) for (body,) in rows]

    def _dump(self, watcher: Watcher) -> str:
        return self._shape.dump_json(watcher).decode()


class Schedules(Named[Schedule]):
    noun = "schedule"

    def due_by(self, time: float) -> list[str]:
        return [name for (name,) in self._db.rows("SELECT name FROM schedules WHERE due <= ? ORDER BY due", time)]

    def next_after(self, time: float) -> float | None:
        due: float | None = self._db.value("SELECT min(due) FROM schedules WHERE due > ?", time)
        return due

    def watching(self) -> list[Schedule]:
        return self._select("watch")

    def remove(self, name: str) -> None:
        with self._db.transaction():
            for table, column in (("schedules", "name"), ("runs", "schedule"), ("watched_files", "schedule")):
                self._db.rows(f"DELETE FROM {table} WHERE {column} = ?", name)

    async def files(self, name: str) -> Files:
        def read(rows: Callable[..., list[Any]]) -> Files:
            stored = rows("SELECT files FROM watched_files WHERE schedule = ?", name)
            return {k: v for (text,) in stored for line in text.split("\n") for k, v in json.loads(line).items()}

        return await self._db.aside(read)

    async def packed(self, files: Files) -> str:
        """As lines of JSON: one call for a large tree would hold the interpreter, even on a thread."""

        def pack() -> str:
            entries = iter(files.items())
            return "\n".join(map(json.dumps, iter(lambda: dict(islice(entries, _FILES_A_LINE)), {}))) or "{}"

        return await asyncio.to_thread(pack)

    def keep_files(self, name: str, packed: str) -> None:
        self._db.rows("INSERT OR REPLACE INTO watched_files VALUES (?, ?)", name, packed)

    def record(self, key: str, run: ScheduleRun) -> None:
        self._db.rows(
            "INSERT INTO runs (schedule, key, body) VALUES (?, ?, ?)", run.schedule, key, _RUN.dump_json(run).decode()
        )
        alike = "SELECT number FROM runs WHERE schedule = ? AND quiet = ? ORDER BY number DESC LIMIT -1 OFFSET ?"
        self._db.rows(
            f"DELETE FROM runs WHERE number IN ({alike})", run.schedule, run.outcome == "nothing_new", _RUNS_KEPT
        )

    def run_with(self, key: str) -> ScheduleRun | None:
        body = self._db.value("SELECT body FROM runs WHERE key = ?", key)
        return _RUN.validate_json(body) if body else None

    def runs(self, name: str | None, limit: int) -> list[ScheduleRun]:
        """The latest, oldest first."""
        where, names = ("WHERE schedule = ?", [name]) if name else ("", [])
        rows = self._db.rows(f"SELECT body FROM runs {where} ORDER BY number DESC LIMIT ?", *names, limit)
        return [_RUN.validate_json(body) for (body,) in reversed(rows)]


class Monitors(Named[Monitor]):
    noun = "monitor"

    def remove(self, name: str) -> None:
        with self._db.transaction():
            self._db.rows("DELETE FROM monitors WHERE name = ?", name)
            self.give_up(name, "its monitor was removed")

    def admit(self, message: str, monitor: str, time: float, gist: str) -> None:
        sql = "INSERT INTO verdicts (message, monitor, at, gist) VALUES (?, ?, ?, ?)"
        self._db.rows(sql, int(message[1:]), monitor, time, gist)
        self._db.touch("verdict")

    def admitted_since(self, monitor: str, time: float) -> int:
        return int(self._db.value("SELECT count(*) FROM verdicts WHERE monitor = ? AND at > ?", monitor, time))

    def same_since(self, monitor: str, gist: str, time: float) -> str | None:
        sql = "SELECT 'm' || message FROM verdicts WHERE monitor = ? AND gist = ? AND at > ? LIMIT 1"
        message: str | None = self._db.value(sql, monitor, gist, time)
        return message

    def unjudged(self, limit: int) -> list[Verdict]:
        """Of the monitor whose messages have waited longest."""
        first = "SELECT monitor FROM verdicts WHERE why IS NULL ORDER BY message LIMIT 1"
        return self._verdicts(f"why IS NULL AND +monitor = ({first}) ORDER BY message LIMIT ?", limit)

    def settle(self, verdict: Verdict, is_final: bool) -> None:
        changes = "why = ?, picked = ?, task = ?, gist = iif(?, gist, '')"
        sql = f"UPDATE verdicts SET {changes} WHERE message = ? AND monitor = ?"
        self._db.rows(
            sql, verdict.why, verdict.picked, verdict.task, is_final, int(verdict.message[1:]), verdict.monitor
        )

    def give_up(self, monitor: str, why: str) -> None:
        """With no gist, a repeat of the message gets its own chance."""
        sql = "UPDATE verdicts SET why = ?, gist = '' WHERE why IS NULL AND +monitor = ?"
        self._db.rows(sql, f"not judged: {why}", monitor)

    def verdicts_on(self, message: str) -> list[Verdict]:
        return self._verdicts("message = ? ORDER BY monitor", int(message[1:]))

    def latest(self, monitor: str, limit: int, picked: bool = False) -> list[Verdict]:
        return self._verdicts(
            "monitor = ? AND picked >= ? ORDER BY at DESC, message DESC LIMIT ?", monitor, picked, limit
        )[::-1]

    def _verdicts(self, condition: str, *values: object) -> list[Verdict]:
        rows = self._db.rows(
            f"SELECT 'm' || message, monitor, why, picked, task FROM verdicts WHERE {condition}", *values
        )
        return [Verdict(message, monitor, why, bool(picked), task) for message, monitor, why, picked, task in rows]
