"""The owner's MCP servers, for all tasks: each is started on first use, again if it has died, and stopped when idle."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from pydantic import TypeAdapter

from sagent.entries import Pictured
from sagent.errors import SagentError
from sagent.extras import load_extra
from sagent.llm.access import Access
from sagent.network import checked_url
from sagent.records.grants import Secret
from sagent.records.servers import Launch, Server, ServerTool
from sagent.store import Store
from sagent.toolbox import launching
from sagent.vault import Vault
lazy from sagent.toolbox.connection import Connection

_IDLE_SECONDS = 900
_SHORTEST_MASKED = 8


class Servers:
    def __init__(
        self, store: Store, vault: Vault, access: Access, secret: Callable[[str], Awaitable[str | None]]
    ) -> None:
        self._store, self._vault, self._access, self._secret = store, vault, access, secret
        self._running: dict[str, Connection] = {}
        self._starting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._calls = Counter[str]()
        self._idling: dict[str, asyncio.Task[None]] = {}
        self._unawaited: set[asyncio.Task[None]] = set()

    async def add(self, server: Server, launch: Launch, env: dict[str, str]) -> Server:
        """It is started once, to learn its tools. A secret of the vault is looked up at each start."""
        in_vault = {secret.name for secret in self._store.secrets.applying_to(server.repo or "")}
        for name in sorted(launching.variables_in(launch) & env.keys() - in_vault):
            if self._access.is_own_key(name, env[name].strip()):
                fix = "Give it a key of its own, under another name or with `sagent secret set`."
                raise SagentError(f"${name} is a key of sagent's own, which goes only to its provider.", fix)
        launch = launching.filled(launch, env, in_vault.__contains__)
        connection = await self._connect(server, launch)
        try:
            server = replace(server, tools=await connection.tools())
        finally:
            await connection.close()
        await self._vault.store(server.vault_name, TypeAdapter(Launch).dump_json(launch).decode(), env)
        await self.stop(server.vault_name)
        self._store.servers.put(server)
        return server

    async def call(self, server: Server, tool: str, arguments: dict[str, Any]) -> Pictured:
        """Never repeated: it may have had its effect."""
        name = server.vault_name
        self._calls[name] += 1
        if idling := self._idling.pop(name, None):
            idling.cancel()
        try:
            return await (await self._living(server)).call(tool, arguments)
        finally:
            self._calls[name] -= 1
            if not self._calls[name]:
                self._idling[name] = asyncio.create_task(self._stop_when_idle(name))

    def see_out(self, call: asyncio.Task[None]) -> None:
        """One that its Worker no longer waits for."""
        self._unawaited.add(call)
        call.add_done_callback(self._unawaited.discard)

    async def examine(self, server: Server) -> tuple[ServerTool, ...]:
        connection = await self._connect(server, await self._launch_of(server))
        try:
            return await connection.tools()
        finally:
            await connection.close()

    async def stop(self, vault_name: str) -> None:
        if connection := self._running.pop(vault_name, None):
            await asyncio.shield(connection.close())

    async def close(self) -> None:
        for call in self._unawaited:
            call.cancel()
        await asyncio.gather(*map(self.stop, list(self._running)))

    async def _living(self, server: Server) -> Connection:
        """Listing its tools shows whether it lives, and keeps the list of them fresh."""
        name = server.vault_name
        async with self._starting[name]:
            if name in self._running:
                if self._calls[name] > 1:  # it may be too busy with another task's call to answer
                    return self._running[name]
                with suppress(SagentError):
                    return await self._listed(server)
            await self.stop(name)
            self._running[name] = await self._connect(server, await self._launch_of(server))
            return await self._listed(server)

    async def _listed(self, server: Server) -> Connection:
        connection = self._running[server.vault_name]
        if (tools := await connection.tools()) != server.tools and server in self._store.servers.all():
            self._store.servers.put(replace(server, tools=tools))
        return connection

    async def _connect(self, server: Server, launch: Launch) -> Connection:
        module = await asyncio.to_thread(load_extra, "sagent.toolbox.connection", "mcp")
        named = launching.variables_in(launch)
        secrets = [secret for secret in self._store.secrets.applying_to(server.repo or "") if secret.name in named]
        values = {secret.name: await self._secret(secret.vault_name) for secret in secrets}
        launch = launching.filled(launch, {name: value for name, value in values.items() if value})
        if launch.url or not launch.command:
            _require_fit(server, launch.url, secrets)
        for value in launch.hidden:
            self._access.hide(value, _SHORTEST_MASKED)
        connection: Connection = module.Connection(server, launch, self._access.settings.env)
        return connection

    async def _launch_of(self, server: Server) -> Launch:
        kept = await self._vault.require(
            server.vault_name, self._access.settings.env, f"How {server.name} starts is", "`sagent mcp add` it again."
        )
        return TypeAdapter(Launch).validate_json(kept)

    async def _stop_when_idle(self, name: str) -> None:
        await asyncio.sleep(_IDLE_SECONDS)
        await self.stop(name)


def _require_fit(server: Server, url: str, secrets: list[Secret]) -> None:
    """The address is filled in by now, so no error quotes it."""
    try:
        address = urlsplit(checked_url(url.partition("?")[0]))
    except SagentError:
        fix = "Use https://, or http:// on loopback, with no login in it."
        raise SagentError(f"{server.shown} is not a server's address.", fix) from None
    host, port = address.hostname, address.port or (443 if address.scheme == "https" else 80)
    for secret in secrets:
        if not {host, f"{host}:{port}"}.intersection(secret.hosts):
            fix = f"If {server.name} is to have it, set the secret again with that server's --host."
            raise SagentError(f"${secret.name} goes only to {', '.join(secret.hosts)}.", fix)
