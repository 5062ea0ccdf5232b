"""Handing out what has arrived: stops first, then each message in its order, to where it belongs."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from sagent.errors import SagentError
from sagent.intake import direct, gate
from sagent.intake.posts import Posts
from sagent.records.channels import Arrival
from sagent.records.messages import Message, Outside, Remote, Sender
from sagent.services import Services
from sagent.worker.directing.control import Control

_BATCH = 100


def turn_of(arrival: Arrival) -> str:
    return "stop" if arrival.method == "send" and direct.STOP.fullmatch(_text(arrival)) else "message"


class Sorting:
    def __init__(self, services: Services, control: Control, ring: Callable[[str], bool]) -> None:
        """`ring` has a forge's channel look for news, and says whether there is such a channel."""
        self._services, self._store, self._control, self._ring = services, services.store, control, ring
        self._posts = Posts(self._store, control)

    async def hand_out(self, begin_call: Callable[[int, Arrival], Awaitable[object]]) -> int:
        """Returns how many may be addressed to nobody. Each arrival leaves the inbox in the commit that hands it on."""
        relaying, unaddressed = self._store.relaying, 0
        while relaying.is_sorting():
            self._stop_first()
            senders, acts = relaying.senders(), list[tuple[int, Callable[[], object]]]()
            for number, arrival in relaying.released("message", _BATCH).items():
                is_call = arrival.method not in ("send", "hook", "post")
                if acts and (is_call or self._steers(arrival)):  # it must begin with all before it done
                    break
                if is_call:
                    relaying.move(number, "call")
                    await begin_call(number, arrival)
                    break
                acts.append((number, await self._act_for(senders.get(arrival.sender), arrival)))
                unaddressed += arrival.method != "send"
            with self._store.transaction(durable=False):
                for number, act in acts:
                    act()
                    relaying.done_with(number)
            if relaying.is_sorting():
                await self._services.give_way()
        return unaddressed

    def _steers(self, arrival: Arrival) -> bool:
        return self._posts.is_members(arrival) or bool(
            arrival.method == "send" and direct.TELL.fullmatch(_text(arrival))
        )

    def _stop_first(self) -> None:
        """Each stop is then applied again in its place, or an earlier follow-up would undo it."""
        store = self._store
        with store.transaction(durable=False):
            for number, arrival in store.relaying.released("stop", -1).items():
                sender, match = store.relaying.senders().get(arrival.sender), direct.STOP.fullmatch(_text(arrival))
                with suppress(SagentError):
                    if arrival.post:
                        self._posts.stop_early(arrival)
                    elif sender and match:
                        message = self._message(sender, arrival)
                        self._control.stop(direct.task_named(store, message, match[1]).id, message)
                store.relaying.move(number, "message")

    async def _act_for(self, sender: Sender | None, arrival: Arrival) -> Callable[[], object]:
        if arrival.post:
            return await self._posts.act_for(arrival)
        if sender is None:  # it has been revoked since
            return lambda: None
        if sender.role == "hook":
            return partial(self._hooked, sender.name.lower(), arrival)
        message = self._message(sender, arrival)
        act = await direct.prepare(self._store, self._control, message, message.text, _key(arrival))
        return partial(self._receive, _key(arrival), message, act)

    def _hooked(self, source: str, arrival: Arrival) -> None:
        """A channel reads its own events, so their webhooks are kept only for a monitor that names them."""
        about, store = arrival.params, self._store
        if not self._ring(str(about.get("project", ""))) or source in (each.source for each in store.monitors.all()):
            outside = Outside(
                source=source, author=str(about.get("author", "")), is_person=bool(about.get("is_person"))
            )
            gate.take_in(store, [(_key(arrival), _text(arrival))], outside, None)

    def _message(self, sender: Sender, arrival: Arrival) -> Message:
        return Message(
            sender="member" if sender.role == "member" else "owner",
            text=_text(arrival),
            at=arrival.at,
            thread=self._store.messages.thread_for(f"device {sender.name} {sender.id[:6]}"),
            origin=sender.origin,
            remote=Remote(sender.id, sender.name, arrival.request),
        )

    def _receive(self, key: str, message: Message, act: direct.Direct | None) -> None:
        message = self._store.messages.add(key, message)
        if act:
            direct.carry_out(self._store, message, act)


def _text(arrival: Arrival) -> str:
    return str(arrival.params.get("text", ""))


def _key(arrival: Arrival) -> str:
    return f"relay:{arrival.sender}:{arrival.request}"
