"""Looking into a task's past, taking it back, and taking the task over."""

from sagent.daemon.call import Call
from sagent.daemon.views import task_view
from sagent.errors import SagentError
from sagent.protocol import Json
from sagent.records.tasks import State
from sagent.worker.directing import rewinding, taking, undoing
from sagent.worker.directing.why import why as explain
from sagent.worker.files import checkpoints


async def every(call: Call, id: str) -> list[Json]:
    steps = checkpoints.steps_of(call.store, call.store.tasks.get(id))
    return [{"step": s.number, "at": s.at, "what": s.what, "tree": s.checkpoint and s.checkpoint.tree} for s in steps]


async def why(call: Call, id: str) -> Json:
    task = call.store.tasks.get(id)
    return {"id": task.id, "state": task.state, "text": "\n".join(explain(call.services, task))}


async def rewind(call: Call, id: str, step: int) -> Json:
    task = call.store.tasks.get(id)
    async with call.services.locks[f"by hand {task.id}"]:
        was_at = await rewinding.rewind(call.services, call.daemon.control, task, step)
    said = f"{task.id} is back at step {step}, and stopped: tell or resume it. `--to {was_at}` undoes this."
    said += " Ignored files are as they were."
    return task_view(call.services, call.store.tasks.get(id)) | {"was_at": was_at, "said": said}


async def effects(call: Call, id: str) -> list[str]:
    return await undoing.plan(call.services, call.store.tasks.get(id))


async def revert(call: Call, id: str, seen: list[str] | None = None) -> Json:
    """`seen` are the effects that the person agreed to."""
    await call.daemon.pool.settled(id := call.store.tasks.get(id).id)
    async with call.services.locks[f"by hand {id}"]:
        planned = await effects(call, id)
        if seen not in (None, planned):
            raise SagentError(f"What undoing {id} would do has changed since you were shown it.", "Undo it again.")
        task = call.store.tasks.get(id)
        if task.state is State.MERGED:
            await undoing.revert(call.services, call.daemon.control, task, call.by)
        if task.pull and undoing.is_published(task):
            await (await call.daemon.channeling.pulls(task.pull.place.channel)).withdraw(id, call.by)
    task = call.store.tasks.get(id)
    return task_view(call.services, task) | {"effects": planned, "said": f"{id}: {task.notes[-1]}"}


async def take(call: Call, id: str) -> Json:
    async with call.services.locks[f"by hand {call.store.tasks.get(id).id}"]:
        return task_view(call.services, await taking.take(call.services, call.daemon.control, call.store.tasks.get(id)))


async def hand_back(call: Call, id: str) -> Json:
    async with call.services.locks[f"by hand {call.store.tasks.get(id).id}"]:
        changed = await taking.hand_back(call.services, call.daemon.control, call.store.tasks.get(id))
    return task_view(call.services, call.store.tasks.get(id)) | {"changed": changed}
