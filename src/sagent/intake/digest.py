"""The briefing: what finished, what waits and what it cost. No model writes it."""

import json

from sagent.records.feed import FeedItem
from sagent.records.times import today
from sagent.records.watchers import Schedule
from sagent.store import Store
from sagent.text import counted, in_dollars, one_line

_MOST_LINES = 15


def reach(store: Store) -> str:
    """Where the events and the bill stand now."""
    total = store.usage.in_all()
    return json.dumps([store.events.cursor(), total.usd, total.unpriced])


def first_reach(store: Store) -> str:
    """The first digest covers the day on which it was added."""
    total, day = store.usage.in_all(), store.usage.of_day(today())
    return json.dumps([store.events.last_before(today()), total.usd - day.usd, total.unpriced - day.unpriced])


def digest(store: Store, schedule: Schedule) -> str:
    """Since the last one. Empty when there is nothing to say."""
    cursor, usd_before, tokens_before = json.loads(schedule.last_news)
    finished = [task for task in map(store.tasks.get, store.events.tasks_ended_after(cursor)) if not task.silent]
    waiting = [item for item in store.feed.all_open() if not _is_digest(store, item)]
    total, costs = store.usage.in_all(), []
    if total.usd > usd_before:
        costs.append(in_dollars(total.usd - usd_before))
    if total.unpriced > tokens_before:
        costs.append(f"{total.unpriced - tokens_before:,} tokens")
    if not (finished or waiting or costs):
        return ""
    lines = [f"{schedule.name}: {counted(len(finished), 'task')} finished, {len(waiting)} waiting for you."]
    lines += _section("Finished", [f"{task.id} {task.state}: {task.trusted_title}" for task in finished])
    lines += _section("Waiting", [f"{item.id} {item.kind}: {_gist(store, item)}" for item in waiting])
    return "\n".join([*lines, f"Cost: {' and '.join(costs) or 'nothing'}"])


def _gist(store: Store, item: FeedItem) -> str:
    if item.task and (task := store.tasks.get(item.task)).monitor:
        return f"{task.id} {task.state}: {task.trusted_title}"
    return one_line(item.text.partition("\n")[0], 80)


def _is_digest(store: Store, item: FeedItem) -> bool:
    return bool(item.schedule and (schedule := store.schedules.find(item.schedule)) and schedule.digest)


def _section(heading: str, lines: list[str]) -> list[str]:
    if len(lines) > _MOST_LINES:
        lines = [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES} more"]
    return [f"{heading}:", *(f"  {line}" for line in lines)] if lines else []
