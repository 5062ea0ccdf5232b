"""Discord. hikari keeps the gateway alive and resumes it; after a new session, history fills the gap."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import hikari
from hikari.impl import CacheSettings, HTTPSettings, ProxySettings

from sagent.channels.transport import Batch, ChannelError, Rejected, ServerFault, Setting, Skipping, Unauthorised
from sagent.channels.wording import names
from sagent.network import users_proxy
from sagent.records.channels import Account, Attachment, Channel, Post
from sagent.records.messages import Place
from sagent.text import one_line, storable
from sagent.web import download, trust_of

logging.getLogger("hikari").setLevel(logging.CRITICAL + 1)  # what fails is raised, and said once

_NO_PINGS: dict[str, Any] = dict.fromkeys(("mentions_everyone", "user_mentions", "role_mentions"), False)
_INTENTS = hikari.Intents.GUILD_MESSAGES | hikari.Intents.DM_MESSAGES | hikari.Intents.MESSAGE_CONTENT
_OVERLAP = timedelta(seconds=60)
_SPARE_STARTS = 100  # at none, Discord resets the token
_LONGEST_TITLE = 60
_THREAD_EXISTS = 160004
_SAID = (hikari.MessageType.DEFAULT, hikari.MessageType.REPLY)


class Discord:
    longest, spacing = 2000, 0.0

    def __init__(self, setting: Setting) -> None:
        self._setting, self._channel, address = setting, setting.channel, urlsplit(setting.channel.url)
        self._options: dict[str, Any] = {
            "http_settings": HTTPSettings(ssl=trust_of(setting.env)),
            "proxy_settings": ProxySettings(url=users_proxy(setting.env, address.scheme, address.hostname or "")),
            "max_retries": 0,  # a second try at a post could double it
        }
        self._app, self._started = hikari.RESTApp(url=self._channel.url, **self._options), asyncio.Lock()
        self._client: hikari.impl.RESTClientImpl | None = None
        self._skipping = Skipping()
        self._rooms: dict[int, hikari.PartialChannel] = {}

    async def examine(self) -> Channel:
        async with self._rest() as rest:
            user = await rest.fetch_my_user()
        return replace(self._channel, me=Account(str(user.id), user.username), site="discord")

    async def account(self, name: str) -> Account:
        """By the id or the user name, and never by a nickname, which anyone can take."""
        async with self._rest() as rest:
            if name.isdecimal():
                return Account(name, (await rest.fetch_user(int(name))).username)
            async for guild in rest.fetch_my_guilds():
                for member in await rest.search_members(guild.id, name):
                    if member.username.lower() == name.lower():
                        return Account(str(member.id), member.username)
        raise Rejected(f"Nobody named {name} is on a server with the bot.", "Give their user name, or their id.")

    async def direct(self, account: Account) -> str:
        async with self._rest() as rest:
            return str((await rest.create_dm_channel(int(account.id))).id)

    async def listen(self, cursor: str) -> AsyncGenerator[Batch]:
        events, newest = asyncio.Queue[hikari.Event](), datetime.fromisoformat(cursor or self._channel.since)
        async with self._gateway(events) as bot:
            while all(shard.is_alive for shard in bot.shards.values()):
                try:
                    event = await asyncio.wait_for(events.get(), self._setting.poll_seconds())
                except TimeoutError:
                    if not all(shard.is_connected for shard in bot.shards.values()):
                        break
                    yield Batch()
                    continue
                said = [event.message] if isinstance(event, hikari.MessageCreateEvent) else await self._since(newest)
                newest = max([newest, *(message.created_at for message in said)])
                yield Batch(await self._posts(said), newest.isoformat(), is_last=events.empty())
        raise ChannelError("The line to Discord is down.")

    async def history(self, place: Place) -> list[Post]:
        room, said = await self._room_of(place, title=None), list[hikari.Message]()
        async with self._rest() as rest:
            if isinstance(thread := await self._room(room), hikari.GuildThreadChannel):
                with suppress(hikari.ClientHTTPResponseError):  # a thread need not start from a message
                    said.append(await rest.fetch_message(thread.parent_id, room))
            said += reversed(await rest.fetch_messages(room).limit(50))
        if str(room) != place.thread:  # it has no thread yet, but may be a reply to something
            asked = (message.referenced_message for message in said if str(message.id) == place.thread)
            said = [*filter(None, asked), *(m for m in said if str(m.author.id) == self._channel.me.id)]  # type: ignore[list-item]
        return await self._posts(said)

    async def download(self, url: str) -> bytes:
        return await download(url, self._setting.env, {})

    def harmless(self, markdown: str) -> str:
        return markdown  # `send` allows no mentions

    async def send(self, place: Place, text: str) -> str:
        room = await self._room_of(place, title=one_line(text, _LONGEST_TITLE))
        async with self._rest() as rest:
            made = await rest.create_message(room, text, flags=hikari.MessageFlag.SUPPRESS_EMBEDS, **_NO_PINGS)
        return f"{room}/{made.id}"

    async def revise(self, post: str, text: str) -> None:
        async with self._rest() as rest:
            room, message = map(int, post.split("/"))
            await rest.edit_message(room, message, text, **_NO_PINGS)

    async def acknowledge(self, place: Place) -> None:
        async with self._rest() as rest:
            room, post = map(int, place.post.split("/"))
            await rest.add_reaction(room, post, "\N{EYES}")

    async def aclose(self) -> None:
        if self._client:
            await self._client.close()
            await self._app.close()

    @asynccontextmanager
    async def _gateway(self, events: asyncio.Queue[hikari.Event]) -> AsyncIterator[hikari.GatewayBot]:
        async with self._rest() as rest:
            limit = (await rest.fetch_gateway_bot_info()).session_start_limit
            if limit.remaining < _SPARE_STARTS:
                raise ChannelError("Today's connections to Discord are spent.", wait=limit.reset_after.total_seconds())
            bot = hikari.GatewayBot(
                self._setting.tokens[0],
                rest_url=self._channel.url,
                intents=_INTENTS,
                cache_settings=CacheSettings(components=hikari.api.CacheComponents.NONE),
                auto_chunk_members=False,
                banner=None,
                logs=None,
                suppress_optimization_warning=True,
                **self._options,
            )
            for kind in (hikari.MessageCreateEvent, hikari.ShardReadyEvent):
                bot.subscribe(kind, events.put)
            try:
                await bot.start(check_for_updates=False)
                yield bot
            finally:
                with suppress(hikari.ComponentStateConflictError):
                    await bot.close()

    async def _since(self, newest: datetime) -> list[hikari.Message]:
        """A bot cannot list its direct messages, so those come from the threads that are known."""
        after = hikari.Snowflake.from_datetime(max(newest - _OVERLAP, datetime.fromisoformat(self._channel.since)))
        rooms, said = {int(thread) for thread in self._setting.followed()}, list[hikari.Message]()
        async with self._rest() as rest:
            async for guild in rest.fetch_my_guilds():
                for room in (*await rest.fetch_guild_channels(guild.id), *await rest.fetch_active_threads(guild.id)):
                    self._rooms[room.id] = room
                    rooms.discard(room.id)
                    if isinstance(room, hikari.TextableChannel) and (getattr(room, "last_message_id", 0) or 0) > after:
                        rooms.add(room.id)
        for id in rooms:
            with self._skipping.if_unreadable(id):
                async with self._rest() as rest:
                    said += await rest.fetch_messages(id, after=after)
        return sorted(said, key=lambda message: message.id)

    async def _room(self, id: int) -> hikari.PartialChannel:
        if id not in self._rooms:
            async with self._rest() as rest:
                self._rooms[id] = await rest.fetch_channel(id)
        return self._rooms[id]

    async def _room_of(self, place: Place, title: str | None) -> int:
        """A thread has the id of the message that it starts from. Where none can be made, its channel serves."""
        thread, room = int(place.thread), int(place.post.partition("/")[0] or place.thread)
        with suppress(Rejected):
            return (await self._room(thread)).id
        if title and room != thread:
            async with self._rest() as rest:
                try:
                    return (await rest.create_message_thread(room, thread, title)).id
                except (hikari.BadRequestError, hikari.ForbiddenError) as error:
                    return thread if error.code == _THREAD_EXISTS else room
        return room

    async def _posts(self, said: list[hikari.Message]) -> list[Post]:
        posts = []
        for message in (message for message in said if message.type in _SAID):
            with suppress(Rejected):  # its channel is gone
                posts.append(await self._post(message))
        return posts

    async def _post(self, message: hikari.Message) -> Post:
        me, room = self._channel.me, await self._room(message.channel_id)
        is_direct, is_in_thread = isinstance(room, hikari.DMChannel), isinstance(room, hikari.GuildThreadChannel)
        outer = await self._room(room.parent_id) if isinstance(room, hikari.GuildThreadChannel) else room
        embedded = (part for e in message.embeds if message.author.is_bot for part in (e.title, e.description) if part)
        text = storable(re.sub(rf"<@!?{me.id}>", f"@{me.name}", "\n".join([message.content or "", *embedded]))).strip()
        return Post(
            id=f"{room.id}/{message.id}",
            thread=str(room.id if is_direct or is_in_thread else message.id),
            at=message.created_at.isoformat(),
            author=message.author.username,
            author_id=str(message.author.id),
            text=text,
            source=f"discord:{'direct' if is_direct else outer.name}".lower(),
            is_bot=message.author.is_bot or bool(message.webhook_id),
            is_own=str(message.author.id) == me.id,
            is_addressed=is_direct or int(me.id) in (message.user_mentions_ids or ()) or names(text, me.name),
            is_direct=is_direct,
            opens_thread=not (is_direct or is_in_thread or message.referenced_message),
            files=tuple(map(_attachment, message.attachments)),
        )

    @asynccontextmanager
    async def _rest(self) -> AsyncIterator[hikari.api.RESTClient]:
        try:
            async with self._started:
                if self._client is None:
                    await self._app.start()
                    self._client = self._app.acquire(self._setting.tokens[0], hikari.TokenType.BOT)
                    self._client.start()
            yield self._client
        except (hikari.HikariError, aiohttp.ClientError, OSError) as error:
            raise _failure(error) from None


connect = Discord


def _attachment(file: hikari.Attachment) -> Attachment:
    kind = file.media_type or ""
    return Attachment(file.filename, file.url, "charset" in kind or "text/" in kind, file.size)


def _failure(error: Exception) -> ChannelError:
    match error:
        case hikari.GatewayServerClosedConnectionError(code=4014):
            return Unauthorised("The bot may not read messages.", "Turn on its Message Content Intent.")
        case hikari.UnauthorizedError() | hikari.GatewayServerClosedConnectionError(code=4004):
            return Unauthorised("Discord refuses the token.", "Give it a new one with `sagent channel add discord`.")
        case hikari.RateLimitTooLongError(retry_after=wait):
            return ChannelError("Discord is at its rate limit.", wait=wait)
        case hikari.ClientHTTPResponseError(message=said):
            return Rejected(f"Discord answered: {said}.", "Look at the bot's rights in that channel.")
        case hikari.HTTPResponseError(status=status):
            return ServerFault(f"Discord answered {int(status)}.")
    return ChannelError(f"Discord cannot be reached: {str(error) or 'it does not answer'}.")
