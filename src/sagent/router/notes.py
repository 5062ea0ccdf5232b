"""How messages, tasks and the feed are put to the Router."""

import os
from collections.abc import Sequence
from datetime import datetime

from sagent.recall.stubs import stub_of
from sagent.records.feed import FeedItem
from sagent.records.messages import Message, Origin
from sagent.records.tasks import State, Task
from sagent.store import Store
from sagent.text import ago, fit, fitting, one_line

_MESSAGE_TOKENS = 2000
_LONGEST_SUMMARY = 300
MOST_TASKS = 30


def describe_message(store: Store, message: Message, window: int) -> str:
    text = fit(message.words, min(_MESSAGE_TOKENS, window // 3), f"recall {message.id}")
    text += "".join(f"\n(attached, for its task: {os.path.basename(file)})" for file in message.attachments)
    if not message.via:
        when = datetime.fromisoformat(message.at).strftime("%a %Y-%m-%d %H:%M")
        return f"[{message.id}, {when}, typed {_where_typed(store, message.origin)}]\n{text}"
    if message.returned:
        text += f"\n({message.returned})"
    # Indented, so that none of its lines can pass for the heading of another message.
    text = (f" {text}" if text.startswith("[") else text).replace("\n", "\n  ")
    return f"[{message.id}, {ago(message.at)} ago, from {_who_sent(store, message)}]\n{text}"


def _where_typed(store: Store, origin: Origin | None) -> str:
    if not (origin and origin.repo):
        return "outside any repository"
    name, folder = store.repos.name_of(origin.repo), os.path.relpath(origin.folder, origin.repo)
    return f"in {name}" if folder == "." else f"in {name}, folder {folder}"


def _who_sent(store: Store, message: Message) -> str:
    """Short, since hundreds may come at once."""
    who = message.via or ""
    if message.member:
        who = f"the member {who}"
    elif message.place:
        who = f"the person ({who})"
    if message.place:
        who += f", in {message.place} ({message.thread}),"
    if message.origin and message.origin.repo:
        who += f" in {store.repos.name_of(message.origin.repo)}"
    return who


def describe_neighbours(store: Store, message: Message, earlier: Sequence[Message], cleared: int) -> str:
    """What was said before a `/clear`, or a turn that failed, is only pointed to."""
    lines = [str(stub_of(store, before)) if int(before.id[1:]) > cleared else before.id for before in earlier]
    return "\n".join([f"[before {message.id} in its thread, {message.thread}]", *lines]) if lines else ""


def describe_tasks(store: Store, heading: str, tasks: Sequence[Task], tokens: int) -> str:
    return _section(heading, [_describe_task(store, task) for task in tasks], tokens)


def describe_feed(store: Store, tokens: int) -> str:
    """Results are left out: their tasks stand for them."""
    items = [item for item in store.feed.all_open() if item.kind != "result" and not _is_outside(store, item)]
    lines = [_describe_item(item) for item in reversed(items)]
    return _section("open feed items", lines, tokens)


def take_feed_notes(store: Store, tokens: int) -> str:
    """What schedules have put in the feed since this was last called."""
    items = store.feed.after(store.mark("feed told") or 0, 100)
    if items:
        store.set_mark("feed told", int(items[0].id[1:]))
    lines = [_describe_item(item) for item in items if item.schedule]
    return _section("what schedules have told the person", lines, tokens)


def take_passed_notes(store: Store, tokens: int) -> str:
    """The follow-ups that have gone straight to Workers since this was last called."""
    messages = [message for message in map(store.messages.get, store.mark("passed") or ()) if message.passed_to]
    if store.mark("passed"):
        store.set_mark("passed", None)
    lines = [f"{m.id} from {m.via} to {', '.join(m.passed_to)}: {one_line(m.text, 100)}" for m in messages]
    return _section("already passed to their tasks", lines, tokens)


def describe_watchers(store: Store, tokens: int) -> str:
    schedules = (
        f'schedule "{s.name}" ({s.timing.kind} {s.timing.value}{", paused" if s.paused else ""})'
        for s in store.schedules.all(20)
    )
    monitors = (f'monitor "{monitor.name}" ({monitor.mode})' for monitor in store.monitors.all(10))
    return ", ".join(fitting([*monitors, *schedules], tokens))


def _describe_item(item: FeedItem) -> str:
    """Anyone may have written what a check printed, so that is not put before the Router unasked."""
    said = f"from the schedule {item.schedule}" if item.schedule else one_line(item.text, _LONGEST_SUMMARY)
    return f"{item.id} {item.kind}: {said}"


def _is_outside(store: Store, item: FeedItem) -> bool:
    return bool(item.task and store.tasks.get(item.task).monitor)


def describe_repos(store: Store, tokens: int) -> str:
    return ", ".join(fitting((f"{name} ({path})" for name, path in store.repos.newest(20).items()), tokens))


def _section(heading: str, lines: Sequence[str], tokens: int) -> str:
    shown = fitting(lines, tokens)
    if left_out := lines[len(shown) :]:
        shown.append(f"(and more: {', '.join(line.split()[0] for line in left_out[:40])})")
    return "\n".join([f"[{heading}]", *shown]) if lines else ""


def _describe_task(store: Store, task: Task) -> str:
    if task.monitor:  # even its title may be in a stranger's words
        return f"{task.id}, {task.trusted_title}: {task.state}"
    line = f'{task.id} "{task.title}"'
    if task.repo:
        line += f" in {store.repos.name_of(task.repo)}"
    if task.member:
        line += f", for {task.member}"
    if task.is_in_review:
        line += ", in a pull request"
    if task.schedule:
        line += f", from the schedule {task.schedule}"
    line += f": {task.state}"
    if task.state is State.WAITING and (awaited := _awaited(store, task)):
        return f"{line}. {one_line(awaited, _LONGEST_SUMMARY)}"
    return f"{line}. {_outcome(task, task.summary)}" if task.summary and not task.state.under_way else line


def _awaited(store: Store, task: Task) -> str:
    if task.after and not task.has_begun:
        return f"It starts from {task.after}."
    return " ".join(f"{id}: {store.feed.get(id).text}" for id in store.feed.awaited_by(task.id))


def _outcome(task: Task, summary: str) -> str:
    """With the ids of what there is no room for."""
    findings, half = (task.report and task.report.findings) or "", _LONGEST_SUMMARY // 2
    said = one_line(f"{one_line(summary, half)} Findings: {findings}" if findings else summary, _LONGEST_SUMMARY)
    if task.report and len(summary) + len(findings) > half:
        said += f" ({task.report.id}, {len(task.report.summary) + len(findings):,} characters)"
    if task.changes.diff:
        said += f" ({task.changes.diff}, +{task.changes.added} -{task.changes.removed})"
    return said
