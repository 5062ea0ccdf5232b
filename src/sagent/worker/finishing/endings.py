"""The ways in which a phase ends: with a result, back at the Worker, or with a merge refused."""

from sagent.errors import SagentError
from sagent.people import announcing, threads
from sagent.people.results import describe_result
from sagent.people.waiting import asked_from_afar, stop_waiting, withdraw_result
from sagent.recall.memory import keep_findings
from sagent.records.feed import FeedItem
from sagent.records.tasks import Phase, State
from sagent.store import Store
from sagent.text import storable
from sagent.worker.files.release import save_files
from sagent.worker.run import Run

MOST_FAILURES = 3


def finish(run: Run, state: State, reason: str = "") -> None:
    """The state and its result commit together, and no model is asked."""
    store, task = run.store, run.task
    said = task.report.summary if task.report else ""
    is_proven = state is State.READY or (state is State.UNPROVEN and sum(bool(c.exit_code) for c in task.checks) == 1)
    if task.is_on_trial and not is_proven:
        return finish_quietly(run, reason or "It changes nothing.")
    if task.silent and state is State.FAILED and _has_failed_before(run):
        return finish_quietly(
            run, f"It failed, as an earlier run did that is still in the feed. {reason}", State.DROPPED
        )
    with store.transaction():
        _leave_merge(run, reason, f"See `sagent tasks show {run.id}`.")
        summary = storable("\n".join(filter(None, [reason, said]))) if state is State.FAILED else said
        phase = Phase.RELEASE if state is State.DONE else None
        evidence = {"checks": (), "base_check": None} if state is State.DONE else {}
        run.update(state=state, phase=phase, summary=summary, silent=False, **evidence)
        keep_findings(store, task)
        threads.return_unread(store, task)
        if not run.task.may_be_pushed:  # else it is reviewed in its pull request
            _publish(run)
    return None


def mark_merged(store: Store, id: str, branch: str | None) -> None:
    with store.transaction():
        stop_waiting(store, id)
        store.audit.settle(id, "merge", "done")
        withdraw_result(store, id, "merged")
        task = store.tasks.update(id, state=State.MERGED, phase=Phase.RELEASE, merging_from=None, base=branch)
        link = f" {task.pull.url}" if task.pull and task.pull.state == "merged" else ""
        announcing.announce(store, task, "merged", f"{id} is merged into {branch}: {task.title}.{link}")


def finish_quietly(run: Run, why: str, state: State = State.DONE) -> None:
    """Work that nobody asked for, and that has nothing to show. It can still be recalled."""
    task = run.task
    with run.store.transaction():
        stop_waiting(run.store, run.id)
        run.note(why)
        state = State.DROPPED if task.monitor or task.commit else state
        run.update(state=state, phase=Phase.RELEASE, summary=task.report.summary if task.report else why)


def _has_failed_before(run: Run) -> bool:
    """A schedule whose every run fails is one item in the feed, not one for each run."""
    others = (run.store.tasks.get(item.task) for item in run.store.feed.all_open("result:") if item.task)
    return any(other.schedule == run.task.schedule and other.state is State.FAILED for other in others)


def _publish(run: Run) -> None:
    task = run.task
    text = describe_result(task, run.store.repos.name_of(task.repo) if task.repo else None)
    withdraw_result(run.store, run.id)
    if earlier := _same_result(run):
        item = run.store.feed.reopen(earlier.id)
    else:
        item = run.store.feed.open(f"result:{run.id}", FeedItem(kind="result", task=run.id, repo=task.repo, text=text))
    announcing.announce_result(run.store, task, item)
    is_answer = task.member and task.state is State.DONE and task.request and run.store.messages.get(task.request).place
    if is_answer and announcing.public_text(run.store, task, task.summary or "") == task.summary:  # they got all of it
        run.store.feed.close(item.id, "answered in its thread")
    for message in asked_from_afar(run.store, task):
        run.store.messages.send_back(message, text)


def _same_result(run: Run) -> FeedItem | None:
    """After a "thanks" the last one stands, and nobody is told of it again."""
    task = run.task
    if task.state is not State.READY or task.report != task.earlier_report:
        return None
    results = [item for item in run.store.feed.about(run.id) if item.kind == "result"]
    is_same = results and results[-1].answer == "withdrawn" and (task.commit or "")[:8] in results[-1].text
    return results[-1] if is_same else None


async def fail(run: Run, reason: str) -> None:
    """What was done so far is kept on the task's branch."""
    try:
        await save_files(run)
    except (SagentError, OSError) as error:
        run.note(f"The work is only in the worktree: {error}")
    finish(run, State.FAILED, run.services.access.mask(reason))


def send_back(run: Run, reason: str, letter: str, counts: bool = True) -> None:
    was_merging = run.task.merging_from is not None
    failures = 0 if was_merging else run.task.failures + counts
    with run.store.transaction():
        run.store.letters.post(run.id, "news", storable(letter))  # read on a resume, if this was the last try
        run.update(failures=failures)
        if failures >= MOST_FAILURES:
            return finish(run, State.FAILED, f"After {MOST_FAILURES} reports, {reason}.")
        _leave_merge(run, reason, f"It has gone back to its Worker: merge again when {run.id} is ready.")
        run.update(state=State.QUEUED if was_merging else State.WORKING, phase=Phase.WORK)
    return None


def refuse_merge(run: Run, error: SagentError) -> None:
    with run.store.transaction():
        stop_waiting(run.store, run.id)
        run.store.audit.settle(run.id, "merge", "refused")
        refusal = storable(error.cause.strip()), error.fix
        run.update(state=run.task.merging_from, phase=None, merging_from=None, refusal=refusal)
        result = run.store.feed.find(f"result:{run.id}")
        if result and (run.task.commit or "")[:8] not in result.text:  # it was moved and checked before the refusal
            _publish(run)


def _leave_merge(run: Run, reason: str, fix: str) -> None:
    stop_waiting(run.store, run.id)
    withdraw_result(run.store, run.id)
    if run.task.merging_from:
        run.store.audit.settle(run.id, "merge", "refused")
        what = reason.strip().splitlines()[0].rstrip(".:")
        cause = f"{run.id} was not merged: on today's {run.task.base or 'base'}, {what[0].lower()}{what[1:]}."
        run.update(merging_from=None, refusal=(cause, fix))
