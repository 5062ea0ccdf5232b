"""Channels."""

import re

from sagent.channels.guides import TOKENS, USUAL_URLS
from sagent.daemon.call import Call
from sagent.errors import SagentError
from sagent.network import checked_url
from sagent.people import tiers
from sagent.protocol import Json
from sagent.records.channels import FORGES, Channel, Kind
from sagent.records.grants import Rule
from sagent.workspace.repository import Repository

_PROJECT = re.compile(r"(?:(https?://.+)/)?([\w-][\w.-]*/(?!\.\.?$)[\w.-]+?)(?:\.git)?/?", re.ASCII)


async def add(
    call: Call, kind: Kind, tokens: str | None, project: str = "", url: str = "", open_pulls: bool = False
) -> Json:
    """With no tokens, only refuse what would be refused with any."""
    origin = call.origin()
    if kind in FORGES:
        if not (named := _PROJECT.fullmatch(project.strip())):
            raise SagentError(f"{project[:80] or 'Nothing'} is not a repository's name.", "Write it like OWNER/NAME.")
        url, project = url or named[1] or "", named[2]
        if not origin.repo:
            raise SagentError("A forge's channel is tied to a checkout, and you are in none.", "Name one with --repo.")
        Repository.at(origin)
        if (other := call.store.channels.forge_for(origin.repo)) and other.name.lower() != f"{kind}:{project}".lower():
            raise SagentError(f"This checkout is tied to {other.name}.", "`sagent channel remove` that first.")
    elif project or open_pulls:
        raise SagentError(f"A channel for {kind} has no repository or pull requests.", "Leave that out.")
    if not (url or kind in USUAL_URLS):
        raise SagentError(f"There is no usual server for {kind}.", "Give its address with --url.")
    if tokens is None:
        return {}
    given = sorted(tokens.split(), key=lambda token: token.startswith("xapp-"))
    if len(given) != len(wanted := TOKENS.get(kind, ["one token"])) or not all(
        re.fullmatch("[!-~]+", t) for t in given
    ):
        raise SagentError("That is not what it needs.", f"Give it, in plain characters: {' and '.join(wanted)}.")
    address = checked_url(url or USUAL_URLS[kind], "a server's")
    address = re.sub(r"/api/v[13]$|(?<=^https://)api\.", "", address) if kind in FORGES else address
    wish = Channel(name=f"{kind}:{project}".rstrip(":"), kind=kind, url=address, project=project, origin=origin)
    added = await call.daemon.channeling.add(wish, given, call.env)
    with call.store.transaction():
        tiers.record(call.store, "channel", f"added {added['name']}, as {added['account']}", call.by, outcome="done")
        if open_pulls:
            call.store.grants.put(Rule(call.scope(), "publish", added["name"]))
    return added | {"has_relay": bool(call.store.mark("relay"))}


async def every(call: Call) -> list[Json]:
    return call.daemon.channeling.views()


async def remove(call: Call, name: str) -> Json:
    removed = await call.daemon.channeling.remove(name)
    with call.store.transaction():
        tiers.record(call.store, "channel", f"removed {removed['name']}", call.by, outcome="done")
        for rule in call.store.grants.rules():
            if (rule.kind, rule.subject) == ("publish", removed["name"]):
                call.store.grants.remove(rule)
    return removed


async def post(call: Call, name: str, thread: str, text: str) -> Json:
    await call.take_in(text)
    channel, thread = call.store.channels.get(name), thread.strip().lstrip("#")
    if not (
        text.strip() and re.fullmatch(r"[A-Z0-9]{1,20}(/\d+\.\d+)?" if channel.kind == "slack" else r"\d{1,20}", thread)
    ):
        raise SagentError(
            "There is no text, or that is no thread.", "Give an issue's number or a channel's id, then the text."
        )
    with call.store.transaction():
        call.store.messages.thread_for((place := channel.place(thread)).key)
        call.store.outbox.add(place, call.daemon.access.mask_typed(text), call.key)
    return {"channel": channel.name, "thread": thread}
