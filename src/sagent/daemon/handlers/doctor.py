"""Testing, from inside the daemon, each thing that sagent stands on."""

import asyncio
from collections.abc import Awaitable

from sagent.daemon.wiring import Call, Daemon
from sagent.errors import SagentError
from sagent.llm import examination
from sagent.llm.access import Role
from sagent.protocol import Json
from sagent.vault import KeyringUnavailable
from sagent.workspace.probe import probe_sandbox
from sagent.workspace.repository import check_git_version


async def examine(call: Call) -> list[Json]:
    daemon, origin = call.daemon, call.origin()
    tests = {
        "config": _config(daemon),
        "git": check_git_version(origin.shell),
        "sandbox": _sandbox(daemon, origin.shell),
        "keyring": _keyring(daemon, call.env),
        "database": _database(daemon),
    }
    findings = await asyncio.gather(*(_finding(name, test) for name, test in tests.items()))
    roles: list[Role] = ["router", "worker"]
    if daemon.access.model("router").value == daemon.access.model("worker").value:
        roles = ["worker"]
    for role in roles:  # one at a time: a local server may have a single slot
        label = "model" if len(roles) == 1 else f"{role} model"
        findings.append(await _finding(label, examination.answers(daemon.access, role)))
        if findings[-1]["ok"]:
            findings.append(await _finding(f"{label}: tools", examination.calls_tools(daemon.access, role)))
            findings.append(await _finding(f"{label}: window", examination.reads_long_prompts(daemon.access, role)))
    return findings


async def _finding(name: str, test: Awaitable[str]) -> Json:
    try:
        return {"name": name, "ok": True, "detail": await test, "fix": None}
    except SagentError as error:
        return {"name": name, "ok": False, "detail": error.cause, "fix": error.fix or "See `sagent daemon logs`."}


async def _config(daemon: Daemon) -> str:
    if daemon.settings.error:
        raise daemon.settings.error
    return str(daemon.home.config)


async def _sandbox(daemon: Daemon, shell: dict[str, str]) -> str:
    async with daemon.services.locks["probe"]:
        await probe_sandbox(daemon.home, shell)
    return "runs commands, and keeps them from sagent's state, other folders and this machine's sockets"


async def _keyring(daemon: Daemon, env: dict[str, str]) -> str:
    try:
        await daemon.vault.probe(env)
    except KeyringUnavailable as reason:
        if daemon.vault.is_in_keyring(daemon.access.address().value):
            raise SagentError(f"It holds your key, but {reason}.", "Unlock it, or run `sagent setup`.") from None
        return f"{reason}, so a stored key goes to {daemon.vault.file}, which only you can read"
    return "works"


async def _database(daemon: Daemon) -> str:
    if damage := await daemon.store.damage():
        raise SagentError(f"It is damaged: {damage}", f"Stop the daemon and move {daemon.home.database} aside.")
    daemon.services.require_space()
    return str(daemon.home.database)
