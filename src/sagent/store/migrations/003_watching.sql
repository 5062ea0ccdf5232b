-- Schedules and their runs; monitors and their verdicts.

CREATE TABLE schedules (
    name  TEXT PRIMARY KEY COLLATE NOCASE,
    body  TEXT NOT NULL,
    due   REAL AS (iif(json_extract(body, '$.paused'), NULL, json_extract(body, '$.due'))) STORED,
    watch INTEGER AS (json_extract(body, '$.timing.kind') = 'watch' AND NOT json_extract(body, '$.paused')) STORED
);
CREATE INDEX due_schedules ON schedules (due) WHERE due IS NOT NULL;

-- The files under a watched path, as its last run saw them.
CREATE TABLE watched_files (
    schedule TEXT PRIMARY KEY,
    files    TEXT NOT NULL
);

CREATE TABLE runs (
    number   INTEGER PRIMARY KEY,
    schedule TEXT NOT NULL,
    key      TEXT NOT NULL UNIQUE,
    body     TEXT NOT NULL,
    quiet    INTEGER AS (json_extract(body, '$.outcome') = 'nothing_new') STORED
);
CREATE INDEX runs_by_schedule ON runs (schedule, quiet, number);

CREATE TABLE monitors (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    body TEXT NOT NULL
);

-- A message that has passed a monitor's filter. Until it has a `why`, it waits to be judged.
CREATE TABLE verdicts (
    message INTEGER NOT NULL,
    monitor TEXT NOT NULL,
    at      REAL NOT NULL,
    gist    TEXT NOT NULL,
    why     TEXT,
    picked  INTEGER NOT NULL DEFAULT 0,
    task    TEXT,
    PRIMARY KEY (message, monitor)
);
CREATE INDEX verdicts_by_time ON verdicts (monitor, at);
CREATE INDEX verdicts_by_gist ON verdicts (monitor, gist, at);
CREATE INDEX unjudged ON verdicts (message) WHERE why IS NULL;

-- Only for messages that nobody addressed to the agent, and that have started nothing.
ALTER TABLE messages ADD COLUMN passing INTEGER AS (json_extract(body, '$.outside.kept') = 0);
CREATE INDEX passing_messages ON messages (number) WHERE passing;
ALTER TABLE messages ADD COLUMN source TEXT AS (json_extract(body, '$.outside.source'));
CREATE INDEX messages_by_source ON messages (source, number) WHERE source IS NOT NULL;

ALTER TABLE tasks ADD COLUMN silent INTEGER AS (coalesce(json_extract(body, '$.silent'), 0));
ALTER TABLE tasks ADD COLUMN yields INTEGER AS (silent AND json_extract(body, '$.monitor') IS NOT NULL);
DROP INDEX runnable_tasks;
CREATE INDEX runnable_tasks ON tasks (needs_slot, yields, number) WHERE phase IS NOT NULL AND state != 'waiting';
