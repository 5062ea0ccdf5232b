"""What code does with a message, with no model: the few things that can be said in a fixed form."""

import re
from collections.abc import Callable

from sagent.errors import SagentError, StorageError, explained
from sagent.people import threads
from sagent.protocol import Json, check_size
from sagent.records.messages import Message
from sagent.records.tasks import Task
from sagent.store import Store
from sagent.worker.directing.control import Control
from sagent.worker.directing.members import require_shared

STOP = re.compile(r"\s*/?stop\s+(t[0-9]{1,15})[.!]?\s*", re.IGNORECASE)
TELL = re.compile(r"\s*(?:@|/tell\s+)(t[0-9]{1,15})[:,]?\s+(\S.*)", re.IGNORECASE | re.DOTALL)
_COMMANDS = {
    r"feed": "feed.every",
    r"(?:approve|yes) (?P<id>f\d+)": "feed.approve",
    r"(?:deny|no) (?P<id>f\d+)": "feed.deny",
    r"answer (?P<id>f\d+):? (?P<text>.+)": "feed.answer",
}

Direct = Callable[[Message], str]  # does it, and says what came of it


def command_in(text: str) -> tuple[str, Json] | None:
    """The method and its parameters, for what the owner types in a direct message."""
    for form, method in _COMMANDS.items():
        if found := re.fullmatch(
            "[`/]?" + form.replace(" ", r"\s+") + "[`.]?", text.strip(), re.IGNORECASE | re.DOTALL
        ):
            return method, found.groupdict()
    return None


def task_named(store: Store, message: Message, id: str) -> Task:
    require_shared(store, task := store.tasks.get(id), message)
    return task


async def prepare(store: Store, control: Control, message: Message, text: str, key: str) -> Direct | None:
    """None if it is for a model to read."""
    try:
        return await _prepare(store, control, message, text, key)
    except StorageError:
        raise
    except Exception as error:  # noqa: BLE001
        failure = explained(error)

    def refuse(_: Message) -> str:
        raise failure

    return refuse


def carry_out(store: Store, message: Message, direct: Direct) -> None:
    try:
        with store.transaction():
            said, failed = direct(message), False
    except StorageError:
        raise
    except SagentError as error:
        said, failed = f"{error.cause}\n{error.fix}", True
    reply = store.messages.reply(f"reply:{message.id}", message, said, failed)
    store.messages.mark(message.id, status="answered", reply=reply.id, by_code=True)


async def _prepare(store: Store, control: Control, message: Message, text: str, key: str) -> Direct | None:
    check_size(text)
    if not message.text.strip():
        raise SagentError("The message is empty.", "Say what you would like.")
    if not (match := STOP.fullmatch(text) or TELL.fullmatch(text)):
        return None
    task = task_named(store, message, match[1])
    if match.re is STOP:
        return lambda _: f"{control.stop(task.id, message).id} stopped."
    tell = await control.telling(task.id, match[2], task.origin.shell, message)

    def told(stored: Message) -> str:
        threads.note_steering(store, reached := tell(key), stored)
        return f"Told {reached.id}.{threads.delay_of(store, reached.id, key)}"

    return told
