"""What one key can do to a task or a feed item. Cards, the dashboard and the palette all offer these."""

from dataclasses import dataclass, field
from functools import partial

from sagent.plain.lines import ACTIONS, UNDER_WAY
from sagent.protocol import Json


@dataclass(frozen=True)
class Move:
    key: str
    label: str
    id: str
    method: str = ""  # none: the screens do it themselves
    params: Json = field(default_factory=dict)
    takes_text: bool = False


def moves_for(task: Json | None, item: Json | None) -> list[Move]:
    return [*(_answers(item, task) if item else ()), *(_on_task(task, item) if task else ())]


def is_in_review(task: Json) -> bool:
    return bool(task["pull"] and task["pull"]["state"] == "open")


def _answers(item: Json, task: Json | None) -> list[Move]:
    id = item["id"]
    if item["kind"] == "schedule":
        label = "resume" if item["paused"] else "pause"
        return [Move("r", "run now", item["name"], "schedule.run"), Move("s", label, item["name"], f"schedule.{label}")]
    if item["kind"] == "monitor":
        modes = (("A", "auto"), ("o", "observe"), ("s", "off"))
        return [
            Move(key, mode, item["name"], "monitor.mode", {"mode": mode}) for key, mode in modes if mode != item["mode"]
        ]
    yes, no = partial(Move, "y", id=id, method="feed.approve"), partial(Move, "n", id=id, method="feed.deny")
    always = Move("A", "always", id, "feed.approve", {"always": True})
    if action := item["action"]:
        approving, denying = ACTIONS[action["kind"]]
        possible = [(True, yes(approving)), (action["rules"], always), (denying, no(denying))]
        return [move for applies, move in possible if applies]
    if item["proposal"]:
        return [yes("run it"), no("refuse")]
    if item["cap"]:
        return [yes("raise it"), no("stop there")]
    if item["kind"] == "approval":
        return [yes("allow here"), always, no("refuse")]
    if item["kind"] == "question":
        return [Move("t", "answer", id, "feed.answer", takes_text=True), yes("yes"), no("no")]
    # A result with changes is merged or dropped, never waved away.
    has_changes = item["kind"] == "result" and (task is None or task["commit"])
    return [] if has_changes else [yes("dismiss")]


def _on_task(task: Json, item: Json | None) -> list[Move]:
    id, state = task["id"], task["state"]
    unfinished, asking = state in ("unproven", "failed", "stopped"), item and item["kind"] == "question"
    has_worktree_here = task["worktree"] and not task["machine"]
    is_offered = state == "ready" and not is_in_review(task)
    possible = [
        (is_offered or state == "unproven", Move("m", "merge", id, "tasks.merge", {"commit": task["commit"]})),
        (state == "ready" and task["has_forge"] and (is_offered or item), Move("R", "pull request", id, "tasks.pr")),
        (task["commit"], Move("d", "diff", id)),
        (state != "dropped" and not asking, Move("t", "tell", id, "tasks.tell", takes_text=True)),
        (unfinished, Move("r", "resume", id, "tasks.resume")),
        (
            unfinished and task["commit"],
            Move("M", "merge anyway", id, "tasks.merge", {"commit": task["commit"], "anyway": True}),
        ),
        (state in UNDER_WAY, Move("s", "stop", id, "tasks.stop")),
        (state not in ("merged", "dropped", "done"), Move("X", "drop", id, "tasks.drop")),
        (task["files"] or has_worktree_here, Move("e", "editor", id)),
        (task["summary"], Move("c", "copy", id)),
        (True, Move("p", "replay", id)),
        (state == "merged" or (task["branch"] and state != "dropped"), Move("u", "undo", id)),
        (has_worktree_here and state not in ("merged", "dropped", "done"), Move("T", "take", id)),
    ]
    return [move for applies, move in possible if applies]
