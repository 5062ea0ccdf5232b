"""A fresh reviewer holds the diff against the person's own words, before the change is offered."""

import shlex
from pathlib import Path

from sagent.agent.errand import Errand
from sagent.agent.tools import Change, Tool
from sagent.errors import SagentError, StorageError
from sagent.records.tasks import Review, Task
from sagent.text import fit, listed, one_line
from sagent.worker.finishing.endings import send_back
from sagent.worker.run import Run
from sagent.worker.working.tools import read_page

PROMPT = Path(__file__).with_name("review.md").read_text("utf-8")
_LARGE_DIFF_LINES = 400
_MOST_STEPS, _MOST_PROBLEMS = 8, 5


def risks_of(task: Task) -> list[str]:
    risks = {
        "no check ran": not task.checks,
        "existing tests or their configuration were altered or removed": any(
            not change.startswith("added") for change in task.changes.tests
        ),
        "the diff is large": task.changes.added + task.changes.removed > _LARGE_DIFF_LINES,
        "nobody asked for it": bool(task.monitor or task.schedule),
    }
    return [risk for risk, applies in risks.items() if applies]


async def review_lets_through(run: Run) -> bool:
    """False, once, if the task has gone back to its Worker. What remains after that is shown with the result."""
    task, wish = run.task, run.settings.review or run.services.settings.config.review
    known = task.review
    earlier = known if known and (not known.is_earlier or known.diff == task.changes.diff) else None
    if not task.commit or wish == "off" or not (wish == "always" or risks_of(task) or (earlier and earlier.problems)):
        run.update(review=None)
        return True
    if earlier and earlier.diff == task.changes.diff and not earlier.failure:  # the Worker stands by it
        return True
    run.doing("being reviewed")
    review = await _Reviewer(run).run()
    with run.store.transaction():
        run.update(review=review)
        if review.problems and earlier is None:
            problems = "".join(f"\n- {problem}" for problem in review.problems)
            advice = "Mend what is right. Where the reviewer is wrong, say why in `findings`. Then report again."
            send_back(
                run, "the reviewer objects", f"A reviewer has read your change:{problems}\n{advice}", counts=False
            )
            return False
    return True


class _Reviewer:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._problems: tuple[str, ...] | None = None

    async def run(self) -> Review:
        run, task = self._run, self._run.task
        window = run.services.settings.config.models.context_tokens * 4 // 5
        words = "\n\n".join(letter.text for letter in run.store.letters.standing(run.id))
        diff = "".join(
            run.store.pages.get(task.changes.diff, page + 1) or ""
            for page in range(run.store.pages.count(task.changes.diff))
        )
        # Tests first, so that they are never the part of a long diff that is left out.
        tests = tuple(f"diff --git a/{change.partition(' ')[2]} " for change in task.changes.tests)
        files = sorted(
            (f"diff --git {part}" for part in f"\n{diff}".split("\ndiff --git ")[1:]),
            key=lambda part: not part.startswith(tests),
        )
        asked = "\n\n".join([
            "[what was asked]", fit(words, window // 6),
            f"[the agent's summary] {task.report.summary if task.report else ''}",
            f"[why it is being reviewed] {listed(risks_of(task)) or 'every change is'}",
            "[the diff]", fit("\n".join(files), window // 2, "`read` shows the files"),
        ])  # fmt: skip
        tools = [
            Tool(self.read, acts=False, looks=True),
            Tool(self.find, acts=False, looks=True),
            Tool(self.review, acts=False),
        ]
        try:
            model = run.services.model("worker", "monitor" if task.is_on_trial else "reviewer", task)
            await Errand(f"{run.id}-review", PROMPT, asked, window, lambda steps: steps == _MOST_STEPS).run(
                model, tools, run.services.access.mask
            )
        except StorageError:
            raise
        except SagentError as error:
            return Review(task.changes.diff, failure=error.cause)
        finally:
            await run.workspace.close()
        return Review(task.changes.diff, self._problems or (), "It gave no verdict." if self._problems is None else "")

    async def read(self, path: str, offset: int = 1) -> str:
        """Read a text file, from line `offset`."""
        return await read_page(self._run, path, offset)

    async def find(self, text: str) -> str:
        """The lines of the repository that hold this exact text."""
        found = await self._run.to_end(f"git grep --untracked -nIF -e {shlex.quote(text)} | cut -c1-200 | head -50")
        return found.output or "Nothing holds that."

    async def review(self, problems: list[str]) -> Change:
        """End the review. problems: one sentence for each, naming its file; none if the change is sound."""
        said = (one_line(self._run.services.access.mask(problem), 400) for problem in problems[:_MOST_PROBLEMS])
        self._problems = tuple(filter(None, said))
        return Change(lambda _: "Recorded.", ends_run=True)
