"""Sending what waits in a channel's outbox: in its order, and each post once, whatever crashes."""

import asyncio
import html
import re
from collections.abc import Callable
from contextlib import suppress

from sagent.channels.transport import ChannelError, Rejected, ServerFault, Transport
from sagent.channels.wording import split
from sagent.people import tiers
from sagent.records.channels import Outgoing
from sagent.records.feed import FeedItem
from sagent.records.times import now
from sagent.services import Services
from sagent.text import one_line

_MOST_FAILURES = 8


class Delivery:
    def __init__(self, services: Services, channel: str, transport: Transport) -> None:
        self._services, self._store, self._channel, self._transport = services, services.store, channel, transport
        self.on_progress: Callable[[], None] = lambda: None

    async def run(self) -> None:
        """Whatever may pass is raised, and this is run again after a pause."""
        store, outbox = self._store, self._store.outbox
        while True:
            number, outgoing = await store.until(outbox.SUBJECT, self._next)
            try:
                await (self._post(number, outgoing) if outgoing.text else self._react(number, outgoing))
            except (Rejected, ServerFault) as error:
                self._failed(number, error)
            self.on_progress()

    def _next(self) -> tuple[int, Outgoing] | None:
        return None if self._services.is_paused else self._store.outbox.next_for(self._channel)

    async def _react(self, number: int, outgoing: Outgoing) -> None:
        with suppress(Rejected, ServerFault):
            await self._transport.acknowledge(outgoing.place)
        with self._store.transaction(durable=False):
            self._store.outbox.done_with(number)

    async def _post(self, number: int, outgoing: Outgoing) -> None:
        """The next part of it."""
        store, transport, place = self._store, self._transport, outgoing.place
        parts = split(transport.harmless(self._services.access.mask(outgoing.text)), transport.longest) or ["…"]
        is_revisable = outgoing.revises and len(parts) == 1
        id = await self._made_before(outgoing, parts[outgoing.parts_sent])
        if not (id := id or (await self._revised(outgoing, parts[0]) if is_revisable else None)):
            outgoing = store.outbox.update(number, outgoing, begun=now())
            if is_revisable:
                store.outbox.note_revisable(outgoing, "")  # the owner may answer before its id is known
            id = await transport.send(place, parts[outgoing.parts_sent])
        with store.transaction():
            store.outbox.note_posted(self._channel, id)
            if is_revisable and store.outbox.revised_by(outgoing) is not None:
                store.outbox.note_revisable(outgoing, id)
            store.outbox.update(number, outgoing, begun="", failures=0, parts_sent=outgoing.parts_sent + 1)
            if outgoing.parts_sent + 1 >= len(parts):
                store.outbox.done_with(number)
                task = store.tasks.get(outgoing.task) if outgoing.task else None
                what = f"in {place}: {one_line(outgoing.text, 100)}"
                tiers.record(store, "post", what, "the channel", task, "sent")
        await asyncio.sleep(transport.spacing)

    async def _revised(self, outgoing: Outgoing, text: str) -> str | None:
        """Which disturbs nobody, and can be repeated."""
        if id := self._store.outbox.revised_by(outgoing):
            with suppress(Rejected):  # it has been deleted, or is too old
                await self._transport.revise(id, text)
                return id
        return None

    async def _made_before(self, outgoing: Outgoing, text: str) -> str | None:
        """Each post's id is kept, so one of ours with an unknown id is the last try, if it has much the same words."""
        if not outgoing.begun:
            return None
        own = [post for post in await self._transport.history(outgoing.place) if post.is_own and not post.is_pull]
        # Posts go in order, so no time is compared: this machine's clock may be wrong.
        if not own or self._store.outbox.was_posted(self._channel, own[-1].id):
            return None
        is_alike = 2 * len(_words(text) & _words(own[-1].text)) >= len(_words(text))  # services rewrite links and such
        return own[-1].id if is_alike else None

    def _failed(self, number: int, error: ChannelError) -> None:
        store = self._store
        if not (waiting := store.outbox.next_for(self._channel)) or waiting[0] != number:
            return
        outgoing = waiting[1]
        if isinstance(error, ServerFault) and outgoing.failures + 1 < _MOST_FAILURES:
            store.outbox.update(number, outgoing, failures=outgoing.failures + 1)
            raise error
        text = f"A post could not be made in {outgoing.place}. {error}\nIt began: {one_line(outgoing.text, 200)}"
        with store.transaction():
            store.outbox.done_with(number)
            store.feed.open(f"undelivered:{outgoing.place.key}", FeedItem(kind="notice", text=text))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", html.unescape(text)))
