"""What a colleague may do to a task, and when the owner is asked first."""

import textwrap
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.people import tiers
from sagent.records.feed import Action, FeedItem
from sagent.records.grants import Rule
from sagent.records.messages import Message
from sagent.records.tasks import Task
from sagent.services import Services
from sagent.store import Store
from sagent.text import clip, listed
from sagent.worker.working import skills

_SHOWN = 2000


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


def leave_to_steer(services: Services, task: Task, member: str, words: str, key: str) -> FeedItem | None:
    """What the owner is asked before a member's words reach a task that has something of the owner's own."""
    is_let = member in task.open_to or Rule(repo_scope(task.repo), "steer", member) in services.store.grants.rules()
    if is_let or not (private := _private_things(services, task)):
        return None
    said = textwrap.indent(clip(words, _SHOWN), "    ")
    text = f"Let {member} steer {task.id} ({task.title}), which has {private}? They wrote:\n{said}"
    return tiers.asking(task, text, Action("steer", member, key, (member,), words))


def leave_to_start(services: Services, task: Task, members: Collection[str]) -> FeedItem | None:
    """The Router has acted for the owner with members' words before it, so it may have been those that it followed."""
    if not members:
        return None
    is_unshared = task.is_shared and not all(is_shared_with(services.store, task.repo, each) for each in members)
    private = (
        _private_things(services, task)
        or _used_unasked(services.store, task)
        or ("another repository" if is_unshared else "")
    )
    if not private:
        return None
    text = f"{task.id} ({task.title}) was set going in your name while {listed(sorted(members))} wrote too."
    return tiers.asking(task, f"{text}\nIt has {private}. Is it what you asked for?", Action("start", task.title))


def _used_unasked(store: Store, task: Task) -> str:
    scope = repo_scope(task.repo)
    used = {
        "your secrets": store.secrets.applying_to(scope),
        "your tools": any(tiers.safe_tools(store, server, scope) for server in store.servers.applying_to(scope)),
        "your skills": any(skills.files_under(Path(task.origin.shell["HOME"]))),
    }
    return ", ".join(name for name, is_had in used.items() if is_had and task.is_the_owners)


def _private_things(services: Services, task: Task) -> str:
    settings, grants = services.settings_for(task), services.store.grants.applying_to(repo_scope(task.repo))
    private = {
        "your copied files": settings.copy,
        "your variables": settings.env,
        "your forwarded ports": any(grant.port and grant.allowed for grant in grants),
        "no sandbox": settings.sandbox == "off" or task.unconfined,
        "your uncommitted edits": task.uncommitted,
        "your agent's login": task.agent,
    }
    return ", ".join(name for name, is_had in private.items() if is_had and task.is_the_owners)


def count_round(services: Services, before: Task) -> FeedItem | None:
    """For a task that a member or a failed check has just set going. Returns what it must wait on first."""
    if not (pull := before.pull) or not pull.is_open or before.state.under_way:
        return None
    now = services.store.tasks.get(before.id).pull or pull
    services.store.tasks.update(before.id, pull=replace(now, rounds=pull.rounds + 1))
    if pull.rounds < (most := services.settings.config.channels.rounds):
        return None
    said = f"{pull.url} has had {most} rounds of fixes (channels.rounds), and {before.id} is asked for another."
    return tiers.asking(before, f"{said}\nLet it go on?", Action("rounds", pull.url))
