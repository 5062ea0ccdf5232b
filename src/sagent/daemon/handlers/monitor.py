"""Monitors, and the messages that they judge."""

import re
from dataclasses import replace

from sagent.daemon.call import Call
from sagent.daemon.watcher_views import monitor_view
from sagent.errors import SagentError
from sagent.intake import gate, timing
from sagent.intake.monitoring import POLICY
from sagent.protocol import Json, check_size
from sagent.records.messages import Outside
from sagent.records.watchers import Mode, Monitor
from sagent.text import one_line

_BATCH = 25  # between batches, the daemon gets on with other things
_LONGEST_POLICY, _MOST_RATE = 4000, 10_000


async def emit(
    call: Call, source: str, texts: list[str], sender: str = "", is_bot: bool = False, thread: str | None = None
) -> list[str]:
    await call.services.know_keys()
    for text in texts:
        check_size(text)
    mask, author = call.daemon.access.mask_typed, one_line(sender, 100)
    outside = Outside(source=_source(source), author=mask(author), is_person=bool(author) and not is_bot)
    keyed = [(f"emit:{outside.source}:{call.key}:{place}", text) for place, text in enumerate(texts)]
    ids: list[str] = []
    for start in range(0, len(keyed), _BATCH):
        with call.store.transaction(durable=start + _BATCH >= len(keyed)):
            taken = gate.take_in(
                call.store,
                [(key, mask(text)) for key, text in keyed[start : start + _BATCH]],
                outside,
                thread and mask(one_line(thread, 200)),
            )
        ids += [message.id for message in taken]
        await call.services.give_way()
    call.daemon.housekeeping.note_unaddressed(len(ids))
    return ids


async def add(
    call: Call,
    name: str,
    source: str,
    policy: str = "",
    mode: Mode = "observe",
    people_only: bool = False,
    new_threads: bool = False,
    senders: list[str] | None = None,
    match: str = "",
    rate: str = "60/h",
    max_lines: int = 100,
    branch: str | None = None,
    dry_run: bool = False,
) -> Json:
    await call.take_in(policy + match)
    name, origin, base = await call.place_for_watcher(name, branch)
    if not origin.repo:
        raise SagentError("A monitor fixes things in a repository, and you are in none.", "Name one with --repo.")
    gate.pattern(match)
    monitor = Monitor(
        name=name,
        origin=origin,
        base=base,
        key=call.key,
        mode=mode,
        source=source if source == "*" else _source(source),
        people_only=people_only,
        new_threads=new_threads,
        senders=tuple(one_line(sender, 100) for sender in senders or ()),
        match=match,
        rate=_rate(rate),
        policy=_policy(call, policy),
        max_lines=max_lines,
    )
    call.store.monitors.require_free(monitor)
    return monitor_view(call.store, monitor, 0) if dry_run else _changed(call, call.store.monitors.add(monitor))


async def every(call: Call) -> list[Json]:
    return [monitor_view(call.store, monitor) for monitor in call.store.monitors.all()]


async def show(call: Call, id: str) -> Json:
    return monitor_view(call.store, call.store.monitors.get(id), 50)


async def mode(call: Call, id: str, mode: Mode) -> Json:
    with call.store.transaction():
        monitor = call.store.monitors.update(id, mode=mode)
        if mode == "off":
            call.store.monitors.give_up(monitor.name, "its monitor was turned off")
    return _changed(call, monitor)


async def rehearse(call: Call, id: str, policy: str = "", most: int = 40) -> Json:
    await call.take_in(policy)
    monitor = call.store.monitors.get(id)
    monitor = replace(monitor, policy=_policy(call, policy)) if policy.strip() else monitor
    scanned, judged = await call.daemon.monitoring.rehearse(monitor, most)
    messages = [
        {"id": m.id, "text": one_line(m.text, 200), "picked": j.picked, "why": j.why, "title": j.title}
        for m, j in judged
    ]
    return {"name": monitor.name, "scanned": scanned, "messages": messages}


async def remove(call: Call, id: str) -> Json:
    monitor = call.store.monitors.get(id)
    call.store.monitors.remove(monitor.name)
    return _changed(call, monitor) | {"state": "removed"}


def _changed(call: Call, monitor: Monitor) -> Json:
    call.daemon.monitoring.on_change(monitor.name)
    return monitor_view(call.store, monitor)


def _source(typed: str) -> str:
    if not re.fullmatch(r"[\w.:/@-]{1,160}", (typed := typed.replace(":#", ":")).strip()):
        raise SagentError(f"{typed[:60]} cannot name a source.", "Use one word, such as logs or ci.")
    return typed.strip().lower()


def _policy(call: Call, typed: str) -> str:
    if len(typed) > _LONGEST_POLICY:
        raise SagentError(
            f"The policy is over {_LONGEST_POLICY:,} characters.", "Shorten it: it is sent with each batch."
        )
    return call.daemon.access.mask(typed.strip()) or POLICY


def _rate(typed: str) -> tuple[int, float]:
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*(?:(?:/|per|an?)\s*(.+))?", typed)
    if not (found and 0 < int(found[1]) <= _MOST_RATE):
        raise SagentError(f"--rate {typed[:60]} is not a rate of 1 to {_MOST_RATE:,}.", "Write it like 20/h or 5/10m.")
    return int(found[1]), timing.seconds_in(found[2] or "h", "--rate")
