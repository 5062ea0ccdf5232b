"""One stretch of a task's life, with the steps that its phases share."""

import asyncio
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass

from sagent.errors import SagentError
from sagent.records import Command, Task
from sagent.text import clip, listed, one_line, printable, storable
from sagent.worker import dispatch
from sagent.worker.changes import summarise
from sagent.worker.gate import TaskGate
from sagent.worker.obstacles import explain
from sagent.worker.services import Services
from sagent.worker.waiting import Parked
from sagent.workspace import private_git
from sagent.workspace.layout import Layout
from sagent.workspace.repository import Repository
from sagent.workspace.workspace import Workspace

TIMED_OUT = 124  # as timeout(1) has it
_LONGEST_SLUG = 40


@dataclass(frozen=True)
class Ran:
    exit_code: int
    output: str


class Run:
    def __init__(self, services: Services, id: str) -> None:
        self.services, self.store, self.id = services, services.store, id
        task = self.task
        self.settings = services.settings.for_repo(task.repo)
        self.gate = TaskGate(self.store, task)
        self.workspace = Workspace(Layout(services.home, task, self.settings), task, self.gate, services.settings.env)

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
    def has_worktree(self) -> bool:
        return bool(self.task.worktree) and self.workspace.path.is_dir()

    def update(self, **changes: object) -> Task:
        return self.store.tasks.update(self.id, **changes)

    def note(self, *notes: str) -> None:
        if new := [note for note in map(storable, notes) if note not in self.task.notes]:
            self.update(notes=(*self.task.notes, *new))

    def explained(self, output: str) -> str:
        """A failed command's output, with what would allow whatever the sandbox blocked."""
        if self.workspace.layout.sandbox.confines:
            self.gate.meet(*explain(output, self.gate.forwarded_ports(), self.task.read_only))
        return "\n".join([output, *(f"[sagent] {hint}" for hint in self.gate.take_hints())]).strip()

    async def prepare(self) -> None:
        """Make the workspace what the task's record says that it is."""
        confined = self.settings.sandbox == "on"
        await self.services.require_tools(self.task.origin.shell, confined)
        if not confined and not self.task.unconfined:
            self.update(unconfined=True)
        if not self.has_worktree:
            async with self.services.starting:
                await self._create()
        if self.task.repo and not self.task.read_only:
            await self.put_back()
            if self.workspace.worktree.facts.base != self.base:
                await (await self.workspace.run(self.workspace.staging(self.base, self.base))).exit
                await self.workspace.close()
                self.note(*await self.workspace.worktree.follow(self.base))
            await self.workspace.close()
            await self.workspace.worktree.copy_in(self.settings.copy)

    async def put_back(self) -> None:
        if tree := self.task.restore:
            await self.workspace.restore(tree)
            self.update(restore=None)

    @property
    def setup(self) -> Command | None:
        return Command(self.settings.setup, "repository") if self.settings.setup else self.task.setup

    async def set_up(self) -> None:
        """Run the repository's set-up command. Nothing that it does to the files becomes part of the task's commit."""
        setup, task = self.setup, self.task
        if setup is None or task.read_only or task.set_up_with == setup.command:
            return
        self.update(restore=(await self.workspace.snapshot(self.base)).tree)
        ran = await self.to_end(setup.command, setup.folder)
        if ran.exit_code:
            fix = f"Mend it (`sagent config set --here setup CMD` replaces it), then `sagent tasks resume {self.id}`."
            raise SagentError(
                f"The set-up command `{setup.command}` failed (exit {ran.exit_code}):\n{clip(ran.output, 2000)}\n", fix
            )
        private_git.exclude(self.workspace.layout, await self.workspace.worktree.keeper.untracked())
        await self.put_back()
        self.update(set_up_with=setup.command)

    async def to_end(self, command: str, folder: str = "") -> Ran:
        """Run one of the daemon's own commands in a fresh sandbox, out of reach of anything the Worker started."""
        minutes = self.services.settings.config.workers.check_minutes
        while True:
            await self.workspace.close()
            asked_before = self.gate.times_asked
            job = await self.workspace.run(command, folder if (self.workspace.path / folder).is_dir() else "")
            await asyncio.wait([job.exit], timeout=minutes * 60)
            code, output = job.exit.result() if job.exit.done() else TIMED_OUT, "[the sandbox ended]"
            with suppress(SagentError):
                output = self.services.access.mask(await job.output())
            if not job.exit.done():
                output += f"\n[stopped at its limit of {minutes:g} minutes, workers.check_minutes]"
            await self.workspace.close()
            if code and self.gate.is_waiting:
                raise Parked
            self.gate.stop_waiting()
            if not code or self.gate.times_asked == asked_before:  # else it may have given up just before the answer
                return Ran(code, self.explained(output) if code else output)

    async def commit(self, tree: str, also_keeping: list[str] | None = None) -> str | None:
        """Make this tree the task's one commit on its branch. None if it is no different from the base."""
        task, worktree = self.task, self.workspace.worktree
        assert task.branch
        await self.rescue(await worktree.strays(task.branch, [task.commit, self.base]))
        commit = None
        if also_keeping or tree != await self.repo.tree_of(self.base):
            body = task.report.summary.strip() if task.report else "Unfinished work."
            message = printable(f"{task.title}\n\n{body}\n")
            commit = await self.repo.commit(tree, [self.base, *(also_keeping or ())], message)
        await self.offer(self.base, commit)
        return commit

    async def offer(self, base: str, commit: str | None, **changes: object) -> None:
        task = self.task
        assert task.branch
        files = await self.repo.changes(base, commit) if commit else []
        commands = [check.command for check in self.checks]
        await self.workspace.worktree.point_branch(task.branch, commit or base)
        self.update(base_commit=base, commit=commit, changes=summarise(files, commands), **changes)

    async def rescue(self, commits: list[str]) -> None:
        """Keep commits that would otherwise be reachable from nowhere."""
        if commits:
            tips = (await self.repo.git("merge-base", "--independent", *commits)).split()
            refs = {f"refs/sagent/rescue/{self.id}-{tip[:8]}": tip for tip in tips}
            for ref, tip in refs.items():
                await self.repo.git("update-ref", ref, tip)
            self.note(f"Other work found in the worktree is kept: `git switch -c NAME {listed(list(refs))}`.")

    @property
    def checks(self) -> list[Command]:
        """The person's check, else the repository's; and besides it, any that the Worker names."""
        task = self.task
        chosen = task.check
        if self.settings.check and not (chosen and chosen.chosen_by == "person"):
            chosen = Command(self.settings.check, "repository")
        own = (task.report.check or "").strip() if task.report else ""
        extra = Command(own, "worker") if own and not (chosen and chosen.command == own) else None
        return [check for check in (chosen, extra) if check]

    async def _create(self) -> None:
        task, workspace = self.task, self.workspace
        if not task.repo:
            workspace.layout.make()
            self.update(worktree=str(workspace.path))
            return
        if task.base_commit is None:
            fresh = await dispatch.with_base(task)
            task = self.update(base=fresh.base, base_commit=fresh.base_commit, dirty=fresh.dirty)
        if not (task.branch or task.read_only):
            task = self.update(branch=await self.repo.free_branch(f"sagent/{task.id}{_slug(task.title)}"))
        if task.branch and task.worktree:  # someone deleted the folder: what they committed there must survive
            await self.rescue(await workspace.worktree.strays(task.branch, [task.commit, self.base]))
            await workspace.remove()
        try:
            notes = await workspace.worktree.create(task.branch, self.base, task.commit or self.base)
        except (SagentError, OSError):
            with suppress(SagentError):
                await workspace.remove()
                if task.branch and not task.commit:
                    await workspace.worktree.delete_branch(task.branch, [self.base])
            self.update(worktree=None, branch=task.branch if task.commit else None)
            raise
        with self.store.transaction():
            self.note(*notes)
            self.update(worktree=str(workspace.path), set_up_with="")


def _slug(title: str) -> str:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    words = one_line(" ".join(re.findall(r"[a-z0-9]+", plain)), _LONGEST_SLUG)
    return "".join(f"-{word}" for word in words.split() if word.isalnum())
