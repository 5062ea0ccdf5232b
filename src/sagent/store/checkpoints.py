"""Which files each task had at each point of its transcript."""

from sagent.records.tasks import Checkpoint
from sagent.store.database import Database


class Checkpoints:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, task: str, point: Checkpoint) -> None:
        with self._db.transaction(durable=False):
            sql = "INSERT INTO checkpoints (task, position, base, tree, made) VALUES (?, ?, ?, ?, ?)"
            self._db.rows(sql, task, point.position, point.base, point.tree, point.commit)

    def latest(self, task: str) -> Checkpoint | None:
        return next(iter(self.of(task, 1)), None)

    def of(self, task: str, limit: int = -1) -> list[Checkpoint]:
        sql = "SELECT position, base, tree, made FROM checkpoints WHERE task = ? ORDER BY number DESC LIMIT ?"
        return [Checkpoint(*row) for row in reversed(self._db.rows(sql, task, limit))]

    def remove(self, task: str) -> None:
        self._db.rows("DELETE FROM checkpoints WHERE task = ?", task)
