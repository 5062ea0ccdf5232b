"""The owner's MCP servers."""

import re
from dataclasses import asdict
from pathlib import Path

from sagent.daemon.call import Call
from sagent.errors import SagentError
from sagent.people import tiers
from sagent.protocol import Json
from sagent.records.grants import Rule
from sagent.records.servers import Launch, Server
from sagent.text import one_line
from sagent.toolbox import launching

_NAME = re.compile(r"[\w-]{1,40}")


async def add(call: Call, name: str, launch: Launch, always: bool = False, timeout: float = 120) -> Json:
    if not _NAME.fullmatch(name):
        raise SagentError(f"{name[:60]} cannot name a server.", "Use up to 40 letters, digits and dashes.")
    await call.services.know_keys()
    origin, shown = call.origin(), call.daemon.access.mask_typed(launching.shown(launch))
    repo = None if always or not origin.repo else call.scope()
    # One for all must not run whatever the repository that it was added in holds.
    wish = Server(
        name=name,
        repo=repo,
        shown=shown,
        folder=origin.folder if repo else origin.shell["HOME"],
        shell=origin.shell,
        timeout=timeout,
    )
    earlier = next((each for each in call.store.servers.all() if each.vault_name == wish.vault_name), None)
    try:
        server = await call.services.servers.add(wish, launch, call.env)
    except SagentError as error:
        raise SagentError(call.daemon.access.mask(error.cause), error.fix) from None
    with call.store.transaction():
        if not earlier or earlier.shown != shown:
            _forget_marks(call, server)
        tiers.record(call.store, "server", f"added {name}: {shown}", call.by, outcome="done")
    return _view(call, server)


async def read(call: Call, path: str) -> list[Json]:
    """What a `.mcp.json` holds. Nothing is run."""
    entries = launching.read_file(Path(path)).items()
    return [
        {"name": re.sub(r"[^\w-]+", "-", name)[:40]}
        | ({"skipped": entry} if isinstance(entry, str) else {"launch": asdict(entry), "shown": _in_full(call, entry)})
        for name, entry in entries
    ]


async def every(call: Call) -> list[Json]:
    return [_view(call, server) for server in call.store.servers.all()]


async def show(call: Call, name: str) -> Json:
    return _view(call, _named(call, name))


async def mark_safe(call: Call, name: str, tools: list[str], suggested: bool = False) -> Json:
    server = _named(call, name)
    wanted = {tool.removeprefix(f"{server.name}.") for tool in tools}
    if unknown := wanted - {tool.name for tool in server.tools}:
        raise SagentError(
            f"{server.name} has no tool {min(unknown)[:80]}.", f"`sagent mcp tools {server.name}` lists them."
        )
    with call.store.transaction():
        for tool in (tool for tool in server.tools if tool.name in wanted or (suggested and tool.says_read_only)):
            call.store.grants.put(rule := Rule(server.repo, "call", server.name_of(tool)))
            tiers.record(call.store, "grant", str(rule), call.by, outcome="done")
    return _view(call, server)


async def remove(call: Call, name: str, always: bool = False) -> Json:
    server = _named(call, name, always)
    with call.store.transaction():
        call.store.servers.remove(server)
        _forget_marks(call, server)
        tiers.record(call.store, "server", f"removed {server.name}", call.by, outcome="done")
    await call.services.servers.stop(server.vault_name)
    await call.daemon.vault.forget(server.vault_name, call.env)
    return _view(call, server)


def _named(call: Call, name: str, always: bool = False) -> Server:
    if found := [each for each in call.store.servers.applying_to("" if always else call.scope()) if each.name == name]:
        return found[0]
    raise SagentError(f"There is no server {name[:60]} here.", "`sagent mcp list` shows them.")


def _forget_marks(call: Call, server: Server) -> None:
    """What was safe of one server says nothing of the next by that name."""
    for rule in tiers.marks_of(call.store, server):
        call.store.grants.remove(rule)


def _in_full(call: Call, launch: Launch) -> str:
    """With its variables, since one such as NODE_OPTIONS can run code, and another may send the person's out."""
    given = [
        *(f"{name}={value}" for name, value in launch.env.items()),
        *(f"{k}: {v}" for k, v in launch.headers.items()),
    ]
    started = launching.line_of(launch)
    return call.daemon.access.mask_typed("\n    with ".join([started, *given]))


def _view(call: Call, server: Server) -> Json:
    safe = tiers.safe_tools(call.store, server, call.scope())
    tools = [
        {
            "name": t.name,
            "description": one_line(t.description, 200),
            "read_only": t.says_read_only,
            "safe": server.name_of(t) in safe,
        }
        for t in server.tools
    ]
    return {"name": server.name, "repo": server.repo, "runs": server.shown, "timeout": server.timeout, "tools": tools}
