"""The hosts and ports that sandboxes may reach."""

from dataclasses import asdict
from urllib.parse import urlsplit

from sagent.daemon.call import Call
from sagent.errors import SagentError
from sagent.network import is_loopback
from sagent.paths import repo_scope
from sagent.people import tiers
from sagent.people.answers import decide_host
from sagent.protocol import Json
from sagent.records.grants import Grant
from sagent.workspace.proxy import is_host, spells_private_address

_FIRST_UNPRIVILEGED_PORT = 1024


async def add(call: Call, target: str, always: bool = False) -> Json:
    grant = grant_for(call, target, always)
    if not grant.port and (is_loopback(grant.host) or spells_private_address(grant.host)):
        raise SagentError(
            f"{grant.host} is a private address, which is allowed one port at a time.", f"Add the port: {target}:5432."
        )
    if grant.port and grant.port < _FIRST_UNPRIVILEGED_PORT and is_loopback(grant.host):
        raise SagentError(f"A sandbox cannot listen on port {grant.port}.", "Offer the service on a port from 1024 up.")
    decide_host(call.store, grant, call.by)
    return asdict(grant)


async def remove(call: Call, target: str, always: bool = False) -> Json:
    grant = grant_for(call, target, always)
    if not call.store.grants.remove(grant):
        where = "all repositories" if always else "this repository"
        raise SagentError(f"There is no such grant for {where}.", "`sagent allow list` shows them.")
    tiers.record(call.store, "grant", f"revoked: {grant}", call.by, outcome="done")
    return asdict(grant)


async def every(call: Call) -> list[Json]:
    return [asdict(grant) for grant in call.store.grants.all()]


def grant_for(call: Call, target: str, always: bool) -> Grant:
    typed = target.strip()
    try:
        url = urlsplit(typed if "://" in typed else f"//localhost:{typed}" if typed.isdecimal() else f"//{typed}")
        host, port = (url.hostname or "").removesuffix(".").encode("idna").decode(), url.port
    except ValueError:
        host, port = "", None
    if not is_host(host) or port == 0:
        raise SagentError(
            f"{typed[:80]} is not a host.", "Write it like example.com or localhost:5432, with no wildcard."
        )
    repo = call.origin().repo
    if not (repo or always):
        raise SagentError("You are not in a repository.", "Name one with --repo, or add --always for all of them.")
    return Grant(None if always else repo_scope(repo), "localhost" if is_loopback(host) else host, port)
