"""The records of the owner's MCP servers."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    """How a server is started or reached. Any part may hold a secret, so it is kept in the vault."""

    command: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()  # the values in it that are masked wherever they turn up


@dataclass(frozen=True, slots=True)
class ServerTool:
    name: str
    description: str
    arguments: dict[str, Any]
    says_read_only: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Server:
    name: str
    repo: str | None  # None: every repository
    shown: str  # its command or address
    folder: str
    shell: dict[str, str]
    timeout: float
    tools: tuple[ServerTool, ...] = ()  # as last listed, so that a search starts nothing

    @property
    def vault_name(self) -> str:
        return f"mcp {self.name} {self.repo or '*'}"

    def name_of(self, tool: ServerTool) -> str:
        return f"{self.name}.{tool.name}"
