"""The relay's HTTP server. It stores before it answers, and forgets only what a daemon has acknowledged."""

import asyncio
import json
import logging
import math
import signal
import ssl
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from sagent.errors import SagentError, StorageError
from sagent.relay.mailboxes import Mailboxes, Refusal, Sender
from sagent.relay.wire import LARGEST_SEALED, LARGEST_WEBHOOK, PING_SECONDS, bundle, unbundle

log = logging.getLogger(__name__)

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_LARGEST_REQUEST = 64 << 10
_WEBHOOKS_SHARE = 0.9  # of a mailbox: a flood of them must not lock its owner's devices out
_AWAY_SECONDS = 5  # since a daemon's last request ended
_READING_SECONDS = 120
_EXPIRING_SECONDS = 600
_SECRET_HEADERS = ("authorization", "cookie", "proxy-authorization")


class Relay:
    def __init__(self, mailboxes: Mailboxes) -> None:
        self._boxes = mailboxes
        self._stirs: defaultdict[object, set[asyncio.Event]] = defaultdict(set)
        self._present_until: dict[int, float] = {}
        self._allowances: dict[str, tuple[float, float]] = {}

    def app(self) -> web.Application:
        app = web.Application(middlewares=[_refusing])
        verbs = (self.join, self.senders, self.take, self.answer, self.leave, self.send, self.replies)
        app.add_routes([web.post(f"/v1/{verb.__name__}", verb) for verb in verbs])
        app.add_routes([web.get("/health", self.health), web.post("/hook/{address}", self.hook)])
        return app

    async def health(self, request: web.Request) -> web.Response:
        return web.json_response({"ok": True})

    async def join(self, request: web.Request) -> web.Response:
        self._boxes.join(_bearer(request), str((await _asked(request))["token"])[:64])
        return web.json_response({})

    async def senders(self, request: web.Request) -> web.Response:
        mailbox, asked = self._boxes.mailbox_of(_bearer(request)), await _asked(request)
        if "keep" in asked:
            self._boxes.keep_senders(mailbox, list(map(str, asked["keep"])))
        else:
            self._boxes.add_sender(mailbox, *(str(asked["add"][name])[:64] for name in ("id", "kind", "token")))
        return web.json_response({})

    async def take(self, request: web.Request) -> web.Response:
        mailbox, asked = self._boxes.mailbox_of(_bearer(request)), await _asked(request)
        if asked["ack"]:
            self._boxes.acknowledge(mailbox, int(asked["ack"]))
        self._present_until[mailbox] = time.monotonic() + PING_SECONDS + _AWAY_SECONDS
        try:
            await self._until(mailbox, lambda: self._boxes.newest(mailbox), asked["wait"])
        finally:
            self._present_until[mailbox] = time.monotonic() + _AWAY_SECONDS
        return web.Response(body=bundle(self._boxes.oldest(mailbox), newest=self._boxes.newest(mailbox)))

    async def answer(self, request: web.Request) -> web.Response:
        mailbox = self._boxes.mailbox_of(_bearer(request))
        for device in self._boxes.store_replies(mailbox, unbundle(await _body(request, LARGEST_WEBHOOK))[1]):
            self._stir(device)
        return web.json_response({})

    async def leave(self, request: web.Request) -> web.Response:
        self._boxes.leave(self._boxes.mailbox_of(_bearer(request)))
        return web.json_response({})

    async def send(self, request: web.Request) -> web.Response:
        sender, id = self._boxes.sender(_bearer(request), "device"), request.query["id"][:100]
        if not self._boxes.holds(sender, id):
            self._boxes.store(self._admitted(sender), id, {}, await _body(request, LARGEST_SEALED))
        self._stir(sender.mailbox)
        return web.json_response({"away": self._present_until.get(sender.mailbox, 0) < time.monotonic()})

    async def replies(self, request: web.Request) -> web.Response:
        sender, asked = self._boxes.sender(_bearer(request), "device"), await _asked(request)
        to = asked.get("to") and str(asked["to"])
        limit = max(1, min(int(asked["limit"]), 100))
        await self._until(sender.token, lambda: len(self._boxes.replies(sender, to, limit)) == limit, asked["wait"])
        found = self._boxes.replies(sender, to, limit)
        return web.Response(body=bundle(found, held=bool(to and self._boxes.holds(sender, to))))

    async def hook(self, request: web.Request) -> web.Response:
        sender = self._admitted(self._boxes.sender(request.match_info["address"], "hook"))
        body = await _body(request, LARGEST_WEBHOOK)
        self._boxes.require_room(sender.mailbox, len(body), _WEBHOOKS_SHARE)
        headers = {
            name.lower(): value for name, value in request.headers.items() if name.lower() not in _SECRET_HEADERS
        }
        self._boxes.store(sender, None, headers, body)
        self._stir(sender.mailbox)
        return web.json_response({"stored": True}, status=202)

    def _admitted(self, sender: Sender) -> Sender:
        """An hour's allowance may be used at once, and comes back evenly."""
        hourly, now = self._boxes.limits.hourly, time.monotonic()
        left, then = self._allowances.get(sender.token, (hourly, now))
        if (left := min(hourly, left + (now - then) * hourly / 3600)) < 1:
            seconds = math.ceil((1 - left) * 3600 / hourly)
            raise _TooFast(seconds, f"This token is over its rate of {hourly:,} an hour, so this was not stored.")
        self._allowances[sender.token] = left - 1, now
        return sender

    async def _until(self, subject: object, look: Callable[[], object], seconds: float) -> None:
        self._stirs[subject].add(stirred := asyncio.Event())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds if 0 <= seconds < PING_SECONDS else PING_SECONDS):
                    while not look():
                        await stirred.wait()
                        stirred.clear()
        finally:
            self._stirs[subject].discard(stirred)

    def _stir(self, subject: object) -> None:
        for stirred in self._stirs.get(subject, ()):
            stirred.set()


class _TooFast(Refusal):
    def __init__(self, seconds: int, cause: str) -> None:
        super().__init__(429, cause, f"Send it again in {seconds} s.")
        self.seconds = seconds


@web.middleware
async def _refusing(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as error:
        refusal = error
    except StorageError as error:
        log.error("%s", error)
        refusal = Refusal(503, "The relay cannot store anything now.", "Try again later, or tell whoever runs it.")
    except ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError, TimeoutError:
        refusal = Refusal(400, "The request is malformed.", "Use the `sagent` command, of the relay's version.")
    headers = {"Retry-After": str(refusal.seconds)} if isinstance(refusal, _TooFast) else {}
    return web.json_response({"cause": refusal.cause, "fix": refusal.fix}, status=refusal.status, headers=headers)


def _bearer(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


async def _asked(request: web.Request) -> Any:
    return json.loads(await _body(request, _LARGEST_REQUEST))


async def _body(request: web.Request, most: int) -> bytes:
    body = bytearray()
    async with asyncio.timeout(_READING_SECONDS):
        while max(len(body), request.content_length or 0) <= most and (chunk := await request.content.readany()):
            body += chunk
    if max(len(body), request.content_length or 0) > most:
        raise Refusal(413, f"The body is over {most / 2**20:g} MB, so it was not stored.", "Send less.")
    return bytes(body)


async def serve(
    mailboxes: Mailboxes, host: str, port: int, tls: ssl.SSLContext | None, announce: Callable[[int], None]
) -> None:
    # No access log: a webhook's path is a secret. No decompressing: its signature is of the raw body.
    options: dict[str, Any] = {"access_log": None, "auto_decompress": False, "handler_cancellation": True}
    runner, stopping = web.AppRunner(Relay(mailboxes).app(), shutdown_timeout=0.2, **options), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await runner.setup()
    try:
        mailboxes.expire()
        await web.TCPSite(runner, host, port, ssl_context=tls, backlog=1024).start()
        announce(runner.addresses[0][1])
        while not stopping.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _EXPIRING_SECONDS)
            with suppress(StorageError):
                mailboxes.expire()
    except OSError as error:
        raise SagentError(
            f"The relay cannot listen on {host}:{port}: {error.strerror}.", "Give another --listen."
        ) from None
    finally:
        await runner.cleanup()
        mailboxes.close()
