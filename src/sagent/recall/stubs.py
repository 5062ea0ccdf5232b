"""One line for any record: its id, what it is, and how it begins."""

from dataclasses import dataclass

from sagent.records import FeedItem, Message, Note, Spill, Task
from sagent.store import Store
from sagent.text import one_line

Record = Message | Task | FeedItem | Spill | Note
_LONGEST = 100
_SENDERS = {"owner": "the person", "sagent": "sagent"}


@dataclass(frozen=True)
class Stub:
    id: str
    about: str
    text: str
    owner: str

    def __str__(self) -> str:
        return f"{self.id} ({self.about}){': ' * bool(self.text)}{self.text}"


def stub_of(store: Store, record: Record) -> Stub:
    match record:
        case Message():
            about, text, owner = f"message from {_SENDERS[record.sender]}", record.text, record.owner
        case Task():
            place = f" in {store.repos.name_of(record.repo)}" if record.repo else ""
            return Stub(record.id, f"task{place}, {record.state}, {_when(record.created)}", record.title, record.id)
        case FeedItem():
            about, text, owner = f"{record.kind}, {record.answer or 'open'}", record.text, record.task or "feed"
        case Spill():
            about, text, owner = f"{record.kind} of {record.task}", record.title, record.task
        case Note():
            about, text, owner = f"{record.kind}, {scope_of(store, record)}", record.text, record.owner
    size = record.size if isinstance(record, Spill) else len(text)
    length = f", {size:,} characters" if size > _LONGEST else ""
    return Stub(record.id, f"{about}, {_when(record.at)}{length}", one_line(text, _LONGEST), owner)


def scope_of(store: Store, note: Note) -> str:
    return f"in {store.repos.name_of(note.repo)}" if note.repo else "everywhere"


def _when(time: str) -> str:
    return time[:16].replace("T", " ")
