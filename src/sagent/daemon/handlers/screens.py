"""What a screen needs to open, and then to keep up."""

import asyncio
from dataclasses import asdict

from sagent.daemon.call import Call
from sagent.daemon.views import event_view, feed_view, task_view
from sagent.daemon.watcher_views import monitor_view, schedule_view
from sagent.protocol import Json
from sagent.records.feed import Event
from sagent.records.tasks import State
from sagent.records.times import today

_PAGE = 100
_CONVERSATION_PAGE = 20


async def opening(call: Call) -> Json:
    """All that the first paint shows, as of one cursor."""
    store, seen = call.store, call.store.events.seen()
    since = await store.events.endings_after(seen)
    cursor, feed = store.events.cursor(), store.feed.all_open()
    tasks = store.tasks.in_state(*(state for state in State if state.under_way), limit=_PAGE)
    tasks += [store.tasks.get(item.task) for item in feed[-_PAGE:] if item.task]
    return {
        "cursor": cursor,
        "seen": seen,
        "since": since,
        "feed": [feed_view(store, item) for item in feed],
        "tasks": [task_view(call.services, task, whole=False) for task in tasks],
        "conversation": await conversation(call, cursor + 1),
        "model": call.daemon.access.model("worker").value,
        "channels": call.daemon.channeling.views(),
        "machines": call.daemon.docking.views(),
        "relay": call.daemon.relaying.view(),
        "paused": call.services.is_paused,
        "today": asdict(store.usage.of_day(today())),
        "repo": store.repos.name_of(repo) if (repo := call.origin().repo) else None,
    }


async def watchers(call: Call) -> list[Json]:
    store = call.store
    return [
        *(monitor_view(store, m) for m in store.monitors.all(_PAGE)),
        *(schedule_view(store, s) for s in store.schedules.all(_PAGE)),
    ]


async def conversation(call: Call, before: int) -> list[Json]:
    return [event_view(call.services, e) for e in call.store.events.conversation_before(before, _CONVERSATION_PAGE)]


async def follow(call: Call, cursor: int, screen: str = "") -> None:
    """Every event after the cursor; and, unnumbered, the Router's text as it streams and what Workers are doing."""
    store, services = call.store, call.services

    def tell(event: Event) -> None:
        call.emit(event_view(services, event))

    def pass_on(fragment: Json) -> None:
        if fragment["kind"] == "activity":
            fragment = {
                "kind": "task",
                "change": "activity",
                "record": task_view(services, store.tasks.get(fragment["task"]), False),
            }
        call.emit(fragment)

    while missed := store.events.after(cursor, _PAGE):
        for event in missed:
            tell(event)
        cursor = missed[-1].number
        await asyncio.sleep(0)
    call.emit({"kind": "connected"})
    for task in services.doing:
        pass_on({"kind": "activity", "task": task})
    store.listeners.append(tell)
    services.screens.add(pass_on)
    try:
        with call.daemon.attention.screen(screen):
            await asyncio.Event().wait()
    finally:
        store.listeners.remove(tell)
        services.screens.discard(pass_on)


async def focus(call: Call, screen: str, focused: bool) -> None:
    call.daemon.attention.set_focus(screen, focused)
