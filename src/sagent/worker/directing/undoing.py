"""Taking landed or published work back."""

from sagent.errors import SagentError
from sagent.llm.failures import Paused
from sagent.people import tiers
from sagent.people.answers import GOING_ON
from sagent.records.feed import Action
from sagent.records.tasks import State, Task
from sagent.services import Services
from sagent.text import listed
from sagent.worker.directing.control import Control
from sagent.worker.finishing.merge import merging_in
from sagent.workspace import landing
from sagent.workspace.repository import Repository

_CANNOT = {
    "push": "The pushed branch stays, and any pull request: close and delete them yourself",
    "outside": "A command was run outside the sandbox",
    "send": "A request was sent",
    "call": "One of your tools was called",
    "post": "Others have read a post",
}


def is_published(task: Task) -> bool:
    return bool(task.pull and task.pull.url and task.pull.head)


async def plan(services: Services, task: Task) -> list[str]:
    """A landed or published task's effects, the latest first, each with what undoing does about it."""
    if not (task.state is State.MERGED or is_published(task)) or not (task.repo and task.commit):
        fix = f"`sagent tasks undo {task.id} --to STEP` rewinds it, and `sagent tasks steps {task.id}` lists the steps."
        raise SagentError(f"{task.id} is {task.state}, not merged.", fix)
    where = "your working tree" if task.uncommitted else f"{task.base}, with a new commit that is not checked"
    lines = [f"Revert {task.commit[:8]} ({task.title}) in {where}."] if task.state is State.MERGED else []
    if pull := task.pull if is_published(task) else None:
        merged = f"Cannot be taken back. {pull.url} is merged: push the revert yourself."
        if pull.state != "closed":
            lines.append(merged if pull.state == "merged" else f"Close {pull.url}.")
        lines.append(f"Delete {pull.branch} from {pull.place.channel}, unless others have pushed to it.")
    deeds = [d for d in services.store.audit.of(task.id) if d.outcome not in ("allowed", "refused", "withdrawn")]
    lines += [
        f"Cannot be taken back. {_CANNOT[deed.kind]}: {deed.what}"
        for deed in reversed(deeds)
        if deed.kind in _CANNOT and not (pull and deed.kind == "push")
    ]
    if task.state is not State.MERGED:
        return lines
    repo = Repository.at(task.origin)
    if remotes := await repo.remote_branches_with(task.commit):
        lines.append(f"Cannot be taken back. The commit is in {listed(remotes)}: push the revert yourself.")
    for other in await _built_on(services, task):
        lines.append(
            f"Hold {other.id} ({other.title}), which was built on it."
            if _can_be_held(other)
            else f"{other.id} ({other.title}) was built on it, and stays {other.merging_from or other.state}."
        )
    return lines


async def revert(services: Services, control: Control, task: Task, by: str) -> None:
    """Done again after a crash, it finds nothing left to revert, and finishes the rest."""
    assert task.repo and task.commit
    store, repo = services.store, Repository.at(task.origin)
    if services.is_paused:
        raise Paused
    tiers.require_possible(store, task, f"revert {task.id} in {task.base}")
    async with merging_in(services, task.repo) as lock:
        await services.fleet.refresh(task.repo, task.origin.shell)
        head = await repo.head()
        if task.uncommitted and head.branch != task.base:
            raise SagentError(f"{task.id} edited your files on {task.base}.", "Switch back, then undo again.")
        tip = await repo.snapshot(head.commit) if task.uncommitted else await repo.tip_of(task.base)
        if not (tip and (task.base or task.uncommitted)):
            raise SagentError(
                f"The branch {task.base} no longer exists.", f"`git revert {task.commit[:8]}` does it wherever you are."
            )
        combined = await landing.combine(repo, task.commit, f"{task.commit}^", tip)
        if combined.conflicts:
            fix = f"Nothing was changed. Undo the later work first, or resolve `git revert {task.commit[:8]}` by hand."
            raise SagentError(f"Later changes to {listed(combined.conflicts)} are in the way.", fix)
        was_reverted = await repo.resolve(f"refs/sagent/undone/{task.id}-{task.commit[:8]}")
        if task.pull and task.pull.state == "merged" and combined.tree == await repo.tree_of(tip) and not was_reverted:
            raise SagentError(f"Your {task.base} does not hold that merge.", "Pull it, then undo again.")
        tiers.record(store, "revert", f"revert {task.commit[:8]} in {task.base}", by, task)
        note = "It was undone."
        if combined.tree != await repo.tree_of(tip):
            commit = await repo.commit(
                combined.tree, [tip], f'Revert "{task.title}"\n\nThis reverts commit {task.commit}.\n'
            )
            note = f"It was undone. `git cherry-pick {task.commit[:8]}` brings it back."
            await repo.point(f"refs/sagent/undone/{task.id}-{task.commit[:8]}", task.commit)
            try:
                await services.fleet.land(repo, None if task.uncommitted else task.base, tip, commit, lock)
            except (landing.BaseMoved, SagentError) as error:
                store.audit.settle(task.id, "revert", "refused")
                raise (
                    error
                    if isinstance(error, SagentError)
                    else SagentError("The branch changed meanwhile.", "Undo again.")
                ) from None
    held = [other for other in await _built_on(services, task) if other.state.is_open]
    with store.transaction():
        store.audit.settle(task.id, "revert", "done")
        store.tasks.note(task.id, note)
        store.tasks.update(task.id, state=State.DROPPED, branch=None)
        for other in held:
            said = f"{other.id} ({other.title}) was built on {task.id}, which has been undone."
            store.tasks.note(other.id, f"It was built on {task.id}, which has been undone.")
            if other.after == task.id and not other.has_begun:
                store.tasks.update(other.id, has_begun=True, base_commit=None)
            if not _can_be_held(other):
                store.letters.post(other.id, "news", GOING_ON.format(said))
                continue
            text = f"{said}\nLet it go on? Its change is then merged without {task.id}'s."
            control.hold(
                other.id,
                f"undone:{other.id}",
                tiers.asking(other, text, Action("go on", said)),
            )


def _can_be_held(task: Task) -> bool:
    return task.state not in (State.MERGED, State.STOPPED, State.FAILED) and not task.merging_from


async def _built_on(services: Services, task: Task) -> list[Task]:
    assert task.repo and task.commit
    store, repo, found = services.store, Repository.at(task.origin), []
    for other in store.tasks.in_state(
        *(state for state in State if state not in (State.DROPPED, State.DONE)), limit=200
    ):
        if other.repo == task.repo and other.id != task.id and not (other.read_only or other.is_on_trial):
            is_on_top = (
                other.state.is_open
                and other.base_commit
                and await landing.contains(repo, other.base_commit, task.commit)
            )
            if is_on_top or task.id in (other.after, other.follows):
                found.append(other)
    return found
