"""What a colleague may do to a task, and when the owner is asked first."""

from dataclasses import replace

from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.records import Action, FeedItem, Message, Task
from sagent.store import Store
from sagent.worker.services import Services


def is_shared_with(store: Store, repo: str | None, member: str) -> bool:
    known = store.members.named(member)
    return bool(known and (known.is_owner or repo_scope(repo) in (repo_scope(each.repo) for each in known.origins)))


def require_shared(store: Store, task: Task, message: Message) -> None:
    """Their own tasks, and those that follow the thread in which they write."""
    if not (member := message.member):
        return
    is_theirs = task.member == member or task.id in store.subscriptions.of(message.thread)
    if not is_theirs or (message.place and not is_shared_with(store, task.repo, member)):
        raise SagentError(f"{task.id} is not shared with {member}.", "Ask in the thread that it follows, or its owner.")


def count_round(services: Services, before: Task, member: str | None) -> FeedItem | None:
    """For a task that a member or a failed check has just set going. Returns what it must wait on first."""
    store, settings, pull = services.store, services.settings_for(before), before.pull
    if pull and pull.is_open and not before.state.under_way:
        store.tasks.update(before.id, pull=(pull := replace(pull, rounds=pull.rounds + 1)))
    if member and before.is_the_owners:
        store.tasks.update(before.id, steered_by=member)
        has_ports = any(grant.port and grant.allowed for grant in store.grants.applying_to(repo_scope(before.repo)))
        private = {
            "your copied files": settings.copy,
            "your variables": settings.env,
            "your forwarded ports": has_ports,
            "no sandbox": settings.sandbox == "off" or before.unconfined,
            "your uncommitted edits": before.uncommitted,
        }
        if (has := [name for name, is_had in private.items() if is_had]) and member not in before.open_to:
            said = f"{member} has written to {before.id} ({before.title}), which has {', '.join(has)}."
            return _asking(before, f"{said}\nLet them steer it?", Action("steer", member))
    if pull and pull.is_open and pull.rounds > (most := services.settings.config.channels.rounds):
        said = f"{pull.url} has had {most} rounds of fixes (channels.rounds), and {before.id} is asked for another."
        return _asking(before, f"{said}\nLet it go on?", Action("rounds", pull.url))
    return None


def _asking(task: Task, text: str, action: Action) -> FeedItem:
    return FeedItem(kind="approval", text=text, task=task.id, repo=task.repo, action=action)
