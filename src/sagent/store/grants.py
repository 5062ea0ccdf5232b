"""What the owner has allowed or forbidden in advance, and every earlier state of that."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.records.grants import Grant, Rule
from sagent.records.times import now
from sagent.store.database import Database

_TABLES = ("grants", "rules")


class Grants:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, grant: Grant | Rule) -> None:
        with self._changing(f"added: {grant}"):
            if isinstance(grant, Rule):
                self._db.rows("INSERT OR IGNORE INTO rules VALUES (?, ?, ?)", *_key(grant))
                return
            if grant.repo is None:
                self._db.rows("DELETE FROM grants WHERE host = ? AND NOT allowed", grant.host)
            self._db.rows("INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?)", *_key(grant), grant.allowed)

    def remove(self, grant: Grant | Rule) -> bool:
        which = "rules WHERE (repo, kind, subject)" if isinstance(grant, Rule) else "grants WHERE (repo, host, port)"
        with self._changing(f"revoked: {grant}"):
            return bool(self._db.rows(f"DELETE FROM {which} = (?, ?, ?) RETURNING 1", *_key(grant)))

    def all(self) -> list[Grant]:
        rows = self._db.rows("SELECT repo, host, port, allowed FROM grants ORDER BY repo, host, port")
        return [Grant(repo or None, host, port or None, bool(allowed)) for repo, host, port, allowed in rows]

    def applying_to(self, repo: str) -> list[Grant]:
        return [grant for grant in self.all() if grant.repo in (None, repo)]

    def opens_pulls(self, checkout: str | None) -> bool:
        return any((rule.kind, rule.repo) == ("publish", repo_scope(checkout)) for rule in self.rules())

    def rules(self) -> list[Rule]:
        return [Rule(repo or None, *rest) for repo, *rest in self._db.rows("SELECT * FROM rules ORDER BY 1, 2, 3")]

    def history(self) -> list[tuple[int, str, str]]:
        return self._db.rows("SELECT number, at, what FROM grant_history ORDER BY number")

    def roll_back(self, number: int) -> None:
        """To how they were just before that change. This is a change too, so it can be rolled back in its turn."""
        if not (before := self._db.value("SELECT before FROM grant_history WHERE number = ?", number)):
            raise SagentError(f"There is no change {number}.", "`sagent grants history` lists them.")
        with self._changing(f"rolled back to before change {number}"):
            for table, rows in zip(_TABLES, json.loads(before), strict=True):
                self._db.rows(f"DELETE FROM {table} WHERE true")
                for row in rows:
                    self._db.rows(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)

    @contextmanager
    def _changing(self, what: str) -> Iterator[None]:
        with self._db.transaction():
            before = self._state()
            yield
            if self._state() != before:
                self._db.rows("INSERT INTO grant_history VALUES (NULL, ?, ?, ?)", now(), what, before)

    def _state(self) -> str:
        return json.dumps([self._db.rows(f"SELECT * FROM {table} ORDER BY 1, 2, 3") for table in _TABLES])


def _key(grant: Grant | Rule) -> tuple[str, str, str | int]:
    if isinstance(grant, Rule):
        return grant.repo or "", grant.kind, grant.subject
    return grant.repo or "", grant.host, grant.port or 0
