"""One line for any record: its id, what it is, and how it begins."""

from dataclasses import dataclass

from sagent.records.feed import FeedItem
from sagent.records.memory import Note, Spill
from sagent.records.messages import OUTSIDE, Message
from sagent.records.tasks import Task
from sagent.records.watchers import Verdict
from sagent.store import Store
from sagent.text import one_line

Record = Message | Task | FeedItem | Spill | Note
_LONGEST = 100
_SENDERS = {"owner": "the person", "member": "a member", "sagent": "sagent"}


@dataclass(frozen=True)
class Stub:
    id: str
    about: str
    text: str
    owner: str

    def __str__(self) -> str:
        return f"{self.id} ({self.about}){': ' if self.text else ''}{self.text}"


def stub_of(store: Store, record: Record) -> Stub:
    match record:
        case Message():
            about, text, owner = f"message from {_sender_of(record)}", record.text, record.owner
        case Task():
            place = f" in {store.repos.name_of(record.repo)}" if record.repo else ""
            about = f"task{place}, {record.state}, {_when(record.created)}"
            return Stub(record.id, about, record.title, owner_of(store, record.id))
        case FeedItem():
            about, text, owner = f"{record.kind}, {record.answer or 'open'}", record.text, owner_of(store, record.task)
        case Spill():
            about = f"{record.kind} of {record.task or 'a check'}"
            text, owner = record.title, owner_of(store, record.task)
        case Note():
            about, text, owner = f"{record.kind}, {scope_of(store, record)}", record.text, record.owner
    size = record.size if isinstance(record, Spill) else len(text)
    length = f", {size:,} characters" if size > _LONGEST else ""
    return Stub(record.id, f"{about}, {_when(record.at)}{length}", one_line(text, _LONGEST), owner)


def owner_of(store: Store, task: str | None) -> str:
    if not task:
        return "feed"
    return f"{task} {OUTSIDE}" if store.tasks.get(task).monitor else task


def told_of(verdict: Verdict) -> str:
    if verdict.why is None:
        return "has yet to judge it"
    if verdict.task:
        return f"started {verdict.task}: {verdict.why}"
    return f"{'would have picked it up' if verdict.picked else 'passed it over'}: {verdict.why}"


def scope_of(store: Store, note: Note) -> str:
    return f"in {store.repos.name_of(note.repo)}" if note.repo else "everywhere"


def _sender_of(message: Message) -> str:
    if message.outside:
        return " in ".join(filter(None, [message.outside.author, message.outside.source]))
    return message.member or _SENDERS[message.sender]


def _when(time: str) -> str:
    return time[:16].replace("T", " ")
