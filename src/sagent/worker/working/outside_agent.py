"""An outside agent as the Worker. It runs in the task's sandbox, and all round it is as for sagent's own."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from sagent.agent.history import INTERRUPTED, History
from sagent.entries import Call, Entry, Reply, Result, Said, retold
from sagent.errors import SagentError
from sagent.people.waiting import Parked
from sagent.text import clip, fit, fitting, one_line
from sagent.worker.agents import OutsideAgent, agent_named
from sagent.worker.files.checkpoints import Checkpointing
from sagent.worker.run import SHOWN_OUTPUT, Run, first_of
from sagent.worker.working import attachments
from sagent.worker.working.acp_session import Conversation, Died, ToolUse
from sagent.worker.working.outside_leave import lending, permit, require_leave
from sagent.worker.working.tools import WorkerTools
from sagent.worker.working.worker import Worker
from sagent.workspace.session import Job

PROMPT = Path(__file__).with_name("outside_agent.md").read_text("utf-8")
_MOST_DEATHS = 3
_STARTING_SECONDS, _CANCELLING_SECONDS, _LOOK_SECONDS = 120, 10, 30
_RETOLD_TOKENS, _STEP_TOKENS, _NEWS_TOKENS = 8000, 300, 3000
_ENDING = re.compile(r"^[*_ ]*(QUESTION|BLOCKED|NOTHING)[*_]*:[*_]*\s*", re.MULTILINE)
_CHECK = re.compile(r"^[*_ ]*CHECK[*_]*:[*_]*[ \t]*`?(.*?)`?[ \t]*$", re.MULTILINE)


async def work_outside(
    run: Run, worker: Worker, tools: WorkerTools, history: History, checkpointing: Checkpointing
) -> None:
    agent = agent_named(run.task.agent, run.services.settings.config.workers)
    require_leave(run, agent)
    visit, deaths = _Visit(run, agent, worker, tools, history, checkpointing), 0
    while True:
        steps = run.task.spent.steps
        try:
            return await visit.run()
        except Died:
            deaths = 1 if run.task.spent.steps > steps else deaths + 1
            if deaths == _MOST_DEATHS:
                cause = f"{agent.name} ended {_MOST_DEATHS} times with no progress. {visit.last_words}"
                raise SagentError(cause.strip(), f"Does `{agent.command}` work for you?") from None


def _without(text: str, parts: list[str]) -> str:
    for part in sorted(parts, key=len, reverse=True):
        text = text.replace(part, "")
    return text.strip()


class _Visit:
    def __init__(
        self,
        run: Run,
        agent: OutsideAgent,
        worker: Worker,
        tools: WorkerTools,
        history: History,
        checkpointing: Checkpointing,
    ) -> None:
        self._run, self._agent, self._worker, self._tools = run, agent, worker, tools
        self._history, self._checkpointing = history, checkpointing
        self._said = self.last_words = ""
        self._handed: list[Path] = []

    async def run(self) -> None:
        """One life of its process. Each begins with all that the task is, and what has been done."""
        run, agent = self._run, self._agent
        run.doing(f"starting {agent.name}")
        with lending(run, agent) as (command, lent):
            job, reader, writer = await run.workspace.converse(command, lent)
            conversation = Conversation(reader, writer, partial(permit, run, agent))
            try:
                await self._converse(conversation, job)
            except Died:
                with suppress(SagentError):
                    self.last_words = one_line((await run.output_of(job))[-400:], 400)
                raise
            except SagentError:
                if run.gate.is_waiting:  # most likely for want of a host
                    raise Parked from None
                raise
            finally:
                for use in list(conversation.open_uses.values()):
                    self._record(conversation, use, INTERRUPTED)
                await run.workspace.close()
                with suppress(OSError):
                    await conversation.close()
                writer.close()

    async def _converse(self, conversation: Conversation, job: Job) -> None:
        beginning = asyncio.ensure_future(conversation.begin(str(self._run.workspace.path)))
        try:
            await first_of(beginning, job.exit, seconds=_STARTING_SECONDS)
            if not beginning.done():
                raise Died
            beginning.result()
        finally:
            beginning.cancel()
        prompt = self._opening()
        while True:
            reason = await self._turn(conversation, job, prompt)
            said, self._said = self._run.services.access.mask(self._said).strip(), ""
            if said:
                self._add(Reply(said))
            if not (self._worker.is_interrupted() or reason == "cancelled"):
                return await self._end(reason, said)
            with self._run.store.transaction():
                self._add(Said(prompt := self._news() or "Go on."))

    async def _turn(self, conversation: Conversation, job: Job, prompt: str) -> str:
        """Until it stops, or is interrupted to be told something."""
        store, id = self._run.store, self._run.id
        turn, taking = asyncio.create_task(conversation.prompt(prompt)), asyncio.create_task(self._take(conversation))
        steered = asyncio.create_task(store.until(id, lambda: self._worker.is_interrupted() or self._worker.news))
        self._run.doing("thinking")
        try:
            while not await first_of(turn, taking, steered, job.exit, seconds=_LOOK_SECONDS):
                self._worker.check_limits()
            if steered.done() and not turn.done():
                await conversation.cancel()
                await first_of(turn, job.exit, seconds=_CANCELLING_SECONDS)
            await first_of(emptied := asyncio.create_task(conversation.events.join()), taking)
            emptied.cancel()
            if taking.done():
                taking.result()
            if not turn.done():
                raise Died
            return turn.result()
        finally:
            for each in (turn, taking, steered):
                each.cancel()
            await asyncio.gather(turn, taking, steered, return_exceptions=True)

    async def _take(self, conversation: Conversation) -> None:
        while True:
            event = await conversation.events.get()
            try:
                if isinstance(event, str):
                    self._said = clip(self._said + event, 100_000)
                elif not event.has_ended:
                    self._run.doing(self._run.services.access.mask(event.title))
                elif event.id in conversation.open_uses:
                    await self._step(conversation, event)
            finally:
                conversation.events.task_done()

    async def _step(self, conversation: Conversation, use: ToolUse) -> None:
        self._record(conversation, use, use.output)
        if use.kind not in ("read", "search", "think", "fetch"):
            await self._checkpointing.before_change()
            self._checkpointing.begin()
        await self._worker.mind_steps()
        self._run.store.touch(self._run.id)

    def _record(self, conversation: Conversation, use: ToolUse, output: str) -> None:
        run, mask = self._run, self._run.services.access.mask
        del conversation.open_uses[use.id]

        def entries() -> list[Entry]:
            whole = run.store.spills.add("output", run.id, mask(use.title), mask(output) or "Nothing.").id
            call = Call(
                f"call{run.store.transcript(run.id).length()}", use.kind or "tool", mask(clip(use.arguments, 20_000))
            )
            self._worker.on_reply(reply := Reply(mask(self._said).strip(), (call,)))
            return [reply, Result(call.id, clip(mask(output), SHOWN_OUTPUT, f"recall {whole}"))]

        self._history.record(entries)
        self._said = ""

    async def _end(self, reason: str, said: str) -> None:
        run, ending = self._run, _ENDING.search(said)
        how, check = ending[1] if ending else "", _CHECK.search(said)
        # Agents call home in the background, so a host that it has done without holds no result up.
        if any(how == "BLOCKED" or not run.store.feed.get(id).host for id in run.store.feed.awaited_by(run.id)):
            raise Parked
        summary = _CHECK.sub("", _ENDING.sub("", said, count=1)).strip() or f"{self._agent.name} said nothing."
        if reason != "end_turn":
            change = await self._tools.report("blocked", f"{self._agent.name} stopped early ({reason}). {summary}")
        elif how == "QUESTION":
            change = await self._tools.ask(summary)
        else:
            outcome = "blocked" if how == "BLOCKED" else "nothing" if how == "NOTHING" else "done"
            change = await self._tools.report(outcome, summary, check[1] if check else None)  # type: ignore[arg-type]
        with run.store.transaction():
            run.gate.stop_waiting()
            change.apply(f"{run.id}:{run.store.transcript(run.id).length()}")

    def _opening(self) -> str:
        run, window, mask = self._run, self._worker.window_tokens(), self._run.services.access.mask
        with run.store.transaction():
            if run.task.starts_afresh:
                self._history.open_window(Said("(A fresh start.)", opens_window=True))
                run.update(starts_afresh=False)
            standing, self._handed = list(map(mask, self._worker.preface(window))), attachments.hand_to(run)
            facts = tuple(mask(f"{heading}\n{fact}") for heading, fact in self._worker.facts(window).items() if fact)
            done = self._retold(standing)
            earlier = ["## What you did before you were started afresh. The files hold it", *done] if done else []
            opening, news = mask("\n\n".join([PROMPT.strip(), *facts, *standing, *earlier])), self._news()
            self._history.record(lambda: [Said(opening, facts=facts), *([Said(news)] if news else [])])
            return f"{opening}\n\n{news}"

    def _retold(self, standing: list[str]) -> list[str]:
        """All but the openings, which are what has facts. News has room of its own, so no steps push it out."""
        steps, news = {}, {}
        for number, entry in reversed(list(enumerate(self._history.entries))):
            if not isinstance(entry, Said):
                steps[number] = fit(retold(entry), _STEP_TOKENS)
            elif not (entry.facts or entry.opens_window) and (text := _without(entry.text, standing)):
                news[number] = fit(retold(Said(text)), _NEWS_TOKENS)
        kept = (zip(part, fitting(part.values(), _RETOLD_TOKENS), strict=False) for part in (steps, news))
        return [text for _, text in sorted(chain(*kept))]

    def _add(self, entry: Entry) -> None:
        self._history.record(lambda: [entry])

    def _news(self) -> str:
        known, self._handed = self._handed, attachments.hand_to(self._run)
        files = "".join(f"\n{file}" for file in self._handed if file not in known)
        parts = [files and f"## Attached by the person{files}", self._worker.take_news()]
        return self._run.services.access.mask("\n\n".join(filter(None, parts)))
