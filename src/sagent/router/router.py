"""The Router's turns: whatever waits enters as one batch, and gets one reply."""

import asyncio
import itertools
import logging
from pathlib import Path

from sagent.agent.history import History
from sagent.agent.loop import Agent, LimitReached
from sagent.entries import Entry, Reply, Said
from sagent.errors import SagentError, StorageError, explained
from sagent.llm.failures import Outage
from sagent.recall import memory
from sagent.recall.similar import SimilarTasks
from sagent.records import Message, Origin, State
from sagent.router import notes
from sagent.router.tools import RouterTools
from sagent.text import fitting
from sagent.worker.control import Control
from sagent.worker.services import Services

log = logging.getLogger(__name__)

PROMPT = Path(__file__).with_name("prompt.md").read_text()
CLEAR = "/clear"
_MOST_SIMILAR = 3
_MOST_STEPS = 30  # for one batch; some models make a single call in each
_MOST_RESUMES = 5
_PAUSE_AFTER_FAULT_SECONDS = 5


class Router:
    def __init__(self, services: Services, control: Control) -> None:
        self._services, self._store = services, services.store
        self._history = History(self._store.transcript("router"))
        tools = RouterTools(services, control).all()
        self._agent = Agent(self, services.model("router"), PROMPT, tools, self._history, services.access.mask)
        self._awake = asyncio.Event()
        self._outage: Outage | None = None
        self._steps = 0
        self._similar = SimilarTasks(self._store)
        services.outages.on_retry.append(self.wake)
        services.budget.on_room = self.wake

    def receive(self, key: str, text: str, origin: Origin) -> Message:
        with self._store.transaction():
            thread = self._store.messages.thread_for(f"terminal {origin.repo or ''}")
            message = Message(sender="owner", text=self._services.access.mask(text), thread=thread, origin=origin)
            message = self._store.messages.add(key, message)
        self.wake()
        return message

    async def reply_to(self, id: str) -> Message:
        """Wait for the end of the turn that reads a message."""
        await self._store.until(id, lambda: self._store.messages.get(id).reply or self._outage)
        if reply := self._store.messages.get(id).reply:
            return self._store.messages.get(reply)
        assert self._outage
        raise SagentError(self._outage.cause, f"{self._outage.fix} Your message {id} is kept, and is read after that.")

    def wake(self) -> None:
        self._outage = None
        self._awake.set()

    async def run(self) -> None:
        for message in self._store.messages.unanswered("read"):
            self._store.messages.mark(message.id, resumes=message.resumes + 1)
        try:
            while True:
                self._awake.clear()
                try:
                    self._services.is_talking = True
                    while self._store.messages.unanswered("read", 1) or self._store.messages.unanswered("pending", 1):
                        await self._turn()
                except Outage as outage:
                    self._park(outage)
                except StorageError:
                    log.exception("the Router cannot go on")
                    await asyncio.sleep(_PAUSE_AFTER_FAULT_SECONDS)
                    continue
                finally:
                    self._services.is_talking = False
                await self._awake.wait()
        finally:
            await self._agent.model.close()

    async def _turn(self) -> None:
        read, self._steps = self._store.messages.unanswered("read"), 0
        if not read and _is_clear(first := self._store.messages.unanswered("pending", 1)[0]):
            self._clear(first)
            return
        try:
            if any(message.resumes > _MOST_RESUMES for message in read):
                raise LimitReached(f"This message was given up on after {_MOST_RESUMES} restarts.", "Send it again.")
            if not read or self._history.awaits_reply:  # else a crash came between the reply and its delivery
                await self._agent.run()
        except (Outage, StorageError):
            raise
        except Exception as error:  # noqa: BLE001
            self._give_up(explained(error))
        else:
            *earlier, last = self._history.entries
            spoken = [entry.text.strip() for entry in (*_open_turn(earlier), last) if isinstance(entry, Reply)]
            self._answer("\n\n".join(filter(None, spoken)))

    def _answer(self, text: str, failed: bool = False) -> Message:
        with self._store.transaction():
            read = self._store.messages.unanswered("read") or self._store.messages.unanswered("pending", 1)
            text = self._services.access.mask(text)
            reply = Message(sender="sagent", text=text, thread=read[-1].thread, status="answered", failed=failed)
            reply = self._store.messages.add(f"reply:{read[-1].id}", reply)
            for message in read:
                self._store.messages.mark(message.id, status="answered", reply=reply.id)
            return reply

    def _give_up(self, error: SagentError) -> None:
        """The failed turn leaves the window, or every later request would fail with it."""
        with self._store.transaction():
            reply = self._answer(f"{error.cause}\n{error.fix or 'Try again, or see `sagent doctor`.'}", failed=True)
            self._store.set_mark("cleared", int(reply.id[1:]))
            del self._history.entries[len(self._history.entries) - len(_open_turn(self._history.entries)) :]
            self._agent.reopen(self.window_tokens() // 2)

    def _clear(self, message: Message) -> None:
        with self._store.transaction():
            reply = self._answer(
                "The window is empty. Nothing is forgotten: tasks, notes and `sagent search` have all of it."
            )
            self._store.set_mark("cleared", int(reply.id[1:]))
            self._agent.reopen(self.window_tokens(), summary="", retelling=False)

    def _park(self, outage: Outage) -> None:
        self._services.park(outage)
        self._outage = outage
        self._awake.clear()
        for message in (*self._store.messages.unanswered("read"), *self._store.messages.unanswered("pending")):
            self._store.messages.mark(message.id, resumes=0)

    async def before_step(self) -> None:
        if self._steps >= _MOST_STEPS:
            raise LimitReached(
                f"The Router made {_MOST_STEPS} rounds of calls without replying.", "See `sagent tasks`."
            )

    def take_news(self) -> str:
        store, window = self._store, self.window_tokens()
        waiting = list(itertools.takewhile(lambda m: not _is_clear(m), store.messages.unanswered("pending", 200)))
        described = [notes.describe_message(store, message, window) for message in waiting[:1]]
        described += fitting((notes.describe_message(store, m, window) for m in waiting[1:]), window // 5)
        if not (batch := waiting[: len(described)]):  # the rest waits for the next step
            return ""
        for message in batch:
            store.messages.mark(message.id, status="read")
        self._steps = 0
        changed = store.tasks.take_unseen(notes.MOST_TASKS)
        similar = self._similar.to(" ".join(message.text[:500] for message in batch), _MOST_SIMILAR)
        firsts = {message.thread: message for message in reversed(batch)}.values()
        parts = [
            notes.describe_tasks(store, "task notes", changed, window // 10),
            notes.take_feed_notes(store, window // 40),
            notes.describe_tasks(store, "similar tasks", similar, window // 40),
            *fitting(map(self._neighbours, firsts), window // 40),
            *described,
        ]
        return "\n\n".join(filter(None, parts))

    def _neighbours(self, message: Message) -> str:
        """Only where the window does not hold them."""
        earlier = self._store.messages.before(message, 2)
        marks = [f"[{before.id}, " for before in earlier if before.sender == "owner"]
        if any(mark in entry.text for entry in reversed(self._history.entries) for mark in marks):
            return ""
        return notes.describe_neighbours(self._store, message, earlier, self._store.mark("cleared") or 0)

    def is_interrupted(self) -> bool:
        return False

    def on_text(self, text: str | None) -> None:
        self._services.broadcast({"kind": "text", "text": text})

    def on_reply(self, reply: Reply) -> None:
        self._steps += 1
        if reply.calls and reply.text.strip():
            self.on_text("\n\n")

    def window_tokens(self) -> int:
        models = self._services.settings.config.models
        return min(models.router_tokens, models.context_tokens * 3 // 4)

    def preface(self, window: int) -> list[str]:
        tasks = self._store.tasks.in_state(*(state for state in State if state.is_open), limit=2 * notes.MOST_TASKS)
        tasks = [task for task in tasks if not task.is_on_trial]
        tasks.sort(key=lambda task: (task.state.under_way, int(task.id[1:])), reverse=True)
        described = notes.describe_tasks(self._store, "open tasks", tasks, window // 10)
        asked = [
            notes.describe_message(self._store, m, self.window_tokens())
            for m in self._store.messages.unanswered("read")
        ]
        return [described, notes.describe_feed(self._store, window // 30), *fitting(asked[::-1], window // 3)[::-1]]

    def facts(self, window: int) -> dict[str, str]:
        tokens = min(self._services.settings.config.budget.memory_tokens, window // 8)
        return {
            "[repositories]": notes.describe_repos(self._store, window // 40),
            "[schedules and monitors]": notes.describe_watchers(self._store, window // 40),
            "[remembered]": memory.remembered(self._store, tokens),
        }


def _is_clear(message: Message) -> bool:
    return message.text.strip().lower() == CLEAR


def _open_turn(entries: list[Entry]) -> list[Entry]:
    """The entries since the last turn ended."""

    def is_within(entry: Entry) -> bool:
        return bool(entry.calls) if isinstance(entry, Reply) else not (isinstance(entry, Said) and entry.opens_window)

    return list(itertools.takewhile(is_within, reversed(entries)))[::-1]
