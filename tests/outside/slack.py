"""Slack's Web API and Socket Mode, for one workspace with one bot."""

import itertools
import math
import re
import time
import uuid
from decimal import Decimal
from types import SimpleNamespace

from aiohttp import WSMsgType, web

from .serving import BOTS, PEOPLE, Chat, Socket, for_tests

TEAM = "T0TEAM"
PAGE = 3  # Slack may return fewer than `limit`, so only a client that follows cursors sees everything.
SCOPES = """app_mentions:read channels:history channels:read chat:write files:read groups:history groups:read
im:history im:read im:write mpim:history mpim:read reactions:write users:read"""


class Refusal(Exception):
    """Becomes `ok: false` with this error code."""


def is_true(value):
    return value in (True, "1", "true")


def page(key, items, args):
    cursor = re.fullmatch(r"next:(\d+)", args.get("cursor") or "next:0")
    if not cursor:
        raise Refusal("invalid_cursor")
    start = int(cursor[1])
    end = start + min(int(args.get("limit") or 0) or PAGE, PAGE)
    more = end < len(items)
    return {key: items[start:end], "has_more": more, "response_metadata": {"next_cursor": f"next:{end}" * more}}


def between(messages, args):
    bounds = {"oldest": Decimal(0), "latest": Decimal("inf")}
    for name in bounds:
        if not re.fullmatch(r"(\d+(\.\d{1,6})?)?", bound := str(args.get(name) or "")):
            raise Refusal(f"invalid_ts_{name}")
        bounds[name] = Decimal(bound or 0) or bounds[name]
    edges = bounds.values() if is_true(args.get("inclusive")) else ()
    return [m for m in messages if bounds["oldest"] < (ts := Decimal(m["ts"])) < bounds["latest"] or ts in edges]


class Slack(Chat):
    PATH = "/api/"

    def __init__(self):
        super().__init__()
        self.token, self.app_token = "xoxb-1-2-standin", "xapp-1-A0APP-2-standin"
        self.scopes = SCOPES.split()
        self.unacknowledged = []
        self.users = {name: f"U0{name.upper()}" for name in PEOPLE + BOTS}
        self._names = {id: name for name, id in self.users.items()}
        self.bot = self.users.pop("sagent")
        self.channel = "C0BUGS"
        bugs = {"id": self.channel, "name": "bugs", "is_channel": True, "is_member": True, "is_private": False}
        ims = [{"id": self.direct(name), "is_im": True, "user": id} for name, id in self.users.items()]
        self._channels = {c["id"]: {"is_im": False, "is_archived": False} | c for c in [bugs, *ims]}
        self._history = {id: {} for id in self._channels}
        self._files, self._tickets, self._reacted = {}, set(), set()
        self._clock, self._turns = 0, itertools.count()
        self._app.router.add_route("*", "/api/{method}", self._api)
        self._app.add_routes([web.get("/socket", self._socket), web.get("/files/{id}", self._download)])

    def direct(self, name):
        return "D" + self.users[name][1:]

    @for_tests
    async def say(self, name, text, where=None, thread=None, file=None, times=1):
        """Post as a user. `text` is in Slack's wire form, where a typed `<` is `&lt;`."""
        extra = {}
        if file:
            id = f"F0{len(self._files)}"
            self._files[id] = file
            url = f"{self._origin}/files/{id}"
            about = {"id": id, "name": file[0], "mimetype": file[1], "size": len(file[2]), "mode": "hosted"}
            extra = {"subtype": "file_share", "files": [about | {"url_private": url, "url_private_download": url}]}
        return (await self._publish(self.users[name], text, where or self.channel, thread, extra, times))["ts"]

    async def _publish(self, user, text, where, thread, extra, times=1):
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        ts = f"{self._clock // 10**6}.{self._clock % 10**6:06}"
        message = {"type": "message", "user": user, "text": text, "ts": ts, "team": TEAM} | extra
        if self._names[user] in BOTS:
            message |= {"bot_id": "B" + user[1:], "app_id": "A" + user[1:]}
        if thread:
            parent = self._history[where][thread]
            parent |= {"thread_ts": thread, "reply_count": parent.get("reply_count", 0) + 1, "latest_reply": ts}
            message |= {"thread_ts": thread, "parent_user_id": parent["user"]}
        self._history[where][ts] = message
        is_im, event = self._channels[where]["is_im"], message | {"channel": where, "event_ts": ts}
        events = [event | {"channel_type": "im" if is_im else "channel"}]
        if self.mention in text and not is_im:
            events.append(event | {"type": "app_mention"})
        for attempt, (n, event) in itertools.product(range(times), enumerate(events)):
            if sockets := self._listeners():
                payload = {"type": "event_callback", "team_id": TEAM, "event": event}
                payload |= {"event_id": f"Ev{ts.replace('.', '')}{n}", "event_time": int(float(ts))}
                envelope = {"type": "events_api", "envelope_id": str(uuid.uuid4()), "accepts_response_payload": False}
                envelope |= {"payload": payload, "retry_attempt": attempt, "retry_reason": "timeout" if attempt else ""}
                self.unacknowledged.append(envelope["envelope_id"])
                await sockets[next(self._turns) % len(sockets)].tell(envelope)  # Each event goes to just one.
        return message

    async def _socket(self, request):
        if (ticket := request.query.get("ticket")) not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(ticket)  # A socket's URL works once.
        async with self._opened(Socket(autoping=False), request) as socket:
            await socket.tell({"type": "hello", "num_connections": len(self._sockets)})
            async for frame in socket:
                if socket.is_deaf:
                    continue
                if frame.type is WSMsgType.PING:
                    await socket.pong(frame.data)
                elif frame.type is WSMsgType.TEXT and (id := frame.json().get("envelope_id")) in self.unacknowledged:
                    self.unacknowledged.remove(id)
        return socket

    async def _download(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}" or "files:read" not in self.scopes:
            # Slack gives no error here: the request ends at the sign-in page.
            return web.Response(text="<!DOCTYPE html><title>Sign in | Slack</title>", content_type="text/html")
        _, mimetype, content = self._files[request.match_info["id"]]
        return web.Response(body=content, headers={"Content-Type": mimetype})

    async def _api(self, request):
        method = request.match_info["method"]
        is_json = request.content_type == "application/json" and request.can_read_body
        args = {**request.query, **(await request.json() if is_json else await request.post())}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ") or args.get("token")
        try:
            if not (handler := getattr(self, "_on_" + method.replace(".", "_").lower(), None)):
                self.violations.append(f"unknown method {method}")
                raise Refusal("unknown_method")
            if token not in (self.token, self.app_token):
                raise Refusal("invalid_auth" if token else "not_authed")
            if (token == self.app_token) != (method == "apps.connections.open"):
                raise Refusal("not_allowed_token_type")
            if method == "chat.postMessage" and (wait := self._seconds_to_wait()):
                self._limited_until += math.ceil(wait) - wait  # The header holds whole seconds.
                headers = {"Retry-After": str(math.ceil(wait))}
                return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)
            answer = {"ok": True} | await handler(args)
            if method == "chat.postMessage":
                self._maybe_lose_answer(request)
        except Refusal as refusal:
            answer = {"ok": False, "error": str(refusal)}
        return web.json_response(answer, headers={"x-oauth-scopes": ",".join(self.scopes)})

    def _user(self, id):
        if not (name := self._names.get(id)):
            raise Refusal("user_not_found")
        user = {"id": id, "team_id": TEAM, "name": name, "real_name": name.title(), "deleted": False}
        return user | {"is_bot": name in BOTS, "profile": {"display_name": name, "real_name": name.title()}}

    def _messages(self, channel):
        if channel not in self._history:
            raise Refusal("channel_not_found")
        return self._history[channel]

    async def _on_auth_test(self, args):
        return {"user_id": self.bot, "user": "sagent", "team": "Acme", "team_id": TEAM, "bot_id": "B" + self.bot[1:]}

    async def _on_apps_connections_open(self, args):
        self._tickets.add(ticket := uuid.uuid4().hex)
        return {"url": f"{self._socket_url}?ticket={ticket}"}

    async def _on_users_list(self, args):
        return page("members", [self._user(id) for id in self._names], args)

    async def _on_users_info(self, args):
        return {"user": self._user(args.get("user"))}

    async def _on_users_conversations(self, args):
        types = set((args.get("types") or "public_channel").split(","))
        if types - {"public_channel", "private_channel", "mpim", "im"}:
            raise Refusal("invalid_types")
        found = [c for c in self._channels.values() if ("im" if c["is_im"] else "public_channel") in types]
        return page("channels", [{k: v for k, v in c.items() if k != "is_member"} for c in found], args)

    async def _on_conversations_info(self, args):
        self._messages(args.get("channel"))
        return {"channel": self._channels[args["channel"]]}

    async def _on_conversations_open(self, args):
        user = self._user(args.get("users"))
        if user["is_bot"]:
            raise Refusal("cannot_dm_bot")
        channel = self._channels[self.direct(user["name"])]
        return {"channel": channel if is_true(args.get("return_im")) else {"id": channel["id"]}}

    async def _on_conversations_history(self, args):
        tops = between([m for m in self._messages(args.get("channel")).values() if "parent_user_id" not in m], args)
        # With `oldest` alone the pages start there and go forward in time, though each is still newest first.
        is_forward = float(args.get("oldest") or 0) and not args.get("latest")
        answer = page("messages", tops if is_forward else tops[::-1], args)
        answer["messages"].sort(key=lambda message: message["ts"], reverse=True)
        return answer

    async def _on_conversations_replies(self, args):
        messages = self._messages(args.get("channel"))
        if not (parent := messages.get(args.get("ts"))):
            raise Refusal("thread_not_found")
        replies = [m for m in messages.values() if m.get("thread_ts") == parent["ts"] and m is not parent]
        return page("messages", [parent, *between(replies, args)], args)  # The parent comes whatever the bounds.

    async def _on_chat_postmessage(self, args):
        where, text = args.get("channel"), args.get("text") or ""
        if where in self.users.values():
            where = self.direct(self._names[where])
        messages = self._messages(where)
        if not text:
            raise Refusal("no_text")
        if len(text) > 4000:
            self.violations.append(f"posted {len(text)} characters")
            raise Refusal("msg_too_long")
        parent = messages.get(args.get("thread_ts"))
        if args.get("thread_ts") and not parent:  # Slack posts it at the top level, and says nothing.
            self.violations.append(f"posted under {args['thread_ts']!r}, which is no message in {where}")
        thread = parent and parent.get("thread_ts", parent["ts"])
        self.pings += re.findall(r"<(?:!(?:channel|here|everyone|subteam\^\w+)|@[UW]\w+)(?:\|[^>]*)?>", text)
        if is_true(args.get("link_names")) or args.get("parse") == "full":
            self.pings += re.findall(rf"(?<!\w)@(?:channel|here|everyone|{'|'.join(self.users)})\b", text)
        message = await self._publish(self.bot, text, where, thread, {})
        self.posts.append(SimpleNamespace(id=message["ts"], where=where, thread=thread, text=text, raw=args))
        return {"channel": where, "ts": message["ts"], "message": message}

    async def _on_chat_update(self, args):
        if (message := self._messages(args.get("channel")).get(args.get("ts"))) is None:
            raise Refusal("message_not_found")
        if not self.may_edit:
            raise Refusal("edit_window_closed")
        message["text"] = self._revise(args["ts"], args["text"])
        return {"channel": args["channel"], "ts": args["ts"], "text": args["text"]}

    async def _on_reactions_add(self, args):
        if (ts := args.get("timestamp")) not in self._messages(args.get("channel")):
            raise Refusal("message_not_found")
        if not re.fullmatch(r"[a-z0-9_+-]+", name := args.get("name", "")):
            raise Refusal("invalid_name")
        if (ts, name) in self._reacted:
            raise Refusal("already_reacted")
        self._reacted.add((ts, name))
        self.reactions.append(ts)
        return {}
