"""The daemon's end of the relay: who may send, and what is to go back. And the inbox, which channels fill too."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from sagent.errors import SagentError
from sagent.records.channels import Arrival
from sagent.records.messages import Remote, Sender
from sagent.records.times import now
from sagent.store.database import Database

_SENDER, _ARRIVAL = TypeAdapter(Sender), TypeAdapter(Arrival)
RELAY = "relay"  # as a source of arrivals
_BATCH_BYTES = 200_000


class Relaying:
    INBOX, OUTBOX = "inbox", "outbox"

    def __init__(self, database: Database) -> None:
        self._db = database

    def senders(self) -> dict[str, Sender]:
        return {
            id: _SENDER.validate_json(body) for id, body in self._db.rows("SELECT id, body FROM senders ORDER BY name")
        }

    def named(self, name: str) -> Sender | None:
        body = self._db.value("SELECT body FROM senders WHERE name = ?", name.strip())
        return _SENDER.validate_json(body) if body else None

    def add_sender(self, sender: Sender) -> None:
        if (earlier := self.named(sender.name)) and earlier.id != sender.id:
            raise SagentError(
                f"There is a token or webhook named {earlier.name} already.",
                "`sagent relay revoke` it, or choose another name.",
            )
        self._db.rows(
            "INSERT OR IGNORE INTO senders VALUES (?, ?, ?)", sender.id, sender.name, _SENDER.dump_json(sender).decode()
        )

    def remove_sender(self, id: str) -> None:
        self._db.rows("DELETE FROM senders WHERE id = ?", id)

    def is_new(self, digest: bytes) -> bool:
        """True only the first time that it is asked."""
        return bool(self._db.rows("INSERT OR IGNORE INTO taken VALUES (?) RETURNING 1", digest))

    def was_taken(self, digest: bytes) -> bool:
        return bool(self._db.rows("SELECT 1 FROM taken WHERE digest = ?", digest))

    def hold(self, arrival: Arrival, turn: str, source: str = RELAY) -> None:
        body = _ARRIVAL.dump_json(arrival).decode()
        self._db.rows("INSERT INTO inbox (turn, body, source) VALUES (?, ?, ?)", turn, body, source)

    def count_held(self) -> int:
        return int(self._db.value("SELECT count(*) FROM inbox WHERE released = 0 AND source = ?", RELAY))

    def last_held(self, source: str) -> int:
        return int(self._db.value("SELECT max(number) FROM inbox WHERE released = 0 AND source = ?", source) or 0)

    def release(self, source: str, last: int) -> int:
        self._db.touch(self.INBOX)
        sql = "UPDATE inbox SET released = 1 WHERE released = 0 AND source = ? AND number <= ? RETURNING 1"
        return len(self._db.rows(sql, source, last))

    def released(self, turn: str, limit: int) -> dict[int, Arrival]:
        """The first ones; fewer if they are large."""
        found, room = {}, _BATCH_BYTES
        for (number,) in self._db.rows(
            "SELECT number FROM inbox WHERE released = 1 AND turn = ? ORDER BY number LIMIT ?", turn, limit
        ):
            if room > 0:
                body = self._db.value("SELECT body FROM inbox WHERE number = ?", number)
                found[number], room = _ARRIVAL.validate_json(body), room - len(body)
        return found

    def is_sorting(self) -> bool:
        """A backlog is half handed out, so nothing may act on any of it yet."""
        return bool(self._db.rows("SELECT 1 FROM inbox WHERE released = 1 AND turn IN ('stop', 'message') LIMIT 1"))

    def move(self, number: int, turn: str) -> None:
        self._db.rows("UPDATE inbox SET turn = ? WHERE number = ?", turn, number)

    def done_with(self, number: int) -> None:
        self._db.rows("DELETE FROM inbox WHERE number = ?", number)

    def leave(self) -> None:
        with self._db.transaction():
            self._db.set_mark("relay", None)
            self._db.rows("DELETE FROM inbox WHERE source = ?", RELAY)
            for table in ("senders", "outbox"):
                self._db.rows(f"DELETE FROM {table} WHERE true")

    def adopt(self, other: Path) -> None:
        """Take over another database's tokens and what it has taken, which must never go back to an earlier day."""
        with self._db.attached(other):
            for table in ("senders", "taken", "inbox"):
                self._db.rows(f"DELETE FROM main.{table} WHERE true")
                self._db.rows(f"INSERT INTO main.{table} SELECT * FROM other.{table}")
            self._db.set_mark("relay", None)
            self._db.rows("INSERT OR REPLACE INTO main.marks SELECT * FROM other.marks WHERE name LIKE 'relay%'")

    def post(self, remote: Remote, **content: object) -> None:
        """For a device, about one of its requests."""
        body = {"device": remote.device, "to": remote.request, "id": os.urandom(8).hex(), "at": now()} | content
        self._db.rows("INSERT INTO outbox (body) VALUES (?)", json.dumps(body))
        self._db.touch(self.OUTBOX)

    def unposted(self, limit: int) -> dict[int, Any]:
        return {
            number: json.loads(body)
            for number, body in self._db.rows("SELECT * FROM outbox ORDER BY number LIMIT ?", limit)
        }

    def posted_up_to(self, number: int) -> None:
        with self._db.transaction(durable=False):
            self._db.rows("DELETE FROM outbox WHERE number <= ?", number)
