"""A task's state, explained from its record. No model is asked."""

from itertools import groupby

from sagent.records.machines import HERE
from sagent.records.tasks import Phase, State, Task
from sagent.services import Services
from sagent.text import ago, counted, in_dollars, listed, one_line
from sagent.worker.directing.placing import machine_awaited_by
from sagent.worker.order import awaits

_PHASES = {
    Phase.WORK: "Its Worker is at it",
    Phase.PROVE: "Its Worker has reported, and the daemon is committing and checking that",
    Phase.MERGE: "It is being merged",
    Phase.LAND: "It is landing",
}
_ENDINGS = {
    State.DONE: "It gave an answer, and changed nothing.",
    State.MERGED: "You merged it.",
    State.STOPPED: "It was stopped. `sagent tasks resume {id}` lets it go on.",
    State.UNPROVEN: "Its check fails, as it does without its changes.",
    State.DROPPED: "It was dropped.",
}


def why(services: Services, task: Task) -> list[str]:
    store, events = services.store, services.store.events.about(task.id)
    states = (event for event in events if event.change in list(State))
    changes = [next(same) for _, same in groupby(states, lambda event: event.change)]
    since = next((event.at for event in reversed(changes)), task.created)
    lines = [f"{task.id} has been {task.state} for {ago(since)}. {_reason(services, task)}"]
    lines += [f"{id}: {one_line(store.feed.get(id).text, 300)}" for id in store.feed.awaited_by(task.id)]
    lines += [f"`{run.command}` {'failed' if run.exit_code else 'passed'} on {run.commit[:8]}." for run in task.checks]
    if task.failures:
        lines.append(f"Its reports have been sent back {counted(task.failures, 'time')}.")
    if task.resumes:
        lines.append(f"It has been resumed {counted(task.resumes, 'time')} with no progress.")
    lines += [f"Its last merge was refused: {task.refusal[0]}"] if task.refusal and task.state.is_open else []
    lines += [
        f"It conflicts with {other} in {listed(files)}." for other, files in task.clashes.items() if task.state.is_open
    ]
    lines += [*(f"Watchdog, {verdict}" for verdict in task.verdicts), *task.obstacles, *task.notes]
    cost = f"{task.tokens:,} tokens" if task.usd is None else in_dollars(task.usd)
    lines.append(f"It has cost {cost}, and taken {counted(task.spent.steps, 'step')} since its last go-ahead.")
    story = [f"{task.created[11:19]} started", *(f"{event.at[11:19]} {event.change}" for event in changes[-20:])]
    return [*lines, ", ".join(story)]


def _reason(services: Services, task: Task) -> str:
    store = services.store
    if task.state is State.QUEUED and services.is_paused:
        return "sagent is paused, until `sagent resume`."
    if task.state is State.QUEUED and task.site not in ("", HERE):
        return f"It waits for a slot on {task.site}."
    if task.state is State.WAITING and (machine := machine_awaited_by(services, task)):
        is_movable = not (task.merging_from and services.fleet.original_of(task.repo)[0] == machine)
        way = f" `sagent machine move {task.id}` lets it go on elsewhere." if is_movable else ""
        return f"It waits for {machine}, which is away.{way}"
    if task.state is State.QUEUED:
        in_line, most = list(store.tasks.runnable(True)), services.settings.config.workers.max
        ahead = in_line.index(task.id) if task.id in in_line else 0
        return f"{counted(ahead, 'task')} came before it, for {counted(most, 'slot')} (workers.max)."
    if task.state is State.WORKING and task.phase in _PHASES:
        return f"{_PHASES[task.phase]}: {services.doing.get(task.id) or 'starting'}."
    if task.state is State.WAITING:
        return (
            f"It starts from {task.after}, which is {store.tasks.get(task.after).state}."
            if task.after and awaits(store, task)
            else "It waits on:"
        )
    if task.state is State.READY and task.pull and task.is_in_review:
        return f"It is up for review at {task.pull.url}, after {counted(task.pull.rounds, 'round')} of fixes."
    if task.state is State.READY:
        return f"Its change {'passed its check' if task.checks else 'is unchecked'}, and awaits your merge."
    return _ENDINGS.get(task.state, "").format(id=task.id) or one_line(task.summary or "", 400)
