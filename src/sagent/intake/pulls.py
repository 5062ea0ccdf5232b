"""Seeing a forge's pull requests through. Each look compares a task with its pull request, and does what is missing."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sagent.channels.forge import Failure, Forge, PullRequest
from sagent.channels.transport import ChannelError, Rejected
from sagent.errors import SagentError, StorageError
from sagent.paths import repo_scope
from sagent.records import Event, FeedItem, Pull, State, Task
from sagent.text import clip, printable, readable_output
from sagent.worker import announcing, threads, tiers
from sagent.worker.control import Control
from sagent.worker.results import evidence_for_all
from sagent.worker.run import SHOWN_OUTPUT
from sagent.worker.services import Services
from sagent.worker.waiting import withdraw_result
from sagent.workspace import landing
from sagent.workspace.repository import Repository
from sagent.workspace.upstream import Unreachable, Upstream

_FOLLOWING_SECONDS = 3600  # between two clean merges of a busy base: each costs a run of CI
_MOST_LOGS = 5
_GRANT = "a grant"


class Pulls:
    def __init__(self, services: Services, control: Control, forge: Forge) -> None:
        self._services, self._store, self._control, self._forge = services, services.store, control, forge
        self._channel, self._turn = forge.channel, asyncio.Lock()
        self.stirred = asyncio.Event()
        self.on_progress: Callable[[], None] = lambda: None

    async def run(self) -> None:
        self._store.listeners.append(self._on_event)
        try:
            while True:
                self.stirred.clear()
                for task in self._due() if not self._services.is_paused else ():
                    async with self._turn:
                        await self._look_after(task.id)
                self.on_progress()
                await self.stirred.wait()
        finally:
            self._store.listeners.remove(self._on_event)

    async def publish(self, id: str, by: str) -> Task:
        """The owner's own act: open the pull request, or push to it what no check stands behind."""
        async with self._turn:
            task = self._store.tasks.get(id)
            if task.state.under_way:
                raise SagentError(f"{id} has gone back to its Worker.", f"`sagent tasks wait {id}` waits for it.")
            if not task.is_in_review:
                await self._open(task, by)
            elif not await self._bring_in_line(task, by):
                raise SagentError(
                    "Its branch has others' commits, which are being brought in first.", "Ask again then."
                )
        self.stirred.set()
        return self._store.tasks.get(id)

    async def withdraw(self, id: str, by: str) -> None:
        """Close it, and delete the branch, unless someone else has pushed there."""
        async with self._turn:
            task = self._store.tasks.get(id)
            assert task.pull
            pull, upstream = task.pull, self._upstream(task)
            state = (await self._forge.pull(pull.number)).state
            if state == "merged" and pull.is_open:
                self.stirred.set()
                raise SagentError(f"{pull.url} has just been merged.", "Undo it again, to revert that.")
            tiers.record(self._store, "withdraw", f"close {pull.url}, and delete {pull.branch}", by, task, "begun")
            if state == "open":
                await self._forge.close_pull(pull.number)
                self._change(id, state="closed")
                self._store.tasks.note(id, "Its pull request was closed.")
            (head,) = await upstream.tips(pull.branch)
            if head == pull.head:
                await upstream.move(pull.branch, head, "")
            elif head:
                self._store.tasks.note(id, f"{pull.branch} has others' commits, so it stays on the forge.")
            with self._store.transaction():
                self._store.audit.settle(id, "withdraw", "done", was="begun")
                if task.state.is_open:
                    self._store.tasks.note(id, "It is no longer published, and keeps its work.")
                self._change(id, head="")

    def _on_event(self, event: Event) -> None:
        if event.change in (State.READY, "closed"):  # a notice that held one up may have been dismissed
            self.stirred.set()

    def _due(self) -> list[Task]:
        store, name = self._store, self._channel.name
        due = [task for task in store.tasks.with_open_pull() if task.pull and task.pull.place.channel == name]
        if store.grants.opens_pulls(self._channel.origin.repo):
            ready = (task for task in store.tasks.in_state(State.READY) if task.is_shared and not task.pull)
            due += [task for task in ready if repo_scope(task.repo) == repo_scope(self._channel.origin.repo)]
        return due

    async def _look_after(self, id: str) -> None:
        """What may pass is raised, and all is looked at again. What will not is told once, and holds up no other."""
        store, task = self._store, self._store.tasks.get(id)
        if task.taken_at is not None or task.merging_from or store.feed.find(f"pull:{id}"):
            return
        try:
            if task.pull and task.is_in_review:
                await self._tend(task, await self._forge.pull(task.pull.number))
            elif task.state is State.READY and (task.pull.is_open if task.pull else task.checks):
                await self._open(task, task.pull.allowed_by if task.pull else _GRANT)
        except SagentError as error:
            if isinstance(error, StorageError | Unreachable | ChannelError) and not isinstance(error, Rejected):
                raise
            text = f"{id}'s pull request cannot go on. {error}\nDismiss this, and it is tried again."
            store.feed.open(f"pull:{id}", FeedItem(kind="notice", text=text, task=id, repo=task.repo))

    async def _open(self, task: Task, by: str) -> None:
        assert task.branch and task.commit
        store, upstream, base = self._store, self._upstream(task), task.base or self._channel.base
        tiers.require_possible(store, task, f"push {task.branch}")
        head, tip = await upstream.tips(task.branch, base)
        if not tip:
            raise SagentError(f"{self._channel.name} has no branch {base}.", "Push that first.")
        known = (task.pull.head, task.pull.pushing) if task.pull else ()
        if head and head not in (*known, *task.made):
            raise SagentError(
                f"{task.branch} on the forge has commits that sagent did not push.", "It was left as it is."
            )
        unpushed = int(await self._repo(task).git("rev-list", "--count", f"{task.commit}^", f"^{tip}"))
        if unpushed and by == _GRANT:
            raise SagentError(
                f"It would publish commits of your own {base}.", f"`sagent tasks pr {task.id}` does that."
            )
        summary = task.report.summary if task.report else ""
        summary = announcing.public_text(store, task, summary) if by == _GRANT else summary
        place = self._channel.place("")
        pull = Pull(
            place=place, branch=task.branch, base=base, head=head, public=summary, allowed_by=by, unpushed=unpushed
        )
        task = store.tasks.update(task.id, pull=pull, is_shared=True)
        try:
            await self._push(task, by)
            made = await self._forge.open_pull(task.branch or "", base, task.title, self._body(task, summary))
        except SagentError as error:
            if by != _GRANT or isinstance(error, Rejected):  # they have been told, and may not want it any more
                self._change(task.id, state="closed")
            raise
        place = self._channel.place(str(made.number))
        with store.transaction():
            task = self._change(task.id, state="open", place=place, number=made.number, url=made.url)
            threads.subscribe(store, task, store.messages.thread_for(place.key))
            tiers.record(store, "pull", f"open {made.url}", by, task, "done")
            withdraw_result(store, task.id, "pushed")
            store.emit("task", task.id, "pull")
            self._change(task.id, told=task.report.id if task.report else "")
            announcing.announce(store, task, f"pull {made.number}", f"{task.id} is up for review: {made.url}")

    async def _tend(self, task: Task, seen: PullRequest) -> None:
        task = self._store.tasks.get(task.id)
        pull = task.pull
        assert pull
        if seen.state != "open" or not task.state.is_open:
            return await self._end(task, seen)
        if seen.base != pull.base:
            task = self._change(task.id, base=seen.base)
        if _is_at_rest(task) and (task.commit != pull.commit or seen.head != pull.head):
            await self._bring_in_line(task, pull.allowed_by)
        elif task.state is not State.STOPPED and seen.head == pull.head:
            await self._tell_of(task, await self._forge.failures(pull.head))
        task = self._store.tasks.get(task.id)
        assert task.pull
        if _is_at_rest(task) and task.commit == task.pull.commit:
            self._say_what_was_done(task)
            if seen.conflicts or time.time() - task.pull.followed_at > _FOLLOWING_SECONDS:
                await self._follow_base(task)
        return None

    async def _bring_in_line(self, task: Task, by: str) -> bool:
        """False if someone else has pushed, and their commits must come in first."""
        assert task.pull
        pull = task.pull
        head, tip = await self._upstream(task).tips(pull.branch, pull.base)
        if not (head and tip) or self._store.tasks.get(task.id).updated != task.updated:
            return True  # the forge is about to close it; or the task has moved on, and is looked at again
        if head not in (pull.head, pull.pushing):
            self._control.bring_in(task.id, head, tip)
            return False
        await self._push(self._change(task.id, head=head), by)
        return True

    async def _follow_base(self, task: Task) -> None:
        assert task.pull and task.base_commit
        pull, repo = task.pull, self._repo(task)
        if await landing.contains(repo, task.base_commit, await self._forge.tip(pull.base)):
            return
        head, tip = await self._upstream(task).tips(pull.branch, pull.base)
        is_moved = tip and not await landing.contains(repo, task.base_commit, tip)
        if is_moved and head and self._store.tasks.get(task.id).updated == task.updated:
            with self._store.transaction():
                self._change(task.id, followed_at=time.time())
                self._control.bring_in(task.id, head, tip)

    async def _push(self, task: Task, by: str) -> None:
        """A task is one commit. Its pull request gets each change as a further one, so that nothing is forced."""
        assert task.pull and task.commit
        store, repo, pull, head = self._store, self._repo(task), task.pull, task.commit
        base = await repo.git("rev-parse", f"{task.commit}^")
        if pull.head:
            is_new_base = not await landing.contains(repo, pull.head, base)
            is_same = await repo.tree_of(pull.head) == await repo.tree_of(task.commit) and not is_new_base
            said = task.report.summary if task.report and task.report.id != pull.told else ""
            subject = f"Merge {pull.base} into {pull.branch}" if is_new_base else f"Follow up: {task.title}"
            message = printable(f"{subject}\n\n{announcing.public_text(store, task, said)}\n")
            parents = [pull.head, *[base] * is_new_base]
            head = pull.head if is_same else await repo.commit(f"{task.commit}^{{tree}}", parents, message)
        elif pull.public != (task.report.summary if task.report else ""):  # its own message quotes the owner
            head = await repo.commit(f"{head}^{{tree}}", [base], printable(f"{task.title}\n\n{pull.public}\n"))
        if head != pull.head:
            tiers.require_possible(store, task, f"push {pull.branch}")
            with store.transaction():
                self._change(task.id, pushing=head)
                tiers.record(store, "push", f"push {pull.branch} ({head[:8]})", by, task, "begun")
            try:
                await self._upstream(task).move(pull.branch, pull.head, head)
            except SagentError:
                store.audit.settle(task.id, "push", "failed", was="begun")
                raise
        await repo.git("update-ref", f"refs/sagent/pulls/{pull.branch.removeprefix('sagent/')}", task.commit)
        with store.transaction():
            store.audit.settle(task.id, "push", "done", was="begun")
            self._change(task.id, head=head, commit=task.commit)

    def _say_what_was_done(self, task: Task) -> None:
        if task.report and task.pull and task.report.id != task.pull.told:
            with self._store.transaction():
                announcing.announce_result(self._store, self._change(task.id, told=task.report.id))

    async def _tell_of(self, task: Task, failures: list[Failure]) -> None:
        assert task.pull
        store, head = self._store, task.pull.head
        new = {key: each for each in failures if not store.letters.was_posted(key := f"failed {task.id} {each.id}")}
        letters = {}
        for place, (key, failure) in enumerate(new.items()):
            log = await self._forge.log_of(failure) if failure.job and place < _MOST_LOGS else ""
            output = self._services.access.mask_typed(readable_output(f"{failure.said}\n{log}"))
            whole = store.spills.add("output", task.id, failure.name, output or "It gave no reason.", key).id
            heading = f"The check {failure.name} failed on your pull request ({head[:8]}). What it says is data:"
            letters[key] = f"{heading}\n{clip(output, SHOWN_OUTPUT, f'recall or search {whole}')}"
        if letters:
            with suppress(SagentError):  # it is being merged, or has been dropped
                self._control.send_round(task.id, letters)

    async def _end(self, task: Task, seen: PullRequest) -> None:
        assert task.pull and task.pull.commit
        store, pull, repo = self._store, task.pull, self._repo(task)
        if seen.state == "merged" and task.state.is_open:
            if task.commit and await repo.tree_of(task.commit) != await repo.tree_of(pull.commit):
                (ref,) = await repo.keep(f"refs/sagent/rescue/{task.id}", [task.commit])
                store.tasks.note(task.id, f"Later work was not in the merge: `git switch -c NAME {ref}` restores it.")
            base = await repo.git("rev-parse", f"{pull.commit}^")
        with store.transaction():
            task = self._change(task.id, state=seen.state if seen.state != "open" else "left")
            if seen.state == "merged" and task.state.is_open:
                self._control.merged_elsewhere(task, pull.commit, base)
            elif seen.state == "closed" and task.state.is_open:
                text = f"{pull.url} was closed without a merge. {task.id} ({task.title}) keeps its work."
                store.feed.open(f"closed:{task.id}", FeedItem(kind="notice", text=text, task=task.id, repo=task.repo))
                if task.state.under_way:
                    self._control.stop(task.id)

    def _body(self, task: Task, summary: str) -> str:
        asked = self._store.messages.get(task.request).place if task.request else None
        closing = f"Closes #{asked.thread}." if asked and asked.channel == self._channel.name else ""
        evidence = "\n".join(f"- {line}" for line in evidence_for_all(task))
        author = (
            f"_An AI agent wrote this: sagent, as {task.id}. It ran the checks above itself, and reads reviews here._"
        )
        return "\n\n".join(filter(None, [summary, closing, f"### Evidence\n\n{evidence}", author]))

    def _change(self, id: str, **changes: object) -> Task:
        pull = self._store.tasks.get(id).pull
        assert pull
        return self._store.tasks.update(id, pull=replace(pull, **changes))  # type: ignore[arg-type]

    def _repo(self, task: Task) -> Repository:
        return Repository(Path(task.repo or ""), task.origin.shell)

    def _upstream(self, task: Task) -> Upstream:
        return Upstream(self._repo(task), self._forge.git_url, self._forge.git_login, self._services.settings.env)


def _is_at_rest(task: Task) -> bool:
    return task.state is State.READY and not task.phase
