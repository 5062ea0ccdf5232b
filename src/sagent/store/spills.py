"""Command output, reports and diffs: texts that may be too long for a window."""

from typing import Literal

from sagent.records.memory import Spill
from sagent.records.times import now
from sagent.store.database import Database
from sagent.store.pages import Pages
from sagent.text import one_line

_LONGEST_TITLE = 200


class Spills:
    def __init__(self, database: Database, pages: Pages) -> None:
        self._db, self._pages = database, pages

    def add(
        self, kind: Literal["output", "report", "diff"], task: str, title: str, text: str, key: str | None = None
    ) -> Spill:
        with self._db.transaction(durable=False):
            if earlier := self._select("key = ?", key):
                return earlier[0]
            sql = "INSERT INTO spills (key, kind, task, title, size, at) VALUES (?, ?, ?, ?, ?, ?) RETURNING number"
            spill = self.find(self._db.value(sql, key, kind, task, one_line(title, _LONGEST_TITLE), len(text), now()))
            assert spill
            self._pages.add(spill.id, task, text)
            return spill

    def find(self, number: int) -> Spill | None:
        return next(iter(self._select("number = ?", number)), None)

    def of(self, task: str) -> list[Spill]:
        return self._select("task = ? ORDER BY number", task)

    def oldest_long_output(self) -> Spill | None:
        return next(iter(self._select("kind = 'output' AND size > 12000 AND NOT cut ORDER BY number LIMIT 1")), None)

    def cut_down(self, spill: Spill, most_pages: int) -> None:
        """Remove some more of the pages between the first and the last two."""
        with self._db.transaction(durable=False):
            sql = "SELECT page FROM pages WHERE id = ? AND page BETWEEN 2 AND ? ORDER BY page LIMIT ?"
            if pages := self._db.rows(sql, spill.id, self._pages.count(spill.id) - 2, most_pages):
                self._pages.remove(spill.id, pages[0][0], pages[-1][0])
            else:
                self._db.rows("UPDATE spills SET cut = 1 WHERE number = ?", int(spill.id[1:]))

    def _select(self, condition: str, *values: object) -> list[Spill]:
        sql = f"SELECT substr(kind, 1, 1) || number, kind, task, title, size, at FROM spills WHERE {condition}"
        return [Spill(*row) for row in self._db.rows(sql, *values)]
