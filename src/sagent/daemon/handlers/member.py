"""Sharing the agent, and a repository, with a person."""

from contextlib import suppress
from dataclasses import replace

from sagent.channels.transport import Rejected
from sagent.daemon.call import Call
from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.people import tiers
from sagent.protocol import Json
from sagent.records.channels import Channel, Member
from sagent.worker.directing.members import is_shared_with


async def add(call: Call, name: str, is_owner: bool = False) -> Json:
    """The name is looked up once. From then on only the id counts."""
    store, origin = call.store, call.origin()
    kind, _, handle = name.strip().partition(":")
    channel, handle = _channel_of(call, kind.lower(), handle), handle.strip().lstrip("@")
    transport = await call.daemon.channeling.transport(channel.name)
    account, thread = await transport.account(handle), None
    with suppress(Rejected):  # a bot has no direct messages
        thread = await transport.direct(account)
    label = f"{channel.kind}:{account.name}"
    label += f"#{account.id}" if store.members.named(label) else ""
    member = store.members.with_id(channel.site, account.id) or Member(name=label, site=channel.site, id=account.id)
    others = (known for known in member.origins if repo_scope(known.repo) != repo_scope(origin.repo))
    member = replace(
        member,
        is_owner=is_owner or member.is_owner,
        origins=(*others, origin),
        direct=channel.place(thread, "", member.name, is_direct=True) if thread else None,
    )
    with store.transaction():
        store.members.put(member)
        what = (
            f"{member.name} is the owner" if is_owner else f"shared {origin.repo or 'no repository'} with {member.name}"
        )
        tiers.record(store, "member", what, call.by, outcome="done")
    return _view(member) | {"is_channels_account": account.id == channel.me.id}


async def every(call: Call) -> list[Json]:
    return [_view(member) for member in call.store.members.all()]


async def remove(call: Call, name: str, here: bool = False) -> Json:
    store, scope = call.store, call.scope()
    if not (member := store.members.named(name)):
        raise SagentError(f"There is no member {name[:60]}.", "`sagent member list` shows them.")
    kept = tuple(origin for origin in member.origins if here and repo_scope(origin.repo) != scope)
    with store.transaction():
        if kept:
            store.members.put(replace(member, origins=kept))
        else:
            store.members.remove(member.name)
        tiers.record(
            store, "member", f"removed {member.name}" + (f" from {scope}" if here else ""), call.by, outcome="done"
        )
        call.daemon.control.cut_off(member.name, lambda repo: not is_shared_with(store, repo, member.name))
    return _view(replace(member, origins=kept))


def _channel_of(call: Call, kind: str, handle: str) -> Channel:
    """This repository's forge says which server is meant."""
    channels = [channel for channel in call.store.channels.all() if channel.kind == kind]
    here = [channel for channel in channels if repo_scope(channel.origin.repo) == call.scope()]
    if not handle.strip("@ "):
        raise SagentError("That names nobody.", "Write it like github:ana or slack:U012ABCDEF.")
    if not channels:
        raise SagentError(f"There is no channel for {kind[:40]}.", "`sagent channel add` adds one.")
    if not here and len({channel.site for channel in channels}) > 1:
        raise SagentError(f"There are several {kind} servers.", "Run this in a checkout that has its channel.")
    return (here or channels)[0]


def _view(member: Member) -> Json:
    repos = [origin.repo for origin in member.origins]
    return {"name": member.name, "id": member.id, "role": "owner" if member.is_owner else "member", "repos": repos}
