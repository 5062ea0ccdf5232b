"""The bill, and the caps that are checked before each call. Reaching one parks the work behind one feed item."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from sagent.config.live import Settings
from sagent.llm.failures import OverBudget
from sagent.people.waiting import wait_on, wake
from sagent.records.feed import FeedItem
from sagent.records.tasks import Spent, State, Tally
from sagent.records.times import today
from sagent.store import Store
from sagent.text import in_dollars

_KEY = "cap:"
_NEW_DAY_SECONDS = 60  # looked for only while work is parked; a timer set for midnight would not count sleep


class Budget:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._caps_seen: object = None
        self._timer: asyncio.TimerHandle | None = None
        self.on_room: Callable[[], None] = lambda: None

    def admit(self, role: str, task: str | None, is_priced: bool) -> None:
        own = self._monitors_cap(task) if role in ("triage", "monitor") else None
        if reached := own or (task and self._task_cap(task)) or self._days_cap("usd" if is_priced else "tokens"):
            raise reached

    def charge(self, role: str, task: str | None, endpoint: str, model: str, tally: Tally) -> None:
        with self._store.transaction(durable=False):
            self._store.usage.add(today(), role, task or "", endpoint, model, tally)
            if task:
                before, tokens = self._store.tasks.get(task), tally.input + tally.output
                spent = replace(before.spent, tokens=before.spent.tokens + tokens, usd=before.spent.usd + tally.usd)
                usd = before.usd if tally.unpriced else (before.usd or 0) + tally.usd
                self._store.tasks.update(task, spent=spent, tokens=before.tokens + tokens, usd=usd)

    def park(self, reached: OverBudget, task: str | None = None) -> None:
        own = self._store.tasks.get(task) if task and reached.subject == task else None
        text = f"{reached.cause} The work is kept. Allow as much again?"
        item = FeedItem(kind="approval", text=text, cap="day")
        item = replace(item, cap="task", task=own.id, repo=own.repo) if own else item
        if task:
            wait_on(self._store, task, _KEY + reached.subject, item)
        else:
            self._store.feed.open(_KEY + reached.subject, item)
        self._watch_for_new_day()

    def raise_cap(self, item: FeedItem) -> None:
        with self._store.transaction():
            if item.task:
                self._store.tasks.update(item.task, spent=Spent())
            else:
                spent = self._store.usage.of_day(today())
                self._store.set_mark("raised", {"day": today(), "usd": spent.usd, "tokens": spent.unpriced})
            wake(self._store, self._store.feed.close(item.id, "raised"))
        self._reconsider()

    def look_for_change(self) -> None:
        if self._caps_seen != self._settings.config.budget:
            self._caps_seen = self._settings.config.budget
            self._reconsider()

    def _reconsider(self) -> None:
        feed = self._store.feed
        still_reached = [feed.find(_KEY + unit) for unit in ("usd", "tokens") if self._days_cap(unit)]
        with self._store.transaction():
            for item in feed.all_open(_KEY):
                is_waiting = item.task and self._store.tasks.get(item.task).state is State.WAITING
                if not (self._task_cap(item.task) if item.task and is_waiting else item in still_reached):
                    wake(self._store, feed.close(item.id, "no longer reached"))
        self._watch_for_new_day()
        self.on_room()

    def _watch_for_new_day(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._days_cap("usd") or self._days_cap("tokens"):
            day = today()

            def look() -> None:
                self._watch_for_new_day() if day == today() else self._reconsider()

            self._timer = asyncio.get_running_loop().call_later(_NEW_DAY_SECONDS, look)

    def _monitors_cap(self, task: str | None) -> OverBudget | None:
        """A day's, of which one task may have a third. It is never raised from the feed: nobody asked for this work."""
        caps, day = self._settings.config.budget, self._store.usage.of_monitors(today())
        if day.usd >= caps.monitors_usd or day.unpriced >= caps.monitors_tokens:
            return OverBudget(
                "The monitors have spent today's budget (budget.monitors_usd, monitors_tokens).", "monitors"
            )
        own = self._store.tasks.get(task) if task else None
        if own and (own.usd * 3 >= caps.monitors_usd if own.usd else own.tokens * 3 >= caps.monitors_tokens):
            return OverBudget("It has spent a third of the monitors' budget for a day.", "monitors")
        return None

    def _task_cap(self, id: str) -> OverBudget | None:
        caps, task = self._settings.config.budget, self._store.tasks.get(id)
        if task.spent.usd >= caps.task_usd:
            cap = f"{in_dollars(caps.task_usd)} (budget.task_usd)"
        elif task.spent.tokens >= caps.task_tokens:
            cap = f"{caps.task_tokens:,} tokens (budget.task_tokens)"
        else:
            return None
        return OverBudget(f"{id} ({task.title}) has reached its cap of {cap}.", id)

    def _days_cap(self, unit: str) -> OverBudget | None:
        caps, spent, raised = (
            self._settings.config.budget,
            self._store.usage.of_day(today()),
            self._store.mark("raised"),
        )
        allowed = raised[unit] if raised and raised["day"] == today() else 0
        if unit == "usd" and spent.usd - allowed >= caps.daily_usd:
            cap = f"{in_dollars(caps.daily_usd)} (budget.daily_usd), having cost {in_dollars(spent.usd)}"
        elif unit == "tokens" and spent.unpriced - allowed >= caps.daily_tokens:
            cap = f"{caps.daily_tokens:,} tokens of unknown price (budget.daily_tokens)"
        else:
            return None
        return OverBudget(f"Today's calls have reached the cap of {cap}.", unit)
