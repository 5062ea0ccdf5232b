"""Listing and answering what needs the person."""

import asyncio
import shlex

from sagent.daemon.call import Call
from sagent.daemon.handlers import steps, tasks
from sagent.daemon.views import feed_view
from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.people import tiers
from sagent.people.announcing import goes_to_review
from sagent.people.answers import decide_action, decide_host, dismiss, open_item
from sagent.protocol import Json
from sagent.records.feed import FeedItem, Proposal
from sagent.records.grants import Deed, Grant
from sagent.records.tasks import State
from sagent.router import proposals


async def every(call: Call, here: bool = False) -> list[Json]:
    scope = repo_scope(call.origin().repo) if here else None
    items = call.store.feed.all_open()
    return [feed_view(call.store, item) for item in items if not (here and item.task) or repo_scope(item.repo) == scope]


async def approve(call: Call, id: str, always: bool = False) -> Json:
    item = open_item(call.store, id)
    if item.host:
        decide_host(call.store, Grant(None if always else repo_scope(item.repo), item.host), call.by)
    elif item.proposal:
        async with call.services.locks[f"proposal {item.id}"]:
            open_item(call.store, id)  # a second yes must not run it again
            _record(call, item, "proposal", "allowed")
            said = await asyncio.shield(_carry_out(call, item.id, item.proposal))
        return _closed(call, item) | {"said": said}
    elif item.cap:
        with call.store.transaction():
            _record(call, item, "spend", "allowed")
            call.services.budget.raise_cap(item)
    elif item.action and item.action.kind == "hand back":
        await steps.hand_back(call, item.task or "")
    elif item.action:
        await call.daemon.pool.settled(item.task or "")
        with call.store.transaction():
            open_item(call.store, id)
            if item.action.kind == "steer":
                call.daemon.control.let_steer(call.store.tasks.get(item.task or ""), item.action.subject)
            decide_action(call.store, item, True, call.by, always)
        if item.action.kind == "outside":
            call.services.approvers_env[item.task or ""] = call.env
    elif item.kind == "question":
        return await answer(call, id, "Yes.")
    elif _offers_changes(call, item):
        if goes_to_review(call.store, task := call.store.tasks.get(item.task or "")):
            said = (await tasks.pr(call, task.id, with_unpushed=False))["url"]
            return _closed(call, item) | {"said": said}
        await tasks.merge(call, task.id)
    else:
        dismiss(call.store, item)
        call.daemon.services.outages.retry()
    return _closed(call, item)


async def deny(call: Call, id: str) -> Json:
    item = open_item(call.store, id)
    if item.host:
        decide_host(call.store, Grant(repo_scope(item.repo), item.host, allowed=False), call.by)
    elif item.action and item.action.kind in ("outside", "send", "call", "steer", "let in"):
        decide_action(call.store, item, False, call.by)
    elif item.proposal or item.cap or item.action:
        if item.action and item.action.kind == "hand back":
            raise SagentError(f"{item.task} stays yours.", f"`sagent feed approve {item.id}` hands it back.")
        with call.store.transaction():
            _record(call, item, item.action.kind if item.action else "spend" if item.cap else "proposal", "refused")
            for task in call.store.feed.close(item.id, "refused"):
                call.daemon.control.stop(task)
    elif item.kind == "question":
        return await answer(call, id, "No.")
    elif item.kind == "result" and call.store.tasks.get(item.task or "").state is not State.DONE:
        await tasks.drop(call, item.task or "")
    else:
        dismiss(call.store, item)
    return _closed(call, item)


async def answer(call: Call, id: str, text: str) -> Json:
    item = open_item(call.store, id)
    if not (item.task and (item.kind in ("question", "result") or item.action)):
        raise SagentError(f"{item.id} takes no text.", f"Use `sagent feed approve {item.id}` or `deny`.")
    told = await tasks.tell(call, item.task, text)
    return _closed(call, item) | ({} if item.kind == "question" else {"said": f"Told {told['id']}."})


async def _carry_out(call: Call, id: str, proposal: Proposal) -> str:
    """As if they had typed it, in the shell that they said yes from."""
    try:
        said = await proposals.run(proposal.words, proposal.folder, call.env)
    except SagentError:
        call.store.feed.close(id, "tried, and failed")
        raise
    call.store.feed.close(id, "approved")
    return said


def _record(call: Call, item: FeedItem, kind: str, outcome: str) -> None:
    what = f"sagent {shlex.join(item.proposal.words)}" if item.proposal else item.text.partition("\n")[0]
    task = call.store.tasks.get(item.task) if item.task else None
    call.store.audit.add(
        Deed(
            kind=kind,
            what=what,
            task=item.task,
            asked_by=tiers.asker_of(task, "the Router" if item.proposal else "sagent"),
            allowed_by=call.by,
            outcome=outcome,
        )
    )


def _offers_changes(call: Call, item: FeedItem) -> bool:
    return item.kind == "result" and call.store.tasks.get(item.task or "").commit is not None


def _closed(call: Call, item: FeedItem) -> Json:
    return feed_view(call.store, call.store.feed.get(item.id))
