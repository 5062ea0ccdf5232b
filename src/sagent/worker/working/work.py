"""The phase in which a task's Worker works: sagent's own, or an outside agent."""

import asyncio
from pathlib import Path

from sagent.agent.history import History
from sagent.agent.loop import Agent, LimitReached
from sagent.extras import load_extra
from sagent.records.tasks import Phase
from sagent.worker.files.catching_up import catch_up
from sagent.worker.files.checkpoints import Checkpointing, back_to_last_good
from sagent.worker.files.preparing import prepare, set_up
from sagent.worker.order import start_from_predecessor
from sagent.worker.run import Run
from sagent.worker.working import skills
from sagent.worker.working.finding import Finding
from sagent.worker.working.outside import run_approved
from sagent.worker.working.tools import WorkerTools
from sagent.worker.working.worker import Worker

PROMPT = Path(__file__).with_name("prompt.md").read_text("utf-8")
_MOST_RESUMES = 5


async def work(run: Run) -> None:
    if run.task.resumes > _MOST_RESUMES:
        raise LimitReached(
            f"It was resumed {_MOST_RESUMES} times with no progress.", f"`sagent tasks resume {run.id}` tries again."
        )
    await start_from_predecessor(run)
    if not run.task.agent:  # park before set-up, if the task cannot run
        await run.services.access.endpoint("worker", run.task.model)
    await run.services.know_keys()
    await prepare(run)
    if run.task.starts_afresh:
        await back_to_last_good(run)
    if run.task.catches_up:
        await catch_up(run)
    await set_up(run)
    await run_approved(run)
    history, checkpointing = History(run.store.transcript(run.id)), Checkpointing(run)
    worker = Worker(run, history, checkpointing, await skills.gather(run))
    tools = WorkerTools(run, worker.jobs, worker.patience, checkpointing)
    try:
        if run.task.agent:
            outside = await asyncio.to_thread(load_extra, "sagent.worker.working.outside_agent", "acp")
            await outside.work_outside(run, worker, tools, history, checkpointing)
        else:
            await _work_itself(run, worker, tools, history)
        await checkpointing.finish()
        if run.task.phase is Phase.WORK:  # it has asked something; a report's files are saved with its commit
            checkpointing.begin()
            await checkpointing.finish()
    finally:
        await checkpointing.abandon()


async def _work_itself(run: Run, worker: Worker, tools: WorkerTools, history: History) -> None:
    if history.entries:
        worker.news.append("(Any background jobs have ended.)")
    model = run.services.model("worker", "monitor" if run.task.is_on_trial else "worker", run.task)
    agent = Agent(worker, model, PROMPT, [*tools.all(), *Finding(run).all()], history, run.services.access.mask)
    if run.task.starts_afresh:
        with run.store.transaction():
            agent.reopen(worker.window_tokens(), summary="", retelling=False)
            run.update(starts_afresh=False)
    try:
        await worker.run(agent)
    finally:
        await model.close()
