"""Read the news, ask the model, run its calls, and again."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from sagent.agent.history import History
from sagent.agent.tools import Change, Malformed, Outcome, Tool
from sagent.entries import Call, Entry, Reply, Result, Said
from sagent.errors import SagentError, StorageError
from sagent.llm.failures import Overflow
from sagent.llm.model import Model
from sagent.llm.wire import Request

log = logging.getLogger(__name__)

_MOST_MALFORMED_REPLIES = 5
_CUT_SHORT = "Your reply hit the output limit in the middle of this call, so it was not run."


class LimitReached(SagentError):
    pass


class Role(Protocol):
    """What makes one agent differ from another, besides its prompt and tools."""

    async def before_step(self) -> None:
        """Wait until the agent may go on, or raise to end its run."""

    def take_news(self) -> str:
        """What has arrived since the last step. Called in the transaction that records it."""

    def is_interrupted(self) -> bool:
        """Whether something has arrived that should be read before any more calls run."""

    def on_text(self, text: str | None) -> None: ...

    def on_reply(self, reply: Reply) -> None:
        """Called in the transaction that records the reply."""

    def window_tokens(self) -> int: ...

    def preface(self) -> str:
        """What a new window must start with."""


@dataclass
class Agent:
    role: Role
    model: Model
    prompt: str
    tools: Sequence[Tool]
    history: History
    mask: Callable[[str], str]
    _unsaved: list[Reply | tuple[Call, Outcome]] = field(default_factory=list)
    _malformed_replies: int = 0
    _ended: bool = False

    async def run(self) -> Reply | None:
        """Go on until the model only speaks, and return that reply; or until a tool ends the run."""
        self._unsaved, self._ended, self._malformed_replies = [], False, 0
        self.history.repair()
        while not self._ended:
            await self.role.before_step()
            self.history.record(self._news)
            reply = await self._ask()
            await self._act(reply)
            if not reply.calls:
                return reply
        return None

    def _news(self) -> Iterator[Entry]:
        if news := self.role.take_news():
            yield Said(self.mask(news))
        elif not self.history.awaits_reply:
            yield Said("Go on.")

    async def _ask(self) -> Reply:
        window = self.role.window_tokens()
        if self.history.tokens() > window and len(self.history.entries) > 1:
            self.history.compact(self.mask(self.role.preface()), window // 4)
        try:
            return await self._complete()
        except Overflow:
            self.history.compact(self.mask(self.role.preface()), min(window, self.history.tokens()) // 8)
            return await self._complete()

    async def _complete(self) -> Reply:
        specs = [tool.spec for tool in self.tools]
        request = Request(self.history.journal.name, self.prompt, specs, self.history.entries)
        return await self.model.complete(request, self.role.on_text)

    async def _act(self, reply: Reply) -> None:
        self._unsaved.append(reply)
        malformed: list[Malformed] = []
        for call in reply.calls:
            try:
                outcome = await self._run(call, cut=reply.cut_short and call is reply.calls[-1])
            except StorageError:
                raise
            except SagentError as error:
                malformed += [error] if isinstance(error, Malformed) else []
                outcome = f"Error: {error}"
            except Exception as error:
                log.exception("the tool %s failed", call.name)
                outcome = f"Error: {call.name} failed ({error!r})."
            self._unsaved.append((call, outcome))
            if isinstance(outcome, Change) and outcome.ends_run:
                self._save()
        self._save()
        self._malformed_replies = self._malformed_replies + 1 if 0 < len(malformed) == len(reply.calls) else 0
        if self._malformed_replies == _MOST_MALFORMED_REPLIES:
            cause = (
                f"The model made malformed tool calls {_MOST_MALFORMED_REPLIES} times running: {malformed[-1].cause}"
            )
            raise LimitReached(cause, "`sagent doctor` tests whether it can call tools.")

    async def _run(self, call: Call, cut: bool) -> Outcome:
        if self._ended:
            return "Not run: an earlier call ended your turn."
        if self.role.is_interrupted():
            return "Not run: a new message arrived first. Read it, then make the call again if it still applies."
        if cut:
            raise Malformed(_CUT_SHORT, "Work in smaller parts.")
        tool = next((tool for tool in self.tools if tool.spec.name == call.name), None)
        if tool is None:
            names = ", ".join(tool.spec.name for tool in self.tools)
            raise Malformed(f"There is no tool {call.name}.", f"The tools are {names}.")
        if tool.acts:
            self._save()
        return await tool.bind(call)

    def _save(self) -> None:
        """Calls that only change state are saved with their changes and results: all of it happened, or none."""
        unsaved, self._unsaved = self._unsaved, []
        self.history.record(lambda: (self._entry(item, offset) for offset, item in enumerate(unsaved)))

    def _entry(self, item: Reply | tuple[Call, Outcome], offset: int) -> Entry:
        if isinstance(item, Reply):
            self.role.on_reply(item)
            return item
        call, outcome = item
        if isinstance(outcome, Change):
            journal = self.history.journal
            try:
                with journal.transaction():
                    text = outcome.apply(f"{journal.name}:{journal.length() + offset + 1}")
            except StorageError:
                raise
            except SagentError as error:
                return Result(call.id, f"Error: {error}")
            self._ended |= outcome.ends_run
            outcome = text
        return Result(call.id, self.mask(outcome))
