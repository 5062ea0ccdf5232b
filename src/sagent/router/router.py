"""The Router's turns: whatever waits enters as one batch, and gets one reply."""

import asyncio
import itertools
import logging
from pathlib import Path
from typing import Any

from sagent.agent.history import History
from sagent.agent.loop import Agent, LimitReached
from sagent.entries import Entry, Reply, Said
from sagent.errors import SagentError, StorageError, explained
from sagent.llm.failures import Outage
from sagent.recall import memory
from sagent.records.messages import Message, Origin
from sagent.records.tasks import State
from sagent.router import answering, notes
from sagent.router.reading import Reading, is_clear
from sagent.router.tools import RouterTools
from sagent.services import Services
from sagent.text import fitting, tokens_in
from sagent.worker.directing.control import Control

log = logging.getLogger(__name__)

PROMPT = Path(__file__).with_name("prompt.md").read_text("utf-8")
_MOST_STEPS = 30  # for one batch; some models make a single call in each
_MOST_RESUMES = 5
_REMINDER = "[Your plain text reaches only the terminal, so {} has had no answer. Use `reply`, or say nothing.]"
_PAUSE_AFTER_FAULT_SECONDS = 5


class Router:
    def __init__(self, services: Services, control: Control) -> None:
        self._services, self._store, self._control = services, services.store, control
        self._history = History(self._store.transcript("router"))
        self._tools = RouterTools(services, control)
        self._agent = Agent(
            self, services.model("router"), PROMPT, self._tools.all(), self._history, services.access.mask
        )
        self._awake = asyncio.Event()
        self._outage: Outage | None = None
        self._steps = 0
        self._reading = Reading(self._store)
        self._reminder = ""
        self._store.listeners.append(lambda event: self.wake() if event.change == "returned" else None)
        services.outages.on_retry.append(self.wake)
        services.budget.on_room = self.wake

    def receive(
        self, key: str, text: str, origin: Origin, attachments: tuple[str, ...] = (), guest: str | None = None
    ) -> Message:
        with self._store.transaction():
            message = Message(
                sender="member" if guest else "owner",
                text=self._services.access.mask_typed(text),
                thread=self._store.messages.thread_for(f"{guest or 'terminal'} {origin.repo or ''}"),
                origin=origin,
                attachments=attachments,
                guest=guest,
            )
            message = self._store.messages.add(key, message)
        self.wake()
        return message

    async def reply_to(self, id: str) -> Message:
        """Wait for the end of the turn that reads a message."""
        await self._store.until(id, lambda: self._store.messages.get(id).status == "answered" or self._outage)
        if (message := self._store.messages.get(id)).status == "answered" and message.reply:
            return self._store.messages.get(message.reply)
        assert self._outage
        raise SagentError(self._outage.cause, f"{self._outage.fix} Your message {id} is kept, and is read after that.")

    def wake(self) -> None:
        self._outage = None
        self._awake.set()

    def look_for_work(self) -> None:
        """Only a new message is reason to try a model that was down."""
        if not self._outage or not all(each.is_parked for each in self._store.messages.unanswered("pending", 100)):
            self.wake()

    async def run(self) -> None:
        with self._store.transaction():
            for message in self._store.messages.unanswered("read"):
                self._store.messages.mark(message.id, resumes=message.resumes + 1)
        try:
            while True:
                self._awake.clear()
                try:
                    self._services.is_talking = True
                    while self._has_work():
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

    def _has_work(self) -> bool:
        store = self._store
        if store.messages.unanswered("read", 1):
            return True
        if store.relaying.is_sorting():  # it is woken when all of that backlog is here
            return False
        first = next(iter(store.messages.unanswered("pending", 1)), None)
        if backlog := store.mark("catching up"):
            self._follow_backlog(backlog, first)
        return first is not None

    def _follow_backlog(self, backlog: dict[str, Any], first: Message | None) -> None:
        """It ends with the last message that waited at the first look, so that later ones cannot hold its tasks up."""
        store = self._store
        last = backlog["last"] or max((int(id[1:]) for *_, id in store.messages.pending_by_thread()), default=0)
        is_behind = first and int(first.id[1:]) <= last
        with store.transaction(durable=False):
            store.set_mark("catching up", backlog | {"last": last} if is_behind else None)
        self._control.look_at_queue()

    async def _turn(self) -> None:
        read, self._steps = self._store.messages.unanswered("read"), 0
        if not read and is_clear(first := self._store.messages.unanswered("pending", 1)[0]):
            self._clear(first)
            return
        try:
            if any(message.resumes > _MOST_RESUMES for message in read):
                raise LimitReached(f"This message was given up on after {_MOST_RESUMES} restarts.", "Send it again.")
            is_due = not read or self._history.awaits_reply  # else a crash came between the reply and its delivery
            if is_due and await self._last_words() and (unserved := self._tools.unserved()):
                self._reminder = _REMINDER.format(", ".join(unserved))
                await self._last_words()
        except Outage, StorageError:
            raise
        except Exception as error:  # noqa: BLE001
            self._give_up(explained(error))
        else:
            *earlier, last = self._history.entries
            spoken = [entry.text.strip() for entry in (*_open_turn(earlier), last) if isinstance(entry, Reply)]
            self._answer("\n\n".join(filter(None, spoken)))

    async def _last_words(self) -> str:
        """In the transcript every turn ends with a reply, so one that `end_turn` has spared is empty."""
        if reply := await self._agent.run():
            return reply.text.strip()
        self._history.record(lambda: [Reply("")])
        return ""

    def _answer(self, text: str, failed: bool = False) -> Message:
        self._tools.acted_for.clear()
        return answering.answer(self._store, self._services.access.mask(text), failed)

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
        answering.tell_of_outage(self._store, outage)

    async def before_step(self) -> None:
        if self._steps:
            await asyncio.sleep(0)  # the commit of many calls has been long enough
        if self._steps >= _MOST_STEPS:
            raise LimitReached(
                f"The Router made {_MOST_STEPS} rounds of calls without replying.", "See `sagent tasks`."
            )

    def take_news(self) -> str:
        if news := self._reading.take(self.window_tokens(), self._history.entries):
            self._steps = 0
        reminder, self._reminder = self._reminder, ""
        return "\n\n".join(filter(None, [reminder, news]))

    def is_interrupted(self) -> bool:
        return False

    def on_text(self, text: str | None) -> None:
        self._services.broadcast({"kind": "text", "text": text})

    def on_reply(self, reply: Reply) -> None:
        self._steps += 1
        self._tools.to_be_read = len(reply.calls)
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
        unseen = "".join(entry.text for entry in self._history.unseen)
        earlier = (message for message in self._store.messages.unanswered("read") if f"[{message.id}, " not in unseen)
        asked = [notes.describe_message(self._store, message, self.window_tokens()) for message in earlier]
        return [
            described,
            notes.describe_feed(self._store, window // 30),
            *fitting(asked[::-1], window // 2 - tokens_in(unseen))[::-1],
        ]

    def facts(self, window: int) -> dict[str, str]:
        tokens = min(self._services.settings.config.budget.memory_tokens, window // 8)
        return {
            "[repositories]": notes.describe_repos(self._store, window // 40),
            "[schedules and monitors]": notes.describe_watchers(self._store, window // 40),
            "[remembered]": memory.remembered(self._store, tokens),
        }


def _open_turn(entries: list[Entry]) -> list[Entry]:
    """The entries since the last turn ended."""

    def is_within(entry: Entry) -> bool:
        return bool(entry.calls) if isinstance(entry, Reply) else not (isinstance(entry, Said) and entry.opens_window)

    return list(itertools.takewhile(is_within, reversed(entries)))[::-1]
