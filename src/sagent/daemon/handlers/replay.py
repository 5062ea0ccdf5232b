"""A task's story: what people saw, and what the agent did meanwhile."""

from datetime import datetime

from sagent.daemon.call import Call
from sagent.daemon.handlers import tasks
from sagent.protocol import Json
from sagent.records.tasks import State


async def steps(call: Call, id: str) -> Json:
    store, task = call.store, call.store.tasks.get(id)
    story: list[Json] = []

    def add(side: str, at: str, label: str, text: str = "") -> None:
        story.append({"at": at, "side": side, "label": label, "text": text})

    for entry in await tasks.log(call, task.id):
        if entry["text"]:
            add(
                "agent",
                entry["at"],
                {"said": "is told", "reply": "says", "result": "gets"}[entry["kind"]],
                entry["text"],
            )
        for made in entry.get("calls", ()):
            add("agent", entry["at"], f"calls {made['name']}", made["arguments"])
    if task.request:
        request = store.messages.get(task.request)
        add("people", request.at, request.outside.source if request.outside else task.member or "you", request.text)
        if request.reply:
            reply = store.messages.get(request.reply)
            add("people", reply.at, "sagent", reply.text)
    for letter in store.letters.standing(task.id)[1:]:
        add("people", letter.at, f"you, to {task.id}", letter.text)
    for event in store.events.about(task.id):
        if event.change in ("created", "begun"):
            add("people", event.at, f"{task.id} started", task.title)
        elif event.change in (State.MERGED, State.STOPPED, State.DROPPED):
            add("people", event.at, f"{task.id} {event.change}")
    for item in store.feed.about(task.id):
        add("people", item.at, item.kind, item.text)
        if item.answer in ("allowed", "refused", "pushed"):
            add("people", store.events.about(item.id)[-1].at, f"you {item.answer} it")
    story.sort(key=lambda step: datetime.fromisoformat(step["at"]))
    return {"id": task.id, "title": task.title, "state": task.state, "steps": story}
