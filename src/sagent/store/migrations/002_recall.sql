-- Threads, spilled text, notes, the search index and the bill. `paged` is sagent.text.paged, as a JSON array.

-- Small things that there is only one of.
CREATE TABLE marks (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
-- Nothing counts as older than the rules that reclaim it.
INSERT INTO marks VALUES ('reclaiming since', json_quote(strftime('%Y-%m-%dT%H:%M:%S+00:00')));

CREATE TABLE threads (
    number INTEGER PRIMARY KEY,
    key    TEXT NOT NULL UNIQUE
);
ALTER TABLE messages ADD COLUMN thread TEXT AS (json_extract(body, '$.thread'));
CREATE INDEX messages_by_thread ON messages (thread, number);
CREATE INDEX tasks_by_request ON tasks (json_extract(body, '$.request'));

-- Command output, reports and diffs. Their text is in `pages`.
CREATE TABLE spills (
    number INTEGER PRIMARY KEY,
    key    TEXT UNIQUE,
    kind   TEXT NOT NULL,
    task   TEXT NOT NULL,
    title  TEXT NOT NULL,
    size   INTEGER NOT NULL,
    at     TEXT NOT NULL,
    cut    INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX spills_by_task ON spills (task);
CREATE INDEX long_outputs ON spills (number) WHERE kind = 'output' AND size > 12000 AND NOT cut;

CREATE TABLE notes (
    number INTEGER PRIMARY KEY,
    key    TEXT NOT NULL UNIQUE,
    body   TEXT NOT NULL,
    kind   TEXT AS (json_extract(body, '$.kind')) STORED,
    repo   TEXT AS (json_extract(body, '$.repo')) STORED,
    kept   INTEGER AS (json_extract(body, '$.text') != '') STORED
);
CREATE INDEX kept_notes ON notes (kind, repo) WHERE kept;

-- The text of everything that can be recalled. `owner` is the task, thread or set of notes that it belongs to.
CREATE TABLE pages (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id     TEXT NOT NULL,
    page   INTEGER NOT NULL,
    owner  TEXT NOT NULL,
    text   TEXT NOT NULL
);
CREATE INDEX pages_by_id ON pages (id, page);

-- Filled in the background, up to the mark `indexed`.
CREATE VIRTUAL TABLE words USING fts5(
    text, owner, content = '', columnsize = 0, tokenize = "porter unicode61 remove_diacritics 2 tokenchars '_'"
);

-- `repeated` is the part of the input that a cache could have served; `unpriced`, the tokens that `usd` leaves out.
CREATE TABLE usage (
    day      TEXT NOT NULL,
    role     TEXT NOT NULL,
    task     TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    model    TEXT NOT NULL,
    calls    INTEGER NOT NULL,
    input    INTEGER NOT NULL,
    cached   INTEGER NOT NULL,
    output   INTEGER NOT NULL,
    repeated INTEGER NOT NULL,
    unpriced INTEGER NOT NULL,
    usd      REAL NOT NULL,
    PRIMARY KEY (day, role, task, endpoint, model)
) WITHOUT ROWID;

-- What was stored before.

INSERT OR IGNORE INTO threads (key)
SELECT 'terminal ' || coalesce(json_extract(body, '$.origin.repo'), '') FROM messages WHERE json_extract(body, '$.sender') = 'owner' ORDER BY number;

UPDATE messages SET body = json_set(body, '$.thread', (
    SELECT 'th' || threads.number FROM threads WHERE threads.key = 'terminal ' || coalesce(json_extract(body, '$.origin.repo'), '')
)) WHERE json_extract(body, '$.sender') = 'owner';

UPDATE messages SET body = json_set(body, '$.thread', (
    SELECT asked.thread FROM messages AS asked WHERE asked.number = CAST(substr(messages.key, 8) AS INTEGER)
)) WHERE key LIKE 'reply:m%';

UPDATE tasks SET body = json_set(body, '$.threads', json_array((
    SELECT thread FROM messages WHERE number = CAST(substr(json_extract(tasks.body, '$.request'), 2) AS INTEGER)
))) WHERE json_extract(body, '$.request') IS NOT NULL;

CREATE TEMP TABLE earlier AS
SELECT 'output' AS kind, reply.transcript AS task, result.at, json_extract(result.body, '$.text') AS text,
       substr(CASE WHEN json_valid(json_extract(call.value, '$.arguments')) AND json_extract(call.value, '$.name') = 'bash'
              THEN coalesce(json_extract(json_extract(call.value, '$.arguments'), '$.command'), 'bash') ELSE 'a job' END, 1, 200) AS title
FROM entries AS reply, json_each(reply.body, '$.calls') AS call
JOIN entries AS result ON result.transcript = reply.transcript AND result.position = reply.position + call.key + 1
WHERE json_extract(call.value, '$.name') IN ('bash', 'job') AND reply.transcript != 'router'
UNION ALL
SELECT 'report', 't' || number, json_extract(body, '$.updated'),
       json_extract(body, '$.report.summary') || coalesce(char(10) || 'Findings: ' || json_extract(body, '$.report.findings'), ''),
       substr(json_extract(body, '$.report.summary'), 1, 200)
FROM tasks WHERE json_extract(body, '$.report') IS NOT NULL;

INSERT INTO spills (number, kind, task, title, size, at) SELECT rowid, kind, task, title, length(text), at FROM earlier;

UPDATE tasks SET body = json_set(body, '$.report.id', (
    SELECT 'r' || spills.number FROM spills WHERE kind = 'report' AND task = 't' || tasks.number
)) WHERE json_extract(body, '$.report') IS NOT NULL;

INSERT INTO pages (id, page, owner, text)
SELECT id, row_number() OVER (PARTITION BY id ORDER BY place, part), owner, piece
FROM (
    SELECT whole.id, owner, at, place, page.key AS part, page.value AS piece
    FROM (
        SELECT 'm' || number AS id, iif(key LIKE 'reply:m%', 'replies', thread) AS owner,
               json_extract(body, '$.at') AS at, 0 AS place, json_extract(body, '$.text') AS text FROM messages
        UNION ALL
        SELECT 'f' || number, coalesce(json_extract(body, '$.task'), 'feed'), json_extract(body, '$.at'), 0, json_extract(body, '$.text') FROM feed
        UNION ALL
        SELECT task, task, at, number, text FROM letters WHERE kind != 'news'
        UNION ALL
        SELECT substr(kind, 1, 1) || rowid, task, at, 0, text FROM earlier
    ) AS whole, json_each(paged(whole.text)) AS page
)
ORDER BY at, id, place, part;

DROP TABLE earlier;

-- Only a task's whole cost was kept, so it is shared out by tokens.
INSERT INTO usage
SELECT day, iif(transcript = 'router', 'router', 'worker'), iif(transcript = 'router', '', transcript), endpoint, model,
       calls, input, cached, output, 0, iif(rate IS NULL, input + output, 0), coalesce(rate * (input + output), 0)
FROM (
    SELECT substr(at, 1, 10) AS day, transcript, json_extract(body, '$.endpoint') AS endpoint, json_extract(body, '$.model') AS model,
           count(*) AS calls, sum(json_extract(body, '$.usage.input')) AS input, sum(json_extract(body, '$.usage.cached')) AS cached,
           sum(json_extract(body, '$.usage.output')) AS output,
           (SELECT json_extract(tasks.body, '$.usd') / json_extract(tasks.body, '$.tokens') FROM tasks
            WHERE number = CAST(substr(transcript, 2) AS INTEGER)) AS rate
    FROM entries WHERE json_extract(body, '$.kind') = 'reply' GROUP BY 1, 2, 3, 4
);
