"""sagent as an MCP server. Docstrings are what the other agent sees."""

import asyncio
import json
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from sagent import __version__
from sagent.client import Client
from sagent.errors import SagentError

_ABOUT = (
    "sagent does coding tasks in the background, each in a sandboxed worktree. Only its owner can approve or merge."
)
_LONGEST_WAIT = 600


def serve(client: Client) -> None:
    server = MCPServer("sagent", instructions=_ABOUT, version=__version__, log_level="ERROR")
    acting = server.tool(structured_output=False)
    reading = server.tool(structured_output=False, annotations=ToolAnnotations(read_only_hint=True))

    async def ask(method: str, **params: Any) -> str:
        try:
            answer = await asyncio.to_thread(lambda: client.call(f"guest.{method}", **params))
        except SagentError as error:
            raise ToolError(str(error)) from None
        return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)

    @acting
    async def send_message(text: str) -> str:
        """Say something to sagent, and get its reply. It can start work, or steer the tasks that you started."""
        return await ask("send", text=text)

    @acting
    async def start_task(text: str, read_only: bool = False) -> str:
        """Start a task on this repository's last commit. The first line is its title. read_only: for a question."""
        return await ask("start", text=text, read_only=read_only)

    @reading
    async def list_tasks() -> str:
        """This repository's latest tasks."""
        return await ask("every")

    @reading
    async def read_task(id: str, wait_seconds: float = 0) -> str:
        """A task's state, result and evidence. It can wait for the task to finish."""
        return await ask("show", id=id, wait=max(0, min(wait_seconds, _LONGEST_WAIT)))

    @reading
    async def search(query: str) -> str:
        """Search sagent's messages, tasks, reports, command output and diffs."""
        return await ask("search", query=query)

    @reading
    async def recall(id: str, page: int = 1) -> str:
        """Open any id that has been shown, such as m4, t12 or d7."""
        return await ask("recall", id=id, page=page)

    server.run()
