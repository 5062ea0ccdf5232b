"""What a task's threads are told: a result, a question, a merge. Code writes it, and progress is never among it."""

from collections.abc import Sequence

from sagent.channels.wording import MOST_WORDS, count_words, shortened
from sagent.people.results import evidence_for_all
from sagent.recall.privacy import quote_finder, said_in_private, without_quotes
from sagent.recall.sight import began_in_public
from sagent.records.feed import FeedItem
from sagent.records.messages import Place
from sagent.records.tasks import State, Task
from sagent.store import Store

_ANSWERS = {"question": "`answer {0} …`", "approval": "`approve {0}` or `deny {0}`"}
_STATES = {State.READY: "is ready", State.UNPROVEN: "is unproven", State.FAILED: "could not be finished"}


def goes_to_review(store: Store, task: Task) -> bool:
    """Saying yes to work that a team can see opens a pull request, where there is a forge. Other work is merged."""
    return task.is_shared and store.channels.forge_for(task.repo) is not None


def is_opened_unasked(store: Store, task: Task) -> bool:
    is_new = not (task.pull and task.pull.number)
    return bool(is_new and task.is_shared and task.checks and store.grants.opens_pulls(task.repo))


def announce_result(store: Store, task: Task, item: FeedItem | None = None) -> None:
    """Once for each report. While a pull request is open, that is where its results go."""
    key = f"result {task.id} {task.report.id if task.report else task.updated} {task.state}"
    places = [
        *([task.pull.place] if task.pull and task.is_in_review else _places(store, task.request)),
        *_places(store, task.told_by),
    ]
    if task.state is State.READY and is_opened_unasked(store, task):
        return  # its pull request is about to say all this
    is_unpushed = item and task.is_in_review and task.state is State.READY
    for place in places if not is_unpushed else ():
        is_offer = item and task.commit and _is_owners(store, place)  # each has an id of its own to approve
        store.outbox.add(place, _result(store, task, place, item), item.id if item and is_offer else key, task.id)
    if item and places and task.commit and task.state is State.READY and (direct := _owners_place(store, places)):
        is_unanswered = all(
            each.answer in (None, "withdrawn") for each in store.feed.about(task.id) if each.kind == "result"
        )
        store.outbox.add(direct, _result(store, task, direct, item), item.id, task.id, revises=is_unanswered)


def announce_wait(store: Store, task: Task, item: FeedItem) -> None:
    """A question is for whoever spoke last. An approval is the owner's alone, and is shown whole."""
    places = _places(store, task.told_by) or _places(store, task.request)
    places = places or ([task.pull.place] if task.pull and task.is_in_review else [])
    if item.kind == "question":
        for place in places:
            text = f"{task.id} asks: {_fit_for(store, task, place, item.text)}"
            store.outbox.add(place, shortened(text, MOST_WORDS) if place.is_chat else text, item.id, task.id)
    elif item.kind == "approval" and places:
        tell_owner(store, item, places)


def tell_owner(store: Store, item: FeedItem, near: Sequence[Place] = ()) -> None:
    if direct := _owners_place(store, near):
        store.outbox.add(direct, describe_item(store, item), item.id, item.task)


def announce(store: Store, task: Task, key: str, text: str) -> None:
    """In the thread that asked."""
    for place in _places(store, task.request):
        store.outbox.add(place, text, f"{key} {task.id}", task.id)


def describe_item(store: Store, item: FeedItem) -> str:
    fence = "`" * 3
    exact = item.text.replace(fence, "`\N{WORD JOINER}``")
    return f"{item.id}\n{fence}\n{exact}\n{fence}\n{_hint(store, item)}".strip()


def public_text(store: Store, task: Task, text: str) -> str:
    """Less any sentence that quotes what the owner has said in private."""
    private = [*store.letters.direct_steering(task.id), *said_in_private(store, not began_in_public(store, task))]
    threads = [*task.threads, *(store.messages.get(id).thread for id in (task.request, task.told_by) if id)]
    public = f"{task.title} {task.pull.public if task.pull else ''}"
    return without_quotes(text, quote_finder(store, private, threads, public))


def _result(store: Store, task: Task, place: Place, item: FeedItem | None) -> str:
    is_private = _is_owners(store, place)
    said = task.summary if is_private else task.report.summary if task.report else ""
    summary = _fit_for(store, task, place, said or "")
    evidence = [_fit_for(store, task, place, line) for line in evidence_for_all(task)] if task.commit else []
    heading = f"{task.id} {_STATES[task.state]}: {task.title}." if task.state in _STATES else ""
    if not place.is_chat:
        return "\n\n".join(filter(None, [heading, summary, "\n".join(f"- {line}" for line in evidence)]))
    hint = _hint(store, item) if is_private and item else ""
    ending = shortened(" ".join(f"{line.rstrip('.')}." for line in evidence[1:]), MOST_WORDS // 3)
    room = MOST_WORDS - count_words(f"{heading} {ending} {hint}")
    return "\n".join(filter(None, [heading, shortened(summary, room), ending, hint]))


def _hint(store: Store, item: FeedItem) -> str:
    if item.kind == "result" and (task := store.tasks.get(item.task or "")).state is State.READY:
        return f"`approve {item.id}` {'publishes it' if goes_to_review(store, task) else 'merges it'}."
    return _ANSWERS.get(item.kind, "").format(item.id)


def _fit_for(store: Store, task: Task, place: Place, text: str) -> str:
    return text if _is_owners(store, place) else public_text(store, task, text)


def _is_owners(store: Store, place: Place) -> bool:
    return place.is_direct and bool((member := store.members.named(place.author)) and member.is_owner)


def _owners_place(store: Store, near: Sequence[Place]) -> Place | None:
    """Where they asked, or else their direct messages: in the same channel, if it has them."""
    places = [*(place for place in near if _is_owners(store, place))]
    directs = [member.direct for member in store.members.all() if member.is_owner and member.direct]
    places += sorted(directs, key=lambda direct: all(direct.channel != place.channel for place in near))
    return next(iter(places), None)


def _places(store: Store, message: str | None) -> list[Place]:
    place = store.messages.get(message).place if message else None
    return [place] if place else []
