"""Taking one task through its phases until nothing more is owed, or it must wait."""

from contextlib import nullcontext, suppress

from sagent.errors import SagentError, StorageError, explained
from sagent.llm.failures import Outage, OverBudget
from sagent.people.waiting import Parked
from sagent.records.feed import FeedItem
from sagent.records.machines import MachineAway
from sagent.records.tasks import Phase, State
from sagent.services import Services
from sagent.worker.files.moving import do_without_machine, notice_loss
from sagent.worker.files.release import release, save
from sagent.worker.finishing.endings import fail, refuse_merge
from sagent.worker.finishing.merge import merge
from sagent.worker.finishing.proof import prove
from sagent.worker.run import Run
from sagent.worker.working.work import work
from sagent.workspace.git import GitError
from sagent.workspace.keeper import KeeperError

_PHASES = {
    Phase.WORK: work,
    Phase.PROVE: prove,
    Phase.MERGE: merge,
    Phase.LAND: merge,
    Phase.SAVE: save,
    Phase.RELEASE: release,
}


async def live(services: Services, id: str, has_slot: bool) -> None:
    run = Run(services, id)
    try:
        if run.task.worktree:
            await notice_loss(run)
        while (task := run.task).phase and task.state is not State.WAITING:
            if task.phase in (Phase.WORK, Phase.PROVE) and not (has_slot or task.read_only):
                return  # sent back by a merge: it queues like any other
            async with services.questions if task.read_only and task.phase is Phase.WORK else nullcontext():
                if task.state is State.QUEUED:
                    run.update(state=State.WORKING)
                with suppress(Parked):
                    await _attempt(run, task.phase)
    finally:
        services.doing.pop(id, None)
        await run.workspace.close()


async def _attempt(run: Run, phase: Phase) -> None:
    try:
        await _PHASES[phase](run)
    except Parked, StorageError:
        raise
    except MachineAway:
        await do_without_machine(run)
    except Outage as outage:
        if isinstance(outage, OverBudget) and run.task.is_on_trial:
            return await fail(run, outage.cause)
        run.update(resumes=0)
        run.services.park(outage, run.id)
    except Exception as error:  # noqa: BLE001
        await _give_up(run, phase, explained(error))
    return None


async def _give_up(run: Run, phase: Phase, error: SagentError) -> None:
    if isinstance(error, GitError | KeeperError):  # git seldom says that this is why
        try:
            run.services.require_space()
        except SagentError as lack:
            error = SagentError(f"{error.cause.rstrip('.')}. {lack.cause}", lack.fix)
    if phase in (Phase.WORK, Phase.PROVE) or (run.task.merging_from and run.task.is_between_bases):
        await fail(run, str(error))
    elif phase in (Phase.MERGE, Phase.LAND):
        refuse_merge(run, error)
    else:
        text = f"{run.id}'s worktree is kept at {run.workspace.path}. {error}"
        with run.store.transaction():
            run.note(text)
            run.update(phase=None)
            if phase is Phase.RELEASE and not run.task.is_on_trial:
                run.store.feed.open(
                    f"kept:{run.id}", FeedItem(kind="notice", task=run.id, repo=run.task.repo, text=text)
                )
