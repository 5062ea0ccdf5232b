"""Schedules and monitors as clients, and so `--json`, see them."""

import itertools
from dataclasses import asdict

from sagent.intake import timing
from sagent.protocol import Json
from sagent.recall.stubs import told_of
from sagent.records.watchers import Monitor, Schedule
from sagent.store import Store
from sagent.text import one_line

_RECENT = 10


def schedule_view(store: Store, schedule: Schedule, recent: int = _RECENT) -> Json:
    due, when = None if schedule.paused else schedule.due, schedule.timing
    upcoming = itertools.islice(itertools.chain([due], timing.after(when, due)), 3) if due else ()
    state = (
        "paused"
        if schedule.paused
        else "failing"
        if schedule.is_broken
        else "on"
        if due or when.kind == "watch"
        else "ended"
    )
    held_by = store.feed.awaited_by(schedule.task) if schedule.task else []
    settings = (
        "name",
        "base",
        "check",
        "variables",
        "timeout",
        "on",
        "repeat",
        "prompt",
        "read_only",
        "digest",
        "late",
    )
    return {name: getattr(schedule, name) for name in (*settings, "paused", "created")} | {
        "kind": "schedule",
        "state": "held" if held_by and state == "on" else state,
        "held_by": held_by,
        "when": timing.described(when),
        when.kind: float(when.value) if when.kind == "every" else when.value,
        "tz": when.zone,
        "next": [timing.shown(moment, when.zone) for moment in upcoming],
        "folder": schedule.origin.folder,
        "repo": schedule.origin.repo,
        "runs": [asdict(run) for run in store.schedules.runs(schedule.name, recent)],
    }


def monitor_view(store: Store, monitor: Monitor, recent: int = _RECENT) -> Json:
    settings = (
        "name",
        "mode",
        "base",
        "source",
        "people_only",
        "new_threads",
        "senders",
        "match",
        "policy",
        "max_lines",
    )
    verdicts = [
        asdict(verdict) | {"told": told_of(verdict), "text": one_line(store.messages.get(verdict.message).text, 200)}
        for verdict in store.monitors.latest(monitor.name, recent)
    ]
    return {name: getattr(monitor, name) for name in (*settings, "created")} | {
        "kind": "monitor",
        "state": monitor.mode,
        "rate": f"{monitor.rate[0]}/{timing.in_short(monitor.rate[1])}",
        "repo": monitor.origin.repo,
        "verdicts": verdicts,
    }
