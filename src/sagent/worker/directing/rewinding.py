"""Taking a task back to an earlier step, files and transcript together."""

from datetime import datetime

from sagent.agent.history import History
from sagent.entries import Said
from sagent.errors import SagentError
from sagent.records.tasks import Phase, State, Task
from sagent.services import Services
from sagent.worker.directing.control import Control
from sagent.worker.files import checkpoints
from sagent.worker.run import Run


async def rewind(services: Services, control: Control, task: Task, number: int) -> int:
    """Returns the step that it was at, to which it can be brought back in the same way. It is left stopped."""
    store = services.store
    if not (task.branch and task.state.is_open):
        what = "has landed" if task.state is State.MERGED else "has no checkpoints"
        raise SagentError(f"{task.id} {what}.", f"`sagent tasks undo {task.id}` takes back landed work.")
    if not 0 <= number < len(checkpoints.steps_of(store, task)):
        raise SagentError(f"{task.id} has no step {number}.", f"`sagent tasks steps {task.id}` lists them.")
    if task.pull and task.is_in_review and checkpoints.steps_of(store, task)[number].end < task.pull.brought_in:
        cause = (
            f"{task.id}'s pull request has taken in others' work since step {number}, which a push would then delete."
        )
        raise SagentError(cause, "Tell it what to take back.")
    if task.machine and task.worktree:
        services.fleet.connection(task.machine)
    await control.halt(task.id)
    if (run := Run(services, task.id)).has_worktree:
        await checkpoints.save_before_rewind(run)
    task, transcript = store.tasks.get(task.id), store.transcript(task.id)
    if task.state is not State.STOPPED:
        raise SagentError(f"{task.id} was taken up again meanwhile.", "Nothing was rewound.")
    History(transcript).repair()
    steps = checkpoints.steps_of(store, task)
    step = steps[number]
    files_until = max([step.end, *(each.checkpoint.position for each in steps[: number + 1] if each.checkpoint)])
    later = [
        letter.text
        for letter in store.letters.standing(task.id)
        if letter.kind == "steer" and datetime.fromisoformat(letter.at) > datetime.fromisoformat(step.at)
    ]
    text = f"The person has rewound you, and your files, to step {number}."
    text += "".join(f"\n\nThey have said since, and it still holds: {words}" for words in later)
    with store.transaction():
        if step.end:
            transcript.append(Said(text, rewinds_to=step.end))
        files = checkpoints.files_at(store, task, files_until)
        store.tasks.update(
            task.id,
            phase=Phase.SAVE,
            report=None,
            summary=None,
            checks=(),
            base_check=None,
            review=None,
            last_good=transcript.length(),
            **files,
        )
    await control.settled(task.id)
    return len(steps) - 1
