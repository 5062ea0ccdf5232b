"""Handing out what came through the relay: stops first, then each message in its order, to where it belongs."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from sagent.errors import SagentError, StorageError, explained
from sagent.intake import gate
from sagent.protocol import check_size
from sagent.records import Arrival, Message, Outside, Remote, Sender, Task
from sagent.worker.control import Control
from sagent.worker.members import require_shared
from sagent.worker.services import Services

_STOP = re.compile(r"\s*/?stop\s+(t[0-9]{1,15})[.!]?\s*", re.IGNORECASE)
_TELL = re.compile(r"\s*(?:@|/tell\s+)(t[0-9]{1,15})[:,]?\s+(\S.*)", re.IGNORECASE | re.DOTALL)
_BATCH = 100


def turn_of(arrival: Arrival) -> str:
    return "stop" if arrival.method == "send" and _STOP.fullmatch(str(arrival.params.get("text"))) else "message"


class Sorting:
    def __init__(self, services: Services, control: Control) -> None:
        self._services, self._store, self._control = services, services.store, control

    async def hand_out(self, begin_call: Callable[[int, Arrival], Awaitable[object]]) -> int:
        """Returns how many were addressed to nobody. Each arrival leaves the inbox in the commit that hands it on."""
        relaying, unaddressed = self._store.relaying, 0
        while relaying.is_sorting():
            self._stop_first()
            senders, acts = relaying.senders(), list[tuple[int, Callable[[], object]]]()
            for number, arrival in relaying.released("message", _BATCH).items():
                is_call = arrival.method not in ("send", "hook")
                if acts and (is_call or _is_tell(arrival)):  # it must begin with all before it done
                    break
                if is_call:
                    relaying.move(number, "call")
                    await begin_call(number, arrival)
                    break
                sender = senders.get(arrival.sender)  # None: it has been revoked since
                acts.append((number, await self._act_for(sender, arrival) if sender else lambda: None))
                unaddressed += arrival.method == "hook"
            with self._store.transaction(durable=False):
                for number, act in acts:
                    act()
                    relaying.done_with(number)
            if relaying.is_sorting():
                await self._services.give_way()
        return unaddressed

    def _stop_first(self) -> None:
        """Each stop is then applied again in its place, or an earlier follow-up would undo it."""
        relaying = self._store.relaying
        with self._store.transaction(durable=False):
            for number, arrival in relaying.released("stop", -1).items():
                if (sender := relaying.senders().get(arrival.sender)) and (match := _STOP.fullmatch(_text(arrival))):
                    with suppress(SagentError):
                        self._control.stop(self._task(sender, match[1]).id)
                relaying.move(number, "message")

    def _task(self, sender: Sender, id: str) -> Task:
        task = self._store.tasks.get(id)
        if sender.role == "member":
            require_shared(task, sender.name)
        return task

    async def _act_for(self, sender: Sender, arrival: Arrival) -> Callable[[], object]:
        if sender.role == "hook":
            author, is_person = str(arrival.params.get("author", "")), bool(arrival.params.get("is_person"))
            outside = Outside(source=sender.name.lower(), author=author, is_person=is_person)
            return partial(gate.take_in, self._store, [(_key(arrival), _text(arrival))], outside, None)
        try:
            direct = await self._direct(sender, _text(arrival), _key(arrival))
        except StorageError:
            raise
        except Exception as error:  # noqa: BLE001
            direct = partial(_raise, explained(error))
        return partial(self._receive, sender, arrival, direct)

    async def _direct(self, sender: Sender, text: str, key: str) -> Callable[[Message], str] | None:
        """What code can do about a message, with no model; as something that says what came of it."""
        check_size(text)
        if not text.strip():
            raise SagentError("The message is empty.", "Say what you would like.")
        if not (match := _STOP.fullmatch(text) or _TELL.fullmatch(text)):
            return None
        task = self._task(sender, match[1])
        if match.re is _STOP:
            return lambda _: f"{self._control.stop(task.id).id} stopped."
        tell = await self._control.telling(
            task.id, match[2], task.origin.shell, member=sender.name if sender.role == "member" else None
        )

        def told(message: Message) -> str:
            return f"Told {self._store.tasks.update(tell(key).id, told_by=message.id).id}."

        return told

    def _receive(self, sender: Sender, arrival: Arrival, direct: Callable[[Message], str] | None) -> None:
        messages, remote = self._store.messages, Remote(sender.id, sender.name, arrival.request)
        message = Message(
            sender="member" if sender.role == "member" else "owner",
            text=_text(arrival),
            at=arrival.at,
            thread=messages.thread_for(f"device {sender.name} {sender.id[:6]}"),
            origin=sender.origin,
            remote=remote,
        )
        message = messages.add(_key(arrival), message)
        if direct is None:
            return
        try:
            with self._store.transaction():
                said, failed = direct(message), False
        except StorageError:
            raise
        except SagentError as error:
            said, failed = f"{error.cause}\n{error.fix}", True
        reply = messages.reply(f"reply:{message.id}", message, said, failed)
        messages.mark(message.id, status="answered", reply=reply.id, by_code=True)


def _is_tell(arrival: Arrival) -> bool:
    return arrival.method == "send" and bool(_TELL.fullmatch(_text(arrival)))


def _text(arrival: Arrival) -> str:
    return str(arrival.params.get("text", ""))


def _key(arrival: Arrival) -> str:
    return f"relay:{arrival.sender}:{arrival.request}"


def _raise(error: SagentError, _: Message) -> str:
    raise error
