"""A short judgement in a window of its own, of which only the outcome is kept."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from sagent.agent.history import History
from sagent.agent.loop import Agent, LimitReached
from sagent.agent.tools import Tool
from sagent.entries import Entry, Reply
from sagent.llm.model import Model


class Errand:
    """It is its own journal, which saves nothing: after a crash the errand is run again."""

    def __init__(self, name: str, prompt: str, asked: str, window: int, is_over: Callable[[int], bool]) -> None:
        """`is_over` is told how many steps have been taken."""
        self.name, self._prompt, self._asked, self._window, self._is_over = name, prompt, asked, window, is_over
        self._steps = 0

    async def run(self, model: Model, tools: Sequence[Tool], mask: Callable[[str], str]) -> None:
        try:
            with suppress(LimitReached):
                await Agent(self, model, self._prompt, tools, History(self), mask).run()
        finally:
            await model.close()

    async def before_step(self) -> None:
        if self._is_over(self._steps):
            raise LimitReached("The errand is over.")

    def take_news(self) -> str:
        return "" if self._steps else self._asked

    def is_interrupted(self) -> bool:
        return False

    def on_text(self, text: str | None) -> None:
        pass

    def on_reply(self, reply: Reply) -> None:
        self._steps += 1

    def window_tokens(self) -> int:
        return self._window

    def preface(self, window: int) -> list[str]:
        return [self._asked]

    def facts(self, window: int) -> dict[str, str]:
        return {}

    def transaction(self) -> AbstractContextManager[None]:
        return nullcontext()

    def length(self) -> int:
        return 0

    def append(self, entry: Entry) -> None:
        pass

    def window(self) -> list[Entry]:
        return []
