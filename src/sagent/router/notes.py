"""How messages and tasks are put to the Router."""

import os
from datetime import datetime

from sagent.records import Message, State, Task
from sagent.store import Store
from sagent.text import clip, one_line

_LONGEST_MESSAGE = 6000
_LONGEST_SUMMARY = 300
MOST_TASKS = 30


def describe_message(store: Store, message: Message) -> str:
    origin = message.origin
    place = "typed outside any repository"
    if origin and origin.repo:
        folder = os.path.relpath(origin.folder, origin.repo)
        place = f"typed in {store.repos.name_of(origin.repo)}" + ("" if folder == "." else f", folder {folder}")
    when = datetime.fromisoformat(message.at).strftime("%a %Y-%m-%d %H:%M")
    return f"[{message.id}, {when}, {place}]\n{clip(message.text, _LONGEST_MESSAGE)}"


def describe_tasks(store: Store, heading: str, tasks: list[Task]) -> str:
    return "\n".join([f"[{heading}]", *(_describe_task(store, task) for task in tasks)]) if tasks else ""


def describe_repos(store: Store) -> str:
    known = store.repos.newest(20)
    return f"[repositories] {', '.join(f'{name} ({path})' for name, path in known.items())}" if known else ""


def _describe_task(store: Store, task: Task) -> str:
    detail = task.summary if task.state not in (State.MERGED, State.DROPPED) and not task.state.under_way else ""
    if detail and task.report and task.report.findings:
        detail = f"{one_line(detail, _LONGEST_SUMMARY // 2)} Findings: {task.report.findings}"
    if task.state is State.WAITING:
        detail = " ".join(f"{id}: {store.feed.get(id).text}" for id in store.feed.awaited_by(task.id))
    repo = f" in {store.repos.name_of(task.repo)}" if task.repo else ""
    return f'{task.id} "{task.title}"{repo}: {task.state}' + (
        f". {one_line(detail, _LONGEST_SUMMARY)}" if detail else ""
    )
