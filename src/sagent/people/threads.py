"""Tasks that follow threads: subscribing, and the way back to the Router for what is not theirs."""

from sagent.errors import SagentError
from sagent.records.messages import Message
from sagent.records.tasks import Task
from sagent.store import Store


def subscribe(store: Store, task: Task, thread: str) -> None:
    """Two tasks on one thread get each other's follow-ups, so each is told of the other."""
    if thread not in task.threads:
        store.tasks.update(task.id, threads=(*task.threads, thread))
    if store.subscriptions.add(thread, task.id):
        for other in map(store.tasks.get, store.subscriptions.of(thread)):
            for told, of in ((task, other), (other, task)) if other.id != task.id and other.state.is_open else ():
                store.letters.post(
                    told.id, "news", f"{of.id} ({of.title}) follows your thread too. Leave its work to it."
                )


def note_steering(store: Store, task: Task, message: Message) -> None:
    """Its result goes there too; but a task of the owner's own is not made public by being named in public."""
    if (message.remote or message.place) and (message.is_private or task.is_shared or task.member):
        task = store.tasks.update(task.id, told_by=message.id)
        if message.place and not message.place.is_direct:
            subscribe(store, task, message.thread)


def delay_of(store: Store, task: str, key: str) -> str:
    return " Its owner is asked first." if store.feed.find(f"steer:{task}:{key}") else ""


def letter_key(message: str, task: str) -> str:
    return f"passed {message} {task}"


def hand_back(store: Store, task: Task, id: str, reason: str) -> None:
    message = store.messages.get(id)
    if task.id not in message.passed_to:
        raise SagentError(
            f"{message.id} did not come straight to you, or has been handed back.", "Act on it, or report."
        )
    _take_back(store, task, message, f"{task.id} handed it back: {reason}")


def return_unread(store: Store, task: Task) -> None:
    """Of a task that will not read on."""
    for key in store.letters.unread_keys(task.id, "passed "):
        _take_back(store, task, store.messages.get(key.split()[1]), f"{task.id} ended without reading it")


def _take_back(store: Store, task: Task, message: Message, why: str) -> None:
    store.letters.remove(letter_key(message.id, task.id))
    others = tuple(other for other in message.passed_to if other != task.id)
    store.messages.mark(message.id, passed_to=others)
    if not others:
        store.messages.mark(message.id, status="pending", returned=why, by_code=False)
        store.emit("task", task.id, "returned")
