-- The daemon's end of the relay.

-- Paired devices and webhooks. Their secrets are derived from their ids, and never stored.
CREATE TABLE senders (
    id   TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    body TEXT NOT NULL
);

-- What has ever been taken, so that nothing is taken twice. A signature has no date, so this is never pruned.
CREATE TABLE taken (digest BLOB PRIMARY KEY) WITHOUT ROWID;

-- What has been verified and acknowledged. It is `released` once the backlog behind it is here too.
CREATE TABLE inbox (
    number   INTEGER PRIMARY KEY AUTOINCREMENT,
    turn     TEXT NOT NULL,
    released INTEGER NOT NULL DEFAULT 0,
    body     TEXT NOT NULL
);
CREATE INDEX inbox_by_turn ON inbox (released, turn, number);

CREATE TABLE outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    body   TEXT NOT NULL
);

DROP INDEX unanswered_messages;
CREATE INDEX unanswered_messages ON messages (status, number, thread) WHERE status != 'answered';
