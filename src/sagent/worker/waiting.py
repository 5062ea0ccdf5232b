"""Tasks that wait on feed items."""

from collections.abc import Iterable

from sagent.records import FeedItem, State
from sagent.store import Store


class Parked(Exception):
    """The task gives up its slot and its sandbox until what it waits on is answered."""


def wait_on(store: Store, task: str, key: str, item: FeedItem) -> FeedItem:
    with store.transaction():
        item = store.feed.open(key, item)
        store.feed.add_wait(task, item.id)
        if store.tasks.get(task).state is not State.WAITING:
            store.tasks.update(task, state=State.WAITING)
        return item


def wake(store: Store, tasks: Iterable[str]) -> None:
    """Queue those that wait on nothing more."""
    for task in tasks:
        store.touch(task)
        if store.tasks.get(task).state is State.WAITING and not store.feed.awaited_by(task):
            store.tasks.update(task, state=State.QUEUED)


def stop_waiting(store: Store, task: str, answer: str = "withdrawn") -> None:
    """What only this task asked for leaves the feed."""
    store.touch(task)
    for id in store.feed.stop_waiting(task):
        if store.feed.get(id).kind != "notice" and not store.feed.waiters(id):
            store.feed.close(id, answer if store.feed.get(id).kind == "question" else "withdrawn")


def withdraw_result(store: Store, task: str, answer: str = "withdrawn") -> None:
    if item := store.feed.find(f"result:{task}"):
        store.feed.close(item.id, answer)
