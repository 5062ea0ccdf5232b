"""The Worker's tools. Each method's docstring and signature are what the model sees."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from sagent.agent.tools import Change, Tool
from sagent.config.reading import ConfigError
from sagent.entries import Pictured
from sagent.errors import SagentError
from sagent.llm.access import MASK
from sagent.people import threads
from sagent.people.waiting import stop_waiting, wait_on
from sagent.recall.sight import sight_of
from sagent.recall.tools import RecallTools
from sagent.records.feed import FeedItem
from sagent.records.tasks import Phase, Report, State
from sagent.text import clip, counted, one_line, printable, storable
from sagent.worker import instructions
from sagent.worker.files.checkpoints import Checkpointing
from sagent.worker.files.outputs import inside_worktree
from sagent.worker.run import Run
from sagent.worker.working import outside, pictures
from sagent.worker.working.edit import replace_span
from sagent.worker.working.jobs import FOREGROUND_SECONDS, Jobs
from sagent.workspace.session import RunnerError

_PAGE_LINES = 2000
_MOST_TRACKED_PATHS = 500
_GLANCE_SECONDS = 0.2
_LONGEST_REPORT, _LONGEST_OUTSIDE = 30_000, 2000


class WorkerTools:
    def __init__(self, run: Run, jobs: Jobs, patience: Callable[[], float], checkpointing: Checkpointing) -> None:
        self._run, self._jobs, self._patience, self._checkpointing = run, jobs, patience, checkpointing
        self._instructed: set[str] | None = None

    def all(self) -> list[Tool]:
        writing = [] if self._run.task.read_only else [Tool(self.write), Tool(self.edit)]
        speaking = () if self._run.task.monitor else (self.run_outside, self.ask, self.hand_back)
        asking = [Tool(method, acts=False) for method in speaking]
        ending = [*asking, Tool(self.report, acts=False)]
        behind = RecallTools(self._run.store, lambda: sight_of(self._run.store, self._run.task))
        looking = [Tool(method, acts=False, looks=True) for method in (behind.recall, behind.search)]
        return [Tool(self.bash), Tool(self.job), Tool(self.read, looks=True), *writing, *looking, *ending]

    async def bash(self, command: str, wait: float = FOREGROUND_SECONDS) -> str:
        """Run a command in a fresh shell at the top of the worktree, with no input. Long output is cut to its head
        and tail. After `wait` seconds (default 5; raise it for tests and installs) it goes on as a background job."""
        await self._checkpointing.before_change()
        await self._enter(instructions.paths_in(command))
        self._run.doing(f"$ {command}")
        with _failing(self._run, "The command cannot start"):
            return await self._jobs.start(command, max(0, min(wait, self._patience())))

    async def job(self, id: str, action: Literal["wait", "output", "stop"]) -> str:
        """Wait (up to 10 minutes) for a background job to end, see its new output, or stop it."""
        job = self._jobs.find(id)
        await self._checkpointing.before_change()
        if action == "wait":
            self._run.doing(f"$ {job.command}")
            await self._jobs.wait([job], self._patience())
        elif action == "output":  # a moment, in which to see whether it shows any sign of life
            await self._jobs.wait([job], _GLANCE_SECONDS)
        else:
            await job.stop()
        return await self._jobs.describe(job)

    async def read(self, path: str, offset: int = 1, limit: int = _PAGE_LINES) -> str | Pictured:
        """Read a text file, from line `offset`, or look at a picture. Paths start at the top of the worktree."""
        await self._enter([path])
        self._run.doing(f"reading {path}")
        if path.lower().endswith(pictures.SUFFIXES):
            with _failing(self._run, f"{path} cannot be read"):
                content = await self._run.workspace.read(path) or b""
            if shown := pictures.of_file(content):
                return Pictured(f"{path} is the picture that follows.", shown)
            if len(content) > pictures.LARGEST:
                return f"{path} is too large to show. Make a copy of under {pictures.LARGEST / 1e6:g} MB."
        return await read_page(self._run, path, offset, limit)

    async def write(self, path: str, content: str) -> str:
        """Create a file, or replace all of one."""
        _refuse_mask(content)
        with _failing(self._run, f"{path} cannot be written"):
            await self._store(path, content.encode())
        return f"Wrote {counted(len(content.splitlines()), 'line')} to {path}."

    async def edit(self, path: str, old: str, new: str) -> str:
        """Replace `old`, which must be in the file exactly once, with `new`."""
        _refuse_mask(new)
        with _failing(self._run, f"{path} cannot be edited"):
            content = await self._run.workspace.read(path)
            if content is None:
                raise SagentError(f"{path} does not exist.", "Use write for a new file.")
            edited, line = await asyncio.to_thread(replace_span, content, old, new)
            await self._store(path, edited)
        return f"Edited {path} at line {line}."

    async def run_outside(self, command: str, reason: str) -> Change:
        """Ask the person to let one exact command of their own tools (gh, kubectl, docker) run outside the sandbox,
        as them, in the worktree. It ends your jobs, and your turn until they answer."""
        run, command = self._run, command.strip()
        if not command or len(command) > _LONGEST_OUTSIDE or printable(command) != command or MASK in command:
            raise SagentError(f"The command must be plain text, of 1 to {_LONGEST_OUTSIDE:,} characters.")
        await self._checkpointing.before_change()
        item = await outside.request_for(run, command, run.services.access.mask(reason))

        def apply(key: str) -> str:
            wait_on(run.store, run.id, f"outside:{key}", item)
            return "Asked. What comes of it is your next message."

        return Change(apply, ends_run=True)

    async def ask(self, question: str) -> Change:
        """Ask the person, which ends your turn until they answer. Only for a decision that you cannot make, or
        something that only they can do."""
        run, text = self._run, self._sayable(question, "question")

        def apply(key: str) -> str:
            obstacles = "".join(f"\n{obstacle}" for obstacle in run.task.obstacles if obstacle not in text)
            item = FeedItem(kind="question", task=run.id, repo=run.task.repo, text=text + obstacles)
            wait_on(run.store, run.id, f"question:{key}", item)
            return "Asked. The answer is your next message."

        return Change(apply, ends_run=True)

    async def hand_back(self, message: str, reason: str) -> Change:
        """Return a message from a thread, by its id, if it is not about your task."""
        run, why = self._run, one_line(self._run.services.access.mask(reason), 200)

        def apply(_: str) -> str:
            threads.hand_back(run.store, run.task, message, why)
            return "Handed back. Go on; or if there is nothing else to do, report `nothing`."

        return Change(apply)

    async def report(
        self,
        outcome: Literal["done", "blocked", "nothing"],
        summary: str,
        check: str | None = None,
        repro: str | None = None,
        findings: str | list[str] | None = None,
        files: list[str] | None = None,
    ) -> Change:
        """End the task. outcome: done, blocked (you cannot finish), or nothing (no change was needed). check: a command
        that proves the work. repro: a command that shows the bug, only if asked for. findings: what you learned on the
        way, for the person and for later tasks here. files: outputs such as a plot, which are moved out for the
        person and not committed."""
        learned = "\n".join(findings) if isinstance(findings, list) else findings
        learned = self._sayable(learned, "findings") if learned and learned.strip() else None
        report = Report(
            outcome, self._sayable(summary, "summary"), (repro or "").strip() or None, learned, tuple(files or ())
        )

        def apply(_: str) -> str:
            run = self._run
            named = (check or "").strip() or run.task.workers_check
            for failed in (c.command for c in run.task.checks if c.chosen_by == "worker" and c.exit_code):
                if failed != named:
                    run.note(f"The Worker changed its own check after `{failed}` had failed.")
            stop_waiting(run.store, run.id)
            whole = "\nFindings: ".join(filter(None, [report.summary, report.findings]))
            kept = replace(report, id=run.store.spills.add("report", run.id, report.summary, whole).id)
            if outcome == "nothing" and run.task.is_shared and (earlier := run.task.earlier_report):
                kept = earlier if earlier.outcome != "blocked" else kept
            run.update(state=State.WORKING, phase=Phase.PROVE, report=kept, workers_check=named)
            return "Received."

        return Change(apply, ends_run=True)

    async def _enter(self, paths: list[str]) -> None:
        """A folder's own instructions are read with this step's results, and stand from then on."""
        run, task = self._run, self._run.task
        if self._instructed is None:
            self._instructed = await instructions.folders_with_any(run.repo, run.base) if task.repo else set()
        for folder in instructions.unread_folders(run.store, task, str(run.workspace.path), paths, self._instructed):
            try:
                text = run.services.access.mask(await instructions.instructions_in(run.repo, run.base, [folder]))
            except ConfigError as error:
                run.note(text := f"Some instructions were not read. {error}")
            if text:
                run.store.letters.post(run.id, "brief", text, instructions.key_of(task, folder))

    async def _store(self, path: str, content: bytes) -> None:
        await self._enter([path])
        await self._checkpointing.before_change()
        self._run.doing(f"editing {path}")
        await self._run.workspace.write(path, content)
        written = self._run.task.written
        if (name := inside_worktree(self._run, path)) and name not in written and len(written) < _MOST_TRACKED_PATHS:
            self._run.update(written=(*written, name))

    def _sayable(self, text: str, name: str) -> str:
        if not text.strip():
            raise SagentError(f"The {name} is empty.", "The person sees nothing else.")
        return clip(self._run.services.access.mask(text.strip()), _LONGEST_REPORT)


async def read_page(run: Run, path: str, offset: int, limit: int = _PAGE_LINES) -> str:
    with _failing(run, f"{path} cannot be read"):
        page = await run.workspace.page(path, offset, max(1, min(limit, _PAGE_LINES)))
    if "binary" in page:
        return f"{path} is binary ({counted(page['binary'], 'byte')})."
    if "folder" in page:
        return storable(f"{path} is a folder:\n" + "\n".join(page["folder"]))
    if not page["lines"]:
        return f"[{path} has {counted(page['length'], 'line')}]"
    return storable("\n".join(page["lines"])) + (f"\n[more from offset {page['next']}]" if "next" in page else "")


@contextmanager
def _failing(run: Run, what: str) -> Iterator[None]:
    try:
        yield
    except RunnerError as error:
        raise SagentError(run.explained(f"{what}: {error.cause}.")) from None


def _refuse_mask(text: str) -> None:
    if MASK in text:
        raise SagentError(f"{MASK} stands for a key that you may not see.", "Edit round it, so that the key stays.")
