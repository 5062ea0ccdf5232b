"""What the owner names for one repository, or for all: secrets and MCP servers. No secret's value is here."""

from pydantic import TypeAdapter

from sagent.records.grants import Secret
from sagent.records.servers import Server
from sagent.store.database import Database


class Scoped[Named: (Secret, Server)]:
    def __init__(self, database: Database, table: str, kind: type[Named]) -> None:
        self._db, self._table = database, table
        self._shape: TypeAdapter[Named] = TypeAdapter(kind)

    def put(self, record: Named) -> None:
        body = self._shape.dump_json(record).decode()
        self._db.rows(f"INSERT OR REPLACE INTO {self._table} VALUES (?, ?, ?)", record.repo or "", record.name, body)

    def remove(self, record: Named) -> None:
        self._db.rows(f"DELETE FROM {self._table} WHERE repo = ? AND name = ?", record.repo or "", record.name)

    def all(self) -> list[Named]:
        rows = self._db.rows(f"SELECT body FROM {self._table} ORDER BY repo, name")
        return [self._shape.validate_json(body) for (body,) in rows]

    def applying_to(self, repo: str) -> list[Named]:
        """The repository's own wins over one of the same name for all."""
        return list({record.name: record for record in self.all() if record.repo in (None, repo)}.values())
