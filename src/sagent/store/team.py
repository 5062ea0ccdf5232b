"""Channels, members, which tasks follow which threads, and the posts that wait to go out."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.records.channels import Channel, Member, Outgoing
from sagent.records.messages import Place
from sagent.store.database import Database

_CHANNEL, _MEMBER, _OUTGOING = TypeAdapter(Channel), TypeAdapter(Member), TypeAdapter(Outgoing)
_MOST_REVISABLE = 100


class Channels:
    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self) -> list[Channel]:
        return [_CHANNEL.validate_json(body) for (body,) in self._db.rows("SELECT body FROM channels ORDER BY name")]

    def find(self, name: str) -> Channel | None:
        body = self._db.value("SELECT body FROM channels WHERE name = ?", name.strip())
        return _CHANNEL.validate_json(body) if body else None

    def get(self, name: str) -> Channel:
        if channel := self.find(name):
            return channel
        raise SagentError(f"There is no channel {name[:60]}.", "`sagent channel list` shows them.")

    def forge_for(self, repo: str | None) -> Channel | None:
        forges = (channel for channel in self.all() if channel.is_forge)
        return next((channel for channel in forges if repo_scope(channel.origin.repo) == repo_scope(repo)), None)

    def put(self, channel: Channel) -> None:
        self._db.rows(
            "INSERT OR REPLACE INTO channels VALUES (?, ?)", channel.name, _CHANNEL.dump_json(channel).decode()
        )

    def remove(self, name: str) -> None:
        self._db.rows("DELETE FROM channels WHERE name = ?", name)
        self._db.rows("DELETE FROM inbox WHERE source = ?", name)
        self._db.rows("UPDATE outgoing SET body = NULL WHERE channel = ?", name)

    def adopt(self, other: Path) -> None:
        """Take over another database's channels and members, since one may have been removed after a backup."""
        with self._db.attached(other):
            for table in ("channels", "members", "posted"):
                self._db.rows(f"DELETE FROM main.{table} WHERE true")
                self._db.rows(f"INSERT INTO main.{table} SELECT * FROM other.{table}")

    def forget_all(self) -> None:
        for table in ("channels", "members"):
            self._db.rows(f"DELETE FROM {table} WHERE true")


class Members:
    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self) -> list[Member]:
        return self._select("true ORDER BY name")

    def named(self, name: str) -> Member | None:
        return next(iter(self._select("name = ?", name.strip())), None)

    def with_id(self, site: str, id: str) -> Member | None:
        return next(iter(self._select("site = ? AND id = ?", site, id)), None)

    def put(self, member: Member) -> None:
        body = _MEMBER.dump_json(member).decode()
        self._db.rows("INSERT OR REPLACE INTO members VALUES (?, ?, ?, ?)", member.site, member.id, member.name, body)

    def remove(self, name: str) -> None:
        self._db.rows("DELETE FROM members WHERE name = ?", name)

    def _select(self, condition: str, *values: object) -> list[Member]:
        rows = self._db.rows(f"SELECT body FROM members WHERE {condition}", *values)
        return [_MEMBER.validate_json(body) for (body,) in rows]


class Subscriptions:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, thread: str, task: str) -> bool:
        """False if it follows that thread already."""
        return bool(
            self._db.rows("INSERT OR IGNORE INTO subscriptions VALUES (?, ?) RETURNING 1", thread, int(task[1:]))
        )

    def of(self, thread: str) -> list[str]:
        """Until they are merged or dropped."""
        sql = (
            "SELECT task FROM subscriptions JOIN tasks ON number = task"
            " WHERE thread = ? AND state NOT IN ('merged', 'dropped') ORDER BY task"
        )
        return [f"t{number}" for (number,) in self._db.rows(sql, thread)]

    def recent_threads(self, channel: str, limit: int) -> list[str]:
        """As the service names them."""
        prefix = Place(channel, "").key
        sql = "SELECT key FROM threads WHERE key > ? AND key < ? ORDER BY number DESC LIMIT ?"
        return [key.removeprefix(prefix) for (key,) in self._db.rows(sql, prefix, prefix + "\U0010ffff", limit)]


class Outbox:
    SUBJECT = "outgoing"

    def __init__(self, database: Database) -> None:
        self._db = database

    def add(
        self, place: Place, text: str, key: str | None = None, task: str | None = None, revises: bool = False
    ) -> None:
        """One with a key goes to each thread once, ever."""
        body = _OUTGOING.dump_json(Outgoing(place=place, text=text, task=task, revises=revises)).decode()
        sql = "INSERT OR IGNORE INTO outgoing (key, channel, body) SELECT ?, name, ? FROM channels WHERE name = ?"
        self._db.rows(sql, key and f"{key} {place.key}", body, place.channel)
        self._db.touch(self.SUBJECT)

    def next_for(self, channel: str) -> tuple[int, Outgoing] | None:
        sql = "SELECT number, body FROM outgoing WHERE channel = ? AND body IS NOT NULL ORDER BY number LIMIT 1"
        return next(((number, _OUTGOING.validate_json(body)) for number, body in self._db.rows(sql, channel)), None)

    def count_for(self, channel: str) -> int:
        return int(self._db.value("SELECT count(*) FROM outgoing WHERE channel = ? AND body IS NOT NULL", channel))

    def update(self, number: int, outgoing: Outgoing, **changes: Any) -> Outgoing:
        outgoing = replace(outgoing, **changes)
        self._db.rows("UPDATE outgoing SET body = ? WHERE number = ?", _OUTGOING.dump_json(outgoing).decode(), number)
        return outgoing

    def done_with(self, number: int) -> None:
        self._db.rows("DELETE FROM outgoing WHERE number = ? AND key IS NULL", number)
        self._db.rows("UPDATE outgoing SET body = NULL WHERE number = ?", number)

    def empty(self) -> None:
        self._db.rows("UPDATE outgoing SET body = NULL WHERE body IS NOT NULL")

    def revised_by(self, outgoing: Outgoing) -> str | None:
        """The id of the post that it may be written over."""
        standing: dict[str, str] = self._db.mark(f"revisable {outgoing.place.channel}") or {}
        return standing.get(f"{outgoing.task} {outgoing.place.thread}") if outgoing.revises else None

    def note_revisable(self, outgoing: Outgoing, id: str) -> None:
        latest = list((self._db.mark(name := f"revisable {outgoing.place.channel}") or {}).items())[-_MOST_REVISABLE:]
        self._db.set_mark(name, dict([*latest, (f"{outgoing.task} {outgoing.place.thread}", id)]))

    def revise_no_more(self, channel: str) -> None:
        self._db.set_mark(f"revisable {channel}", {})

    def note_posted(self, channel: str, id: str) -> None:
        self._db.rows("INSERT OR IGNORE INTO posted VALUES (?, ?)", channel, id)

    def was_posted(self, channel: str, id: str) -> bool:
        return bool(self._db.rows("SELECT 1 FROM posted WHERE channel = ? AND id = ?", channel, id))
