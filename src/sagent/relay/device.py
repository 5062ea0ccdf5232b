"""A paired device: it asks the daemon through the relay, and needs nothing on its own disk."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial

from sagent.errors import SagentError
from sagent.relay import codes, sealing
from sagent.relay.line import Line, Unreachable
from sagent.relay.wire import PING_SECONDS, Json, Parcel

_PICK_UP_SECONDS = 3  # a daemon that is there takes a message at once
_REPLY_SECONDS = 300
_PAUSES = (0.2, 0.5, 1, 2)


class Device:
    def __init__(self, token: str) -> None:
        self._url, self._secret = codes.unpack(codes.TOKEN, token)
        self._outward, self._inward = sealing.seals(self._secret)

    def ask(self, method: str, params: Json, key: str | None = None, wait: float | None = None) -> Json:
        """The daemon's answer, or a `status` of queued. With no `wait`, it waits only if the daemon is there."""
        id = (sealing.derive(self._secret, f"key {key}") if key else os.urandom(32))[:12].hex()
        request = self._outward.close({"id": id, "at": time.time(), "method": method, "params": params})
        answer = self._with_line(lambda line: self._exchange(line, id, request, wait))
        if "error" in answer:
            raise SagentError(*answer["error"])
        return answer | {"id": id}

    def replies(self, limit: int) -> list[Json]:
        """The latest, each once however often the relay shows it."""
        _, parcels = self._with_line(lambda line: line.parcels("replies", wait=0, limit=limit))
        opened = filter(None, (self._inward.open(parcel.body) for parcel in parcels))
        return list({reply["id"]: reply for reply in opened}.values())

    async def _exchange(self, line: Line, id: str, request: bytes, wait: float | None) -> Json:
        is_away = b"true" in await _retrying(lambda: line.post(f"send?id={id}", request))
        began, is_held, parked = time.monotonic(), True, None

        def seconds_left() -> float:
            if wait is not None:
                patience = wait
            elif parked or (is_held and is_away):
                patience = 0
            else:
                patience = _PICK_UP_SECONDS if is_held else _REPLY_SECONDS
            return began + patience - time.monotonic()

        def look(limit: int) -> Awaitable[tuple[Json, list[Parcel]]]:
            return line.parcels("replies", to=id, limit=limit, wait=max(0, min(seconds_left(), PING_SECONDS)))

        while True:
            limit = 2 if parked else 1
            try:
                heading, parcels = await _retrying(partial(look, limit))
            except Unreachable:  # it is stored, which is what matters
                break
            for answer in (self._inward.open(parcel.body) for parcel in parcels):
                if not answer or answer["to"] != id:
                    cause = "The relay gave a reply that your daemon did not write for this."
                    raise SagentError(cause, "Do not trust that relay.")
                if not (parked := answer.get("parked")):
                    return {"status": "answered"} | dict(answer)
            is_held = bool(heading.get("held"))
            if seconds_left() <= 0 and not (parked and limit == 1):  # the real reply may lie behind that word
                break
        return {"status": "queued", "away": is_held and (is_away or wait != 0), "parked": parked}

    def _with_line[Result](self, use: Callable[[Line], Awaitable[Result]]) -> Result:
        async def run() -> Result:
            async with aclosing(Line(self._url, sealing.bearer_of(self._secret), os.environ)) as line:
                return await use(line)

        return asyncio.run(run())


async def _retrying[Result](attempt: Callable[[], Awaitable[Result]]) -> Result:
    """A repeat is harmless: the request keeps its id."""
    began = time.monotonic()
    for pause in _PAUSES:
        try:
            return await attempt()
        except Unreachable:
            if time.monotonic() - began > PING_SECONDS:
                raise
            await asyncio.sleep(pause)
    return await attempt()
