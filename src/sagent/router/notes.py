"""How messages, tasks and the feed are put to the Router."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime

from sagent.recall.stubs import stub_of
from sagent.records import FeedItem, Message, State, Task
from sagent.store import Store
from sagent.text import ago, fit, fitting, one_line

_MESSAGE_TOKENS = 2000
_LONGEST_SUMMARY = 300
MOST_TASKS = 30


def describe_message(store: Store, message: Message, window: int) -> str:
    origin = message.origin
    place = "typed outside any repository"
    if origin and origin.repo:
        folder = os.path.relpath(origin.folder, origin.repo)
        place = f"typed in {store.repos.name_of(origin.repo)}" + ("" if folder == "." else f", folder {folder}")
    when = datetime.fromisoformat(message.at).strftime("%a %Y-%m-%d %H:%M")
    text = fit(message.words, min(_MESSAGE_TOKENS, window // 3), f"recall {message.id}")
    text += "".join(f"\n(attached, for its task: {os.path.basename(file)})" for file in message.attachments)
    if message.via:  # short, since hundreds may come at once
        who = (
            f"the member {message.via}"
            if message.member
            else f"the person ({message.via})"
            if message.place
            else message.via
        )
        who += f", in {message.place} ({message.thread})," if message.place else ""
        text += f"\n({message.returned})" * bool(message.returned)
        repo = f" in {store.repos.name_of(origin.repo)}" if origin and origin.repo else ""
        text = text.replace("\n", "\n  ")  # so that none of its lines can pass for the heading of another message
        return f"[{message.id}, {ago(message.at)} ago, from {who}{repo}]\n{' ' * text.startswith('[')}{text}"
    return f"[{message.id}, {when}, {place}]\n{text}"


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
        f'schedule "{s.name}" ({s.timing.kind} {s.timing.value}{", paused" * s.paused})'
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
    rest: Iterable[str] = [f"(and more: {', '.join(line.split()[0] for line in lines[len(shown) :][:40])})"]
    return "\n".join([f"[{heading}]", *shown, *(rest if len(shown) < len(lines) else ())]) if lines else ""


def _describe_task(store: Store, task: Task) -> str:
    if task.monitor:  # even its title may be in a stranger's words
        return f"{task.id}, {task.trusted_title}: {task.state}"
    detail, ids = "" if task.state.under_way else task.summary or "", []
    if detail and task.report:
        if task.report.findings:
            detail = f"{one_line(detail, _LONGEST_SUMMARY // 2)} Findings: {task.report.findings}"
        if len(task.summary or "") + len(task.report.findings or "") > _LONGEST_SUMMARY // 2:
            ids.append(f"{task.report.id}, {len(task.report.summary) + len(task.report.findings or ''):,} characters")
    if detail and task.changes.diff:
        ids.append(f"{task.changes.diff}, +{task.changes.added} -{task.changes.removed}")
    if task.state is State.WAITING and task.after and not task.has_begun:
        detail = f"It starts from {task.after}."
    elif task.state is State.WAITING:
        detail = " ".join(f"{id}: {store.feed.get(id).text}" for id in store.feed.awaited_by(task.id))
    repo = f" in {store.repos.name_of(task.repo)}" if task.repo else ""
    repo += f", for {task.member}" * bool(task.member) + ", in a pull request" * task.is_in_review
    repo += f", from the schedule {task.schedule}" * bool(task.schedule)
    said = f". {one_line(detail, _LONGEST_SUMMARY)}" if detail else ""
    return f'{task.id} "{task.title}"{repo}: {task.state}{said}' + "".join(f" ({id})" for id in ids)
