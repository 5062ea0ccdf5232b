"""The Worker: the agent loop in the role of doing one task."""

import asyncio
from contextlib import suppress
from pathlib import Path

from sagent.agent.history import History
from sagent.agent.loop import Agent, LimitReached
from sagent.entries import Reply
from sagent.errors import SagentError
from sagent.llm.prices import cost_of
from sagent.records import Letter, Spent
from sagent.text import clip, one_line
from sagent.worker.briefing import describe_workspace
from sagent.worker.jobs import Jobs
from sagent.worker.preparing import prepare, set_up
from sagent.worker.run import Run
from sagent.worker.tools import WorkerTools
from sagent.worker.waiting import Parked

PROMPT = Path(__file__).with_name("prompt.md").read_text()
_MOST_RESUMES = 5
_LONGEST_WAIT_SECONDS = 600
_GRACE_SECONDS = 1
_LONGEST_LETTER = 50_000
_REMINDER = "Nobody reads your plain text. Go on with your tools, or end with `report`."


async def work(run: Run) -> None:
    if run.task.resumes > _MOST_RESUMES:
        raise LimitReached(
            f"It was resumed {_MOST_RESUMES} times with no progress.", f"`sagent tasks resume {run.id}` tries again."
        )
    await run.services.access.endpoint("worker")  # park before any set-up is spent on a task that cannot run
    await prepare(run)
    await set_up(run)
    history = History(run.store.transcript(run.id))
    worker = Worker(run)
    facts = describe_workspace(run)  # told again whenever it has changed: a new check, base or forwarded port
    if not any(facts in entry.text for entry in history.entries):
        worker.news.append(facts)
    if history.entries:
        worker.news.append("(Any background jobs have ended.)")
    model = run.services.outages.model("worker")
    agent = Agent(
        worker, model, PROMPT, WorkerTools(run, worker.jobs, worker.patience).all(), history, run.services.access.mask
    )
    try:
        await worker.run(agent)
    finally:
        await model.close()


class Worker:
    def __init__(self, run: Run) -> None:
        self._run, self._store = run, run.store
        self.jobs = Jobs(run)
        self.news: list[str] = []
        self._clock = asyncio.get_running_loop().time  # it stands still while the machine sleeps
        self._counted_until = self._clock()
        self._reminded = False

    async def before_step(self) -> None:
        if self._run.gate.is_waiting and not await self._run.gate.answered():
            raise Parked
        self._check_limits()
        self.news += await self.jobs.news()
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
        return min(_LONGEST_WAIT_SECONDS, self._seconds_left())

    def take_news(self) -> str:
        news, self.news = self.news, []
        letters = self._store.letters.take(self._run.id)
        steering = [self._shown(letter) for letter in letters if letter.kind == "steer"]
        return "\n\n".join([*(self._shown(letter) for letter in letters if letter.kind != "steer"), *news, *steering])

    def is_interrupted(self) -> bool:
        return self._store.letters.has_unread(self._run.id, "steer")

    def on_text(self, text: str | None) -> None:
        pass  # screens show a Worker's whole steps

    def on_reply(self, reply: Reply) -> None:
        task, used, cost = self._run.task, reply.usage.input + reply.usage.output, cost_of(reply)
        spent = Spent(task.spent.steps + 1, task.spent.tokens + used, self._seconds())
        self._counted_until = self._clock()
        self._reminded &= not reply.calls
        usd = task.usd if cost is None else (task.usd or 0) + cost
        self._run.update(spent=spent, tokens=task.tokens + used, usd=usd, resumes=0)

    def window_tokens(self) -> int:
        return self._run.services.settings.config.models.context_tokens * 4 // 5  # the rest is for the reply

    def preface(self) -> str:
        brief, *later = map(self._shown, self._store.letters.standing(self._run.id))
        return "\n\n".join([brief, describe_workspace(self._run), *later])

    def _shown(self, letter: Letter) -> str:
        text = letter.text
        if len(text) > _LONGEST_LETTER:
            whole = self._run.workspace.share(f"message-{letter.id}.txt", text)
            text = f"{clip(text, _LONGEST_LETTER // 4)}\n[All of this message is in {whole}]"
        return f"## Message from the person\n{text}" if letter.kind == "steer" else text

    def _seconds(self) -> float:
        return self._run.task.spent.seconds + self._clock() - self._counted_until

    def _seconds_left(self) -> float:
        return self._run.services.settings.config.workers.max_minutes * 60 - self._seconds()

    def _check_limits(self) -> None:
        config, spent = self._run.services.settings.config, self._run.task.spent
        for used, limit, unit, key in (
            (spent.steps, config.workers.max_steps, "steps", "workers.max_steps"),
            (spent.tokens, config.budget.task_tokens, "tokens", "budget.task_tokens"),
            (self._seconds() / 60, config.workers.max_minutes, "minutes", "workers.max_minutes"),
        ):
            if used >= limit:
                fix = f"`sagent tasks resume {self._run.id}` gives it as many again."
                raise LimitReached(f"It reached the limit of {limit:,.10g} {unit} ({key}).", fix)
