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
            self._pages.add(message.id, message.owner, message.text)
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

    def thread_for(self, key: str) -> str:
        find = "SELECT number FROM threads WHERE key = ?"
        make = "INSERT INTO threads (key) VALUES (?) RETURNING number"
        return f"th{self._db.value(find, key) or self._db.value(make, key)}"

    def name_of_thread(self, number: int) -> str | None:
        key: str | None = self._db.value("SELECT key FROM threads WHERE number = ?", number)
        return key

    def count_in(self, thread: str) -> int:
        return int(self._db.value("SELECT count(*) FROM messages WHERE thread = ?", thread))

    def latest_in(self, thread: str, limit: int, skip: int = 0) -> list[Message]:
        return self._select("thread = ? ORDER BY number DESC LIMIT ? OFFSET ?", thread, limit, skip)[::-1]

    def before(self, message: Message, limit: int) -> list[Message]:
        condition = "thread = ? AND number < ? ORDER BY number DESC LIMIT ?"
        return self._select(condition, message.thread, int(message.id[1:]), limit)[::-1]

    def after(self, message: Message, limit: int) -> list[Message]:
        return self._select(
            "thread = ? AND number > ? ORDER BY number LIMIT ?", message.thread, int(message.id[1:]), limit
        )
