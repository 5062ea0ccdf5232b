"""Opening an id: one page of its text, and stubs of what it links to."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from sagent.entries import retold
from sagent.errors import SagentError
from sagent.recall.sight import Sight
from sagent.recall.stubs import Record, Stub, owner_of, stub_of, told_of
from sagent.records.feed import FeedItem
from sagent.records.memory import Note, Spill
from sagent.records.messages import OUTSIDE, Message
from sagent.records.tasks import Task
from sagent.store import Store
from sagent.text import counted, paged

_ID = re.compile(r"(th|[mtfnord])([0-9]{1,15})(\.log)?")
_NEIGHBOURS, _NEIGHBOURS_IN_A_LOG = 2, 15
_MESSAGES_A_PAGE = 30
_FIRST_LINKS, _LAST_LINKS = 20, 20
_RECLAIMED = "[This page was reclaimed after keep.output_days. The first and the last two are kept.]"


@dataclass(frozen=True)
class Opened:
    stub: Stub
    text: str
    page: int
    pages: int
    links: list[Stub]
    route: str = ""  # where a message went, and why; what became of a task that nobody heard of

    def __str__(self) -> str:
        is_repeated = self.text.strip().startswith(self.stub.text.removesuffix("…"))
        heading = f"{self.stub.id} ({self.stub.about})" if is_repeated else str(self.stub)
        paging = f"[page {self.page} of {self.pages}]" if self.pages > 1 else ""
        links = "\n".join(["[links]", *map(str, self.links)]) if self.links else ""
        return "\n".join(filter(None, [heading, self.text.rstrip(), paging, self.route and f"[{self.route}]", links]))


def recall(store: Store, typed: str, page: int, sight: Sight) -> Opened:
    """What is out of sight cannot be told from what does not exist."""
    match, opened = _ID.fullmatch(typed.strip().lower()), None
    wanted = min(max(page, 1), 1 << 30)
    if match and match[1] == "th":
        opened = _thread(store, int(match[2]), wanted)
    elif match and (record := find(store, match[1] + match[2])):
        opened = _record(store, record, wanted) if not match[3] else _log(store, record, wanted)
    if opened and sight.owners is None and not sight.sees(opened.stub.owner):
        raise SagentError(f"{opened.stub.id} holds text from outside.", "The person can read it with `sagent recall`.")
    if opened is None or not sight.sees(opened.stub.owner):
        raise SagentError(
            f"There is no {typed.strip()[:40]} to recall.", "Ids look like m4, t12 or o7. A search finds them."
        )
    if not 1 <= page <= opened.pages:
        raise SagentError(f"{opened.stub.id} has {counted(opened.pages, 'page')}.", "Ask for one of those.")
    links = [link for link in opened.links if sight.sees(link.owner)]
    return replace(opened, links=links)


def find(store: Store, id: str) -> Record | None:
    if table := {"m": store.messages, "t": store.tasks, "f": store.feed, "n": store.notes}.get(id[0]):
        with suppress(SagentError):
            return table.get(id)  # type: ignore[attr-defined, no-any-return]
        return None
    spill = store.spills.find(int(id[1:]))
    return spill if spill and spill.id[0] == id[0] else None


def _record(store: Store, record: Record, page: int) -> Opened:
    pages = store.pages.count(record.id)
    links = list(_links(store, record)) if page == 1 else []
    if len(links) > _FIRST_LINKS + _LAST_LINKS:  # each output leads on to the next
        del links[_FIRST_LINKS:-_LAST_LINKS]
    text = store.pages.get(record.id, page) or (_RECLAIMED if pages else "")
    return Opened(stub_of(store, record), text, page, max(pages, 1), links, _route(store, record))


def _route(store: Store, record: Record) -> str:
    if isinstance(record, Task):
        return " ".join(record.notes) if record.silent else ""
    if not isinstance(record, Message) or record.sender == "sagent":
        return ""
    if record.passed_to:
        return f"went straight to {', '.join(record.passed_to)}, which followed its thread"
    if record.by_code:
        return f"was answered by code, in {record.reply}" if record.reply else "was dropped: its sender was removed"
    if not record.outside:
        answered = f", and answered in {record.reply}" if record.reply else ""
        return f"went to the Router: it was addressed to sagent{answered}"
    verdicts = [f"{verdict.monitor} {told_of(verdict)}" for verdict in store.monitors.verdicts_on(record.id)]
    return "; ".join(filter(None, [*verdicts, record.outside.filtered]))


def _log(store: Store, task: Record, page: int) -> Opened | None:
    if not isinstance(task, Task):
        return None
    entries = (entry for _, entry in store.transcript(task.id).after(0))
    pages = list(paged("\n\n".join(filter(None, map(retold, entries))))) or [""]
    return Opened(_log_stub(store, task), "".join(pages[page - 1 : page]), page, len(pages), [stub_of(store, task)])


def _thread(store: Store, number: int, page: int) -> Opened | None:
    if store.messages.name_of_thread(number) is None:
        return None
    stub = _thread_stub(store, f"th{number}")
    messages = store.messages.latest_in(stub.id, _MESSAGES_A_PAGE, (page - 1) * _MESSAGES_A_PAGE)
    pages = max(1, math.ceil(store.messages.count_in(stub.id) / _MESSAGES_A_PAGE))
    return Opened(stub, "", page, pages, [stub_of(store, message) for message in messages])


def _links(store: Store, record: Record) -> Iterator[Stub]:
    linked: list[Record | None]
    match record:
        case Message():
            yield _thread_stub(store, record.thread)
            count = _NEIGHBOURS_IN_A_LOG if record.outside else _NEIGHBOURS
            linked = [
                *store.messages.before(record, count),
                *store.messages.after(record, count),
                *store.tasks.asked_for_by(record.id),
            ]
        case Task():
            yield _log_stub(store, record)
            earlier = [find(store, id) for id in (record.request, record.follows, *record.related) if id]
            spills = sorted(store.spills.of(record.id), key=lambda spill: spill.kind != "output")
            linked = [*earlier, *spills, *store.feed.about(record.id)]
        case Spill():
            siblings = store.spills.of(record.task) if record.task else [record]
            place = siblings.index(record)
            around = [*siblings[:place][-_NEIGHBOURS:], *siblings[place + 1 :][:_NEIGHBOURS]]
            linked = [find(store, record.task) if record.task else None, *around]
        case FeedItem(task=source) | Note(source=source):
            linked = [find(store, source) if source else None]
    yield from (stub_of(store, found) for found in linked if found)


def _log_stub(store: Store, task: Task) -> Stub:
    return Stub(f"{task.id}.log", "transcript", "every step of its Worker", owner_of(store, task.id))


def _thread_stub(store: Store, id: str) -> Stub:
    name = (store.messages.name_of_thread(int(id[2:])) or "").strip()
    return Stub(id, "thread, the newest page first", name, f"{id} {OUTSIDE}" if name.startswith("source") else id)
