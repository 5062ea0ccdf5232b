"""Tasks that wait on feed items."""

from collections.abc import Iterable

from sagent.people.announcing import announce_wait
from sagent.records.feed import FeedItem
from sagent.records.messages import Message
from sagent.records.tasks import State, Task
from sagent.store import Store


class Parked(Exception):
    """The task gives up its slot and its sandbox until what it waits on is answered."""


def wait_on(store: Store, task: str, key: str, item: FeedItem) -> FeedItem:
    with store.transaction():
        item = store.feed.open(key, item)
        for message in asked_from_afar(store, store.tasks.get(task)):
            if message.sender == "owner" and item.id not in store.feed.awaited_by(task) and item.kind != "notice":
                store.messages.send_back(message, f"{task} waits on {item.id}: {item.text}")
        announce_wait(store, store.tasks.get(task), item)
        store.feed.add_wait(task, item.id)
        if store.tasks.get(task).state is not State.WAITING:
            store.tasks.update(task, state=State.WAITING)
        return item


def asked_from_afar(store: Store, task: Task) -> list[Message]:
    """For each device that asked for a task or steered it, its message."""
    messages = (store.messages.get(id) for id in (task.request, task.told_by) if id)
    return list({message.remote.device: message for message in messages if message.remote}.values())


def wake(store: Store, tasks: Iterable[str]) -> None:
    """Queue those that wait on nothing more."""
    for task in tasks:
        store.touch(task)
        if store.tasks.get(task).state is State.WAITING and not store.feed.awaited_by(task):
            store.tasks.update(task, state=State.QUEUED)


def stop_waiting(store: Store, task: str, answer: str = "withdrawn", questions_only: bool = False) -> None:
    """What only this task asked for leaves the feed. Only handing it back ends a take-over."""
    store.touch(task)
    for id in store.feed.stop_waiting(task):
        item = store.feed.get(id)
        if (item.action and item.action.kind == "hand back") or (questions_only and item.kind != "question"):
            store.feed.add_wait(task, id)
        elif item.kind != "notice" and not store.feed.waiters(id):
            store.feed.close(id, answer if item.kind == "question" else "withdrawn")


def withdraw_result(store: Store, task: str, answer: str = "withdrawn") -> None:
    store.feed.close_key(f"result:{task}", answer)
