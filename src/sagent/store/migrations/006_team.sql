-- Channels, their members, and what goes out to them.

CREATE TABLE channels (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    body TEXT NOT NULL
);

CREATE TABLE members (
    site TEXT NOT NULL,
    id   TEXT NOT NULL,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    body TEXT NOT NULL,
    PRIMARY KEY (site, id)
);

CREATE TABLE subscriptions (
    thread TEXT NOT NULL,
    task   INTEGER NOT NULL,
    PRIMARY KEY (thread, task)
);

-- A row outlasts its post, with no body, so that its key is never posted again.
CREATE TABLE outgoing (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    key     TEXT UNIQUE,
    channel TEXT NOT NULL,
    body    TEXT
);
CREATE INDEX unsent ON outgoing (channel, number) WHERE body IS NOT NULL;

-- The services' ids of sagent's own posts. One that is not here was made just before a crash.
CREATE TABLE posted (
    channel TEXT NOT NULL,
    id      TEXT NOT NULL,
    PRIMARY KEY (channel, id)
) WITHOUT ROWID;

ALTER TABLE inbox ADD COLUMN source TEXT NOT NULL DEFAULT 'relay';

CREATE INDEX tasks_by_pull ON tasks (json_extract(body, '$.pull.state'));
