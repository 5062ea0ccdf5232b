"""Reading the numbered events, and remembering how far the person has seen."""

from sagent.records.feed import Event
from sagent.store.database import Database


class Events:
    def __init__(self, database: Database) -> None:
        self._db = database

    def cursor(self) -> int:
        return int(self._db.value("SELECT max(number) FROM events") or 0)

    def after(self, cursor: int, limit: int) -> list[Event]:
        return self._select("number > ? ORDER BY number LIMIT ?", cursor, limit)

    def last_before(self, day: str) -> int:
        return int(self._db.value("SELECT number FROM events WHERE at < ? ORDER BY number DESC LIMIT 1", day) or 0)

    def about(self, subject: str) -> list[Event]:
        return self._select("subject = ? ORDER BY number", subject)

    def conversation_before(self, cursor: int, limit: int) -> list[Event]:
        return self._select("change = 'created' AND number < ? ORDER BY number DESC LIMIT ?", cursor, limit)[::-1]

    async def endings_after(self, cursor: int) -> dict[str, int]:
        """How many of the tasks that have changed since then are in each state now."""
        changed = "SELECT CAST(substr(subject, 2) AS INTEGER) FROM events WHERE number > ? AND kind = 'task'"
        sql = f"SELECT state, count(*) FROM tasks WHERE number IN ({changed}) AND NOT silent GROUP BY 1"
        return dict(await self._db.aside(lambda rows: rows(sql, cursor)))

    def tasks_ended_after(self, cursor: int) -> list[str]:
        endings = "'ready', 'unproven', 'failed', 'done', 'merged'"
        sql = f"SELECT DISTINCT subject FROM events WHERE number > ? AND kind = 'task' AND change IN ({endings})"
        return [task for (task,) in self._db.rows(sql, cursor)]

    def seen(self) -> int:
        return int(self._db.value("SELECT number FROM seen"))

    def mark_seen(self) -> None:
        cursor = self.cursor()
        self._db.rows("UPDATE seen SET number = ? WHERE number < ?", cursor, cursor)

    def _select(self, condition: str, *values: object) -> list[Event]:
        rows = self._db.rows(f"SELECT number, kind, subject, change, at FROM events WHERE {condition}", *values)
        return [Event(*row) for row in rows]
