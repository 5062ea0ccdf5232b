"""Each Worker's inbox."""

from typing import Literal

from sagent.records.tasks import Letter
from sagent.records.times import now
from sagent.store.database import Database


class Letters:
    def __init__(self, database: Database) -> None:
        self._db = database

    def post(self, task: str, kind: Literal["brief", "steer", "news"], text: str, key: str | None = None) -> None:
        with self._db.transaction():
            sql = "INSERT INTO letters (key, task, kind, at, text) VALUES (?, ?, ?, ?, ?)"
            self._db.rows(sql, key, task, kind, now(), text)
            self._db.touch(task)

    def was_posted(self, key: str) -> bool:
        return bool(self._db.rows("SELECT 1 FROM letters WHERE key = ?", key))

    def has_unread(self, task: str, kind: str | None = None) -> bool:
        sql = "SELECT 1 FROM letters WHERE task = ? AND read = 0 AND kind = coalesce(?, kind) LIMIT 1"
        return bool(self._db.rows(sql, task, kind))

    def unread_keys(self, task: str, prefix: str) -> list[str]:
        sql = "SELECT key FROM letters WHERE task = ? AND read = 0 AND key LIKE ? ORDER BY number"
        return [key for (key,) in self._db.rows(sql, task, f"{prefix}%")]

    def direct_steering(self, task: str) -> list[str]:
        """What it was told other than through a thread that it follows."""
        sql = "SELECT text FROM letters WHERE task = ? AND kind = 'steer' AND key NOT LIKE 'passed %'"
        return [text for (text,) in self._db.rows(sql, task)]

    def remove(self, key: str) -> None:
        self._db.rows("DELETE FROM letters WHERE key = ?", key)

    def take(self, task: str) -> list[Letter]:
        sql = "UPDATE letters SET read = 1 WHERE task = ? AND read = 0 RETURNING number, kind, text, at"
        return [Letter(*row) for row in sorted(self._db.rows(sql, task))]

    def standing(self, task: str) -> list[Letter]:
        """The brief, and every instruction that has been read since: what a Worker must never lose."""
        sql = (
            "SELECT number, kind, text, at FROM letters WHERE task = ? AND read = 1 AND kind != 'news' ORDER BY number"
        )
        return [Letter(*row) for row in self._db.rows(sql, task)]
