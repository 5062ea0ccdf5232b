"""Taking a channel's posts into the inbox, each once, with what a member's post needs beside it."""

import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime

from sagent.channels.transport import Rejected, ServerFault, Transport
from sagent.channels.wording import JOINER
from sagent.intake.backlog import Backlog
from sagent.intake.direct import command_in
from sagent.intake.posts import member_behind, turn_of_post
from sagent.records.channels import Arrival, Attachment, Channel, Post
from sagent.records.times import now
from sagent.services import Services
from sagent.text import clip, counted, fitting, readable_output

_BY_NAME = re.compile(r"(?im)^\s*[/@]?sagent[,:]?\s")
_MOST_FILES, _LARGEST_FILE = 5, 500_000
_CONTEXT_TOKENS, _LONGEST_POST = 16_000, 100_000
_BATCH = 25


class Listening:
    def __init__(self, services: Services, backlog: Backlog, channel: Channel, transport: Transport) -> None:
        self._services, self._store, self._backlog = services, services.store, backlog
        self._channel, self._transport = channel, transport
        self.last_heard: str | None = None
        self.on_heard: Callable[[], None] = lambda: None

    async def run(self) -> None:
        store, name = self._store, self._channel.name
        async with aclosing(self._transport.listen(store.channels.get(name).cursor)) as batches:
            async for batch in batches:
                posts = self._for_us(batch.posts)
                for start in range(0, len(posts), _BATCH):
                    await self._hold(posts[start : start + _BATCH])
                if batch.cursor and batch.cursor != (channel := store.channels.get(name)).cursor:
                    with store.transaction(durable=False):
                        store.channels.put(replace(channel, cursor=batch.cursor))
                if batch.is_last:
                    self._backlog.caught_up(name, self.last_heard or (posts[0].at if posts else now()))
                self.last_heard = now()
                self.on_heard()

    def _for_us(self, posts: Sequence[Post]) -> list[Post]:
        """Whoever mentions or assigns the owner's own account means the owner."""
        holder = self._store.members.with_id(self._channel.site, self._channel.me.id) if posts else None
        if holder and holder.is_owner:
            posts = [replace(post, is_addressed=bool(_BY_NAME.search(post.text.replace(JOINER, "")))) for post in posts]
        return [post for post in posts if not post.is_own]

    async def _hold(self, posts: list[Post]) -> None:
        relaying, name = self._store.relaying, self._channel.name
        digests = {
            hashlib.sha256(f"{self._channel.url} {name} {post.key}".encode()).digest()[:16]: post for post in posts
        }
        new = {digest: await self._whole(post) for digest, post in digests.items() if not relaying.was_taken(digest)}
        with self._store.transaction():
            for digest, post in new.items():
                member = member_behind(self._store, self._channel, post)
                if is_private := member and member.is_owner and post.is_direct:  # they have seen what is there
                    self._store.outbox.revise_no_more(name)
                is_command = is_private and command_in(post.text)
                at = datetime.fromisoformat(post.at).astimezone().isoformat(timespec="milliseconds")
                if relaying.is_new(digest):
                    arrival = Arrival(name, post.key, at, "command" if is_command else "post", {}, post)
                    relaying.hold(arrival, turn_of_post(self._channel, post) if member else "message", name)
        await self._services.give_way()

    async def _whole(self, post: Post) -> Post:
        channel, store, mask = self._channel, self._store, self._services.access.mask_typed
        texts, context = [clip(post.text, _LONGEST_POST)], ""
        if member_behind(store, channel, post):
            texts += [await self._file(file) for file in post.files[:_MOST_FILES]]
            if len(post.files) > _MOST_FILES:
                texts.append(f"[{counted(len(post.files) - _MOST_FILES, 'more file')}, not read]")
            if post.is_addressed and not (post.opens_thread or post.is_direct):
                context = await self._before(post)
        return replace(post, text=mask("\n\n".join(texts).strip()), context=mask(context), files=())

    async def _file(self, file: Attachment) -> str:
        if not (file.is_text and file.url) or file.size > _LARGEST_FILE:
            return f"[{file.name} is attached, and was not read: only text of up to {_LARGEST_FILE // 1000} kB is]"
        try:
            content = await self._transport.download(file.url)
        except (Rejected, OSError) as error:
            return f"[{file.name} is attached, and could not be read: {error}]"
        return f"[{file.name} is attached]\n{readable_output(content.decode('utf-8-sig', errors='replace'))}"

    async def _before(self, post: Post) -> str:
        """A stranger's words reach no Router or requested task, even where a member points at them."""
        try:
            earlier = await self._transport.history(self._channel.place(post.thread, post.id))
        except Rejected, ServerFault:
            return "[What came before could not be read.]"
        lines = []
        for each in (each for each in earlier if each.id != post.id and each.at <= post.at):
            member = member_behind(self._store, self._channel, each)
            if each.is_own or member:
                files = [await self._file(file) for file in each.files[:_MOST_FILES]]
                author = member.name if member and not each.is_own else "you"
                lines.append("\n".join([f"{author}: {each.text}", *files]).replace("\n", "\n  "))
            else:
                lines.append("[A post by someone who is not a member is withheld. A member can quote it.]")
        first = [clip(line, _CONTEXT_TOKENS * 2) for line in lines[:1]]
        return "\n".join([*first, *fitting(reversed(lines[1:]), _CONTEXT_TOKENS // 3)[::-1]])
