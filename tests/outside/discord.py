"""Discord's REST API and gateway (version 10), for one guild with one bot."""

import base64
import json
import math
import re
import time
import uuid
import zlib
from datetime import UTC, datetime
from types import SimpleNamespace

from aiohttp import WSMsgType, web

from .serving import BOTS, PEOPLE, Chat, Socket, for_tests

EPOCH = 1_420_070_400_000
TEXT, DM, THREAD = 0, 1, 11
GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1, 1 << 9, 1 << 12, 1 << 15
MEMBER = {"roles": [], "joined_at": "2024-01-01T00:00:00+00:00", "nick": None, "deaf": False, "mute": False, "flags": 0}


class Refusal(Exception):
    """Takes the HTTP status, Discord's error code and its message."""


def find(things, id, code, what):
    if str(id) not in things:
        raise Refusal(404, code, f"Unknown {what}")
    return things[str(id)]


def pings_in(text, allowed):
    if allowed is None:
        allowed = {"parse": ["everyone", "users", "roles"]}
    parse = allowed.get("parse", [])
    pings = re.findall("@everyone|@here", text) if "everyone" in parse else []
    for kind, pattern in ("users", r"<@!?(\d+)>"), ("roles", r"<@&(\d+)>"):
        pings += [m[0] for m in re.finditer(pattern, text) if kind in parse or m[1] in map(str, allowed.get(kind, []))]
    return pings


class Gateway(Socket):
    session = None  # Until IDENTIFY or RESUME.

    def __init__(self, compression):
        super().__init__()
        self.packer = None
        if compression == "zlib-stream":
            self.packer, self.flush_mode = zlib.compressobj(), zlib.Z_SYNC_FLUSH
        elif compression == "zstd-stream":
            from compression.zstd import ZstdCompressor

            self.packer, self.flush_mode = ZstdCompressor(), ZstdCompressor.FLUSH_BLOCK

    async def write_payload(self, payload):
        text = json.dumps({"t": None, "s": None, "d": None} | payload)
        if self.packer:
            await self.send_bytes(self.packer.compress(text.encode()) + self.packer.flush(self.flush_mode))
        else:
            await self.send_str(text)

    async def dispatch(self, name, data):
        self.session.sequence += 1
        await self.tell({"op": 0, "t": name, "s": self.session.sequence, "d": data})


class Discord(Chat):
    PATH = "/api/v10"

    def __init__(self):
        super().__init__()
        self.starts_left, self.may_make_threads, self.has_content_intent = 1000, True, True
        self._clock = 0
        self.users = {name: self._snowflake() for name in PEOPLE + BOTS}
        plain = {"discriminator": "0", "avatar": None, "global_name": None, "flags": 0, "mfa_enabled": False}
        self._users = {id: plain | {"id": id, "username": name, "bot": name in BOTS} for name, id in self.users.items()}
        self.bot = self.users.pop("sagent")
        self.token = base64.b64encode(self.bot.encode()).decode().rstrip("=") + ".Gstand.in-for-a-bot-token"
        self.guild = self._snowflake()
        self._channels, self._history, self._files, self._nonces, self._sessions = {}, {}, {}, {}, {}
        self._reacted = set()
        bugs = {"name": "bugs", "guild_id": self.guild, "position": 0, "topic": None, "permission_overwrites": []}
        self.channel = self._add_channel(self._snowflake(), TEXT, bugs | {"parent_id": None})["id"]
        self._directs = {id: self._snowflake() for id in self.users.values()}
        for user, id in self._directs.items():
            self._add_channel(id, DM, {"recipients": [self._users[user]]})
        self._app.router.add_route("*", self.PATH + "{path:/.*}", self._api)
        self._app.add_routes([web.get("/socket", self._socket), web.get("/attachments/{id}", self._download)])

    def direct(self, name):
        return self._directs[self.users[name]]

    @for_tests
    async def say(self, name, text, where=None, thread=None, file=None, times=1):
        """Post as a user, making the thread if there is none under that message yet."""
        user, where, attachments = self.users[name], where or self.channel, []
        if thread and thread not in self._channels:
            await self._start_thread(user, where, thread, "a thread")
        if file:
            self._files[id := self._snowflake()] = file
            url = f"{self._origin}/attachments/{id}"
            about = {"id": id, "filename": file[0], "content_type": file[1], "size": len(file[2])}
            attachments = [about | {"url": url, "proxy_url": url}]
        return (await self._publish(user, text, thread or where, {"attachments": attachments}, times))["id"]

    def _snowflake(self):
        self._clock = max(self._clock + 1, (time.time_ns() // 10**6 - EPOCH) << 22)
        return str(self._clock)

    def _add_channel(self, id, type, fields):
        self._channels[id], self._history[id] = {"id": id, "type": type, "last_message_id": None} | fields, {}
        return self._channels[id]

    def _of_type(self, type):
        return [channel for channel in self._channels.values() if channel["type"] == type]

    async def _start_thread(self, user, where, id, name):
        if self._channels[where]["type"] != TEXT:
            raise Refusal(400, 50024, "Cannot execute action on this channel type")
        parent = find(self._history[where], id, 10008, "Message")
        if id in self._channels:
            raise Refusal(400, 160004, "A thread has already been created for this message")
        state = {"archived": False, "locked": False, "auto_archive_duration": 1440}
        fields = {"name": name, "guild_id": self.guild, "parent_id": where, "owner_id": user, "member_count": 1}
        fields |= {"message_count": 0, "thread_metadata": state | {"archive_timestamp": parent["timestamp"]}}
        thread = self._add_channel(id, THREAD, fields)
        parent |= {"thread": thread, "flags": 32}
        await self._broadcast(GUILDS, "THREAD_CREATE", lambda intents: thread | {"newly_created": True})
        # Such a thread opens with an empty system message that points at its parent.
        await self._publish(user, "", id, {"type": 21, "message_reference": {"channel_id": where, "message_id": id}})
        return thread

    async def _publish(self, user, text, where, extra, times=1):
        channel, id = self._channels[where], self._snowflake()
        message = {"id": id, "type": 0, "channel_id": where, "author": self._users[user], "content": text, "flags": 0}
        message |= {"timestamp": datetime.now(UTC).isoformat(), "edited_timestamp": None, "tts": False, "pinned": False}
        message |= {"attachments": [], "embeds": [], "mention_roles": [], "mention_everyone": False}
        message |= {"mentions": [u for u in self._users.values() if re.search(f"<@!?{u['id']}>", text)]} | extra
        self._history[where][id], channel["last_message_id"] = message, id
        # Only the gateway's copy names the guild; the one in the history does not.
        place = {} if channel["type"] == DM else {"guild_id": self.guild, "member": MEMBER}
        intent = GUILD_MESSAGES if place else DIRECT_MESSAGES
        for _ in range(times):
            await self._broadcast(intent, "MESSAGE_CREATE", lambda i: self._shown(message, i & MESSAGE_CONTENT) | place)
        return message

    def _shown(self, message, has_intent):
        is_ours = self._users[self.bot] in [message["author"], *message["mentions"]]
        if has_intent or is_ours or self._channels[message["channel_id"]]["type"] == DM:
            return message
        return message | {"content": "", "attachments": []}

    def _listeners(self):
        return [socket for socket in super()._listeners() if socket.session]

    async def _broadcast(self, intent, name, data_for):
        for id, session in list(self._sessions.items()):
            if session.intents & intent and session.socket in self._listeners():
                await session.socket.dispatch(name, data_for(session.intents))
            elif session.intents & intent:
                # A resumed session has no gaps. This stand-in replays nothing, so a gap ends the session.
                self._sessions.pop(id, None)

    async def _socket(self, request):
        async with self._opened(Gateway(request.query.get("compress")), request) as socket:
            await socket.tell({"op": 10, "d": {"heartbeat_interval": 300}})
            async for frame in socket:
                if socket.is_deaf or frame.type is WSMsgType.ERROR:
                    continue
                payload = json.loads(frame.data)
                op, data = payload["op"], payload.get("d")
                if op == 1:
                    await socket.tell({"op": 11})
                elif op in (2, 6) and data["token"].removeprefix("Bot ") != self.token:
                    await socket.close(code=4004, message=b"Authentication failed.")
                elif op == 2:
                    await self._identify(socket, data["intents"])
                elif op == 6:
                    await self._resume(socket, self._sessions.get(data["session_id"]), data["seq"])
        return socket

    async def _identify(self, socket, intents):
        if not self.starts_left:
            self.violations.append("identified with no session starts left, which resets the token")
        self.starts_left = max(self.starts_left - 1, 0)
        if intents & MESSAGE_CONTENT and not self.has_content_intent:
            await socket.close(code=4014, message=b"Disallowed intent(s).")
            return
        id = uuid.uuid4().hex
        socket.session = self._sessions[id] = SimpleNamespace(socket=socket, intents=intents, sequence=0)
        ready = {"v": 10, "user": self._users[self.bot], "session_id": id, "resume_gateway_url": self._socket_url}
        ready |= {"guilds": [{"id": self.guild, "unavailable": True}], "application": {"id": self.bot, "flags": 0}}
        await socket.dispatch("READY", ready)

    async def _resume(self, socket, session, sequence):
        if not session or session.socket.is_deaf or session.sequence != sequence:
            await socket.tell({"op": 9, "d": False})
            return
        socket.session, session.socket = session, socket
        await socket.dispatch("RESUMED", {})

    async def _download(self, request):
        if "Authorization" in request.headers:
            self.violations.append("sent the token to the attachments' host")
        _, mimetype, content = self._files[request.match_info["id"]]
        return web.Response(body=content, headers={"Content-Type": mimetype})

    async def _api(self, request):
        args = await request.json() if request.can_read_body else dict(request.query)
        try:
            if request.headers.get("Authorization") != f"Bot {self.token}":
                raise Refusal(401, 0, "401: Unauthorized")
            answer = await self._route(request, args)
        except Refusal as refusal:
            status, code, message = refusal.args
            return web.json_response({"code": code, "message": message}, status=status)
        return answer if isinstance(answer, web.Response) else web.json_response(answer)

    async def _route(self, request, args):
        path = request.match_info["path"].split("/")[1:]
        if path[0] == "channels" and path[1:]:
            channel = find(self._channels, path[1], 10003, "Channel")
            history = self._history[path[1]]
        elif path[0] == "guilds" and path[1:2] != [self.guild]:
            raise Refusal(404, 10004, "Unknown Guild")
        match [request.method, *path]:
            case ["GET", "gateway", "bot"]:
                limit = {"total": 1000, "remaining": self.starts_left, "reset_after": 3_600_000, "max_concurrency": 1}
                return {"url": self._socket_url, "shards": 1, "session_start_limit": limit}
            case ["GET", "users", id]:
                return find(self._users, self.bot if id == "@me" else id, 10013, "User")
            case ["GET", "users", "@me", "guilds"]:
                guild = {"id": self.guild, "name": "Acme", "icon": None, "features": [], "owner": False}
                guild |= {"permissions": "309237713984", "approximate_member_count": 5, "approximate_presence_count": 5}
                return [guild] if int(args.get("after", 0)) < int(self.guild) < int(args.get("before", 2**64)) else []
            case ["POST", "users", "@me", "channels"]:
                return self._channels[find(self._directs, args.get("recipient_id"), 10013, "User")]
            case ["GET", "guilds", _, "channels"]:
                return self._of_type(TEXT)
            case ["GET", "guilds", _, "threads", "active"]:
                return {"threads": self._of_type(THREAD)[::-1], "members": []}
            case ["GET", "guilds", _, "members", "search"]:
                found = [user for user in self._users.values() if user["username"].startswith(args["query"].lower())]
                return [MEMBER | {"user": user} for user in found[: int(args.get("limit", 1))]]
            case ["GET", "channels", _]:
                return channel
            case ["GET", "channels", _, "messages"]:
                if not 1 <= (limit := int(args.get("limit", 50))) <= 100 or ("after" in args and "before" in args):
                    raise Refusal(400, 50035, "Invalid Form Body")
                ids = [id for id in history if int(args.get("after", 0)) < int(id) < int(args.get("before", 2**64))]
                ids = ids[:limit] if "after" in args else ids[-limit:]
                return [self._shown(history[id], self.has_content_intent) for id in reversed(ids)]
            case ["GET", "channels", _, "messages", id]:
                return self._shown(find(history, id, 10008, "Message"), self.has_content_intent)
            case ["PATCH", "channels", _, "messages", id]:
                message = find(history, id, 10008, "Message") if self.may_edit else find({}, id, 10008, "Message")
                self.pings += pings_in(args["content"], args.get("allowed_mentions"))
                message["content"] = self._revise(id, args["content"])
                return message
            case ["POST", "channels", _, "messages"]:
                return await self._post(request, channel, args)
            case ["POST", "channels", where, "messages", id, "threads"]:
                if not self.may_make_threads:
                    raise Refusal(403, 50013, "Missing Permissions")
                if not 1 <= len(args.get("name", "").strip()) <= 100:
                    raise Refusal(400, 50035, "Invalid Form Body")
                return web.json_response(await self._start_thread(self.bot, where, id, args["name"]), status=201)
            case ["PUT", "channels", _, "messages", id, "reactions", emoji, "@me"]:
                find(history, id, 10008, "Message")
                if emoji.isascii():  # It takes the character itself, not a name as Slack does.
                    raise Refusal(400, 10014, "Unknown Emoji")
                if (id, emoji) not in self._reacted:
                    self._reacted.add((id, emoji))
                    self.reactions.append(id)
                return web.Response(status=204)
        self.violations.append(f"unknown route {request.method} {request.path}")
        raise Refusal(404, 0, "404: Not Found")

    async def _post(self, request, channel, args):
        if wait := self._seconds_to_wait():
            # A limit on the resource: the bot's own bucket could not run out without warning in earlier headers.
            headers = {"Retry-After": str(math.ceil(wait)), "X-RateLimit-Scope": "shared"}
            body = {"message": "The resource is being rate limited.", "retry_after": wait, "global": False}
            return web.json_response(body, status=429, headers=headers)
        where, text, nonce = channel["id"], args.get("content") or "", str(args.get("nonce") or "")
        if not text.strip():
            raise Refusal(400, 50006, "Cannot send an empty message")
        if len(text) > 2000 or len(nonce) > 25:
            self.violations.append(f"posted {len(text)} characters with a nonce of {len(nonce)}")
            raise Refusal(400, 50035, "Invalid Form Body")
        if nonce and args.get("enforce_nonce") and nonce in self._nonces:
            return self._nonces[nonce]
        allowed, extra = args.get("allowed_mentions"), {"nonce": args["nonce"]} if nonce else {}
        if reference := args.get("message_reference"):
            if target := self._history[where].get(str(reference["message_id"])):
                extra |= {"type": 19, "message_reference": {"channel_id": where, "message_id": target["id"]}}
                if allowed is None or allowed.get("replied_user"):
                    self.pings.append(f"<@{target['author']['id']}>")
            elif reference.get("fail_if_not_exists", True):
                raise Refusal(400, 50035, "Invalid Form Body")
        self.pings += pings_in(text, allowed)
        message = self._nonces[nonce] = await self._publish(self.bot, text, where, extra)
        where, thread = (channel["parent_id"], where) if channel["type"] == THREAD else (where, None)
        self.posts.append(SimpleNamespace(id=message["id"], where=where, thread=thread, text=text, raw=args))
        self._maybe_lose_answer(request)
        return message
