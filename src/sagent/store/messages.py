"""The conversation: what people sent, and the Router's replies; and what was addressed to nobody."""

from typing import Any

from sagent.records.messages import Message
from sagent.store.database import Database
from sagent.store.pages import Pages
from sagent.store.relaying import Relaying
from sagent.store.table import Table
from sagent.store.team import Outbox
from sagent.text import clip, one_line

_LONGEST_SENT = 50_000


class Messages(Table[Message]):
    name, letter, noun, hint = "messages", "m", "message", "Use an id that the conversation has shown."

    def __init__(self, database: Database, pages: Pages, relaying: Relaying, outbox: Outbox) -> None:
        super().__init__(database, pages, Message)
        self._relaying, self._outbox = relaying, outbox

    def add(self, key: str, message: Message) -> Message:
        """Store a message, unless its key was seen before."""
        with self._db.transaction():
            if earlier := self.with_key(key):
                return earlier
            message = self._insert(key, message)
            self._pages.add(message.id, message.owner, message.words)
            if not message.outside:  # which is no part of the conversation
                self._db.emit("message", message.id, "created")
            return message

    def reply(self, key: str, to: Message, text: str, failed: bool = False) -> Message:
        """It goes to the thread of the message that it answers, and to that message's device or channel."""
        with self._db.transaction():
            reply = self.add(
                key, Message(sender="sagent", text=text, thread=to.thread, status="answered", failed=failed)
            )
            self.send_back(to, text, failed)
            return reply

    def send_back(self, to: Message, text: str, failed: bool = False) -> None:
        if to.place and text:
            self._outbox.add(to.place, text)
        if to.remote:
            cause, _, fix = text.rpartition("\n")
            content = {"error": [cause, fix]} if failed else {"reply": clip(text, _LONGEST_SENT)}
            self._relaying.post(to.remote, message=to.id, asked=one_line(to.text, 60), **content)

    def mark(self, id: str, **changes: Any) -> None:
        with self._db.transaction():
            self._update(id, **changes)
            self._db.touch(id)

    def newest_from_owner(self, limit: int) -> list[Message]:
        said = "SELECT CAST(substr(subject, 2) AS INTEGER) FROM events WHERE change = 'created' AND kind = 'message'"
        found = self._select(f"number IN ({said} ORDER BY number DESC LIMIT ?)", 2 * limit)
        return [message for message in found if message.sender == "owner"]

    def pending_by_thread(self) -> list[tuple[str, int, str, str]]:
        """How many in each, and the first and the last."""
        columns = "thread, count(*), 'm' || min(number), 'm' || max(number)"
        return self._db.rows(
            f"SELECT {columns} FROM messages WHERE status != 'answered' AND status = 'pending' GROUP BY +thread"
        )

    def unanswered(self, status: str, limit: int = -1) -> list[Message]:
        return self._select("status != 'answered' AND status = ? ORDER BY number LIMIT ?", status, limit)

    def unanswered_in(self, thread: str) -> list[Message]:
        return self._select("status != 'answered' AND +thread = ? LIMIT 1", thread)

    def thread_for(self, key: str) -> str:
        find = "SELECT number FROM threads WHERE key = ?"
        make = "INSERT INTO threads (key) VALUES (?) RETURNING number"
        return f"th{self._db.value(find, key) or self._db.value(make, key)}"

    def is_private(self, thread: str) -> bool:
        """Whether it is the owner's terminal, device or direct messages."""
        said = self._select("thread = ? AND json_extract(body, '$.sender') != 'sagent' LIMIT 1", thread)
        return any(message.is_private for message in said)

    def has_thread(self, key: str) -> bool:
        return bool(self._db.rows("SELECT 1 FROM threads WHERE key = ?", key))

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

    def from_source(self, source: str, before: str | None, limit: int) -> list[Message]:
        """The newest first. The source * is all of them."""
        which, names = "(source = ? OR (source > ? AND source < ?))", [source, f"{source}:", f"{source};"]
        if source == "*":
            which, names = "+source IS NOT NULL", []
        last = int(before[1:]) if before else 1 << 62
        return self._select(f"{which} AND number < ? ORDER BY number DESC LIMIT ?", *names, last, limit)

    def last_surplus(self, most: int) -> int:
        """The number of the newest unaddressed message that is not among the latest so many."""
        sql = "SELECT number FROM messages WHERE passing ORDER BY number DESC LIMIT 1 OFFSET ?"
        return int(self._db.value(sql, most) or 0)

    def oldest_passing(self, after: int, limit: int) -> list[Message]:
        """Never the newest message of all, whose id would be given out again."""
        condition = "passing AND number > ? AND number < (SELECT max(number) FROM messages) ORDER BY number LIMIT ?"
        return self._select(condition, after, limit)

    def remove(self, id: str) -> None:
        self._db.rows("DELETE FROM messages WHERE number = ?", int(id[1:]))
        self._db.rows("DELETE FROM verdicts WHERE message = ?", int(id[1:]))
        self._pages.remove(id)
