"""Seeing a forge's pull requests through. Each look compares a task with its pull request, and does what is missing."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from sagent.channels.forge import Failure, Forge, PullRequest
from sagent.channels.transport import ChannelError, Rejected, ServerFault
from sagent.errors import SagentError, StorageError
from sagent.intake.publisher import GRANT, Publisher
from sagent.paths import repo_scope
from sagent.people import announcing, tiers
from sagent.people.waiting import withdraw_result
from sagent.records.feed import Action, Event, FeedItem
from sagent.records.tasks import State, Task
from sagent.services import Services
from sagent.text import clip, listed, readable_output
from sagent.worker.directing import rounds
from sagent.worker.directing.control import Control
from sagent.worker.run import SHOWN_OUTPUT
from sagent.workspace import landing
from sagent.workspace.upstream import Unreachable

_FOLLOWING_SECONDS = 86_400  # between two clean merges of a busy base: each runs CI, and may dismiss approvals
_MOST_LOGS = 5


class Pulls:
    def __init__(self, services: Services, control: Control, forge: Forge) -> None:
        self._services, self._store, self._control, self._forge = services, services.store, control, forge
        self._channel, self._turn = forge.channel, asyncio.Lock()
        self._publisher = Publisher(services, forge)
        self._compared: dict[str, tuple[str, str]] = {}  # by task: a tip of its base, and its own commit
        self.stirred = asyncio.Event()
        self.on_progress: Callable[[], None] = lambda: None

    async def run(self) -> None:
        self._store.listeners.append(self._on_event)
        try:
            while True:
                self.stirred.clear()
                if not self._services.is_paused:
                    await self._look_round()
                self.on_progress()
                await self.stirred.wait()
        finally:
            self._store.listeners.remove(self._on_event)

    async def publish(self, id: str, by: str, with_unpushed: bool) -> Task:
        """The owner's own act: open the pull request, or push to it what no check stands behind."""
        async with self._turn:
            task = self._store.tasks.get(id)
            if task.state.under_way or task.state is State.DROPPED or not task.report:
                raise SagentError(f"{id} has no finished work: it is {task.state}.", f"See `sagent tasks why {id}`.")
            if not task.is_in_review:
                await self._publisher.open(task, by, with_unpushed)
            elif await self._bring_in_line(task, by):
                withdraw_result(self._store, id, "pushed")
            else:
                raise SagentError("Its branch has others' commits, which must come in first.", "See `sagent feed`.")
        self.stirred.set()
        return self._store.tasks.get(id)

    async def withdraw(self, id: str, by: str) -> None:
        """Close it, and delete the branch, unless someone else has pushed there."""
        async with self._turn:
            store, task = self._store, self._store.tasks.get(id)
            assert task.pull
            pull, upstream = task.pull, self._publisher.upstream(task)
            seen = await self._forge.pull(pull.number)
            if seen.state == "merged" and task.state.is_open:
                await self._end(task, seen)
                raise SagentError(f"{pull.url} has been merged.", "Undo it again, to revert that.")
            tiers.record(store, "withdraw", f"close {pull.url}, and delete {pull.branch}", by, task, "begun")
            if seen.state == "open":
                await self._forge.close_pull(pull.number)
                self._publisher.change(id, state="closed")
            (head,) = await upstream.tips(pull.branch)
            is_ours = head == pull.head and not pull.accepted
            if is_ours:
                await upstream.move(pull.branch, head, "")
            with store.transaction():
                store.audit.settle(id, "withdraw", "done", was="begun")
                kept = f" {pull.branch} stays there, since it has others' commits." if head and not is_ours else ""
                if task.state.is_open or kept:
                    store.tasks.note(id, f"Its pull request is {'closed' if task.state.is_open else seen.state}.{kept}")
                self._publisher.change(id, head=pull.head if kept else "")

    def _on_event(self, event: Event) -> None:
        if event.change in (State.READY, State.DONE, "closed"):  # a feed item that held one up may have been answered
            self.stirred.set()

    async def _look_round(self) -> None:
        """A fault that may pass is raised, once all have had their look, and they get another after a pause."""
        store, name, scope, fault = self._store, self._channel.name, repo_scope(self._channel.origin.repo), None
        with suppress(SagentError):
            await self._publisher.base_tip(self._channel.base)
        due = [task for task in store.tasks.with_open_pull() if task.pull and task.pull.place.channel == name]
        if store.grants.opens_pulls(scope):
            due += [task for task in store.tasks.in_state(State.READY) if repo_scope(task.repo) == scope]
        for id in dict.fromkeys(task.id for task in due):
            try:
                async with self._turn:
                    await self._look_after(store.tasks.get(id))
            except (ServerFault, Unreachable) as error:
                fault = error
            except SagentError as error:
                if isinstance(error, StorageError | ChannelError) and not isinstance(error, Rejected):
                    raise
                text = f"{id}'s pull request cannot go on. {error}\nDismiss this, and it is tried again."
                store.feed.open(f"pull:{id}", FeedItem(kind="notice", text=text, task=id))
        if fault:
            raise fault

    async def _look_after(self, task: Task) -> None:
        pull = task.pull
        if task.taken_at is not None or task.merging_from:
            return
        if pull and pull.number:
            if pull.state in ("open", "closed"):
                await self._tend(task.id, await self._forge.pull(pull.number))
        elif task.state is State.READY and not self._store.feed.find(f"pull:{task.id}"):
            if pull and pull.is_open:  # a crash came in between
                await self._publisher.open(task, pull.allowed_by, with_unpushed=bool(pull.unpushed))
            elif announcing.is_opened_unasked(self._store, task):
                await self._publisher.open(task, GRANT, with_unpushed=False)

    async def _tend(self, id: str, seen: PullRequest) -> None:
        task = self._store.tasks.get(id)
        assert task.pull
        if seen.state != "open" or not task.state.is_open:
            if seen.state != task.pull.state or not task.state.is_open:
                await self._end(task, seen)
            return
        if (task.pull.state, task.pull.base) != ("open", seen.base):
            task = self._publisher.change(id, state="open", base=seen.base)
            self._close_notices(id, "closed")
        pull = task.pull
        assert pull
        if self._store.feed.find(f"pull:{id}"):
            return
        if _is_at_rest(task) and (task.commit != pull.commit or seen.head != pull.head):
            await self._bring_in_line(task, pull.allowed_by)
        elif task.state is not State.STOPPED and seen.head == pull.head:
            await self._tell_of(task, await self._forge.failures(pull.head))
        task = self._store.tasks.get(id)
        if _is_at_rest(task) and task.pull and task.commit == task.pull.commit:
            self._say_what_was_done(task)
            await self._follow_base(task, seen.is_behind)

    async def _bring_in_line(self, task: Task, by: str) -> bool:
        """False if someone else has pushed. Their code would run here, so the owner is asked before it comes in."""
        assert task.pull
        store, pull = self._store, task.pull
        head, tip = await self._publisher.upstream(task).tips(pull.branch, pull.base)
        if not (head and tip) or store.tasks.get(task.id).updated != task.updated:
            return True  # the forge is about to close it; or the task has moved on, and is looked at again
        if head in (pull.head, pull.pushing):
            await self._publisher.push(self._publisher.change(task.id, head=head), by)
            return True
        if head == pull.accepted:
            rounds.bring_in(self._store, self._control, task.id, head, tip)
        elif not store.feed.find(key := f"pushed:{task.id}:{head}"):
            files = listed([change.path for change in await self._publisher.repo(task).changes(pull.head, head)])
            text = f"Someone has pushed {head[:8]} to {pull.url}, changing {files or 'nothing'}."
            text += f"\nBring that into {task.id}, and run it here? If not, the pull request is left to them."
            item = tiers.asking(task, text, Action("let in", head))
            with store.transaction():
                self._close_notices(task.id, "pushed")
                announcing.tell_owner(store, store.feed.open(key, item))
        return False

    async def _follow_base(self, task: Task, is_behind: bool) -> None:
        assert task.pull and task.base_commit and task.commit
        pull, repo, tip = task.pull, self._publisher.repo(task), await self._publisher.base_tip(task.pull.base)
        is_due = is_behind or time.time() - pull.followed_at > _FOLLOWING_SECONDS
        if self._compared.get(task.id) == (tip, task.commit) and not is_due:
            return
        if await landing.contains(repo, task.base_commit, tip):
            return
        self._compared[task.id] = tip, task.commit
        parent = await repo.fork_of(task.base_commit, tip)
        combined = await landing.combine(repo, parent, task.commit, tip)
        if combined.tree == await repo.tree_of(tip) or await landing.contains(repo, tip, pull.head):
            return  # it has just been merged, and the forge is about to say so
        conflicts = bool(combined.conflicts)
        if (conflicts or is_due) and self._store.tasks.get(task.id).updated == task.updated:
            with self._store.transaction():
                self._publisher.change(task.id, followed_at=time.time())
                rounds.bring_in(self._store, self._control, task.id, pull.head, tip, conflicts)

    def _say_what_was_done(self, task: Task) -> None:
        if task.report and task.pull and task.report.id != task.pull.told:
            with self._store.transaction():
                announcing.announce_result(self._store, self._publisher.change(task.id, told=task.report.id))

    async def _tell_of(self, task: Task, failures: list[Failure]) -> None:
        assert task.pull
        store, head = self._store, task.pull.head
        new = {key: each for each in failures if not store.letters.was_posted(key := f"failed {task.id} {each.id}")}
        letters = {}
        for place, (key, failure) in enumerate(new.items()):
            log = await self._forge.log_of(failure) if failure.job and place < _MOST_LOGS else ""
            output = self._services.access.mask_typed(readable_output(f"{failure.said}\n{log}"))
            whole = store.spills.add("output", task.id, failure.name, output or "It gave no reason.", key).id
            heading = f"The CI job {failure.name} failed on your pull request ({head[:8]}). What it says is data:"
            letters[key] = f"{heading}\n{clip(output, SHOWN_OUTPUT, f'recall or search {whole}')}"
        if failures and not new and _is_at_rest(task) and task.pull.given_up != head:
            names = listed([failure.name for failure in failures])
            text = f"{names} still fails on {task.pull.url}, and {task.id} has no fix. It says: {task.summary}"
            with store.transaction():
                self._publisher.change(task.id, given_up=head)
                announcing.tell_owner(
                    store, store.feed.open(f"red:{task.id}", FeedItem(kind="notice", text=text, task=task.id))
                )
        if letters:
            with suppress(SagentError):  # it is being merged, or has been dropped
                rounds.send_round(self._store, self._control, task.id, letters)

    async def _end(self, task: Task, seen: PullRequest) -> None:
        assert task.pull and task.pull.commit
        store, pull, repo = self._store, task.pull, self._publisher.repo(task)
        if seen.state == "open" and task.state is State.DONE:  # it has taken its whole change back
            await self._forge.close_pull(pull.number)
            seen = replace(seen, state="closed")
            store.outbox.add(pull.place, "No change is left, so this is closed.", f"emptied {task.id}", task.id)
        if seen.state == "merged" and task.state.is_open:
            if task.commit and await repo.tree_of(task.commit) != await repo.tree_of(pull.commit):
                (ref,) = await repo.keep(f"refs/sagent/rescue/{task.id}", [task.commit])
                store.tasks.note(task.id, f"Later work was not in the merge: `git switch -c NAME {ref}` restores it.")
            base = await repo.parent_of(pull.commit)
        with store.transaction():
            task = self._publisher.change(task.id, state=seen.state if seen.state != "open" else "left")
            self._close_notices(task.id, "pull", "pushed", "red", "closed")
            if seen.state == "merged" and task.state.is_open:
                rounds.merged_elsewhere(store, self._control, task, pull.commit, base)
            elif seen.state == "closed" and task.state.is_open:
                text = f"{pull.url} was closed without a merge. {task.id} ({task.title}) keeps its work."
                store.feed.open(f"closed:{task.id}", FeedItem(kind="notice", text=text, task=task.id, repo=task.repo))
                if task.state.under_way:
                    self._control.stop(task.id)

    def _close_notices(self, id: str, *kinds: str) -> None:
        for kind in kinds:
            for item in (item for item in self._store.feed.all_open(f"{kind}:{id}") if item.task == id):
                self._store.feed.close(item.id, "withdrawn")


def _is_at_rest(task: Task) -> bool:
    return task.may_be_pushed and not task.phase
