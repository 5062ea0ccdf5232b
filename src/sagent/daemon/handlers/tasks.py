"""Starting tasks, looking at them, and acting on them."""

import asyncio
import base64
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from sagent.daemon.call import Call
from sagent.daemon.views import task_view
from sagent.errors import SagentError
from sagent.llm.failures import Paused
from sagent.paths import repo_scope
from sagent.people import announcing, tiers
from sagent.people.waiting import withdraw_result
from sagent.protocol import Json, Listing
from sagent.records.tasks import Command, Phase, State, Task
from sagent.worker import dispatch
from sagent.worker.directing.placing import machine_awaited_by
from sagent.workspace import publishing
from sagent.workspace.environment import GIT_LOCATORS, capture_shell
from sagent.workspace.repository import Repository

_PAGE = 100  # between pages, the daemon gets on with other things


async def start(
    call: Call,
    text: str,
    check: str | None = None,
    read_only: bool = False,
    uncommitted: bool = False,
    model: str = "",
    after: str | None = None,
    agent: str = "",
    attach: list[str] | None = None,
    on: str = "",
) -> Json:
    await call.take_in(text)
    origin = call.origin()
    if check and (read_only or not origin.repo):
        what = "A read-only task" if read_only else "A task outside any repository"
        raise SagentError(f"{what} makes no commit to check.", "Leave out --check, or name a repository with --repo.")
    wish = Task(
        title=text.strip().partition("\n")[0],
        origin=origin,
        model=model.strip(),
        agent=agent,
        on=on,
        attachments=await call.attach(attach),
        after=after and call.store.tasks.get(after).id,
        read_only=read_only,
        uncommitted=uncommitted and not read_only,
        check=Command(check.strip(), "person") if check and check.strip() else None,
    )
    plan = await dispatch.plan(call.services, wish, text)
    return task_view(call.services, call.daemon.control.start(plan, call.key))


async def every(call: Call, here: bool = False) -> Listing:
    scope, listing, last = repo_scope(call.origin().repo) if here else None, Listing(), 0
    while page := call.store.tasks.after(last, _PAGE):
        listing.add([task_view(call.services, t, whole=False) for t in page if not here or repo_scope(t.repo) == scope])
        last = int(page[-1].id[1:])
        await asyncio.sleep(0)
    return listing


async def show(call: Call, id: str) -> Json:
    return task_view(call.services, call.store.tasks.get(id))


async def wait(call: Call, id: str, timeout: float | None = None) -> Json:
    id = call.store.tasks.get(id).id
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await call.store.until(id, lambda: call.store.tasks.get(id).state not in (State.QUEUED, State.WORKING))
            await call.daemon.pool.settled(id)
    return await show(call, id)


async def log(call: Call, id: str, after: int = 0) -> list[Json]:
    transcript = call.store.transcript(call.store.tasks.get(id).id)
    entries: list[Json] = []
    while page := transcript.after(after + len(entries), _PAGE):
        for at, entry in page:
            shown = {
                name: value
                for name, value in asdict(entry).items()
                if name not in ("opaque", "facts", "summary", "rewinds_to", "pictures")
            }
            calls = [{name: made[name] for name in ("id", "name", "arguments")} for made in shown.get("calls", ())]
            entries.append({"at": at} | shown | ({"calls": calls} if "calls" in shown else {}))
        await asyncio.sleep(0)
    return entries


async def diff(call: Call, id: str) -> Json:
    """The patch is bytes, since files may be in any encoding."""
    task = call.store.tasks.get(id)
    patch = b""
    if task.repo and task.commit:
        patch = await Repository.at(task.origin).diff(f"{task.commit}^", task.commit)
    encoded = (await asyncio.to_thread(base64.b64encode, patch)).decode()
    return {"id": task.id, "state": task.state, "commit": task.commit, "patch": encoded}


async def tell(call: Call, id: str, text: str) -> Json:
    await call.take_in(text)
    act = await call.daemon.control.telling(id, text, capture_shell(call.env))
    return task_view(call.services, act(call.key))


async def resume(call: Call, id: str) -> Json:
    return task_view(call.services, call.daemon.control.resume(id, capture_shell(call.env)))


async def stop(call: Call, id: str) -> Json:
    with call.store.transaction():
        if (task := call.daemon.control.stop(id)).is_shared and task.state is State.STOPPED:
            announcing.announce(call.store, task, f"stopped {task.stopped_at}", f"{task.id} was stopped by its owner.")
    return await _once_settled(call, task)


async def drop(call: Call, id: str) -> Json:
    with call.store.transaction():
        was_open, task = call.store.tasks.get(id).state.is_open, call.daemon.control.drop(id)
        if was_open:
            tiers.record(call.store, "drop", f"drop {task.id}: {task.title}", call.by, task, "done")
    return await _once_settled(call, task)


async def merge(call: Call, id: str, anyway: bool = False, commit: str | None = None) -> Json:
    """`commit` is the one that the person was looking at."""
    await call.daemon.pool.settled(call.store.tasks.get(id).id)
    before = call.daemon.control.merge(id, anyway, commit, call.by)
    store, id = call.store, before.id

    def outcome() -> Task | None:
        task = store.tasks.get(id)
        return task if task.phase not in (Phase.MERGE, Phase.LAND) or task.state is State.WAITING else None

    task = await store.until(id, outcome)
    if machine := machine_awaited_by(call.services, task):
        raise SagentError(f"{id}'s merge waits for {machine}, which is away.", "It goes on when that returns.")
    if task.state is State.WAITING:
        items = ", ".join(store.feed.awaited_by(id))
        raise SagentError(
            f"{id}'s check on today's base waits on {items}.", "Answer it in `sagent feed`, and the merge goes on."
        )
    if task.state is not State.MERGED:
        raise SagentError(*(task.refusal or (f"{id} was not merged.", f"See `sagent tasks show {id}`.")))
    return await _once_settled(call, before)


async def queue(call: Call, ids: list[str], anyway: bool = False) -> list[Json]:
    """With no ids, all that is ready here. Each is checked on top of the one before, and a refusal stops no other."""
    ready = [
        task
        for task in call.store.tasks.in_state(State.READY)
        if (not call.origin().repo or repo_scope(task.repo) == call.scope()) and not task.is_in_review
    ]
    outcomes = []
    for task in [call.store.tasks.get(id) for id in ids] or ready:
        try:
            outcomes.append(await merge(call, task.id, anyway, None if ids else task.commit) | {"refusal": None})
        except SagentError as error:
            outcomes.append(await show(call, task.id) | {"refusal": str(error)})
        call.emit(outcomes[-1])
    return outcomes


async def pr(call: Call, id: str, with_unpushed: bool = True) -> Json:
    """`with_unpushed`: commits of the owner's base that the forge lacks may go along."""
    task = call.store.tasks.get(id)
    if not (task.repo and task.branch and task.commit) or task.state.under_way or task.state is State.MERGED:
        raise SagentError(
            f"{task.id} has no finished work to push: it is {task.state}.", f"See `sagent tasks show {task.id}`."
        )
    if task.uncommitted:
        raise SagentError(
            f"{task.id} is built on your uncommitted edits, which a push would publish.", "Merge it, then commit."
        )
    if channel := call.store.channels.forge_for(task.repo):
        if call.services.is_paused:
            raise Paused
        pull = (await (await call.daemon.channeling.pulls(channel.name)).publish(task.id, call.by, with_unpushed)).pull
        assert pull
        about = {"remote": channel.name, "branch": pull.branch, "url": pull.url, "number": pull.number}
        return {"id": task.id, "state": task.state, "unpushed": pull.unpushed} | about
    env = {name: value for name, value in call.env.items() if name not in GIT_LOCATORS}
    tiers.require_possible(call.store, task, f"push {task.branch}")
    tiers.record(call.store, "push", f"push {task.branch} ({task.commit[:8]})", call.by, task, "begun")
    try:
        pushed = await publishing.push(Repository(Path(task.repo), env), task.branch, task.commit, task.base)
    except SagentError:
        call.store.audit.settle(task.id, "push", "refused", was="begun")
        raise
    with call.store.transaction():
        call.store.audit.settle(task.id, "push", "done", was="begun")
        note = f"Pushed to {pushed.remote}: {pushed.url or pushed.branch}"
        if (now := call.store.tasks.get(id)).commit == task.commit:
            withdraw_result(call.store, task.id, "pushed")
        call.store.tasks.update(task.id, notes=tuple(dict.fromkeys([*now.notes, note])))
    return {"id": task.id, "state": task.state} | asdict(pushed)


async def _once_settled(call: Call, task: Task) -> Json:
    """With, as `news`, the notes that the act added: where something was kept, say."""
    await call.daemon.pool.settled(task.id)
    view = await show(call, task.id)
    return view | {"news": [note for note in view["notes"] if note not in task.notes]}
