"""What the tables of numbered records have in common."""

import re
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from sagent.errors import SagentError
from sagent.records.feed import FeedItem
from sagent.records.memory import Note
from sagent.records.messages import Message
from sagent.records.tasks import Task
from sagent.store.database import Database
from sagent.store.pages import Pages


class Table[Record: (Message, Task, FeedItem, Note)]:
    name: str
    letter: str  # the first letter of its ids
    noun: str
    hint: str  # how to find an id that exists

    def __init__(self, database: Database, pages: Pages, kind: type[Record]) -> None:
        self._db, self._pages = database, pages
        self._shape: TypeAdapter[Record] = TypeAdapter(kind)

    def get(self, id: str) -> Record:
        match = re.fullmatch(rf"{self.letter}?([0-9]{{1,15}})", id.strip().lower())
        if match and (found := self._select("number = ?", int(match[1]))):
            return found[0]
        raise SagentError(f"There is no {self.noun} {id[:40]}.", self.hint)

    def with_key(self, key: str) -> Record | None:
        return next(iter(self._select("key = ?", key)), None)

    def _select(self, condition: str, *values: object) -> list[Record]:
        rows = self._db.rows(f"SELECT body FROM {self.name} WHERE {condition}", *values)
        return [self._shape.validate_json(body) for (body,) in rows]

    def _insert(self, key: str, record: Record) -> Record:
        number = (self._db.value(f"SELECT max(number) FROM {self.name}") or 0) + 1
        record = replace(record, id=f"{self.letter}{number}")
        self._db.rows(f"INSERT INTO {self.name} (number, key, body) VALUES (?, ?, ?)", number, key, self._dump(record))
        return record

    def _update(self, id: str, **changes: Any) -> Record:
        record = replace(self.get(id), **changes)
        self._db.rows(f"UPDATE {self.name} SET body = ? WHERE number = ?", self._dump(record), int(record.id[1:]))
        return record

    def _dump(self, record: Record) -> str:
        return self._shape.dump_json(record).decode()
