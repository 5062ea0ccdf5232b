"""Listing and answering what needs the person."""

import asyncio

from sagent.daemon.handlers import tasks
from sagent.daemon.views import feed_view
from sagent.daemon.wiring import Call
from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.protocol import Json
from sagent.records import FeedItem, Grant, Proposal, State
from sagent.router import proposals
from sagent.worker.answers import decide_host, dismiss, open_item


async def every(call: Call, here: bool = False) -> list[Json]:
    scope = repo_scope(call.origin().repo) if here else None
    items = call.store.feed.all_open()
    return [feed_view(call.store, item) for item in items if not (here and item.task) or repo_scope(item.repo) == scope]


async def approve(call: Call, id: str, always: bool = False) -> Json:
    item = open_item(call.store, id)
    if item.host:
        decide_host(call.store, Grant(None if always else repo_scope(item.repo), item.host))
    elif item.proposal:
        async with call.services.locks[f"proposal {item.id}"]:
            open_item(call.store, id)  # a second yes must not run it again
            said = await asyncio.shield(_carry_out(call, item.id, item.proposal))
        return _closed(call, item) | {"said": said}
    elif item.cap:
        call.services.budget.raise_cap(item)
    elif item.kind == "question":
        return await answer(call, id, "Yes.")
    elif _offers_changes(call, item):
        await tasks.merge(call, item.task or "")
    else:
        dismiss(call.store, item)
        call.daemon.services.outages.retry()
    return _closed(call, item)


async def deny(call: Call, id: str) -> Json:
    item = open_item(call.store, id)
    if item.host:
        decide_host(call.store, Grant(repo_scope(item.repo), item.host, allowed=False))
    elif item.proposal:
        call.store.feed.close(item.id, "refused")
    elif item.cap:
        with call.store.transaction():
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
    if item.kind not in ("question", "result") or not item.task:
        raise SagentError(f"{item.id} takes no text.", f"Use `sagent feed approve {item.id}` or `deny`.")
    await tasks.tell(call, item.task, text)
    return _closed(call, item)


async def _carry_out(call: Call, id: str, proposal: Proposal) -> str:
    """As if they had typed it, in the shell that they said yes from."""
    said = await proposals.run(proposal.words, proposal.folder, call.env)
    call.store.feed.close(id, "approved")
    return said


def _offers_changes(call: Call, item: FeedItem) -> bool:
    return item.kind == "result" and call.store.tasks.get(item.task or "").commit is not None


def _closed(call: Call, item: FeedItem) -> Json:
    return feed_view(call.store, call.store.feed.get(item.id))
