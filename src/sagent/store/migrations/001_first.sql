-- A record is a JSON body. The columns beside it are those that queries need.

CREATE TABLE events (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    kind    TEXT NOT NULL,
    subject TEXT NOT NULL,
    change  TEXT NOT NULL,
    at      TEXT NOT NULL
);

CREATE INDEX events_by_subject ON events (subject);
-- What the chat shows: each message, and each task where it began.
CREATE INDEX conversation ON events (number) WHERE change = 'created';

-- The number of the last event that the person had on a screen in front of them.
CREATE TABLE seen (number INTEGER NOT NULL);
INSERT INTO seen VALUES (0);

CREATE TABLE messages (
    number INTEGER PRIMARY KEY,
    key    TEXT NOT NULL UNIQUE,
    body   TEXT NOT NULL,
    status TEXT AS (json_extract(body, '$.status')) STORED
);
CREATE INDEX unanswered_messages ON messages (number) WHERE status != 'answered';

CREATE TABLE tasks (
    number INTEGER PRIMARY KEY,
    key    TEXT NOT NULL UNIQUE,
    body   TEXT NOT NULL,
    state  TEXT AS (json_extract(body, '$.state')) STORED,
    phase  TEXT AS (json_extract(body, '$.phase')) STORED,
    -- Quick questions, merges and tidying up never wait in the queue.
    needs_slot INTEGER AS (json_extract(body, '$.phase') IN ('work', 'prove') AND NOT json_extract(body, '$.read_only')) STORED
);
CREATE INDEX tasks_by_state ON tasks (state);
CREATE INDEX runnable_tasks ON tasks (needs_slot, number) WHERE phase IS NOT NULL AND state != 'waiting';

-- Tasks whose state changed since the Router last looked.
CREATE TABLE unseen_tasks (task INTEGER PRIMARY KEY REFERENCES tasks);

CREATE TABLE letters (
    number INTEGER PRIMARY KEY,
    key    TEXT UNIQUE,
    task   TEXT NOT NULL,
    kind   TEXT NOT NULL,
    read   INTEGER NOT NULL DEFAULT 0,
    at     TEXT NOT NULL,
    text   TEXT NOT NULL
);
CREATE INDEX letters_by_task ON letters (task, read);

CREATE TABLE entries (
    transcript   TEXT NOT NULL,
    position     INTEGER NOT NULL,
    opens_window INTEGER NOT NULL,
    at           TEXT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (transcript, position)
);
CREATE INDEX windows ON entries (transcript, position) WHERE opens_window;

CREATE TABLE feed (
    number INTEGER PRIMARY KEY,
    key    TEXT NOT NULL,
    body   TEXT NOT NULL,
    open   INTEGER AS (json_extract(body, '$.answer') IS NULL) STORED
);
CREATE UNIQUE INDEX open_feed ON feed (key) WHERE open;
CREATE INDEX feed_by_task ON feed (json_extract(body, '$.task'));

-- Which task cannot go on until which feed item is answered.
CREATE TABLE waits (
    task TEXT NOT NULL,
    item TEXT NOT NULL,
    PRIMARY KEY (task, item)
);

-- An empty repo means every repository, and port 0 any port.
CREATE TABLE grants (
    repo    TEXT NOT NULL,
    host    TEXT NOT NULL,
    port    INTEGER NOT NULL,
    allowed INTEGER NOT NULL,
    PRIMARY KEY (repo, host, port)
);

CREATE TABLE repos (
    path          TEXT PRIMARY KEY,
    name          TEXT NOT NULL UNIQUE,
    check_offered INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE base_checks (
    key  TEXT PRIMARY KEY,
    body TEXT NOT NULL
);
