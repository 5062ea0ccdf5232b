"""What people and the Router can do to a task. Each act is a change of state, which the pool then follows."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from sagent.errors import SagentError
from sagent.llm.failures import Paused
from sagent.people import announcing, threads, tiers
from sagent.people.waiting import stop_waiting, wait_on, wake, withdraw_result
from sagent.records.feed import FeedItem
from sagent.records.messages import Message, Origin
from sagent.records.tasks import Phase, Spent, State, Task
from sagent.records.times import now
from sagent.services import Services
from sagent.worker import dispatch
from sagent.worker.agents import OWN
from sagent.worker.directing import members
from sagent.worker.directing.pool import Pool
from sagent.worker.files.catching_up import should_catch_up
from sagent.worker.finishing.merge import not_proven
from sagent.worker.order import awaits

Shell = dict[str, str]
Act = Callable[[str], Task]  # applied with a key that makes a repeat harmless

_MERGING = (Phase.MERGE, Phase.LAND)
_AFRESH = {
    "spent": Spent(),
    "resumes": 0,
    "failures": 0,
    "warned": False,
    "checks": (),
    "obstacles": (),
    "silent": False,
    "is_nudged": False,
}
_AFRESH |= dict.fromkeys(("report", "summary", "base_check", "reproduced"))


class Control:
    def __init__(self, services: Services, pool: Pool) -> None:
        self._services, self._store, self._pool = services, services.store, pool

    def look_at_queue(self) -> None:
        self._pool.fill()

    def start(self, plan: dispatch.Plan, key: str) -> Task:
        with self._store.transaction():
            if earlier := self._store.tasks.with_key(key):
                return earlier
            if plan.task.repo:
                self._store.repos.name_of(plan.task.repo)
            state = State.WAITING if awaits(self._store, plan.task) else State.QUEUED
            task = self._store.tasks.add(key, replace(plan.task, state=state))
            self._store.letters.post(task.id, "brief", f"{plan.brief}\n\n{plan.instructions}".strip())
            self._store.pages.add(task.id, task.id, plan.brief)
            return task

    async def telling(
        self, id: str, text: str, shell: Shell, said: Message | None = None, by_person: bool = True
    ) -> Act:
        """Prepare to pass words on to a task; or, if it has been merged, to a new one that follows it.

        `said` is the message behind them, if any. Only the person's own act gives it its money afresh.
        """
        if not text.strip():
            raise SagentError("There is nothing to tell.", "Give the text after the task's id.")
        task, member = self._store.tasks.get(id), said.member if said else None
        if task.state is State.STOPPED and said:
            if member and member != task.stopped_by:
                raise SagentError(f"{task.id} has been stopped.", "Only the owner can let it go on.")
            # A forge gives times to the second, and in a tie the stop wins.
            if task.stopped_at and datetime.fromisoformat(said.at) <= datetime.fromisoformat(task.stopped_at):
                raise SagentError(f"{task.id} was stopped after that was said.", "Leave it stopped.")
        if task.state is State.MERGED:
            plan = await self._follow_up(replace(task, origin=_joined(task.origin, shell)), text, said)
            return lambda key: self.start(plan, key)
        if task.state is State.DONE:
            await self._pool.settled(task.id)
        return lambda key: self.tell(task.id, text, shell, key, by_person, member)

    def tell(
        self, id: str, text: str, shell: Shell, key: str, by_person: bool = True, member: str | None = None
    ) -> Task:
        """To a task that has not been merged, and is not being tidied up after."""
        store, text, before = self._store, self._services.access.mask_typed(text), self._store.tasks.get(id)
        if store.letters.was_posted(key):
            return before
        with store.transaction():
            if member and (item := members.leave_to_steer(self._services, before, member, text, key)):
                announcing.tell_owner(store, store.feed.open(f"steer:{id}:{key}", item))
                return before
            self._tell(id, text, shell, key, bool(member))
            if member or not by_person:
                store.tasks.update(id, spent=Spent(tokens=before.spent.tokens, usd=before.spent.usd))
            if member:
                store.tasks.update(id, steered_by=member if before.is_the_owners else None)
                self.count_round(before)
            elif pull := store.tasks.get(id).pull:
                store.tasks.update(id, pull=replace(pull, rounds=0))
        return store.tasks.get(id)

    def let_steer(self, task: Task, member: str) -> None:
        """All that they have written to it now reaches it."""
        with self._store.transaction():
            self._store.tasks.update(task.id, open_to=(*task.open_to, member))
            for item in self._store.feed.all_open(f"steer:{task.id}:"):
                if item.action and item.action.subject == member:
                    self._store.feed.close(item.id, "allowed")
                    self.tell(task.id, item.action.words, task.origin.shell, item.action.key, member=member)

    def cut_off(self, name: str, applies: Callable[[str | None], bool] = lambda repo: True) -> None:
        """What a device or a member has sent is not acted on, and a member's tasks stop."""
        store = self._store
        for task in store.tasks.in_state(State.QUEUED, State.WORKING, State.WAITING):
            if task.member == name and applies(task.repo) and not task.merging_from and task.taken_at is None:
                self.stop(task.id)
        for message in store.messages.unanswered("pending"):
            if message.via == name and message.origin and applies(message.origin.repo):
                store.messages.mark(message.id, status="answered", by_code=True)

    def resume(self, id: str, shell: Shell) -> Task:
        task = self._store.tasks.get(id)
        if awaits(self._store, task) and task.state is State.WAITING:
            raise SagentError(
                f"{task.id} waits for the result of {task.after}.", f"See `sagent tasks why {task.after}`."
            )
        if task.state is State.WAITING:
            self._services.outages.retry()
            for item in map(self._store.feed.get, self._store.feed.awaited_by(task.id)):
                if item.cap == "task":
                    self._services.budget.raise_cap(item)
            if items := self._store.feed.awaited_by(task.id):
                raise SagentError(f"{task.id} waits on {', '.join(items)}.", "See `sagent feed`.")
        if task.state.under_way:
            return self._store.tasks.get(id)
        if task.state not in (State.STOPPED, State.FAILED, State.UNPROVEN):
            raise SagentError(
                f"{task.id} is {task.state}: there is nothing to resume.", "`sagent tasks tell` follows up."
            )
        with self._store.transaction():
            if self._store.transcript(task.id).length():
                self._store.letters.post(
                    task.id, "news", "The person has resumed this task. Finish it, and report again."
                )
            self._store.tasks.update(task.id, catches_up=should_catch_up(task))
            return self._reopen(task, shell)

    def stop(self, id: str, said: Message | None = None) -> Task:
        task = self._store.tasks.get(id)
        if task.state is State.STOPPED:
            return task
        _require_handed_back(task)
        if not task.state.under_way or task.phase is Phase.LAND:
            state = "landing" if task.phase is Phase.LAND else task.state
            raise SagentError(
                f"{task.id} is {state}, so there is nothing to stop.", "`sagent tasks drop` discards a task."
            )
        refusal = (f"The merge of {task.id} was stopped.", "Your checkout is as it was.")
        if task.merging_from and not task.is_between_bases:
            return self.redirect(task, state=task.merging_from, phase=None, merging_from=None, refusal=refusal)
        with self._store.transaction():
            withdraw_result(self._store, task.id)
            self._store.tasks.update(task.id, stopped_by=said and said.member, stopped_at=said.at if said else now())
            return self.redirect(task, state=State.STOPPED, phase=Phase.SAVE, merging_from=None, refusal=refusal)

    def drop(self, id: str) -> Task:
        task = self._store.tasks.get(id)
        if task.phase is Phase.LAND:
            raise SagentError(f"{task.id} is landing.", f"See `sagent tasks why {task.id}`.")
        if task.state is State.MERGED:
            raise SagentError(f"{task.id} has been merged.", f"`sagent tasks undo {task.id}` takes it back.")
        _require_handed_back(task)
        with self._store.transaction():
            withdraw_result(self._store, task.id, "dropped")
            if task.is_shared and task.state.is_open:
                said = f"{task.id} was dropped by its owner: {task.title}."
                announcing.announce(self._store, task, "dropped", said)
                if task.pull and task.is_in_review:
                    self._store.outbox.add(task.pull.place, f"{said} Reviews here are no longer read.", task=task.id)
            refusal = (f"{task.id} was dropped.", "Nothing was changed.")
            return self.redirect(task, state=State.DROPPED, phase=Phase.RELEASE, merging_from=None, refusal=refusal)

    def merge(self, id: str, anyway: bool, seen: str | None, by: str) -> Task:
        """Recorded before anything is done, so that it goes on after a crash."""
        task = self._store.tasks.get(id)
        if task.state is State.MERGED or task.phase in _MERGING:
            return task
        _require_handed_back(task)
        if task.state.under_way or task.phase:
            raise SagentError(
                f"{task.id} is not finished: it is {task.state}.", f"`sagent tasks wait {task.id}` waits for it."
            )
        if task.state is State.DROPPED:
            raise SagentError(f"{task.id} was dropped.", f"`sagent tasks show {task.id}` says where its work is.")
        if not task.commit:
            raise SagentError(f"{task.id} has no changes to merge.", f"See `sagent tasks show {task.id}`.")
        if not task.commit.startswith(seen or ""):
            raise SagentError(
                f"{task.id} has a newer commit than the one that you saw.", "Look at it, then merge again."
            )
        if task.state not in (State.READY, State.UNPROVEN) and not anyway:
            raise not_proven(task.id, task.state)
        if task.pull and task.is_in_review and not anyway:
            raise SagentError(f"{task.id} is up for review: {task.pull.url}", "Merge it there; or here, with --anyway.")
        earlier = self._store.tasks.get(task.after) if task.after else None
        if earlier and earlier.repo == task.repo and earlier.state.is_open and earlier.commit:
            raise SagentError(
                f"{task.id} is built on {earlier.id}, which is not merged.",
                f"`sagent tasks merge {earlier.id} {task.id}` lands both.",
            )
        if self._services.is_paused:
            raise Paused
        what = f"merge {task.id} into {task.base or 'HEAD'}"
        tiers.require_possible(self._store, task, what)
        with self._store.transaction():
            tiers.record(self._store, "merge", f"{what} ({task.commit[:8]}): {task.title}", by, task)
            merging = {"merging_from": task.state, "lands_unchecked": anyway and task.state is not State.READY}
            return self._store.tasks.update(task.id, state=State.WORKING, phase=Phase.MERGE, refusal=None, **merging)

    async def settled(self, id: str) -> None:
        await self._pool.settled(id)

    async def at_rest(self, id: str) -> None:
        """Until none of its processes is left."""
        await self._pool.at_rest(id)

    async def halt(self, id: str) -> None:
        """Stop a task in whatever state it is, and wait until its files have been saved."""
        await self.settled(id)
        with self._store.transaction():
            if (task := self._store.tasks.get(id)).merging_from:
                raise SagentError(f"{id} is being merged.", "Try again once that has ended.")
            _require_handed_back(task)
            if not task.state.under_way:
                self._store.tasks.update(id, state=State.QUEUED)
            self.stop(id)
        await self.settled(id)

    def hold(self, id: str, key: str, item: FeedItem) -> None:
        """Make a task wait on a feed item, at once. One that is stopped or failed is still enough."""
        task = self._store.tasks.get(id)
        with self._store.transaction():
            if task.state in (State.READY, State.UNPROVEN):
                task = self.reopen(task)
            if task.state.under_way and not task.merging_from:
                wait_on(self._store, id, key, item)
                self._store.after_commit(lambda: self._pool.interrupt(id))

    def reopen(self, task: Task) -> Task:
        return self._reopen(task, task.origin.shell)

    def count_round(self, before: Task) -> None:
        if item := members.count_round(self._services, before):
            self.hold(before.id, f"rounds:{before.id}", item)

    def _tell(self, id: str, text: str, shell: Shell, key: str, is_members: bool) -> Task:
        task = self._store.tasks.get(id)
        if task.phase in _MERGING or task.state is State.MERGED:
            raise SagentError(f"{id} is being merged.", "Tell it again once that has ended.")
        if task.state is State.DROPPED:
            raise SagentError(f"{id} was dropped.", "Start a new task.")
        with self._store.transaction():
            self._store.letters.post(id, "steer", text, key)
            self._store.pages.add(id, id, text)
            if task.phase is not Phase.WORK:
                return self._reopen(task, shell)
            stop_waiting(self._store, id, "answered", questions_only=is_members)
            tiers.withdraw_approvals(self._store, task)
            wake(self._store, [id])
            last_good = self._store.transcript(id).length()  # they may have seen it so, and never asked to lose it
            return self._store.tasks.update(
                id, spent=Spent(), obstacles=(), silent=False, is_nudged=False, last_good=last_good
            )

    def _reopen(self, task: Task, shell: Shell) -> Task:
        """Back to the Worker, with its result withdrawn and a fresh allowance."""
        withdraw_result(self._store, task.id)
        if task.report and not task.state.under_way:
            letter = (
                f"Your last report left the task {task.state}. Your next replaces it, so let it cover the whole task."
            )
            self._store.letters.post(task.id, "news", letter)
        base_commit = None if task.state is State.DONE and not task.worktree else task.base_commit  # None: look again
        afresh = _AFRESH | {
            "origin": _joined(task.origin, shell),
            "last_good": self._store.transcript(task.id).length(),
        }
        afresh |= {
            "earlier_report": task.report or task.earlier_report,
            "pull": task.pull and replace(task.pull, incoming=None),
        }
        afresh["workers_check"] = task.workers_check if task.is_shared else ""  # what is pushed unasked must pass it
        afresh["review"] = task.review and replace(task.review, is_earlier=True)
        return self.redirect(task, state=State.QUEUED, phase=Phase.WORK, base_commit=base_commit, **afresh)

    def redirect(self, task: Task, **changes: object) -> Task:
        """End whatever it is doing or waiting on."""
        with self._store.transaction():
            self._store.after_commit(lambda: self._pool.interrupt(task.id))
            stop_waiting(self._store, task.id)
            tiers.withdraw_approvals(self._store, task)
            if changes["state"] is not State.QUEUED:
                threads.return_unread(self._store, task)
            if task.merging_from:
                self._store.audit.settle(task.id, "merge", "stopped")
            return self._store.tasks.update(task.id, **changes)

    async def _follow_up(self, earlier: Task, text: str, said: Message | None) -> dispatch.Plan:
        member, is_shared = (said.member, bool(said.place) and said.is_shared) if said else (None, False)
        check = earlier.check if earlier.check and earlier.check.chosen_by == "person" else None
        wish = Task(title=text.strip().splitlines()[0], origin=earlier.origin, follows=earlier.id, check=check)
        wish = replace(
            wish,
            base=earlier.base,
            uncommitted=earlier.uncommitted,
            model=earlier.model,
            on=earlier.on if any(machine.answers_to(earlier.on) for machine in self._store.machines.all()) else "",
            agent="" if member else earlier.agent or OWN,
            member=member,
            is_shared=is_shared,
        )
        brief = f"This follows {earlier.id}, which has been merged."
        return await dispatch.plan(self._services, wish, text, brief)


def _require_handed_back(task: Task) -> None:
    if task.taken_at is not None:
        raise SagentError(
            f"You have taken over {task.id}.", "Leave that shell first, or hand it back in `sagent feed`."
        )


def _joined(origin: Origin, shell: Shell) -> Origin:
    """The shell that follows up may have the toolchain that was missing, or lack one that the first had."""
    path = dict.fromkeys([*shell["PATH"].split(":"), *origin.shell["PATH"].split(":")])
    has_news = path.keys() - set(origin.shell["PATH"].split(":"))
    return replace(origin, shell=origin.shell | shell | {"PATH": ":".join(path)}) if has_news else origin
