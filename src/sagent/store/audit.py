"""Every effect and approval: who asked, who allowed it, and what came of it."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import TypeAdapter

from sagent.records.grants import Deed
from sagent.store.database import Database

_DEED = TypeAdapter(Deed)
_PAGE = 200


class Audit:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, deed: Deed) -> None:
        self._db.rows("INSERT INTO audit (body) VALUES (?)", _DEED.dump_json(deed).decode())

    def settle(self, task: str, kind: str, outcome: str, key: str = "", was: str = "allowed") -> bool:
        """Say what became of something that was recorded before it was done. False if there is no such thing."""
        for number, body in self._db.rows("SELECT number, body FROM audit WHERE task = ? ORDER BY number DESC", task):
            deed = _DEED.validate_json(body)
            if (deed.kind, deed.key, deed.outcome) == (kind, key, was):
                settled = _DEED.dump_json(replace(deed, outcome=outcome)).decode()
                self._db.rows("UPDATE audit SET body = ? WHERE number = ?", settled, number)
                return True
        return False

    def of(self, task: str) -> list[Deed]:
        """Oldest first."""
        return [deed for page in self.pages(task) for deed in page]

    def pages(self, task: str | None, limit: int = -1) -> Iterator[list[Deed]]:
        """The latest, oldest first. Each page is read when it is asked for."""
        where, tasks = ("task = ?", [task]) if task else ("true", [])
        sql = f"SELECT number FROM audit WHERE {where} ORDER BY number DESC LIMIT 1 OFFSET ?"
        last = (self._db.value(sql, *tasks, limit) or 0) if limit >= 0 else 0
        sql = f"SELECT number, body FROM audit WHERE {where} AND number > ? ORDER BY number LIMIT {_PAGE}"
        while rows := self._db.rows(sql, *tasks, last):
            last = rows[-1][0]
            yield [_DEED.validate_json(body) for _, body in rows]
