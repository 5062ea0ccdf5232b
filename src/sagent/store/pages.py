"""The text of everything that can be recalled, in pages."""

from sagent.store.database import Database
from sagent.store.index import Index
from sagent.text import paged


class Pages:
    def __init__(self, database: Database, index: Index) -> None:
        self._db, self._index = database, index

    def add(self, id: str, owner: str, text: str) -> None:
        """After any pages that the id has already."""
        for page, part in enumerate(paged(text), start=self.count(id) + 1):
            self._db.rows("INSERT INTO pages (id, page, owner, text) VALUES (?, ?, ?, ?)", id, page, owner, part)
        self._db.touch(Index.SUBJECT)

    def count(self, id: str) -> int:
        return int(self._db.value("SELECT max(page) FROM pages WHERE id = ?", id) or 0)

    def get(self, id: str, page: int) -> str | None:
        text: str | None = self._db.value("SELECT text FROM pages WHERE id = ? AND page = ?", id, page)
        return text

    def remove(self, id: str, first: int = 1, last: int = 1 << 30) -> None:
        sql = "DELETE FROM pages WHERE id = ? AND page BETWEEN ? AND ? RETURNING number, owner, text"
        self._index.remove(self._db.rows(sql, id, first, last))
