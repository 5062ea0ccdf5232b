-- Other machines. How each is reached is in the vault.
CREATE TABLE machines (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- Where a task must run: a machine, a label or "here". Empty if anywhere will do.
ALTER TABLE tasks ADD COLUMN site TEXT AS (
    CASE WHEN json_extract(body, '$.worktree') IS NULL AND state != 'working' THEN coalesce(json_extract(body, '$.on'), '')
    ELSE coalesce(nullif(json_extract(body, '$.machine'), ''), 'here') END
);
CREATE INDEX tasks_elsewhere ON tasks (site) WHERE site NOT IN ('', 'here') AND state NOT IN ('merged', 'dropped', 'done');
