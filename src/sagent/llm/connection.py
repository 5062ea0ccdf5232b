"""The SDK, which is slow to import and so is loaded beside the running daemon."""

import importlib
import sys
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager, suppress

import httpx2
lazy import openai

from sagent.errors import SagentError
from sagent.llm.access import Endpoint
from sagent.llm.deferring import DeferringModels
from sagent.llm.failures import Outage, Passing, classify
from sagent.llm.wire import Json, object_in, objects_in, text_in
from sagent.web import http_client

sys.meta_path.insert(0, DeferringModels)
# Else the first request imports these, and holds the daemon up.
for _module in ("openai", "httpcore2", "anyio._backends._asyncio"):
    with suppress(ImportError):
        importlib.import_module(_module)

_CONNECT_SECONDS = 15
_LONGEST_RETRY_AFTER = 120


class Connection:
    """One for each conversation: the SDK's pool slows with the square of its size, and the Router's is its own."""

    def __init__(self, endpoint: Endpoint, env: Mapping[str, str]) -> None:
        self.endpoint = endpoint
        try:
            http = http_client(endpoint.url, env)
        except SagentError as error:
            raise Outage(error.cause, error.fix, endpoint.url) from None
        self._sdk = openai.AsyncOpenAI(
            base_url=endpoint.url,
            api_key=endpoint.key.value or "none",
            http_client=http,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        )

    async def stream(self, path: str, body: Json) -> AsyncGenerator[Json]:
        """Plain dicts both ways: the SDK's typed layer costs milliseconds a call, and trips on providers' quirks."""
        with self._failures():
            chunks = await self._sdk.post(
                path, body=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
            )
            async with chunks:
                async for chunk in chunks:
                    yield object_in(chunk)

    async def models(self) -> list[str]:
        with self._failures():
            listing = object_in(await self._sdk.get("/models", cast_to=object))
        return [name for model in objects_in(listing.get("data")) if (name := text_in(model.get("id")))]

    async def close(self) -> None:
        await self._sdk.close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        url = self.endpoint.url
        try:
            yield
        except openai.APIConnectionError as error:
            raise Passing(f"{url} cannot be reached: {str(error.__cause__ or '') or error.message}") from None
        except openai.APIError as error:
            response = error.response if isinstance(error, openai.APIStatusError) else None
            status = response.status_code if response else None
            failure = classify(status, error.body, url, self.endpoint.model, self.endpoint.key.source)
            if response and isinstance(failure, Passing):
                with suppress(ValueError):
                    failure.retry_after = min(_LONGEST_RETRY_AFTER, float(response.headers.get("retry-after", 0)))
            raise failure from None
        except (ValueError, RecursionError, OSError, httpx2.HTTPError) as error:
            raise Passing(f"{url} sent a broken answer: {error}") from None
