"""Append-only transcripts: the Router's, and one for each task."""

from contextlib import AbstractContextManager
from typing import Annotated

from pydantic import Field, TypeAdapter

from sagent.entries import Entry, Said
from sagent.records.times import now
from sagent.store.database import Database

_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="kind")])


class Transcript:
    def __init__(self, database: Database, name: str) -> None:
        self._db = database
        self.name = name

    def transaction(self) -> AbstractContextManager[None]:
        return self._db.transaction()

    def length(self) -> int:
        return int(self._db.value("SELECT max(position) FROM entries WHERE transcript = ?", self.name) or 0)

    def append(self, entry: Entry) -> None:
        opens_window = isinstance(entry, Said) and (entry.opens_window or entry.rewinds_to is not None)
        row = (self.name, self.length() + 1, opens_window, now(), _ENTRY.dump_json(entry).decode())
        self._db.rows("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", *row)

    def window(self, end: int | None = None) -> list[Entry]:
        sql = "SELECT max(position) FROM entries WHERE transcript = ? AND opens_window AND position <= ?"
        end = end or self.length()
        start = self._db.value(sql, self.name, end) or 1
        entries = [entry for _, entry in self.after(start - 1, end - start + 1)]
        first = entries[0] if entries else None
        return [*self.window(first.rewinds_to), *entries] if isinstance(first, Said) and first.rewinds_to else entries

    def after(self, position: int, limit: int = -1) -> list[tuple[str, Entry]]:
        """Entries, each with its time."""
        sql = "SELECT at, body FROM entries WHERE transcript = ? AND position > ? ORDER BY position LIMIT ?"
        return [(at, _ENTRY.validate_json(body)) for at, body in self._db.rows(sql, self.name, position, limit)]
