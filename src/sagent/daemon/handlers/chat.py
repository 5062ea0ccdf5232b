"""Messages to the Router, and following all that happens."""

import asyncio

from sagent.daemon.views import feed_view, message_view, task_view
from sagent.daemon.wiring import Call
from sagent.errors import SagentError
from sagent.protocol import Json
from sagent.records import Event

_PAGE = 100


async def send(call: Call, text: str, wait: bool = True) -> Json:
    await call.take_in(text)
    if not text.strip():
        raise SagentError("The message is empty.", "Say what you would like.")
    message = call.daemon.router.receive(f"send:{call.key}", text, call.origin())
    if not wait:
        return {"id": message.id, "reply": None}
    reply = await call.daemon.router.reply_to(message.id)
    if reply.failed:
        cause, _, fix = reply.text.rpartition("\n")
        raise SagentError(cause, fix)
    return {"id": message.id, "reply": reply.text, "reply_id": reply.id}


async def follow(call: Call, cursor: int | None = None) -> None:
    """Every event after the cursor (with none, from now on), and the Router's text as it streams."""
    store, router = call.store, call.daemon.router

    def tell(event: Event) -> None:
        if event.kind == "task":
            record = task_view(store, store.tasks.get(event.subject), whole=False)
        elif event.kind == "feed":
            record = feed_view(store, store.feed.get(event.subject))
        else:
            record = message_view(store.messages.get(event.subject))
        call.emit({"kind": event.kind, "number": event.number, "change": event.change, "record": record})

    def stream(text: str | None) -> None:
        call.emit({"kind": "text", "text": text})

    while cursor is not None and (missed := store.events_after(cursor, _PAGE)):
        for event in missed:
            tell(event)
        cursor = missed[-1].number
        await asyncio.sleep(0)
    call.emit(
        {"kind": "caught_up", "number": store.cursor(), "feed": [feed_view(store, i) for i in store.feed.all_open()]}
    )
    store.listeners.append(tell)
    router.watchers.add(stream)
    try:
        await asyncio.Event().wait()
    finally:
        store.listeners.remove(tell)
        router.watchers.discard(stream)
