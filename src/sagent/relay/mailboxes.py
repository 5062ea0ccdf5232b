"""The relay's one SQLite file."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sagent.errors import SagentError, StorageError
from sagent.relay.codes import SECRET_BYTES
from sagent.relay.wire import Parcel, hashed

_FORMAT = 1
_INVITATION_SECONDS = 86_400
_OVERHEAD = 200  # bytes that a row takes, however empty
_BATCH, _BATCH_BYTES = 500, 1 << 20
_REPLY_SHARE = 0.1  # of a mailbox's size, for each device


class Refusal(SagentError):
    def __init__(self, status: int, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.status = status


@dataclass(frozen=True)
class Limits:
    mailbox_bytes: int = 500 << 20
    days: float = 30
    hourly: int = 10_000  # for each token
    senders: int = 200


@dataclass(frozen=True)
class Sender:
    token: str
    mailbox: int
    id: str


class Mailboxes:
    def __init__(self, folder: Path, limits: Limits) -> None:
        self._path, self.limits = folder / "relay.db", limits
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(self._path, os.O_CREAT, 0o600))  # webhooks' bodies lie in it unsealed
        with self._explained():
            self._db = sqlite3.connect(self._path, isolation_level=None)
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
            if (version := self._value("PRAGMA user_version")) > _FORMAT:
                raise StorageError(f"{self._path} was written by a newer sagent.", "Install that version again.")
            if not version:
                schema = Path(__file__).with_name("mailboxes.sql").read_text("utf-8")
                self._db.executescript(f"BEGIN IMMEDIATE; {schema} PRAGMA user_version = {_FORMAT}; COMMIT;")

    def close(self) -> None:
        self._db.close()

    def invite(self) -> bytes:
        secret = os.urandom(SECRET_BYTES)
        self._rows("INSERT INTO invitations VALUES (?, ?)", hashed(secret.hex()), time.time() + _INVITATION_SECONDS)
        return secret

    def join(self, invitation: str, token: str) -> None:
        """A repeat by the same daemon, whose answer was lost, is harmless."""
        with self._transaction():
            if self._rows(
                "DELETE FROM invitations WHERE token = ? AND expires > ? RETURNING 1", hashed(invitation), time.time()
            ):
                self._rows("INSERT INTO mailboxes (token, invitation) VALUES (?, ?)", token, hashed(invitation))
            elif not self._value(
                "SELECT 1 FROM mailboxes WHERE token = ? AND invitation = ?", token, hashed(invitation)
            ):
                raise Refusal(
                    401, "The invitation has been used, or is over a day old.", "`sagent relay invite` makes another."
                )

    def mailbox_of(self, bearer: str) -> int:
        if number := self._value("SELECT number FROM mailboxes WHERE token = ?", hashed(bearer)):
            return int(number)
        raise Refusal(
            401,
            "The relay has no mailbox for this daemon.",
            "Run `sagent relay disconnect`, and connect with a new code.",
        )

    def leave(self, mailbox: int) -> None:
        self._rows("DELETE FROM mailboxes WHERE number = ?", mailbox)

    def sender(self, bearer: str, kind: str) -> Sender:
        if found := self._rows(
            "SELECT token, mailbox, id FROM senders WHERE token = ? AND kind = ?", hashed(bearer), kind
        ):
            return Sender(*found[0])
        if kind == "hook":
            raise Refusal(404, "There is no such webhook.", "`sagent relay hook` makes one.")
        raise Refusal(
            401, "The relay does not know this token: it may have been revoked.", "`sagent relay pair` makes a new one."
        )

    def add_sender(self, mailbox: int, id: str, kind: str, token: str) -> None:
        if self._value("SELECT count(*) FROM senders WHERE mailbox = ?", mailbox) >= self.limits.senders:
            raise Refusal(429, f"A mailbox has {self.limits.senders} tokens and webhooks at most.", "Revoke one.")
        self._rows("INSERT OR IGNORE INTO senders VALUES (?, ?, ?, ?)", token, mailbox, id, kind)

    def keep_senders(self, mailbox: int, ids: Sequence[str]) -> None:
        self._rows(
            "DELETE FROM senders WHERE mailbox = ? AND id NOT IN (SELECT value FROM json_each(?))",
            mailbox,
            json.dumps(ids),
        )

    def require_room(self, mailbox: int, size: int, share: float = 1) -> None:
        used = self._value("SELECT bytes FROM mailboxes WHERE number = ?", mailbox)
        if used is None or used + size + _OVERHEAD > self.limits.mailbox_bytes * share:
            cause = f"The mailbox is full ({self.limits.mailbox_bytes / 2**20:g} MB), so this was not stored."
            raise Refusal(507, cause, "Send it again when the daemon has been back.")

    def store(self, sender: Sender, id: str | None, headers: Mapping[str, str], body: bytes) -> None:
        said = json.dumps(dict(headers))
        self.require_room(sender.mailbox, len(body) + len(said))
        sql = (
            "INSERT OR IGNORE INTO parcels (mailbox, sender, id, at, size, headers, body) VALUES (?, ?, ?, ?, ?, ?, ?)"
        )
        self._rows(sql, sender.mailbox, sender.id, id, time.time(), len(body) + len(said) + _OVERHEAD, said, body)

    def holds(self, sender: Sender, id: str) -> bool:
        return bool(
            self._value(
                "SELECT 1 FROM parcels WHERE mailbox = ? AND sender = ? AND id = ?", sender.mailbox, sender.id, id
            )
        )

    def acknowledge(self, mailbox: int, number: int) -> None:
        """It does not wait for the disk: what comes back after a power cut is a repeat, which the daemon drops."""
        self._rows("PRAGMA synchronous = NORMAL")
        try:
            self._rows("DELETE FROM parcels WHERE mailbox = ? AND number <= ?", mailbox, number)
        finally:
            self._rows("PRAGMA synchronous = FULL")

    def oldest(self, mailbox: int) -> list[Parcel]:
        last, room = 0, _BATCH_BYTES
        for number, size in self._rows(
            "SELECT number, size FROM parcels WHERE mailbox = ? ORDER BY number LIMIT ?", mailbox, _BATCH
        ):
            if room > 0:
                last, room = number, room - size
        sql = "SELECT number, sender, at, headers, body FROM parcels WHERE mailbox = ? AND number <= ? ORDER BY number"
        return [
            Parcel({"number": number, "sender": sender, "at": at, "headers": json.loads(headers)}, body)
            for number, sender, at, headers, body in self._rows(sql, mailbox, last)
        ]

    def newest(self, mailbox: int) -> int:
        return int(self._value("SELECT max(number) FROM parcels WHERE mailbox = ?", mailbox) or 0)

    def store_replies(self, mailbox: int, replies: Sequence[Parcel]) -> set[str]:
        """Returns the devices' tokens. A device's oldest replies make room for its newest: the daemon has them all."""
        devices = dict(self._rows("SELECT id, token FROM senders WHERE mailbox = ? AND kind = 'device'", mailbox))
        known = [(devices[reply.label["device"]], reply) for reply in replies if reply.label["device"] in devices]
        running = "SELECT number, sum(size) OVER (ORDER BY number DESC) - size AS newer FROM replies WHERE device = ?"
        with self._transaction():
            for device, reply in known:
                values = (
                    device,
                    str(reply.label["id"])[:100],
                    str(reply.label["to"])[:100],
                    time.time(),
                    len(reply.body) + _OVERHEAD,
                )
                self._rows("INSERT OR IGNORE INTO replies VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values, reply.body)
            for device in (touched := {device for device, _ in known}):
                sql = f"DELETE FROM replies WHERE number IN (SELECT number FROM ({running}) WHERE newer > ?)"
                self._rows(sql, device, self.limits.mailbox_bytes * _REPLY_SHARE)
        return touched

    def replies(self, sender: Sender, to: str | None, limit: int) -> list[Parcel]:
        """The first ones to a request; or the latest of all, oldest first."""
        if to:
            rows = self._rows(
                "SELECT body FROM replies WHERE device = ? AND answers = ? ORDER BY +number LIMIT ?",
                sender.token,
                to,
                limit,
            )
        else:
            rows = self._rows(
                "SELECT body FROM replies WHERE device = ? ORDER BY number DESC LIMIT ?", sender.token, limit
            )[::-1]
        return [Parcel({}, body) for (body,) in rows]

    def expire(self) -> None:
        """A daemon is told how many of its messages were too old to keep."""
        now = time.time()
        too_old = now - self.limits.days * 86_400
        with self._transaction():
            counts = self._rows(
                "SELECT mailbox, count(*) FROM parcels WHERE at < ? AND sender != '' GROUP BY +mailbox", too_old
            )
            self._rows("DELETE FROM parcels WHERE at < ? AND sender != ''", too_old)
            for mailbox, count in counts:
                self._rows(
                    "INSERT INTO parcels VALUES (NULL, ?, '', NULL, ?, 0, '{}', ?)", mailbox, now, str(count).encode()
                )
            self._rows("DELETE FROM replies WHERE at < ?", too_old)
            self._rows("DELETE FROM invitations WHERE expires < ?", now)

    def _rows(self, sql: str, *values: object) -> list[Any]:
        with self._explained():
            return self._db.execute(sql, values).fetchall()

    def _value(self, sql: str, *values: object) -> Any:
        return next((row[0] for row in self._rows(sql, *values)), None)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._rows("BEGIN IMMEDIATE")
        with self._explained(), self._db:
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StorageError(
                f"The relay's database cannot be used: {error}.", "Look at its disk, and at its --data."
            ) from error
