"""Testing, from inside the daemon, each thing that sagent stands on."""

import asyncio
from collections.abc import Awaitable
from pathlib import Path

from sagent.daemon.call import Call
from sagent.daemon.wiring import Daemon
from sagent.errors import SagentError
from sagent.llm.access import ROLES, Role
from sagent.llm.examination import Examination, NotCaching
from sagent.llm.providers import provider_at
from sagent.protocol import Json
from sagent.records.servers import Server
from sagent.text import counted
from sagent.vault import KeyringUnavailable
from sagent.worker.working import skills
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
    tests |= {channel.name: _channel(daemon, channel.name) for channel in daemon.store.channels.all()}
    tests |= {f"mcp {each.name}": _server(daemon, each) for each in daemon.store.servers.applying_to(call.scope())}
    found = skills.examine(*map(Path, filter(None, [origin.repo, origin.shell["HOME"]])))
    worst = {
        file.parent.name: (file, skill) for file, skill in sorted(found, key=lambda each: isinstance(each[1], str))
    }
    tests |= {f"skill {name}": _skill(*each) for name, each in worst.items()}
    findings = await asyncio.gather(*(_finding(name, test) for name, test in tests.items()))
    access = daemon.access
    chosen = {(access.address(role).value, access.model(role).value): role for role in reversed(ROLES)}
    roles = [role for role in ROLES if role in chosen.values() and (role != "fallback" or access.model(role).value)]
    for role in roles:  # one at a time: a local server may have a single slot
        findings += await _model(daemon, role, "model" if len(roles) == 1 else f"{role} model")
    return findings


async def _server(daemon: Daemon, server: Server) -> str:
    try:
        return counted(len(await daemon.services.servers.examine(server)), "tool")
    except SagentError as error:
        raise SagentError(daemon.access.mask(error.cause), error.fix) from None


async def _skill(file: Path, skill: skills.Skill | str) -> str:
    if isinstance(skill, str):
        raise SagentError(f"{file} is skipped: {skill}.", "Mend it, or remove its folder.")
    return str(file.parent)


async def _channel(daemon: Daemon, name: str) -> str:
    return f"it is {(await (await daemon.channeling.transport(name)).examine()).me.name} there"


async def _model(daemon: Daemon, role: Role, label: str) -> list[Json]:
    model = daemon.services.model(role, billed_as="doctor")
    model.may_fall_back = False
    exam = Examination(model, provider_at(daemon.access.address(role).value))
    try:
        findings = [await _finding(label, exam.answers())]
        if findings[-1]["ok"]:
            findings.append(await _finding(f"{label}: tools", exam.calls_tools()))
            findings.append(await _finding(f"{label}: window", exam.reads_long_prompts()))
        if findings[-1]["ok"]:
            findings.append(await _finding(f"{label}: cache", exam.caches()))
        return findings
    finally:
        await model.close()


async def _finding(name: str, test: Awaitable[str]) -> Json:
    try:
        return {"name": name, "ok": True, "detail": await test, "fix": None}
    except SagentError as error:
        fix = error.fix or "See `sagent daemon logs`."
        return {"name": name, "ok": isinstance(error, NotCaching), "detail": error.cause, "fix": fix}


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
        if any(daemon.vault.is_in_keyring(daemon.access.address(role).value) for role in ROLES):
            raise SagentError(f"It holds your key, but {reason}.", "Unlock it, or run `sagent setup`.") from None
        return f"{reason}, so a stored key goes to {daemon.vault.file}, which only you can read"
    return "works"


async def _database(daemon: Daemon) -> str:
    if damage := await daemon.store.damage():
        raise SagentError(f"It is damaged: {damage}", f"Stop the daemon and move {daemon.home.database} aside.")
    daemon.services.require_space()
    return str(daemon.home.database)
