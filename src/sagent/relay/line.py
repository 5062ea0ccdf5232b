"""Calling a relay, for a daemon and for a device alike."""

import asyncio
import json
from collections.abc import Mapping

import httpx2

from sagent.errors import SagentError
from sagent.relay.wire import LARGEST_WEBHOOK, Json, Parcel, unbundle
from sagent.text import one_line, printable
from sagent.waking import deadline_or_wake
from sagent.web import http_client

_GRACE_SECONDS = 10
_LARGEST_ANSWER = 2 * LARGEST_WEBHOOK


class Unreachable(SagentError):
    """Worth trying again: the request may or may not have arrived."""


class Line:
    def __init__(self, url: str, bearer: str, env: Mapping[str, str]) -> None:
        self.url, self._headers = url, {"Authorization": f"Bearer {bearer}", "Accept-Encoding": "identity"}
        self._http = http_client(url, env)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def parcels(self, verb: str, **asked: object) -> tuple[Json, list[Parcel]]:
        wait = asked["wait"]
        assert isinstance(wait, int | float)
        try:
            return unbundle(await self.post(verb, json.dumps(asked).encode(), wait))
        except ValueError, KeyError, TypeError, RecursionError:
            raise Unreachable(f"{self.url} does not answer as a relay does.", "Check its address.") from None

    async def ask(self, verb: str, **asked: object) -> bytes:
        return await self.post(verb, json.dumps(asked).encode())

    async def post(self, verb: str, body: bytes, wait: float = 0) -> bytes:
        """Only an answer's bytes move its deadline, so a connection that has gone deaf is noticed."""
        answer = bytearray()
        try:
            async with (
                deadline_or_wake(wait + _GRACE_SECONDS + len(body) / 50_000) as deadline,
                self._http.stream(
                    "POST", f"{self.url}/v1/{verb}", content=body, headers=self._headers, timeout=None
                ) as response,
            ):
                async for chunk in response.aiter_raw():
                    answer += chunk
                    if len(answer) > _LARGEST_ANSWER:
                        raise Unreachable(f"{self.url} sent an answer that never ends.", "Check its address.")
                    if not deadline.expired():
                        deadline.reschedule(asyncio.get_running_loop().time() + _GRACE_SECONDS)
        except (httpx2.HTTPError, OSError) as error:
            reason = "it stopped answering" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
            raise Unreachable(
                f"The relay {self.url} cannot be reached: {reason.rstrip('.')}.", "Check that it runs."
            ) from None
        if response.is_success:
            return bytes(answer)
        raise _refusal(self.url, response.status_code, bytes(answer))


def _refusal(url: str, status: int, answer: bytes) -> SagentError:
    try:
        said = json.loads(answer)
        return SagentError(*(printable(one_line(str(said[part]), 200)) for part in ("cause", "fix")))
    except ValueError, KeyError, TypeError, RecursionError:  # from a proxy in front of it, say
        kind = Unreachable if status >= 500 else SagentError
        return kind(
            f"{url} answered with the status {status}, and not as a relay does.", "Check its address, and that it runs."
        )
