"""Having what passed a filter judged, and starting a silent task for what is picked."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sagent.errors import SagentError, StorageError, explained
from sagent.intake import gate, triage
from sagent.intake.triage import Judgement
from sagent.llm.failures import Outage, OverBudget
from sagent.records.messages import Message
from sagent.records.tasks import Task
from sagent.records.watchers import Monitor, Verdict
from sagent.services import Services
from sagent.text import fit, one_line
from sagent.worker import dispatch
from sagent.worker.directing.control import Control

log = logging.getLogger(__name__)

POLICY = (
    "Pick a report, error or crash that points to a bug in this repository's code, with enough to reproduce it from."
)
_GATHERING_SECONDS = 1
_PAUSE_AFTER_FAULT_SECONDS = 60
_EARLIER_PICKS, _MESSAGE_TOKENS = 20, 4000
_MOST_SCANNED, _SCAN_PAGE = 200_000, 500
_BRIEF = Path(__file__).with_name("brief.md").read_text("utf-8")


class Monitoring:
    def __init__(self, services: Services, control: Control) -> None:
        self._services, self._store, self._control = services, services.store, control
        self._retry = asyncio.Event()
        services.outages.on_retry.append(self._retry.set)
        self.on_change: Callable[[str], None] = lambda _: None

    async def run(self) -> None:
        monitors = self._store.monitors
        while True:
            await self._store.until("verdict", lambda: monitors.unjudged(1))
            await self._store.until(self._store.relaying.INBOX, lambda: not self._store.relaying.is_sorting())
            if len(monitors.unjudged(triage.BATCH)) < triage.BATCH:
                await asyncio.sleep(_GATHERING_SECONDS)
            try:
                await self._judge(monitors.unjudged(triage.BATCH))
            except Outage as outage:
                self._services.park(outage)
                self._retry.clear()
                await self._retry.wait()
            except StorageError:
                log.exception("the monitors cannot go on")
                await asyncio.sleep(_PAUSE_AFTER_FAULT_SECONDS)

    async def rehearse(self, monitor: Monitor, most: int) -> tuple[int, list[tuple[Message, Judgement]]]:
        """How many stored messages were read, and the model's judgement of those that pass. Nothing is changed."""
        passed: dict[str, Message] = {}
        scanned, before = 0, None
        while len(passed) < most and scanned < _MOST_SCANNED:
            if not (page := self._store.messages.from_source(monitor.source, before, _SCAN_PAGE)):
                break
            for message in page:
                if len(passed) >= most:
                    break
                scanned += 1
                if message.outside and not gate.refusal(monitor, message.outside, message.text):
                    passed.setdefault(message.text, message)
            before = page[-1].id
            await asyncio.sleep(0)
        messages, judged = list(passed.values())[::-1], list[Judgement]()
        for start in range(0, len(messages), triage.BATCH):
            earlier = [judgement.title for judgement in judged if judgement.picked]
            judged += await triage.judge(
                self._services, monitor.policy, messages[start : start + triage.BATCH], earlier
            )
        return scanned, list(zip(messages, judged, strict=True))

    async def _judge(self, waiting: Sequence[Verdict]) -> None:
        store = self._store
        if not waiting:
            return None
        monitor = store.monitors.get(waiting[0].monitor)
        messages = [store.messages.get(verdict.message) for verdict in waiting]
        tasks = [verdict.task for verdict in store.monitors.latest(monitor.name, _EARLIER_PICKS, picked=True)]
        earlier = [f"{task.title} ({task.state})" for task in map(store.tasks.get, filter(None, tasks))]
        try:
            judged = await triage.judge(self._services, monitor.policy, messages, earlier)
        except OverBudget as reached:
            return store.monitors.give_up(monitor.name, reached.cause)
        except Outage, StorageError:
            raise
        except Exception as error:  # noqa: BLE001
            judged = [Judgement(False, f"not judged: {explained(error).cause}", is_real=False)] * len(messages)
        for message, judgement in zip(messages, judged, strict=True):
            await self._act(monitor, message, judgement)
        return self.on_change(monitor.name)

    async def _act(self, monitor: Monitor, message: Message, judgement: Judgement) -> None:
        store, plan = self._store, None
        verdict = Verdict(message.id, monitor.name, self._services.access.mask(judgement.why), judgement.picked)
        if judgement.picked and self._may_act(monitor):
            try:
                plan = await self._plan(monitor, message, judgement.title)
            except (SagentError, OSError) as error:
                verdict = replace(verdict, why=f"{verdict.why}; but no task could start: {explained(error).cause}")
        with store.transaction():
            if plan and self._may_act(monitor):  # of two monitors that pick a message for one repository, the first
                verdict = replace(verdict, task=self._control.start(plan, f"picked:{message.id}:{plan.task.repo}").id)
                store.messages.mark(message.id, outside=message.outside and replace(message.outside, kept=True))
            store.monitors.settle(verdict, is_final=judgement.is_real)

    def _may_act(self, monitor: Monitor) -> bool:
        """It may have been turned off while the model was being asked."""
        now = self._store.monitors.find(monitor.name)
        return bool(now and now.key == monitor.key and now.mode == monitor.mode == "auto")

    async def _plan(self, monitor: Monitor, message: Message, title: str) -> dispatch.Plan:
        assert monitor.origin.repo and message.outside
        await dispatch.require_branch(Path(monitor.origin.repo), monitor.origin.shell, monitor.base)
        wish = Task(
            title=title.strip() or one_line(f"Fix: {message.text}", 72),
            origin=monitor.origin,
            base=monitor.base,
            request=message.id,
            threads=(message.thread,),
            monitor=monitor.name,
            max_lines=monitor.max_lines,
            silent=True,
        )
        text = fit(message.text, _MESSAGE_TOKENS, f"recall {message.id}").replace("\n", "\n> ")
        brief = _BRIEF.format(
            name=monitor.name, lines=monitor.max_lines, id=message.id, source=message.outside.source, text=f"> {text}"
        )
        return await dispatch.plan(self._services, wish, "", brief)
