"""The bill: what the calls of each day, role, task and model came to."""

from collections.abc import Sequence
from dataclasses import astuple, fields
from typing import Any, Literal

from sagent.records.tasks import Tally
from sagent.store.database import Database

Heading = Literal["day", "role", "task", "endpoint", "model"]

_COLUMNS = [field.name for field in fields(Tally)]
_SUMS = ", ".join(f"coalesce(sum({column}), 0)" for column in _COLUMNS)
_ADD = (
    f"INSERT INTO usage (day, role, task, endpoint, model, {', '.join(_COLUMNS)}) "
    f"VALUES ({', '.join('?' * (5 + len(_COLUMNS)))}) "
    f"ON CONFLICT DO UPDATE SET {', '.join(f'{column} = {column} + excluded.{column}' for column in _COLUMNS)}"
)


class Ledger:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, day: str, role: str, task: str, endpoint: str, model: str, tally: Tally) -> None:
        self._db.rows(_ADD, day, role, task, endpoint, model, *astuple(tally))

    def of_day(self, day: str) -> Tally:
        return self._sum("day = ?", day)

    def of_monitors(self, day: str) -> Tally:
        return self._sum("day = ? AND role IN ('triage', 'monitor')", day)

    def in_all(self) -> Tally:
        return self._sum("true")

    def by(self, headings: Sequence[Heading], since: str, task: str | None = None) -> list[tuple[list[Any], Tally]]:
        names = ", ".join(headings)
        sql = f"SELECT {names}, {_SUMS} FROM usage WHERE day >= ? AND task = coalesce(?, task) GROUP BY {names}"
        return [(list(row[: len(headings)]), Tally(*row[len(headings) :])) for row in self._db.rows(sql, since, task)]

    def _sum(self, condition: str, *values: object) -> Tally:
        return Tally(*self._db.rows(f"SELECT {_SUMS} FROM usage WHERE {condition}", *values)[0])
