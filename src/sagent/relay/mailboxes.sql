-- Every token is kept as its SHA-256.

CREATE TABLE invitations (
    token   TEXT PRIMARY KEY,
    expires REAL NOT NULL
);

CREATE TABLE mailboxes (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    token      TEXT NOT NULL UNIQUE,
    invitation TEXT NOT NULL,
    bytes      INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE senders (
    token   TEXT PRIMARY KEY,
    mailbox INTEGER NOT NULL REFERENCES mailboxes ON DELETE CASCADE,
    id      TEXT NOT NULL,
    kind    TEXT NOT NULL,
    UNIQUE (mailbox, id)
);

-- With no sender, it is the relay's own word that others have expired.
CREATE TABLE parcels (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    mailbox INTEGER NOT NULL REFERENCES mailboxes ON DELETE CASCADE,
    sender  TEXT NOT NULL,
    id      TEXT,
    at      REAL NOT NULL,
    size    INTEGER NOT NULL,
    headers TEXT NOT NULL,
    body    BLOB NOT NULL
);
CREATE INDEX parcels_in_order ON parcels (mailbox, number);
CREATE UNIQUE INDEX parcels_by_id ON parcels (mailbox, sender, id) WHERE id IS NOT NULL;
CREATE INDEX parcels_by_age ON parcels (at);

CREATE TRIGGER parcel_stored AFTER INSERT ON parcels
BEGIN UPDATE mailboxes SET bytes = bytes + new.size WHERE number = new.mailbox; END;
CREATE TRIGGER parcel_removed AFTER DELETE ON parcels
BEGIN UPDATE mailboxes SET bytes = bytes - old.size WHERE number = old.mailbox; END;

CREATE TABLE replies (
    number INTEGER PRIMARY KEY,
    device TEXT NOT NULL REFERENCES senders ON DELETE CASCADE,
    id     TEXT NOT NULL,
    answers TEXT NOT NULL,
    at     REAL NOT NULL,
    size   INTEGER NOT NULL,
    body   BLOB NOT NULL,
    UNIQUE (device, id)
);
CREATE INDEX replies_by_request ON replies (device, answers);
CREATE INDEX replies_in_order ON replies (device, number, size);
CREATE INDEX replies_by_age ON replies (at);
