"""One running MCP server. All use of the `mcp` client is here."""

import asyncio
import json
import tempfile
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import IO, Any

import mcp
from mcp import types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from sagent import __version__
from sagent.entries import Pictured
from sagent.errors import SagentError
from sagent.records.servers import Launch, Server, ServerTool
from sagent.text import one_line, storable, storable_json
from sagent.web import http_client

_MOST_PAGES = 100
_LARGEST_EVENT = 32 << 20


class Connection:
    def __init__(self, server: Server, launch: Launch, env: Mapping[str, str]) -> None:
        self._server, self._launch, self._env = server, launch, env
        self._client: asyncio.Future[mcp.Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._holding = asyncio.create_task(self._hold())

    async def tools(self) -> tuple[ServerTool, ...]:
        client, found, cursor = await asyncio.shield(self._client), list[types.Tool](), None
        for _ in range(_MOST_PAGES):
            page = await self._answer(client.list_tools(cursor=cursor, cache_mode="refresh"))
            found += page.tools
            if not (cursor := page.next_cursor):
                break
        return tuple(
            ServerTool(
                storable(tool.name),
                storable(tool.description or tool.title or ""),
                storable_json(tool.input_schema),
                bool(tool.annotations and tool.annotations.read_only_hint),
            )
            for tool in found
        )

    async def call(self, tool: str, arguments: dict[str, Any]) -> Pictured:
        result = await self._answer((await asyncio.shield(self._client)).call_tool(tool, arguments))
        texts = [_as_text(part) for part in result.content] or [json.dumps(result.structured_content)]
        images = (part for part in result.content if isinstance(part, types.ImageContent))
        return Pictured(
            storable(("Error: " if result.is_error else "") + "\n".join(texts)), tuple(i.data for i in images)
        )

    async def close(self) -> None:
        self._closing.set()
        if not self._client.done():
            self._holding.cancel()
        await asyncio.wait([self._holding])

    async def _answer(self, request: Any) -> Any:
        try:
            async with asyncio.timeout(self._server.timeout):
                return await request
        except TimeoutError:
            raise SagentError(f"{self._server.name} did not answer in {self._server.timeout:g} seconds.") from None
        except Exception as error:  # noqa: BLE001
            raise SagentError(f"{self._server.name} failed: {_reason(error)}") from None

    async def _hold(self) -> None:
        """The SDK's contexts must be left in the task that entered them."""
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            try:
                async with AsyncExitStack() as stack:
                    async with asyncio.timeout(self._server.timeout):
                        transport = await self._transport(stack, errors)
                        about = types.Implementation(name="sagent", version=__version__)
                        self._client.set_result(
                            await stack.enter_async_context(mcp.Client(transport, client_info=about))
                        )
                    await self._closing.wait()
            except Exception as error:  # noqa: BLE001
                errors.seek(0)
                said = one_line(errors.read(100_000)[-400:], 400) or _reason(error)
                if not self._client.done():
                    fix = f"Try `{self._server.shown}` yourself."
                    self._client.set_exception(SagentError(f"{self._server.name} does not start: {said}", fix))
            finally:
                if not self._client.done():
                    self._client.set_exception(SagentError(f"{self._server.name} was stopped."))
                self._client.exception()  # whoever needs it has been told

    async def _transport(self, stack: AsyncExitStack, errors: IO[str]) -> Any:
        launch = self._launch
        if not launch.url:
            program, *arguments = launch.command
            env = self._server.shell | launch.env
            started = mcp.StdioServerParameters(command=program, args=arguments, env=env, cwd=self._server.folder)
            return stdio_client(started, errors)  # type: ignore[arg-type]
        client = await stack.enter_async_context(http_client(launch.url, self._env))
        client.headers.update(launch.headers)
        client.timeout = None
        return streamable_http_client(launch.url, http_client=client, max_sse_event_size=_LARGEST_EVENT)


def _as_text(part: object) -> str:
    match part:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(name=name, uri=address):
            return f"{name}: {address}"
    return f"[{getattr(part, 'type', 'something')}]"


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return one_line(str(error), 300) or (
        "it does not answer" if isinstance(error, TimeoutError) else type(error).__name__
    )
