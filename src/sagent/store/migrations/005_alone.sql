-- Checkpoints, secrets, rules and the audit.

-- A task's files when its transcript was so long.
CREATE TABLE checkpoints (
    number   INTEGER PRIMARY KEY,
    task     TEXT NOT NULL,
    position INTEGER NOT NULL,
    base     TEXT NOT NULL,
    tree     TEXT NOT NULL,
    made     TEXT NOT NULL
);
CREATE INDEX checkpoints_by_task ON checkpoints (task, number);

-- Their values are in the vault. An empty repo means every repository.
CREATE TABLE secrets (
    repo TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (repo, name)
);

CREATE TABLE rules (
    repo    TEXT NOT NULL,
    kind    TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (repo, kind, subject)
);

-- Each change to the grants and rules, with all of them as they were before it.
CREATE TABLE grant_history (
    number INTEGER PRIMARY KEY,
    at     TEXT NOT NULL,
    what   TEXT NOT NULL,
    before TEXT NOT NULL
);

CREATE TABLE audit (
    number INTEGER PRIMARY KEY,
    body   TEXT NOT NULL,
    task   TEXT AS (json_extract(body, '$.task')) STORED
);
CREATE INDEX audit_by_task ON audit (task, number);

CREATE INDEX tasks_by_predecessor ON tasks (json_extract(body, '$.after'));
