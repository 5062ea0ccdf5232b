"""The owner's answers to the feed, and their grants."""

from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.records import FeedItem, Grant
from sagent.store import Store
from sagent.worker.waiting import wake


def decide_host(store: Store, grant: Grant) -> None:
    """Keep a grant, and answer every open question that it settles."""
    verdict = "allowed" if grant.allowed else "refused"
    advice = "Run again whatever failed for want of it." if grant.allowed else "Do without it, or report blocked."
    with store.transaction():
        store.grants.put(grant)
        for item in store.feed.all_open(f"host:{grant.host} "):
            if grant.repo in (None, repo_scope(item.repo)):
                tasks = store.feed.close(item.id, verdict)
                for task in tasks:
                    if store.transcript(task).length():
                        store.letters.post(task, "news", f"The person has {verdict} {grant.host}. {advice}")
                wake(store, tasks)


def open_item(store: Store, id: str) -> FeedItem:
    item = store.feed.get(id)
    if item.answer is not None:
        raise SagentError(f"{item.id} is no longer open: it was {item.answer}.", "`sagent feed` lists what is.")
    return item


def dismiss(store: Store, item: FeedItem) -> None:
    with store.transaction():
        wake(store, store.feed.close(item.id, "dismissed"))
