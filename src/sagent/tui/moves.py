"""What one key can do to a task or a feed item. Cards, the dashboard and the palette all offer these."""

from dataclasses import dataclass, field

from sagent.plain.choices import choices
from sagent.plain.lines import UNDER_WAY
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
    answers = [Move("t", "answer", id, "feed.answer", takes_text=True)] if item["kind"] == "question" else []
    for verb, label, always in choices(item):
        key = "A" if always else "y" if verb == "approve" else "n"
        answers.append(Move(key, label, id, f"feed.{verb}", {"always": True} if always else {}))
    is_empty = item["kind"] == "result" and task and not task["commit"]
    return answers or ([Move("y", "dismiss", id, "feed.approve")] if is_empty else [])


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
