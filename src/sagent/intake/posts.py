"""Where a post goes: to the tasks that follow its thread, to the Router, or only to the monitors."""

import re
import time
from collections.abc import Callable
from functools import partial

from sagent.errors import SagentError, StorageError
from sagent.intake import direct, gate
from sagent.people import threads
from sagent.records.channels import Arrival, Channel, Member, Post
from sagent.records.feed import FeedItem
from sagent.records.messages import Message, Outside
from sagent.records.tasks import State, Task
from sagent.store import Store
from sagent.worker.directing.control import Control
from sagent.worker.directing.members import is_shared_with

_MOST_BOT_TURNS, _MOST_BOT_TURNS_AN_HOUR, _MOST_NOTED = 4, 20, 10
_TO_ANOTHER = re.compile(r"\s*<?@(?!t\d+\b)")
_STOP_HERE = re.compile(r"/?stop[.!]?", re.IGNORECASE)


def member_behind(store: Store, channel: Channel, post: Post) -> Member | None:
    """On a forge, someone with whom that repository is not shared is a stranger."""
    member = store.members.with_id(channel.site, post.author_id)
    if not member or (member.is_owner and post.is_bot):  # a program that uses the owner's account is not the owner
        return None
    return member if not channel.is_forge or is_shared_with(store, channel.origin.repo, member.name) else None


def turn_of_post(channel: Channel, post: Post) -> str:
    is_stop = direct.STOP.fullmatch(text := _bare(channel, post)) or _STOP_HERE.fullmatch(text)
    return "stop" if is_stop and not post.is_bot else "message"


def message_of(store: Store, channel: Channel, member: Member, arrival: Arrival) -> Message:
    post = arrival.post
    assert post
    place = channel.place(post.thread, post.id, member.name, post.is_direct)
    return Message(
        sender="owner" if member.is_owner else "member",
        text=post.text,
        context=post.context,
        at=arrival.at,
        thread=store.messages.thread_for(place.key),
        origin=channel.origin if channel.is_forge or not member.origins else member.origins[0],
        place=place,
    )


def key_of(arrival: Arrival) -> str:
    return f"post:{arrival.sender}:{arrival.request}"


class Posts:
    def __init__(self, store: Store, control: Control) -> None:
        self._store, self._control = store, control

    def is_members(self, arrival: Arrival) -> bool:
        return self._sent_by(arrival) is not None

    def stop_early(self, arrival: Arrival) -> None:
        if (sent := self._sent_by(arrival)) and arrival.post:
            message = message_of(self._store, *sent, arrival)
            named = direct.STOP.fullmatch(_bare(sent[0], arrival.post))
            if named and (arrival.post.is_addressed or self._followers(message)):
                self._control.stop(direct.task_named(self._store, message, named[1]).id, message)
            elif not named:
                self._stop_followers(message)

    async def act_for(self, arrival: Arrival) -> Callable[[], object]:
        """To be applied in the commit that takes it out of the inbox."""
        store, post, sent = self._store, arrival.post, self._sent_by(arrival)
        assert post
        is_known = sent and store.messages.has_thread(sent[0].place(post.thread).key)
        if not (sent and post.text and (post.is_addressed or is_known)):
            return partial(self._record, arrival)
        message, text = message_of(store, *sent, arrival), _bare(sent[0], post)
        followers = self._followers(message)
        is_aside = post.asks_nothing or _TO_ANOTHER.match(post.text) or not (followers or self._is_awaited(message))
        if self._is_muted(message, post) or (is_aside and not post.is_addressed):
            return partial(self._record, arrival)
        for task in (task for task in followers if task.state is State.DONE):
            await self._control.settled(task.id)
        act = await direct.prepare(store, self._control, message, text, key_of(arrival))
        is_stop = followers and _STOP_HERE.fullmatch(text)
        return partial(self._receive, arrival, message, self._stop_followers if is_stop else act)

    def _is_muted(self, message: Message, post: Post) -> bool:
        """A person's post ends a thread's muting. A bot that starts thread after thread meets its rate."""
        store, in_thread = self._store, f"bots {message.thread}"
        if not post.is_bot:
            if store.mark(in_thread):
                store.set_mark(in_thread, 0)
            return False
        if len(self._turns_of(message)) >= _MOST_BOT_TURNS_AN_HOUR:
            text = (
                f"The bot {message.via} has written {_MOST_BOT_TURNS_AN_HOUR} times in an hour. More is not answered."
            )
            store.feed.open(f"bot:{message.via}", FeedItem(kind="notice", text=text))
            return True
        return (store.mark(in_thread) or 0) >= _MOST_BOT_TURNS and not post.is_direct

    def _turns_of(self, message: Message) -> list[float]:
        return [at for at in self._store.mark(f"bot {message.via}") or () if time.time() - at < 3600]

    def _sent_by(self, arrival: Arrival) -> tuple[Channel, Member] | None:
        channel = self._store.channels.find(arrival.sender)
        member = member_behind(self._store, channel, arrival.post) if channel and arrival.post else None
        return (channel, member) if channel and member else None

    def _followers(self, message: Message) -> list[Task]:
        tasks = map(self._store.tasks.get, self._store.subscriptions.of(message.thread))
        return [task for task in tasks if not message.member or is_shared_with(self._store, task.repo, message.member)]

    def _is_awaited(self, message: Message) -> bool:
        """The Router has yet to answer what came before it in its thread, or has asked something there."""
        messages = self._store.messages
        last = next((each for each in reversed(messages.latest_in(message.thread, 5)) if each.place), None)
        asked = messages.get(last.reply).text.rstrip().endswith(("?", "\uff1f")) if last and last.reply else False
        return bool(last and last.status != "answered") or asked

    def _record(self, arrival: Arrival) -> None:
        post = arrival.post
        assert post
        outside = Outside(
            source=post.source.lower(), author=post.author, is_person=not post.is_bot, opens_thread=post.opens_thread
        )
        thread = post.thread if post.source == arrival.sender else None  # in a chat nearly each has its own
        gate.take_in(self._store, [(key_of(arrival), post.text)] if post.text else [], outside, thread)

    def _receive(self, arrival: Arrival, message: Message, act: direct.Direct | None) -> None:
        store = self._store
        place = message.place
        assert place and arrival.post
        is_routers = bool(store.messages.unanswered_in(message.thread))  # it must not overtake what it follows up
        message, bots = store.messages.add(key_of(arrival), message), f"bots {message.thread}"
        if arrival.post.is_bot:
            store.set_mark(bots, (store.mark(bots) or 0) + 1)
            store.set_mark(f"bot {message.via}", [*self._turns_of(message), time.time()])
        if act:
            return direct.carry_out(store, message, act)
        store.outbox.add(place, "")
        if not is_routers and (reached := self._pass_on(message)):
            store.messages.mark(message.id, status="answered", passed_to=reached)
            store.set_mark("passed", [*(store.mark("passed") or ())[1 - _MOST_NOTED :], message.id])
        return None

    def _pass_on(self, message: Message) -> tuple[str, ...]:
        """To those that are at work; or if none is, to the last that has finished."""
        followers = [task for task in self._followers(message) if task.state is not State.STOPPED]
        text, reached = f"{message.id}, from {message.via}, in {message.place}:\n{message.text}", []
        for task in [task for task in followers if task.state.under_way] or followers[-1:]:
            try:
                with self._store.transaction():
                    key = threads.letter_key(message.id, task.id)
                    told = self._control.tell(task.id, text, task.origin.shell, key, member=message.member)
                    threads.note_steering(self._store, told, message)
            except StorageError:
                raise
            except SagentError:  # it is being merged
                continue
            reached.append(task.id)
        return tuple(reached)

    def _stop_followers(self, message: Message) -> str:
        tasks = [task for task in self._followers(message) if task.state.under_way or task.state is State.STOPPED]
        stopped = [self._control.stop(task.id, message).id for task in tasks]
        return f"{', '.join(stopped)} stopped." if stopped else "Nothing is under way here."


def _bare(channel: Channel, post: Post) -> str:
    return re.sub(rf"(?i)\A\s*(@\N{{WORD JOINER}}?{re.escape(channel.me.name)}|[/@]?sagent)\b[,:]?\s*", "", post.text)
