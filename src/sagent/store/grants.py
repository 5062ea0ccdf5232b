"""The hosts and ports that the owner has allowed or refused."""

from sagent.records import Grant
from sagent.store.database import Database


class Grants:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, grant: Grant) -> None:
        with self._db.transaction():
            if grant.repo is None:
                self._db.rows("DELETE FROM grants WHERE host = ? AND NOT allowed", grant.host)
            self._db.rows("INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?)", *_key(grant), grant.allowed)

    def remove(self, grant: Grant) -> bool:
        with self._db.transaction():
            sql = "DELETE FROM grants WHERE repo = ? AND host = ? AND port = ? RETURNING 1"
            return bool(self._db.rows(sql, *_key(grant)))

    def all(self) -> list[Grant]:
        rows = self._db.rows("SELECT repo, host, port, allowed FROM grants ORDER BY repo, host, port")
        return [Grant(repo or None, host, port or None, bool(allowed)) for repo, host, port, allowed in rows]

    def applying_to(self, repo: str) -> list[Grant]:
        return [grant for grant in self.all() if grant.repo in (None, repo)]


def _key(grant: Grant) -> tuple[str, str, int]:
    return grant.repo or "", grant.host, grant.port or 0
