"""Every effect and approval: who asked, who allowed it, and what came of it."""

from dataclasses import replace

from pydantic import TypeAdapter

from sagent.records.grants import Deed
from sagent.store.database import Database

_DEED = TypeAdapter(Deed)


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

    def latest(self, task: str | None, limit: int = -1) -> list[Deed]:
        """Oldest first."""
        where, tasks = ("WHERE task = ?", [task]) if task else ("", [])
        rows = self._db.rows(f"SELECT body FROM audit {where} ORDER BY number DESC LIMIT ?", *tasks, limit)
        return [_DEED.validate_json(body) for (body,) in reversed(rows)]
