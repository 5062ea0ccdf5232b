"""Records as clients, and so `--json`, see them."""

from pydantic import TypeAdapter

from sagent.people.results import describe_result
from sagent.protocol import Json
from sagent.records.feed import Event, FeedItem
from sagent.records.messages import Message
from sagent.records.tasks import State, Task
from sagent.services import Services
from sagent.store import Store
from sagent.worker.directing.placing import machine_awaited_by

_FEED_ITEM = TypeAdapter(FeedItem)


def task_view(services: Services, task: Task, whole: bool = True) -> Json:
    """Lists leave out the long parts: the checks' output, and the result in words."""
    store = services.store
    name = store.repos.name_of(task.repo) if task.repo else None
    checks = [
        {"command": c.command, "exit_code": c.exit_code, "commit": c.commit, "chosen_by": c.chosen_by}
        | ({"output": c.output} if whole else {})
        for c in (*task.checks, *filter(None, [task.base_check]))
    ]
    base_check = checks.pop() if task.base_check else None
    changes = task.changes
    view = {
        "id": task.id,
        "title": task.title,
        "state": task.state,
        "repo": task.repo,
        "repo_name": name,
        "base": task.base,
        "base_commit": task.base_commit,
        "branch": task.branch,
        "worktree": task.worktree,
        "commit": task.commit,
        "summary": task.summary,
        "changes": {"files": changes.files, "added": changes.added, "removed": changes.removed},
        "tests_changed": bool(changes.tests),
        "test_changes": changes.tests,
        "check": next((check for check in checks if check["exit_code"]), checks[0] if checks else None),
        "checks": checks,
        "base_check": base_check,
        "read_only": task.read_only,
        "uncommitted": task.uncommitted,
        "dirty": task.dirty,
        "sandbox": "off" if task.unconfined else "on",
        "follows": task.follows,
        "member": task.member,
        "pull": {"url": task.pull.url, "number": task.pull.number, "state": task.pull.state}
        if task.pull and task.pull.url
        else None,
        "has_forge": task.state is State.READY and store.channels.forge_for(task.repo) is not None,
        "schedule": task.schedule,
        "monitor": task.monitor,
        "repro": task.reproduced
        and {"command": task.reproduced.command, "exit_code_on_base": task.reproduced.exit_code},
        "after": task.after,
        "conflicts": task.clashes if task.state.is_open else {},
        "review": task.review and {"problems": task.review.problems, "failure": task.review.failure or None},
        "related": task.related,
        "model": task.model or None,
        "on": task.on or None,
        "machine": task.machine or None,
        "awaits_machine": machine_awaited_by(services, task),
        "agent": task.agent or None,
        "report": task.report.id if task.report else None,
        "diff": changes.diff or None,
        "files": task.files,
        "notes": task.notes,
        "doing": services.doing.get(task.id) if task.state is State.WORKING else None,
        "waits": store.feed.awaited_by(task.id) if task.state is State.WAITING else [],
        "tokens": task.tokens,
        "usd": task.usd,
        "created": task.created,
        "updated": task.updated,
    }
    if whole:
        waits = [feed_view(store, store.feed.get(id)) for id in store.feed.awaited_by(task.id)]
        view |= {"text": describe_result(task, name), "waiting_on": waits}
    return view


def feed_view(store: Store, item: FeedItem) -> Json:
    return {**_FEED_ITEM.dump_python(item), "task_state": store.tasks.state_of(item.task) if item.task else None}


def message_view(message: Message) -> Json:
    place = {"repo": message.origin.repo, "folder": message.origin.folder} if message.origin else {}
    return {
        "id": message.id,
        "sender": message.sender,
        "text": message.text,
        "at": message.at,
        "thread": message.thread,
        "via": message.via,
        "failed": message.failed,
    } | place


def event_view(services: Services, event: Event) -> Json:
    """With its record as it is now, so that a client needs no second call."""
    store = services.store
    if event.kind == "task":
        record = task_view(services, store.tasks.get(event.subject), whole=False)
    elif event.kind == "feed":
        record = feed_view(store, store.feed.get(event.subject))
    else:
        record = message_view(store.messages.get(event.subject))
    return {"kind": event.kind, "number": event.number, "change": event.change, "record": record}
