"""One stretch of a task's life: its record and its workspace, as each phase sees them."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sagent.errors import SagentError
from sagent.people.waiting import Parked
from sagent.records.tasks import Command, Task
from sagent.services import Services
from sagent.text import clip, one_line
from sagent.worker.commands import checks_of
from sagent.worker.gate import TaskGate
from sagent.worker.obstacles import explain
from sagent.workspace.layout import Layout
from sagent.workspace.repository import Repository
from sagent.workspace.session import Job, RunnerError
from sagent.workspace.workspace import Workspace
lazy from sagent.remote.workspace import RemoteWorkspace, Site

SHOWN_OUTPUT = 8000
TIMED_OUT, CANNOT_START = 124, 127  # as timeout(1) and the shell have them


@dataclass(frozen=True)
class Ran:
    exit_code: int
    output: str


async def first_of(*futures: asyncio.Future[Any], seconds: float | None = None) -> bool:
    return bool((await asyncio.wait(futures, timeout=seconds, return_when=asyncio.FIRST_COMPLETED))[0])


class Run:
    def __init__(self, services: Services, id: str, site: Site | None = None) -> None:
        """`site` is where to look, if not where the task is."""
        self.services, self.store, self.id = services, services.store, id
        task, env = self.task, services.settings.env
        self.settings = services.settings_for(task)
        self.gate, layout = TaskGate(services, task), Layout(services.home, task, self.settings)
        if site or task.machine:
            site = site or services.fleet.site_of(task, task.machine)
            self.workspace: Workspace = RemoteWorkspace(layout, task, self.gate, env, site)
        else:
            self.workspace = Workspace(layout, task, self.gate, env)

    @property
    def task(self) -> Task:
        return self.store.tasks.get(self.id)

    @property
    def repo(self) -> Repository:
        return self.workspace.worktree.repo

    @property
    def base(self) -> str:
        base = self.task.base_commit
        assert base, "only a task in a repository has a base"
        return base

    @property
    def branch(self) -> str:
        branch = self.task.branch
        assert branch, "only a task that may change a repository has a branch"
        return branch

    @property
    def checks(self) -> list[Command]:
        return checks_of(self.task, self.settings)

    @property
    def has_worktree(self) -> bool:
        return bool(self.task.worktree) and self.workspace.exists

    def update(self, **changes: object) -> Task:
        return self.store.tasks.update(self.id, **changes)

    def doing(self, what: str) -> None:
        """For screens only: it is not stored."""
        self.services.doing[self.id] = one_line(what, 200)
        self.services.broadcast({"kind": "activity", "task": self.id})

    def note(self, *notes: str) -> None:
        self.store.tasks.note(self.id, *notes)

    async def unless_steered(self, *futures: asyncio.Future[Any], seconds: float | None = None) -> bool:
        """Wait until one of them is done, or the person says something. False if the time ran out first."""
        store, id = self.store, self.id
        steered = asyncio.create_task(store.until(id, lambda: store.letters.has_unread(id, "steer")))
        try:
            return await first_of(steered, *futures, seconds=seconds)
        finally:
            steered.cancel()

    def explained(self, output: str) -> str:
        """A failed command's output, with what would allow whatever the sandbox blocked."""
        if self.workspace.layout.sandbox.confines:
            self.gate.meet(*explain(output, self.gate.forwarded_ports(), self.task.read_only))
        return "\n".join([output, *(f"[sagent] {hint}" for hint in self.gate.take_hints())]).strip()

    async def output_of(self, job: Job) -> str:
        """What a job has printed since this was last asked. It is kept whole, and a long one is shown as a stub."""
        output, log = await job.output()
        if not (output := self.services.access.mask(output)):
            return ""
        id = self.store.spills.add("output", self.id, self.services.access.mask(job.command), output).id
        return clip(output, SHOWN_OUTPUT, f"recall or search {id}" + (f", or grep {log}" if log else ""))

    async def to_end(self, command: str, folder: str = "") -> Ran:
        """Run one of the daemon's own commands in a fresh sandbox, out of reach of anything the Worker started."""
        minutes = self.services.settings.config.workers.check_minutes
        while True:
            await self.workspace.close()
            asked_before = self.gate.times_asked
            try:
                job = await self.workspace.run(command, folder)
            except RunnerError as error:
                return Ran(CANNOT_START, f"It cannot start in {folder or 'the worktree'}: {error.cause}.")
            await asyncio.wait([job.exit], timeout=minutes * 60)
            code, output = job.exit.result() if job.exit.done() else TIMED_OUT, "[the sandbox ended]"
            with suppress(SagentError):
                output = await self.output_of(job)
            if not job.exit.done():
                output += f"\n[stopped at its limit of {minutes:g} minutes, workers.check_minutes]"
            await self.workspace.close()
            if code and self.gate.is_waiting:
                raise Parked
            self.gate.stop_waiting()
            if not code or self.gate.times_asked == asked_before:  # else it may have given up just before the answer
                return Ran(code, self.explained(output) if code else output)
