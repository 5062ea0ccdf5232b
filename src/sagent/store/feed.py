"""The one list of what needs the person, and which tasks wait on it."""

from sagent.records.feed import FeedItem
from sagent.store.table import Table


class Feed(Table[FeedItem]):
    name, letter, noun, hint = "feed", "f", "feed item", "`sagent feed` lists them."

    def open(self, key: str, item: FeedItem) -> FeedItem:
        """Add an item, unless one with this key is open already."""
        with self._db.transaction():
            if earlier := self.find(key):
                return earlier
            item = self._insert(key, item)
            self._pages.add(item.id, item.task or "feed", item.text)
            self._db.emit("feed", item.id, "opened")
            return item

    def close(self, id: str, answer: str) -> list[str]:
        """Close an item, and return the tasks that waited on it."""
        with self._db.transaction():
            self._update(id, answer=answer)
            self._db.emit("feed", id, "closed")
            return self.release(id)

    def close_key(self, key: str, answer: str) -> list[str]:
        """As `close`, for the open item with this key, if there is one."""
        return self.close(item.id, answer) if (item := self.find(key)) else []

    def reopen(self, id: str) -> FeedItem:
        with self._db.transaction():
            self._db.emit("feed", id, "reopened")
            return self._update(id, answer=None)

    def find(self, key: str) -> FeedItem | None:
        return next(iter(self._select("open AND key = ?", key)), None)

    def all_open(self, key_prefix: str = "") -> list[FeedItem]:
        items = self._select("open AND key >= ? AND key < ?", key_prefix, key_prefix + "\U0010ffff")
        return sorted(items, key=lambda item: int(item.id[1:]))

    def about(self, task: str) -> list[FeedItem]:
        return self._select("json_extract(body, '$.task') = ? ORDER BY number", task)

    def after(self, number: int, limit: int) -> list[FeedItem]:
        """The newest first."""
        return self._select("number > ? ORDER BY number DESC LIMIT ?", number, limit)

    def count_open(self) -> int:
        return int(self._db.value("SELECT count(*) FROM feed WHERE open"))

    def add_wait(self, task: str, item: str) -> None:
        self._db.rows("INSERT OR IGNORE INTO waits VALUES (?, ?)", task, item)

    def awaited_by(self, task: str) -> list[str]:
        return [item for (item,) in self._db.rows("SELECT item FROM waits WHERE task = ?", task)]

    def waiters(self, item: str) -> list[str]:
        return [task for (task,) in self._db.rows("SELECT task FROM waits WHERE item = ?", item)]

    def release(self, item: str) -> list[str]:
        return [task for (task,) in self._db.rows("DELETE FROM waits WHERE item = ? RETURNING task", item)]

    def stop_waiting(self, task: str) -> list[str]:
        return [item for (item,) in self._db.rows("DELETE FROM waits WHERE task = ? RETURNING item", task)]
