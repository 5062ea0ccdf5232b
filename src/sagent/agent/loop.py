"""Read the news, ask the model, run its calls, and again."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from sagent.agent import compaction
from sagent.agent.history import History
from sagent.agent.tools import Change, Malformed, Outcome, Tool
from sagent.entries import Call, Entry, Pictured, Reply, Result, Said, as_text
from sagent.errors import SagentError, StorageError
from sagent.llm.failures import Overflow
from sagent.llm.model import Model
from sagent.llm.wire import Request
from sagent.text import tokens_in

log = logging.getLogger(__name__)

_FULL = 0.9  # the newest entries are only estimated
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
        """Whether something has arrived that should be read before any more is done."""

    def on_text(self, text: str | None) -> None: ...

    def on_reply(self, reply: Reply) -> None:
        """Called in the transaction that records the reply."""

    def window_tokens(self) -> int: ...

    def preface(self, window: int) -> Sequence[str]:
        """What a new window of this many tokens must start with."""

    def facts(self, window: int) -> Mapping[str, str]:
        """By their headings: what every window must hold. One that has changed is told again, with the next news."""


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

    def reopen(self, window: int, summary: str | None = None, retelling: bool = True) -> None:
        """Open a new window, by code alone. With no new summary, the earlier one stands."""
        facts = [self.mask(f"{heading}\n{fact}") for heading, fact in self.role.facts(window).items() if fact]
        summary = self.history.summary if summary is None else summary
        unseen = "".join(entry.text for entry in self.history.unseen)  # it is carried over
        preface = "\n\n".join(part for part in map(self.mask, self.role.preface(window)) if part not in unseen)
        taken = self._prompt_tokens + tokens_in("".join([preface, *facts, summary, unseen]))
        room = max(window // 20, min(window // 6, window * 4 // 5 - taken)) if retelling else 0
        compaction.reopen(self.history, preface, facts, summary, room, self.mask)

    def _news(self) -> Iterator[Entry]:
        if news := self.role.take_news():
            facts = self.role.facts(self.role.window_tokens())
            untold = self.history.untold({heading: self.mask(fact) for heading, fact in facts.items()})
            yield Said("\n\n".join([*untold, self.mask(news)]), facts=tuple(untold))
        elif not self.history.awaits_reply:
            yield Said("Go on.")

    async def _ask(self) -> Reply:
        window, tokens = self.role.window_tokens(), self.history.tokens(self._prompt_tokens)
        # Where a new window would be hardly smaller (the brief alone fills it, say), each step would open another.
        if tokens > window * _FULL and self._tokens_to_shed() > window // 8:
            await self._compact(window)
        try:
            return await self._complete()
        except Overflow:
            await self._compact(min(window, self.history.tokens(self._prompt_tokens)) // 2)
            return await self._complete()

    async def _compact(self, window: int) -> None:
        is_worth_it = self._tokens_to_shed() > window // 6  # else all of it is retold anyway
        self.reopen(window, await compaction.summarise(self.history, self.model, window) if is_worth_it else None)

    def _tokens_to_shed(self) -> int:
        steps = self.history.seen[1:]
        return sum(max(tokens_in(as_text(step)), step.usage.output if isinstance(step, Reply) else 0) for step in steps)

    @cached_property
    def _prompt_tokens(self) -> int:
        return tokens_in(self.prompt + str([tool.spec for tool in self.tools]))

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
                if isinstance(error, Malformed):
                    malformed.append(error)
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
        tool = next((tool for tool in self.tools if tool.spec.name == call.name), None)
        if self.role.is_interrupted() and not (tool and tool.looks):  # a look does no harm, and saves a step
            return "Not run: a new message arrived first. Read it, then make the call again if it still applies."
        if cut:
            raise Malformed(_CUT_SHORT, "Work in smaller parts.")
        if tool is None:
            names = ", ".join(tool.spec.name for tool in self.tools)
            raise Malformed(f"There is no tool {call.name}.", f"The tools are {names}.")
        if tool.looks and self._unsaved_tokens() > self.role.window_tokens() // 4:
            return "Not run: there is no room for more in one step."
        if tool.acts:
            self._save()
        return await tool.bind(call)

    def _unsaved_tokens(self) -> int:
        outcomes = (item[1] for item in self._unsaved if isinstance(item, tuple))
        return sum(tokens_in(outcome) for outcome in outcomes if isinstance(outcome, str))

    def _save(self) -> None:
        """Calls that only change state are saved with their changes and results: all of it happened, or none."""
        unsaved, self._unsaved = self._unsaved, []
        self.history.record(lambda: (self._entry(item, offset) for offset, item in enumerate(unsaved)))

    def _entry(self, item: Reply | tuple[Call, Outcome], offset: int) -> Entry:
        if isinstance(item, Reply):
            self.role.on_reply(item)
            return item
        call, outcome = item
        if isinstance(outcome, Pictured):
            return Result(call.id, self.mask(outcome.text), outcome.pictures)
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
