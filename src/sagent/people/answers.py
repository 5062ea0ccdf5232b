"""The owner's answers to the feed, and their grants."""

from dataclasses import replace

from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.people import tiers
from sagent.people.waiting import wake
from sagent.records.feed import FeedItem
from sagent.records.grants import Grant, Rule
from sagent.records.tasks import Spent
from sagent.store import Store

GOING_ON = "{} Your change will be merged without that one, so do not rely on it, even if your worktree holds it."
_APPROVED = {
    "send": "The person has approved `{}`. If it was refused for want of that, send exactly the same again.",
    "call": "The person has approved `{}`. If it was refused for want of that, make exactly the same call again.",
    "retry": "An earlier try at this task was {} Any files are back as they were before that. Take another way.",
    "go on": GOING_ON,
}
_REFUSED = dict.fromkeys(("send", "outside", "call"), "The person has refused `{}`. Do without it, or report blocked.")


def decide_host(store: Store, grant: Grant, by: str) -> None:
    """Keep a grant, and answer every open question that it settles."""
    verdict = "allowed" if grant.allowed else "refused"
    advice = "Run again whatever failed for want of it." if grant.allowed else "Do without it, or report blocked."
    with store.transaction():
        store.grants.put(grant)
        asking = next((item.task for item in store.feed.all_open(f"host:{grant.host} ") if item.task), None)
        tiers.record(store, "host", str(grant), by, store.tasks.get(asking) if asking else None, verdict)
        for item in store.feed.all_open(f"host:{grant.host} "):
            if grant.repo in (None, repo_scope(item.repo)):
                tasks = store.feed.close(item.id, verdict)
                for task in tasks:
                    if store.transcript(task).length():
                        store.letters.post(task, "news", f"The person has {verdict} {grant.host}. {advice}")
                wake(store, tasks)


def decide_action(store: Store, item: FeedItem, is_approved: bool, by: str, always: bool = False) -> None:
    """Of an outside command, a request with a secret, the Watchdog's offer, or a hold."""
    assert item.task and item.action
    task, action, verdict = store.tasks.get(item.task), item.action, "allowed" if is_approved else "refused"
    if is_approved and action.kind in ("outside", "send", "call"):  # a rule may have been added since it was asked
        tiers.require_possible(store, task, action.subject)
    if always and not action.rules:
        raise SagentError(f"{item.id} can be approved only this once.", "Leave out --always.")
    with store.transaction():
        tiers.record(store, action.kind, action.subject, by, task, verdict, action.key)
        waiting = store.feed.close(item.id, verdict)
        for subject in action.rules if always else ():
            assert action.kind in ("send", "steer", "call")
            store.grants.put(Rule(repo_scope(task.repo), action.kind, subject))
        if is_approved and action.kind == "agent":
            store.grants.put(Rule(None, "agent", action.subject))
        if letter := (_APPROVED if is_approved else _REFUSED).get(action.kind):
            store.letters.post(task.id, "news", letter.format(action.subject))
        if is_approved and action.kind == "outside":
            store.tasks.update(task.id, approved=action.subject)
        if is_approved and action.kind == "retry":
            store.tasks.update(task.id, starts_afresh=True, is_nudged=False, spent=Spent())
        if action.kind == "let in" and task.pull:
            pull = replace(task.pull, accepted=action.subject) if is_approved else replace(task.pull, state="left")
            store.tasks.update(task.id, pull=pull)
        if is_approved and action.kind == "rounds" and task.pull:
            store.tasks.update(task.id, pull=replace(task.pull, rounds=0), spent=Spent())
        wake(store, waiting)


def open_item(store: Store, id: str) -> FeedItem:
    item = store.feed.get(id)
    if item.answer is not None:
        raise SagentError(f"{item.id} is no longer open: it was {item.answer}.", "`sagent feed` lists what is.")
    return item


def dismiss(store: Store, item: FeedItem) -> None:
    with store.transaction():
        wake(store, store.feed.close(item.id, "dismissed"))
