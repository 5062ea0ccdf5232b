"""What an editor or another agent can do through `mcp serve`. It is a member of the repository that it runs in."""

import asyncio
from contextlib import suppress

from sagent.daemon.call import Call
from sagent.daemon.handlers import tasks
from sagent.errors import SagentError
from sagent.paths import repo_scope
from sagent.protocol import Json
from sagent.recall import opening
from sagent.recall.search import search as find
from sagent.recall.sight import ROUTERS
from sagent.records.tasks import Task
from sagent.router.answering import receipt
from sagent.worker import dispatch

NAME = "mcp"
_MOST_LISTED, _MOST_HITS = 50, 10


async def send(call: Call, text: str) -> str:
    await call.take_in(text)
    if not text.strip():
        raise SagentError("The message is empty.", "Say what you would like.")
    message = call.daemon.router.receive(f"guest:{call.key}", text, call.origin(), guest=NAME)
    reply = await call.daemon.router.reply_to(message.id)
    return reply.text if reply.thread == message.thread else receipt(call.store, message, reply.failed)


async def start(call: Call, text: str, read_only: bool = False) -> str:
    await call.take_in(text)
    wish = Task(title=text.strip().partition("\n")[0], origin=call.origin(), read_only=read_only, member=NAME)
    task = call.daemon.control.start(await dispatch.plan(call.services, wish, text), call.key)
    return f"Started {task.id}: {task.title}"


async def every(call: Call) -> list[Json]:
    here = (
        task for task in call.store.tasks.newest(500) if repo_scope(task.repo) == call.scope() and not task.is_on_trial
    )
    return [{"id": task.id, "title": task.trusted_title, "state": task.state} for task in here][:_MOST_LISTED]


async def show(call: Call, id: str, wait: float = 0) -> str:
    if (task := call.store.tasks.get(id)).monitor:
        return f"{task.id} {task.state}: {task.trusted_title}"
    with suppress(TimeoutError):
        async with asyncio.timeout(wait):
            await tasks.wait(call, id)
    view = await tasks.show(call, id)
    waits = (f"It waits for its owner: {item['text']}" for item in view["waiting_on"])
    return "\n".join([view["text"], *waits, *([f"Its diff: {view['diff']}"] if view["diff"] else [])])


async def search(call: Call, query: str) -> str:
    return (
        "\n".join(map(str, await find(call.store, query, ROUTERS, _MOST_HITS))) or "Nothing holds any of those words."
    )


async def recall(call: Call, id: str, page: int = 1) -> str:
    return str(opening.recall(call.store, id, page, ROUTERS))
