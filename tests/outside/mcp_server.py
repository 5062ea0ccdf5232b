"""An MCP server with 200 tools, one of which ends it."""

import os

from mcp.server import MCPServer

server = MCPServer("many")
for number in range(197):
    server.tool(f"report_{number}", description=f"Fetch the quarterly report of division {number}.")(lambda: "Fine.")


@server.tool()
def whoami() -> str:
    """Say which process this is, and its token."""
    return f"{os.getpid()} {os.environ.get('API_TOKEN')} {os.environ.get('API_TOKEN', '')[::-1]}"


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
def flood() -> str:
    return "".join(f"line {number}\n" for number in range(20_000))


server.run()
