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
from sagent.records import Message, Origin, State, now
from sagent.router import notes
from sagent.router.tools import RouterTools
from sagent.worker.control import Control
from sagent.worker.services import Services

log = logging.getLogger(__name__)

PROMPT = Path(__file__).with_name("prompt.md").read_text()
_WINDOW_TOKENS = 24_000
_MOST_STEPS = 30  # for one batch; some models make a single call in each
_MOST_RESUMES = 5
_PAUSE_AFTER_FAULT_SECONDS = 5


class Router:
    def __init__(self, services: Services, control: Control) -> None:
        self._services, self._store = services, services.store
        self._history = History(self._store.transcript("router"))
        tools = RouterTools(services, control).all()
        self._agent = Agent(self, services.outages.model("router"), PROMPT, tools, self._history, services.access.mask)
        self._awake = asyncio.Event()
        self._outage: Outage | None = None
        self._steps = 0
        self._repos_told = ""
        services.outages.on_retry = self.wake

    def receive(self, key: str, text: str, origin: Origin) -> Message:
        message = Message(id="", sender="owner", text=self._services.access.mask(text), at=now(), origin=origin)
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
                    while self._store.messages.unanswered("read", 1) or self._store.messages.unanswered("pending", 1):
                        await self._turn()
                except Outage as outage:
                    self._park(outage)
                except StorageError:
                    log.exception("the Router cannot go on")
                    await asyncio.sleep(_PAUSE_AFTER_FAULT_SECONDS)
                    continue
                await self._awake.wait()
        finally:
            await self._agent.model.close()

    async def _turn(self) -> None:
        read, self._steps = self._store.messages.unanswered("read"), 0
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

    def _answer(self, text: str, failed: bool = False) -> None:
        with self._store.transaction():
            read = self._store.messages.unanswered("read") or self._store.messages.unanswered("pending", 1)
            reply = Message(
                id="",
                sender="sagent",
                text=self._services.access.mask(text),
                at=now(),
                status="answered",
                failed=failed,
            )
            reply = self._store.messages.add(f"reply:{read[-1].id}", reply)
            for message in read:
                self._store.messages.mark(message.id, status="answered", reply=reply.id)

    def _give_up(self, error: SagentError) -> None:
        """The failed turn leaves the window, or every later request would fail with it."""
        with self._store.transaction():
            self._answer(f"{error.cause}\n{error.fix or 'Try again, or see `sagent doctor`.'}", failed=True)
            self._history.compact(
                self.preface(), self.window_tokens() // 8, leave_out=len(_open_turn(self._history.entries))
            )

    def _park(self, outage: Outage) -> None:
        self._services.outages.park(outage)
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
        batch, size = [], 0
        for message in self._store.messages.unanswered("pending", 200):
            batch.append(notes.describe_message(self._store, message))
            self._store.messages.mark(message.id, status="read")
            if (size := size + len(batch[-1])) > self.window_tokens():  # about a third of the window; the rest waits
                break
        if not batch:
            return ""
        self._steps = 0
        repos, told = notes.describe_repos(self._store), self._repos_told
        self._repos_told = repos
        changed = notes.describe_tasks(self._store, "task notes", self._store.tasks.take_unseen(notes.MOST_TASKS))
        return "\n\n".join(filter(None, [repos if repos != told else "", changed, *batch]))

    def is_interrupted(self) -> bool:
        return False

    def on_text(self, text: str | None) -> None:
        self._services.broadcast({"kind": "text", "text": text})

    def on_reply(self, reply: Reply) -> None:
        self._steps += 1
        if reply.calls and reply.text.strip():
            self.on_text("\n\n")

    def window_tokens(self) -> int:
        return min(_WINDOW_TOKENS, self._services.settings.config.models.context_tokens * 3 // 4)

    def preface(self) -> str:
        states = [state for state in State if state not in (State.MERGED, State.DROPPED, State.DONE)]
        tasks = notes.describe_tasks(
            self._store, "open tasks", self._store.tasks.in_state(*states, limit=notes.MOST_TASKS)
        )
        return "\n\n".join(filter(None, [notes.describe_repos(self._store), tasks]))


def _open_turn(entries: list[Entry]) -> list[Entry]:
    """The entries since the last turn ended."""

    def is_within(entry: Entry) -> bool:
        return bool(entry.calls) if isinstance(entry, Reply) else not (isinstance(entry, Said) and entry.opens_window)

    return list(itertools.takewhile(is_within, reversed(entries)))[::-1]
