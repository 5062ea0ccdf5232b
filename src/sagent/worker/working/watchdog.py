"""The Watchdog. Code looks for signs at every step, for nothing; only on one does the light model judge."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NoReturn

from sagent.agent.errand import Errand
from sagent.agent.tools import Change, Tool
from sagent.entries import Entry, Reply, Result, retold
from sagent.errors import SagentError
from sagent.llm.failures import ModelError
from sagent.people import tiers
from sagent.people.waiting import Parked, wait_on
from sagent.records.feed import Action
from sagent.records.times import now
from sagent.text import fit, fitting, one_line
from sagent.worker.files.checkpoints import steps_of
from sagent.worker.run import Run
from sagent.worker.working.jobs import STILL_RUNNING, Jobs
from sagent.workspace.session import SandboxEnded

log = logging.getLogger(__name__)

PROMPT = Path(__file__).with_name("watchdog.md").read_text("utf-8")
_REPEATS, _DEATHS = 4, 3
_WINDOW = 8000
_IDS = re.compile(r"\b[jo]\d+\b|\d+\.\d+ ?m?s\b")  # what differs between two runs of the same command
_KEPT_VERDICTS = 10

Verdict = Literal["progressing", "looping", "drifting", "blocked"]


class Watchdog:
    def __init__(self, run: Run, jobs: Jobs) -> None:
        self._run, self._jobs = run, jobs
        self._steps: list[tuple[int, str]] = []  # since it last judged: where each began, its calls and their results
        self._patience = 1  # doubled by each false alarm
        self._verdict: tuple[Verdict, str] | None = None

    async def look(self, entries: Sequence[Entry]) -> str | None:
        """Before each step. Returns a nudge for the Worker, or parks it."""
        run, position = self._run, self._run.store.transcript(self._run.id).length()
        last = next(
            (place for place in range(len(entries) - 1, -1, -1) if not isinstance(entries[place], Result)), None
        )
        if last is not None and isinstance(reply := entries[last], Reply) and reply.calls:
            began, results = position - len(entries) + last, [entry.text for entry in entries[last + 1 :]]
            is_alive = not self._jobs.idle_seconds
            is_waiting = STILL_RUNNING in results[-1] and all(
                call.name == "job" and (is_alive or "wait" in call.arguments) for call in reply.calls
            )
            if not is_waiting and began not in dict(self._steps):
                self._steps.append((began, _IDS.sub("", repr([[(c.name, c.arguments) for c in reply.calls], results]))))
        if not (sign := self._sign()):
            return None
        what, presumed, since = sign
        self._steps, self._jobs.idle_seconds = [], 0
        verdict, why = await self._judge(what, entries) or (presumed, what)
        run.update(verdicts=(*run.task.verdicts[1 - _KEPT_VERDICTS :], f"{now()[:19]} {verdict}: {why} ({what})"))
        if verdict == "progressing":
            self._patience *= 1 if presumed == "progressing" else 2
            run.update(last_good=position, is_nudged=False)
            return None
        if run.task.is_nudged:
            self._park(verdict, why)
        run.update(is_nudged=True, last_good=max(run.task.last_good, since or 0))
        return f"[Watchdog] You seem to be {verdict}: {why} Change course or report blocked, or you are stopped."

    def _sign(self) -> tuple[str, Verdict, int | None] | None:
        """What code sees, what it presumes if the model cannot be asked, and the position at which it began."""
        limits, marks = self._run.services.settings.config.workers, [mark for _, mark in self._steps]
        for period, name in (
            (1, "the same call"),
            (2, "the same two calls in turn"),
            (3, "the same three calls in turn"),
        ):
            span = max(_REPEATS, 3 * period) * self._patience
            if len(marks) >= span and marks[-span:-period] == marks[period - span :]:
                return f"It has made {name} for {span} steps, with the same results.", "looping", self._steps[-span][0]
        if sum(SandboxEnded().cause in mark for mark in marks[-2 * _DEATHS :]) >= _DEATHS:
            return f"Its sandbox has died {_DEATHS} times.", "blocked", None
        if self._jobs.idle_seconds >= limits.stall_minutes * 60 * self._patience:
            minutes = f"{self._jobs.idle_seconds / 60:.3g} minutes"
            return (
                f"It has waited {minutes} on a job that prints nothing and uses no processor.",
                "blocked",
                self._run.store.transcript(self._run.id).length(),
            )
        if len(marks) >= limits.milestone_steps:
            point = self._run.store.checkpoints.latest(self._run.id)
            is_idle = self._run.task.branch and not (point and point.position > self._steps[0][0])
            return (
                f"It has taken {len(marks)} more steps{', and changed no file' if is_idle else ''}.",
                "progressing",
                None,
            )
        return None

    async def assess(self, verdict: Verdict, why: str) -> Change:
        """Give your judgement. why: one sentence, for the Worker and the developer."""
        self._verdict = verdict, one_line(why, 300)
        return Change(lambda _: "Recorded.", ends_run=True)

    async def _judge(self, sign: str, entries: Sequence[Entry]) -> tuple[Verdict, str] | None:
        run, self._verdict = self._run, None
        brief = fit("\n\n".join(letter.text for letter in run.store.letters.standing(run.id)), _WINDOW // 4)
        steps = fitting((fit(told, 200) for told in map(retold, reversed(entries[1:])) if told), _WINDOW // 2)
        asked = "\n\n".join(
            ["[its brief]", brief, f"[why you were called] {sign}", "[its latest steps]", *reversed(steps)]
        )
        errand = Errand(f"{run.id}-watchdog", PROMPT, asked, 2 * _WINDOW, lambda steps: steps == 2)
        try:
            await errand.run(
                run.services.model("router", "watchdog", run.task),
                [Tool(self.assess, acts=False)],
                run.services.access.mask,
            )
        except ModelError as error:
            log.info("the Watchdog could not judge %s: %s", run.id, error)
        return self._verdict

    def _park(self, verdict: Verdict, why: str) -> NoReturn:
        run, said = self._run, f"{verdict}, even after a nudge: {why}"
        if run.task.is_on_trial:
            raise SagentError(f"It was {said}")
        step = max(
            each.number for each in steps_of(run.store, run.task) if not each.number or each.end <= run.task.last_good
        )
        text = (
            f"{run.id} ({run.task.title}) is {said}\nRetry it with a fresh window, and its files as after step {step}?"
        )
        wait_on(
            run.store,
            run.id,
            f"watchdog:{run.id}",
            tiers.asking(run.task, text, Action("retry", said)),
        )
        raise Parked
