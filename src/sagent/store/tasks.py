"""Tasks, which are also the Workers' queue."""

from collections.abc import Sequence
from typing import Any

from sagent.records.tasks import State, Task
from sagent.records.times import now
from sagent.store.table import Table
from sagent.text import storable

_ENDED = "('merged', 'dropped', 'done')"
_ELSEWHERE = f"site NOT IN ('', 'here') AND state NOT IN {_ENDED}"
_RUNNABLE = "phase IS NOT NULL AND state != 'waiting'"


class Tasks(Table[Task]):
    name, letter, noun, hint = "tasks", "t", "task", "`sagent tasks` lists them."

    def add(self, key: str, task: Task) -> Task:
        with self._db.transaction():
            task = self._insert(key, task)
            self._announce(task, "begun" if task.schedule or task.monitor else "created")  # only that is in the chat
            return task

    def update(self, id: str, **changes: Any) -> Task:
        with self._db.transaction():
            if "state" in changes:
                assert self.get(id).state.may_become(changes["state"]), f"{id} cannot become {changes['state']}"
            task = self._update(id, updated=now(), **changes)
            if "state" in changes:
                self._announce(task, task.state)
            elif "phase" in changes:
                self._db.emit("task", task.id, task.phase or "settled")
            return task

    def state_of(self, id: str) -> str:
        return str(self._db.value("SELECT state FROM tasks WHERE number = ?", int(id[1:])))

    def note(self, id: str, *notes: str) -> None:
        known = self.get(id).notes
        if new := [note for note in map(storable, notes) if note not in known]:
            self.update(id, notes=(*known, *new))

    def after(self, number: int, limit: int) -> list[Task]:
        return self._select("number > ? ORDER BY number LIMIT ?", number, limit)

    def in_state(self, *states: State, limit: int = -1) -> list[Task]:
        """The newest tasks in these states, oldest first."""
        marks = ", ".join("?" * len(states))
        return self._select(f"state IN ({marks}) ORDER BY number DESC LIMIT ?", *states, limit)[::-1]

    def resting_in_worktrees(self) -> list[Task]:
        """Those that await a person and hold a worktree, of which their branch has a copy."""
        resting = ", ".join(f"'{state}'" for state in State if state.is_open and not state.under_way)
        holds = "json_extract(body, '$.worktree') IS NOT NULL AND json_extract(body, '$.branch') IS NOT NULL"
        return self._select(f"state IN ({resting}) AND phase IS NULL AND {holds}")

    def runnable(self, needs_slot: bool, limit: int = -1, sites: Sequence[str] = ()) -> dict[str, bool]:
        """In their order, and whether each yields to requested work. With `sites`, only those for one of them."""
        where = f"AND site IN ({', '.join('?' * len(sites))})" if sites else ""
        sql = f"SELECT number, yields FROM tasks WHERE {_RUNNABLE} AND needs_slot = ? {where} ORDER BY yields, number"
        return {
            f"t{number}": bool(yields) for number, yields in self._db.rows(f"{sql} LIMIT ?", needs_slot, *sites, limit)
        }

    def elsewhere(self) -> list[Task]:
        """The open ones that are bound to a machine or a label."""
        return sorted(self._select(_ELSEWHERE), key=lambda task: int(task.id[1:]))

    def queued_elsewhere(self) -> dict[tuple[str, str | None], list[str]]:
        """By site and repository."""
        sql = "SELECT site, json_extract(body, '$.origin.repo'), group_concat('t' || number) FROM tasks"
        rows = self._db.rows(f"{sql} INDEXED BY tasks_elsewhere WHERE {_ELSEWHERE} AND state = 'queued' GROUP BY 1, 2")
        return {(site, repo): ids.split(",") for site, repo, ids in rows}

    def asked_for_by(self, message: str) -> list[Task]:
        return self._select("json_extract(body, '$.request') = ? ORDER BY number", message)

    def has_attachment(self, file: str) -> bool:
        sql = "SELECT 1 FROM tasks, json_each(body, '$.attachments') WHERE value = ? LIMIT 1"
        return bool(self._db.rows(sql, file))

    def coming_after(self, id: str) -> list[Task]:
        return self._select("json_extract(body, '$.after') = ?", id)

    def with_open_pull(self) -> list[Task]:
        """And those whose pull request is closed, but could be opened again."""
        pull = "json_extract(body, '$.pull.state')"
        return self._select(
            f"{pull} IN ('opening', 'open', 'closed') AND ({pull} != 'closed' OR state NOT IN {_ENDED})"
        )

    def newest(self, limit: int) -> list[Task]:
        return self._select("true ORDER BY number DESC LIMIT ?", limit)

    def count_by_state(self) -> dict[str, int]:
        return dict(self._db.rows("SELECT state, count(*) FROM tasks GROUP BY state"))

    def take_unseen(self, limit: int) -> list[Task]:
        """The newest tasks whose state changed since this was last called."""
        tasks = self._select("number IN (SELECT task FROM unseen_tasks ORDER BY task DESC LIMIT ?)", limit)
        self._db.rows("DELETE FROM unseen_tasks WHERE true")
        return tasks

    def _announce(self, task: Task, change: str) -> None:
        if not task.is_on_trial:
            self._db.rows("INSERT OR IGNORE INTO unseen_tasks VALUES (?)", int(task.id[1:]))
        self._db.emit("task", task.id, change)
