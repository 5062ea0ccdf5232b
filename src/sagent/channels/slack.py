"""Slack, in Socket Mode."""

import asyncio
import html
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.web.async_client import AsyncWebClient

from sagent.channels.guides import SLACK_SCOPES
from sagent.channels.transport import Batch, ChannelError, Rejected, ServerFault, Setting, Skipping, Unauthorised
from sagent.channels.wording import JOINER, names, outside_code
from sagent.network import users_proxy
from sagent.protocol import Json
from sagent.records.channels import Account, Attachment, Channel, Post
from sagent.records.messages import Place
from sagent.text import storable_json
from sagent.web import download, trust_of

_SECONDS = 30
_OVERLAP_SECONDS = 60  # events need not come in their order
_SAID = (None, "file_share", "thread_broadcast", "bot_message", "me_message")
_BAD_TOKEN = re.compile("invalid_auth|not_authed|account_inactive|token_|missing_scope|not_allowed_token_type")
_PASSING = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_SILENT = logging.Logger("slack", logging.CRITICAL)  # it would log the socket's address, which holds a ticket


class Slack:
    longest, spacing = 3900, 1.0

    def __init__(self, setting: Setting) -> None:
        self._setting, self._channel, address = setting, setting.channel, urlsplit(setting.channel.url)
        self._web = AsyncWebClient(
            setting.tokens[0],
            base_url=f"{self._channel.url}/",
            timeout=_SECONDS,
            ssl=trust_of(setting.env) if address.scheme == "https" else None,
            retry_handlers=[],
            logger=_SILENT,
        )
        self._web.proxy = users_proxy(setting.env, address.scheme, address.hostname or "")
        self._skipping, self._added = Skipping(), datetime.fromisoformat(self._channel.since).timestamp()
        self._names: dict[str, str] = {}  # of conversations

    async def examine(self) -> Channel:
        identity = await self._call("auth.test")
        if missing := [scope for scope in SLACK_SCOPES if scope not in re.split(r",\s*", identity["scopes"])]:
            raise Unauthorised(f"The bot token lacks {', '.join(missing)}.", "Add those, and install the app again.")
        await self._call("apps.connections.open", token=self._setting.tokens[1])
        return replace(self._channel, me=Account(identity["user_id"], identity["user"]), site=identity["team_id"])

    async def account(self, name: str) -> Account:
        """By the id or the handle, and never by a display name, which anyone can take."""
        async for user in self._pages("users.list", "members"):
            if not user.get("deleted") and name.lower() in (user["id"].lower(), user["name"].lower()):
                return Account(user["id"], user["name"])
        raise Rejected(f"Slack has nobody named {name}.", "Give their member id, from the menu of their profile.")

    async def direct(self, account: Account) -> str:
        return str((await self._call("conversations.open", users=account.id))["channel"]["id"])

    async def listen(self, cursor: str) -> AsyncGenerator[Batch]:
        """Each new connection says hello. What came while there was none is lost, so it is read from history."""
        frames, ping = asyncio.Queue[Json](), self._setting.poll_seconds() / 3
        newest = float(cursor or self._added)
        socket: Any = SocketModeClient(
            self._setting.tokens[1], _SILENT, self._web, auto_reconnect_enabled=False, ping_interval=ping
        )
        socket.proxy = self._web.proxy
        socket.message_listeners.append(lambda _, frame, __: frames.put(storable_json(frame)))
        try:
            socket.wss_uri = (await self._call("apps.connections.open", token=self._setting.tokens[1]))["url"]
            with suppress(TimeoutError):
                await asyncio.wait_for(socket.connect(), _SECONDS)
            while not frames.empty() or await socket.is_connected():
                try:
                    frame = await asyncio.wait_for(frames.get(), ping)
                except TimeoutError:
                    yield Batch()
                    continue
                event = frame.get("payload", {}).get("event", {})
                edited = event.get("message") if event.get("subtype") == "message_changed" else None
                said = [(event["channel"], edited or event)] if event.get("type") in ("message", "app_mention") else []
                said = [each for each in said if _time_of(each) > self._added]
                if frame.get("type") == "hello":
                    said = sorted([each async for each in self._since(newest - _OVERLAP_SECONDS)], key=_time_of)
                newest = max([newest, *map(_time_of, said)])
                yield Batch(await self._posts(said), str(newest), is_last=frames.empty())
                if "envelope_id" in frame:
                    await socket.send_socket_mode_response({"envelope_id": frame["envelope_id"]})
        except aiohttp.ClientError, SlackClientError, OSError:
            pass
        finally:
            with suppress(TimeoutError):  # a dead line answers no goodbye
                await asyncio.wait_for(socket.close(), 1)
            await socket.aiohttp_client_session.close()
        raise ChannelError("The line to Slack is down.")

    async def history(self, place: Place) -> list[Post]:
        where, _, thread = place.thread.partition("/")
        if thread:
            said = [each async for each in self._pages("conversations.replies", "messages", channel=where, ts=thread)]
        else:
            said = (await self._call("conversations.history", channel=where, limit=50))["messages"][::-1]
        return await self._posts([(where, each) for each in said])

    async def download(self, url: str) -> bytes:
        site, own = urlsplit(url), urlsplit(self._channel.url)
        if site.scheme != own.scheme or site.netloc not in (own.netloc, f"files.{own.netloc}"):
            raise Rejected("It is not kept at Slack.")
        return await download(url, self._setting.env, {"Authorization": f"Bearer {self._setting.tokens[0]}"})

    def harmless(self, markdown: str) -> str:
        def as_mrkdwn(prose: str) -> str:
            prose = re.sub(
                r"\*\*(.+?)\*\*|^#+ +(.+)", lambda bold: f"*{bold[1] or bold[2]}*", prose, flags=re.MULTILINE
            )
            return re.sub(r"\[([^]\n]+)\]\((https?://[^)\s]+)\)", r"\1 (\2)", re.sub(r"\B@", f"@{JOINER}", prose))

        return re.sub(r"(?m)^```\w+$", "```", outside_code(html.escape(markdown, quote=False), as_mrkdwn))

    async def send(self, place: Place, text: str) -> str:
        where, _, thread = place.thread.partition("/")
        options = {"unfurl_links": "false", "unfurl_media": "false"} | ({"thread_ts": thread} if thread else {})
        return f"{where}/{(await self._call('chat.postMessage', channel=where, text=text, **options))['ts']}"

    async def revise(self, post: str, text: str) -> None:
        where, _, ts = post.partition("/")
        await self._call("chat.update", channel=where, ts=ts, text=text, parse="none")  # it is not the default here

    async def acknowledge(self, place: Place) -> None:
        where, _, post = place.post.partition("/")
        await self._call("reactions.add", channel=where, timestamp=post, name="eyes")

    async def aclose(self) -> None:
        pass  # each call has a connection of its own

    async def _since(self, oldest: float) -> AsyncIterator[tuple[str, Json]]:
        """A reply is found through its thread's first message: one of the latest, or one that a task follows."""
        oldest = max(oldest, self._added)
        followed = [thread.partition("/") for thread in self._setting.followed()]
        async for conversation in self._pages(
            "users.conversations", "channels", types="public_channel,private_channel,im,mpim"
        ):
            where = conversation["id"]
            threads, older = {thread for within, _, thread in followed if within == where and thread}, 0
            with self._skipping.if_unreadable(where):
                async for message in self._pages("conversations.history", "messages", channel=where):
                    if float(message.get("latest_reply", 0)) > oldest:
                        threads.add(message["ts"])
                    if float(message["ts"]) > oldest:
                        yield where, message
                    elif (older := older + 1) >= 100:
                        break
            for thread in threads:
                with self._skipping.if_unreadable(thread):
                    replies = self._pages(
                        "conversations.replies", "messages", channel=where, ts=thread, oldest=f"{oldest:.6f}"
                    )
                    async for message in replies:
                        if float(message["ts"]) > oldest:
                            yield where, message

    async def _posts(self, said: list[tuple[str, Json]]) -> list[Post]:
        return [await self._post(where, message) for where, message in said if message.get("subtype") in _SAID]

    async def _post(self, where: str, message: Json) -> Post:
        me, is_direct, ts = self._channel.me, where.startswith("D"), message["ts"]
        thread = message.get("thread_ts") or ("" if is_direct else ts)
        author = message.get("user") or message.get("bot_id", "")
        attached = message.get("attachments", ()) if "bot_id" in message else ()
        written = "\n".join([message.get("text", ""), *(each.get("fallback", "") for each in attached)])
        text = re.sub(rf"<@{me.id}(\|[^>]*)?>", f"@{me.name}", written)
        text = html.unescape(re.sub(r"<(?:mailto:)?([^<>|]+)(?:\|[^<>]*)?>", r"\1", text)).strip()
        if not (is_direct or where in self._names):
            with suppress(Rejected, ServerFault):
                about = await self._call("conversations.info", channel=where)
                self._names[where] = about["channel"].get("name", where)
        return Post(
            id=f"{where}/{ts}",
            thread=f"{where}/{thread}".removesuffix("/"),
            at=datetime.fromtimestamp(float(ts), UTC).isoformat(),
            author=author,
            author_id=author,
            text=text,
            source=f"slack:{'direct' if is_direct else self._names.get(where, where)}".lower(),
            is_bot="bot_id" in message,
            is_own=author == me.id,
            is_addressed=is_direct or f"<@{me.id}" in written or names(text, me.name),
            is_direct=is_direct,
            opens_thread=thread == ts,
            files=tuple(map(_attachment, message.get("files", ()))),
        )

    async def _pages(self, method: str, within: str, **params: object) -> AsyncIterator[Json]:
        """A read waits out a rate limit, or a long backfill would never get to its end."""
        while True:
            try:
                page = await self._call(method, limit=200, **params)
            except ChannelError as error:
                if not error.wait:
                    raise
                await asyncio.sleep(error.wait)
                continue
            for each in page[within]:
                yield each
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return
            params["cursor"] = cursor

    async def _call(self, method: str, token: object = "", **params: object) -> Any:
        try:
            answer = await self._web.api_call(
                method, data=params, headers={"Authorization": f"Bearer {token}"} if token else None
            )
        except SlackApiError as error:
            raise _failure(error.response) from None
        except (aiohttp.ClientError, SlackClientError, OSError) as error:
            raise ChannelError(f"Slack cannot be reached: {str(error) or 'it does not answer'}.") from None
        return storable_json(answer.data) | {"scopes": answer.headers.get("x-oauth-scopes", "")}


connect = Slack


def _time_of(said: tuple[str, Json]) -> float:
    return float(said[1]["ts"])


def _attachment(file: Json) -> Attachment:
    is_text = bool(re.match(r"text/|application/(json|xml|x-yaml|x-sh)", file.get("mimetype", "")))
    return Attachment(file.get("name", "a file"), file.get("url_private_download", ""), is_text, file.get("size", 0))


def _failure(response: Any) -> ChannelError:
    status = getattr(response, "status_code", 500)  # what is not JSON comes as aiohttp's own response
    code = str(response.data.get("error")) if isinstance(getattr(response, "data", None), dict) else str(status)
    cause = f"Slack answered {code}."
    if status == 429:
        return ChannelError(cause, wait=float(response.headers.get("retry-after", 30)))
    if _BAD_TOKEN.match(code):
        return Unauthorised(cause, "Give it its two tokens again with `sagent channel add slack`.")
    return ServerFault(cause) if status >= 500 or code in _PASSING else Rejected(cause, "Is the app in that channel?")
