"""What is known about each repository: its short name, and how its checks did on base commits."""

import itertools
from pathlib import Path

from pydantic import TypeAdapter

from sagent.records.tasks import CheckRun
from sagent.store.database import Database

_CHECK_RUN = TypeAdapter(CheckRun)


class Repos:
    def __init__(self, database: Database) -> None:
        self._db = database

    def name_of(self, path: str) -> str:
        """A repository's short name, which it is given when first seen."""
        if known := self._db.value("SELECT name FROM repos WHERE path = ?", path):
            return str(known)
        folder = Path(path)
        numbered = (f"{folder.name}-{number}" for number in itertools.count(2))
        wishes = itertools.chain([folder.name, f"{folder.parent.name}-{folder.name}"], numbered)
        name = next(wish for wish in wishes if wish and not self.path_of(wish))
        with self._db.transaction():
            self._db.rows("INSERT INTO repos (path, name) VALUES (?, ?)", path, name)
        return name

    def path_of(self, name: str) -> str | None:
        path: str | None = self._db.value("SELECT path FROM repos WHERE name = ?", name)
        return path

    def newest(self, limit: int) -> dict[str, str]:
        return dict(self._db.rows("SELECT name, path FROM repos ORDER BY rowid DESC LIMIT ?", limit))

    def first_check_offer(self, path: str) -> bool:
        """True only the first time that it is asked for a repository."""
        self.name_of(path)
        sql = "UPDATE repos SET check_offered = 1 WHERE path = ? AND NOT check_offered RETURNING 1"
        return bool(self._db.rows(sql, path))

    def base_check(self, key: str) -> CheckRun | None:
        body = self._db.value("SELECT body FROM base_checks WHERE key = ?", key)
        return _CHECK_RUN.validate_json(body) if body else None

    def keep_base_check(self, key: str, run: CheckRun) -> None:
        with self._db.transaction():
            self._db.rows("INSERT OR REPLACE INTO base_checks VALUES (?, ?)", key, _CHECK_RUN.dump_json(run).decode())
