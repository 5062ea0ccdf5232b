"""The Worker's role in the agent loop: what it is told, and when it must stop."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from sagent.agent.history import History
from sagent.agent.loop import Agent, LimitReached
from sagent.entries import Reply
from sagent.errors import SagentError
from sagent.people.waiting import Parked
from sagent.recall import memory
from sagent.records.tasks import Letter
from sagent.text import fit, one_line, tokens_in
from sagent.worker.files.checkpoints import Checkpointing
from sagent.worker.run import Run
from sagent.worker.working import attachments, finding, skills
from sagent.worker.working.briefing import describe_workspace
from sagent.worker.working.jobs import Jobs
from sagent.worker.working.watchdog import Watchdog

_LONGEST_WAIT_SECONDS = 600
_GRACE_SECONDS = 1
_LETTER_TOKENS, _SKILL_TOKENS = 17_000, 4000
_REMINDER = "Nobody reads your plain text. Go on with your tools, or end with `report`."


class Worker:
    def __init__(self, run: Run, history: History, checkpointing: Checkpointing, known: list[skills.Skill]) -> None:
        self._run, self._store, self._history, self._checkpointing = run, run.store, history, checkpointing
        self.jobs, self._skills = Jobs(run), known
        self._watchdog = Watchdog(run, self.jobs)
        self.news: list[str] = []
        self._clock = asyncio.get_running_loop().time  # it stands still while the machine sleeps
        self._counted_until = self._clock()
        self._reminded = False
        # Read once: what the tasks beside it find is not worth interrupting it for.
        self._findings = memory.findings_for(self._store, run.task, self._memory_tokens(self.window_tokens()) // 2)
        self._remembered = self._memory(self.window_tokens())

    async def before_step(self) -> None:
        self._checkpointing.begin()
        if self._run.gate.is_waiting and not await self._run.gate.answered():
            raise Parked
        self.news += await self.jobs.news()
        await self.mind_steps()

    async def mind_steps(self) -> None:
        self.check_limits()
        if nudge := await self._watchdog.look(self._history.entries):
            self.news.append(nudge)
        self._run.doing("thinking")

    async def run(self, agent: Agent) -> None:
        """The time limit holds in the middle of a step too: a weak model's one reply can go on for an hour."""
        while True:
            with suppress(TimeoutError):  # the next step's own look at the limits says which
                async with asyncio.timeout(max(0, self._seconds_left()) + _GRACE_SECONDS):
                    while last_words := await agent.run():
                        await self._remind(last_words)
                    return

    async def _remind(self, last_words: Reply) -> None:
        """It stopped without a report. That is fine while it has a job to wait for, and forgiven once."""
        if running := self.jobs.running:
            await self.jobs.wait(running, self.patience())
        if any(job.exit.done() for job in running) or self._store.letters.has_unread(self._run.id):
            return
        if self._reminded:
            said = f" It said: {one_line(last_words.text, 400)}" if last_words.text.strip() else ""
            raise SagentError(
                f"The Worker stopped twice without a report.{said}",
                "`sagent doctor` tests whether its model can call tools.",
            )
        self._reminded = True
        self.news.append(_REMINDER)

    def patience(self) -> float:
        stall_seconds = self._run.services.settings.config.workers.stall_minutes * 60
        return min(_LONGEST_WAIT_SECONDS, stall_seconds, self._seconds_left())

    def take_news(self) -> str:
        news, self.news = self.news, []
        if (remembered := self._memory(self.window_tokens())) != self._remembered:
            self._remembered = remembered
            news.append("(What is remembered has changed.)")
        letters = self._store.letters.take(self._run.id)
        steering = [self._shown(letter) for letter in letters if letter.kind == "steer"]
        return "\n\n".join([*(self._shown(letter) for letter in letters if letter.kind != "steer"), *news, *steering])

    def is_interrupted(self) -> bool:
        return self._store.letters.has_unread(self._run.id, "steer")

    def on_text(self, text: str | None) -> None:
        pass  # screens show a Worker's whole steps

    def on_reply(self, reply: Reply) -> None:
        spent = self._run.task.spent
        self._run.update(spent=replace(spent, steps=spent.steps + 1, seconds=self._seconds()), resumes=0)
        self._counted_until = self._clock()
        self._reminded &= not reply.calls

    def window_tokens(self) -> int:
        return self._run.services.settings.config.models.context_tokens * 4 // 5  # the rest is for the reply

    def preface(self, window: int) -> list[str]:
        return list(map(self._shown, self._store.letters.standing(self._run.id)))

    def facts(self, window: int) -> dict[str, str]:
        return {
            "## Workspace": describe_workspace(self._run),
            "## Attached by the person": "\n".join(map(str, attachments.hand_to(self._run))),
            "## Skills": skills.describe(self._skills, self._run.workspace.path, min(_SKILL_TOKENS, window // 8)),
            "## Tools": "" if self._run.task.agent else finding.overview(self._store, self._run.task),
            "## Remembered": self._memory(window),
            "## What earlier tasks found in this repository": self._findings,
        }

    def _memory(self, window: int) -> str:
        return memory.remembered(self._store, self._memory_tokens(window), self._run.task)

    def _memory_tokens(self, window: int) -> int:
        return min(self._run.services.settings.config.budget.memory_tokens, window // 8)

    def _shown(self, letter: Letter) -> str:
        text, most = letter.text, min(_LETTER_TOKENS, self.window_tokens() // 4)
        if tokens_in(text) > most:
            file = self._run.workspace.share(f"message-{letter.id}.txt", text.encode())
            text = fit(text, most // 2, f"all of it is in {file}, and in the pages of {self._run.id}")
        return f"## Message from the person\n{text}" if letter.kind == "steer" else text

    def _seconds(self) -> float:
        return self._run.task.spent.seconds + self._clock() - self._counted_until

    def _seconds_left(self) -> float:
        return self._run.services.settings.config.workers.max_minutes * 60 - self._seconds()

    def check_limits(self) -> None:
        config, spent = self._run.services.settings.config, self._run.task.spent
        for used, limit, unit, key in (
            (spent.steps, config.workers.max_steps, "steps", "workers.max_steps"),
            (self._seconds() / 60, config.workers.max_minutes, "minutes", "workers.max_minutes"),
        ):
            if used >= limit:
                fix = f"`sagent tasks resume {self._run.id}` gives it as many again."
                raise LimitReached(f"It reached the limit of {limit:,.10g} {unit} ({key}).", fix)
