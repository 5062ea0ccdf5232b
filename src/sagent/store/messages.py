"""The conversation: what people sent, and the Router's replies."""

from typing import Any

from sagent.records import Message
from sagent.store.table import Table


class Messages(Table[Message]):
    name, letter, noun, hint = "messages", "m", "message", "Use an id that the conversation has shown."

    def add(self, key: str, message: Message) -> Message:
        """Store a message, unless its key was seen before."""
        with self._db.transaction():
            if earlier := self._select("key = ?", key):
                return earlier[0]
            message = self._insert(key, message)
            self._db.emit("message", message.id, "created")
            return message

    def mark(self, id: str, **changes: Any) -> None:
        with self._db.transaction():
            self._update(id, **changes)
            self._db.touch(id)

    def newest_read(self) -> Message | None:
        """The last thing that a person said and the Router has seen."""
        return next(iter(self.unanswered("read")[::-1]), None)

    def unanswered(self, status: str, limit: int = -1) -> list[Message]:
        return self._select("status != 'answered' AND status = ? ORDER BY number LIMIT ?", status, limit)
