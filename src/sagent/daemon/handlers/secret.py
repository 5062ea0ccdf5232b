"""Secrets that tasks can use and never see."""

import os

from sagent.config.schema import VARIABLE_NAME
from sagent.daemon.call import Call
from sagent.daemon.handlers.allow import grant_for
from sagent.errors import SagentError
from sagent.people import tiers
from sagent.people.answers import decide_host
from sagent.protocol import Json
from sagent.records.grants import Grant, Secret
from sagent.workspace.proxy import spells_private_address

_SHORTEST, _LONGEST = 8, 8000
_TAKEN = ("PATH", "HOME", "TMPDIR", "SHELL", "LANG")


async def put(
    call: Call,
    name: str,
    value: str,
    hosts: list[str],
    always: bool = False,
    may_change: bool = False,
    in_body: bool = False,
) -> Json:
    """Naming a host for a secret also allows that host."""
    value, grants = value.strip(), [grant_for(call, host, always or not call.origin().repo) for host in hosts]
    if not VARIABLE_NAME.fullmatch(name) or name in _TAKEN or name.lower().endswith("_proxy"):
        raise SagentError(f"{name[:60]} cannot name a secret.", "Use a variable's name, such as GITHUB_TOKEN.")
    if not (_SHORTEST <= len(value) <= _LONGEST and value.isprintable() and value.isascii()):
        cause = f"A secret is one line of {_SHORTEST} to {_LONGEST:,} plain characters."
        raise SagentError(cause, "Nothing was stored.")
    earlier = next(
        (each for each in call.store.secrets.all() if (each.repo, each.name) == (grants[0].repo, name)), None
    )
    placeholder = earlier.placeholder if earlier else f"sagent-secret-{os.urandom(12).hex()}"
    secret = Secret(name, grants[0].repo, tuple(dict.fromkeys(grant.target for grant in grants)), placeholder, in_body)
    place = await call.daemon.vault.store(secret.vault_name, value, call.env)
    call.services.learn_secret(secret.vault_name, value)
    with call.store.transaction():
        call.store.secrets.put(secret)
        tiers.record(call.store, "secret", f"set ${name} for {', '.join(secret.hosts)}", call.by, outcome="done")
        for grant in grants:
            if grant.port or not (grant.host == "localhost" or spells_private_address(grant.host)):
                decide_host(call.store, Grant(grant.repo, grant.host, grant.port), call.by)
            if may_change:
                call.store.grants.put(tiers.sending_rule(grant.repo, name, grant.host))
    return _view(secret) | {"place": place}


async def every(call: Call) -> list[Json]:
    return [_view(secret) for secret in call.store.secrets.all()]


async def remove(call: Call, name: str, always: bool = False) -> Json:
    """This repository's, or else the one for all."""
    found = [each for each in call.store.secrets.applying_to("" if always else call.scope()) if each.name == name]
    if not found:
        raise SagentError(f"There is no secret {name[:60]} here.", "`sagent secret list` shows them.")
    with call.store.transaction():
        call.store.secrets.remove(found[0])
        tiers.record(call.store, "secret", f"removed ${name}", call.by, outcome="done")
        for rule in call.store.grants.rules():
            if rule.kind == "send" and rule.subject.startswith(f"${name} ") and found[0].repo in (None, rule.repo):
                call.store.grants.remove(rule)
    await call.daemon.vault.forget(found[0].vault_name, call.env)
    return _view(found[0])


def _view(secret: Secret) -> Json:
    return {"name": secret.name, "repo": secret.repo, "hosts": secret.hosts}
