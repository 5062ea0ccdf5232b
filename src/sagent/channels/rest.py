"""A forge's REST API: conditional requests, pages, rate limits, and errors that say what to do."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from sagent.channels.transport import ChannelError, Rejected, ServerFault, Setting, Unauthorised
from sagent.text import one_line, storable_json
from sagent.web import http_client

_SECONDS = 30
_USUAL_PAGE = 30
_MOST_CACHED, _MOST_PAGES = 300, 200
_SECONDARY_LIMIT_SECONDS = 60


class Rest:
    def __init__(self, setting: Setting, url: str, headers: dict[str, str]) -> None:
        self._name, self._env, self._url = setting.channel.name, setting.env, url
        self._headers = {"Authorization": f"token {setting.tokens[0]}", "User-Agent": "sagent"} | headers
        self._client = http_client(url, setting.env)
        self._cached: dict[str, httpx2.Response] = {}
        self._limited_until = 0.0
        self.clock = time.time()  # the server's, at its last answer
        self.least_pause = 0.0

    async def get(self, path: str, **query: object) -> Any:
        return _content(await self._get(self._address(path, query)))

    async def pages(self, path: str, within: str = "", **query: object) -> list[Any]:
        """`within` is the field that holds the list, where the answer is not one."""
        found, address = list[Any](), self._address(path, query)
        for _ in range(_MOST_PAGES):
            content = _content(response := await self._get(address))
            found += (items := (content[within] if within else content) or [])
            if not (following := response.links.get("next")):
                if len(items) >= int(str(query.get("per_page", _USUAL_PAGE))):
                    self._cached.pop(str(address), None)  # it stays the same when a next page begins
                break
            address = address.copy_with(query=httpx2.URL(following["url"]).query)  # the token goes to no other address
        return found

    async def text(self, path: str, most: int, accept: str = "*/*") -> str:
        """The end of a text, which may lie at another address. That one is not given the token."""
        response = await self._request("GET", self._address(path, {}), {"Accept": accept})
        if not response.is_redirect:
            return response.text[-most:]
        address, tail = str(response.url.join(response.headers["location"])), ""
        try:
            async with http_client(address, self._env) as client, client.stream("GET", address) as elsewhere:
                async for part in elsewhere.raise_for_status().aiter_text():
                    tail = (tail + part)[-most:]
        except httpx2.HTTPError:
            raise Rejected(f"{self._name} keeps that where it cannot be read.") from None
        return tail

    async def write(self, method: str, path: str, **body: object) -> Any:
        return _content(await self._request(method, self._address(path, {}), {}, body))

    async def aclose(self) -> None:
        await self._client.aclose()

    def _address(self, path: str, query: dict[str, object]) -> httpx2.URL:
        return httpx2.URL(f"{self._url}/{path}", params={name: str(value) for name, value in query.items()})

    async def _get(self, address: httpx2.URL) -> httpx2.Response:
        earlier = self._cached.get(str(address))
        response = await self._request("GET", address, {"If-None-Match": earlier.headers["etag"]} if earlier else {})
        if earlier and response.status_code == 304:
            response = earlier
        if "etag" in response.headers:
            self._cached.pop(str(address), None)
            self._cached[str(address)] = response
            if len(self._cached) > _MOST_CACHED:
                del self._cached[next(iter(self._cached))]
        return response

    async def _request(
        self, method: str, address: httpx2.URL, headers: dict[str, str], body: object = None
    ) -> httpx2.Response:
        if (wait := self._limited_until - time.time()) > 0:
            raise ChannelError(f"{self._name} is at its rate limit.", f"It lifts in {wait:.0f} s.", wait)
        try:
            response = await self._client.request(
                method, address, headers=self._headers | headers, json=body, timeout=_SECONDS
            )
        except httpx2.HTTPError as error:
            raise ChannelError(f"{self._name} cannot be reached: {str(error) or 'it does not answer'}.") from None
        with suppress(KeyError, ValueError):
            self.clock = parsedate_to_datetime(response.headers["date"]).timestamp()
            self.least_pause = float(response.headers["x-poll-interval"])
        if response.status_code >= 400 or response.status_code in (301, 307, 308):
            raise self._failure(response)
        return response

    def _failure(self, response: httpx2.Response) -> ChannelError:
        status, headers, said = response.status_code, response.headers, response.reason_phrase
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            errors = response.json().get("errors") or ()
            said = "; ".join([response.json()["message"], *(e["message"] for e in errors if "message" in e)])
        cause = f"{self._name} answered {status}: {one_line(said, 300).rstrip('.')}."
        is_spent = headers.get("x-ratelimit-remaining") == "0"
        if status == 429 or (status == 403 and (is_spent or "retry-after" in headers or "rate limit" in said)):
            wait: float = _SECONDARY_LIMIT_SECONDS
            with suppress(KeyError, ValueError):
                wait = float(headers["x-ratelimit-reset"]) - self.clock + 1 if is_spent else wait
            with suppress(KeyError, ValueError):
                wait = float(headers["retry-after"])
            self._limited_until = time.time() + wait
            return ChannelError(cause, f"It lifts in {wait:.0f} s.", wait)
        if status == 401:
            return Unauthorised(cause, "Give it a new token with `sagent channel add`.")
        if status < 400:
            return Rejected(f"{self._name} says that this has moved.", "If the repository has, add it again.")
        return ServerFault(cause) if status >= 500 else Rejected(cause, "Look at the name, and at the token's rights.")


def _content(response: httpx2.Response) -> Any:
    try:
        return storable_json(response.json()) if response.content else None
    except ValueError:
        raise ServerFault(f"{response.url.host} did not answer as a forge does.", "Look at its address.") from None
