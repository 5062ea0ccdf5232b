"""One conversation with an outside agent, over ACP. All use of `acp` is here."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import acp
from acp import schema

from sagent import __version__
from sagent.errors import SagentError
from sagent.text import one_line, storable

logging.getLogger("acp").setLevel(logging.CRITICAL)


class Died(Exception):
    pass


@dataclass
class ToolUse:
    """One of the agent's tool calls, as far as it has told of it."""

    id: str
    title: str = ""
    kind: str = ""
    arguments: str = "{}"
    paths: list[str] = field(default_factory=list)
    output: str = ""
    has_ended: bool = False

    def learn(self, update: Any) -> None:
        self.title, self.kind = storable(update.title or self.title), update.kind or self.kind
        self.arguments = (
            storable(json.dumps(update.raw_input, ensure_ascii=False)) if update.raw_input else self.arguments
        )
        self.paths = [location.path for location in update.locations] if update.locations else self.paths
        texts = (getattr(getattr(part, "content", None), "text", "") for part in update.content or ())
        self.output = storable("\n".join(filter(None, texts))) or self.output
        self.has_ended = update.status in ("completed", "failed")
        if self.has_ended and not self.output:
            self.output = storable(json.dumps(update.raw_output)) if update.raw_output else update.status


class Conversation:
    """It offers the agent no files or terminal of sagent's: it has its own, in the sandbox."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, permit: Callable[[ToolUse], Awaitable[bool]]
    ) -> None:
        self._permit, self._session = permit, ""
        self._connection = acp.connect_to_agent(self, writer, reader)  # type: ignore[arg-type]
        self.events = asyncio.Queue[str | ToolUse]()  # what it says, and each use of a tool whenever it changes
        self.open_uses: dict[str, ToolUse] = {}

    async def begin(self, folder: str) -> None:
        about = schema.Implementation(name="sagent", version=__version__)
        await _answered(self._connection.initialize(protocol_version=acp.PROTOCOL_VERSION, client_info=about))
        self._session = (await _answered(self._connection.new_session(cwd=folder, mcp_servers=[]))).session_id

    async def prompt(self, text: str) -> str:
        """Returns why it stopped."""
        said: list[Any] = [schema.TextContentBlock(type="text", text=text)]
        return str((await _answered(self._connection.prompt(session_id=self._session, prompt=said))).stop_reason)

    async def cancel(self) -> None:
        await _answered(self._connection.cancel(session_id=self._session))

    async def close(self) -> None:
        await self._connection.close()

    async def session_update(self, session_id: str, update: Any, **_: object) -> None:
        if isinstance(update, schema.AgentMessageChunk):
            self.events.put_nowait(storable(getattr(update.content, "text", "")))
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self.events.put_nowait(self._use(update))

    async def request_permission(self, session_id: str, tool_call: Any, options: list[Any], **_: object) -> Any:
        """Never "always", which the agent would keep where the owner cannot see or revoke it."""
        wanted = "allow_once" if await self._permit(self._use(tool_call)) else "reject_once"
        chosen = next((option.option_id for option in options if option.kind == wanted), None)
        if chosen is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    def _use(self, update: Any) -> ToolUse:
        use = self.open_uses.setdefault(update.tool_call_id, ToolUse(update.tool_call_id))
        use.learn(update)
        return use


async def _answered(request: Awaitable[Any]) -> Any:
    try:
        return await request
    except acp.RequestError as error:
        said = one_line(storable(f"{error} {error.data or ''}"), 400)
        raise SagentError(f"The agent answered: {said}", "Is it logged in? Run it once yourself.") from None
    except ValueError:
        raise SagentError("The agent's answer is not ACP.", "Look at its command.") from None
    except OSError:
        raise Died from None
