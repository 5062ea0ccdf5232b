"""Emptying the inbox: messages are sorted, and the owner's requests from afar are done as if typed here."""

import asyncio
import logging
from typing import Any

from sagent.daemon.call import Call
from sagent.daemon.handlers import METHODS
from sagent.daemon.wiring import Daemon
from sagent.errors import SagentError, StorageError, explained
from sagent.intake.direct import command_in
from sagent.intake.posts import member_behind
from sagent.intake.sorting import Sorting
from sagent.people.announcing import describe_item
from sagent.protocol import Json
from sagent.records.channels import Arrival
from sagent.records.messages import Origin, Remote

log = logging.getLogger(__name__)

_PAUSE_AFTER_FAULT_SECONDS = 5
_BEGINNING_SECONDS = 0.1
_FOR_DEVICES = ("feed.every", "feed.approve", "feed.deny", "feed.answer")
_MOST_LISTED = 10


class Inbox:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._store = daemon, daemon.store
        self._sorting = Sorting(daemon.services, daemon.control, daemon.channeling.ring)
        self._calls: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        relaying = self._store.relaying
        try:
            for interrupted in relaying.released("call", -1).items():
                await self._begin(*interrupted)
            while True:
                await self._store.until(relaying.INBOX, relaying.is_sorting)
                try:
                    self._daemon.on_sorted(await self._sorting.hand_out(self._begin))
                except Exception:
                    log.exception("what has arrived must wait")
                    await asyncio.sleep(_PAUSE_AFTER_FAULT_SECONDS)
        finally:
            for serving in self._calls:
                serving.cancel()

    async def _begin(self, number: int, arrival: Arrival) -> None:
        """In its place among the messages. A merge takes long, so its end is not waited for."""
        serve = self._for_direct_message if arrival.post else self._for_device
        self._calls.add(serving := asyncio.create_task(serve(number, arrival)))
        serving.add_done_callback(self._calls.discard)
        await asyncio.wait([serving], timeout=_BEGINNING_SECONDS)

    async def _for_device(self, number: int, arrival: Arrival) -> None:
        """It leaves the inbox with its answer."""
        relaying, answer = self._store.relaying, dict[str, object]()
        if sender := relaying.senders().get(arrival.sender):
            try:
                if sender.role != "owner" or arrival.method not in _FOR_DEVICES:
                    raise SagentError("This token can only send messages.", "The feed is for the owner's own devices.")
                answer = {
                    "result": await self._call(arrival, sender.name, sender.origin, arrival.method, arrival.params)
                }
            except StorageError:
                raise
            except SagentError as error:
                answer = {"error": [error.cause, error.fix]}
        with self._store.transaction():
            relaying.done_with(number)
            relaying.post(Remote(arrival.sender, "", arrival.request), **answer)

    async def _for_direct_message(self, number: int, arrival: Arrival) -> None:
        store, post, channel = self._store, arrival.post, self._store.channels.find(arrival.sender)
        assert post
        owner, command = channel and member_behind(store, channel, post), command_in(post.text)
        if not (channel and owner and owner.is_owner and command):
            return store.relaying.done_with(number)
        try:
            said = self._in_words(await self._call(arrival, owner.name, channel.origin, *command))
        except StorageError:
            raise
        except SagentError as error:
            said = str(error)
        with store.transaction():
            store.relaying.done_with(number)
            store.outbox.add(channel.place(post.thread, post.id, owner.name, is_direct=True), said)
        return None

    async def _call(self, arrival: Arrival, where: str, origin: Origin, method: str, params: Json) -> Any:
        call = Call(
            self._daemon, f"relay:{arrival.sender}:{arrival.request}", origin.folder, origin.shell, lambda _: None
        )
        call.by = f"the owner, from {where}"
        try:
            return await METHODS[method](call, **params)
        except Exception as error:
            raise explained(error) from error

    def _in_words(self, result: Any) -> str:
        if not isinstance(result, list):
            return f"{result['id']} {result['answer']}.\n{result.get('said', '')}".strip()
        items = [describe_item(self._store, self._store.feed.get(item["id"])) for item in result[:_MOST_LISTED]]
        more = [f"And {len(result) - _MOST_LISTED} more."] if len(result) > _MOST_LISTED else []
        return "\n\n".join([*items, *more]) or "Nothing needs you."
