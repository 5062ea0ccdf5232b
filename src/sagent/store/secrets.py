"""Which secrets there are, and for which hosts. Their values are not here."""

from pydantic import TypeAdapter

from sagent.records import Secret
from sagent.store.database import Database

_SECRET = TypeAdapter(Secret)


class Secrets:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, secret: Secret) -> None:
        body = _SECRET.dump_json(secret).decode()
        self._db.rows("INSERT OR REPLACE INTO secrets VALUES (?, ?, ?)", secret.repo or "", secret.name, body)

    def remove(self, secret: Secret) -> None:
        self._db.rows("DELETE FROM secrets WHERE repo = ? AND name = ?", secret.repo or "", secret.name)

    def all(self) -> list[Secret]:
        return [
            _SECRET.validate_json(body) for (body,) in self._db.rows("SELECT body FROM secrets ORDER BY repo, name")
        ]

    def applying_to(self, repo: str) -> list[Secret]:
        """The repository's own wins over one of the same name for all."""
        return list({secret.name: secret for secret in self.all() if secret.repo in (None, repo)}.values())
