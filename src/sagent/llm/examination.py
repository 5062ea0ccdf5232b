"""Real calls that show whether a model can do sagent's work."""

import json

from sagent.entries import Reply, Said
from sagent.errors import SagentError
from sagent.llm.failures import Overflow, Rejected
from sagent.llm.model import Model
from sagent.llm.providers import Provider
from sagent.llm.wire import Request, ToolSpec, replayed_arguments

_ECHO = ToolSpec(
    "echo", "Repeat a word.", {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
)
_WORDS = 9000  # each is a token at least, so this is over the 4K and 8K windows that local servers default to
_TOOLS_FIX = (
    "Choose a model that can, with `sagent setup`. A local server may also need a flag: "
    "--jinja for llama.cpp; --enable-auto-tool-choice and --tool-call-parser for vLLM."
)


class Examination:
    def __init__(self, model: Model, provider: Provider) -> None:
        self._model, self._provider = model, provider

    async def answers(self) -> str:
        reply = await self._ask("Reply with the word ok.")
        return f"{reply.model} at {reply.endpoint} answers"

    async def calls_tools(self) -> str:
        try:
            reply = await self._ask('Call the tool echo with the word "ready".', _ECHO)
        except Rejected as error:
            raise SagentError(f"This model cannot call tools: {error.cause}", _TOOLS_FIX) from None
        if not any(call.name == _ECHO.name and "word" in json.loads(replayed_arguments(call)) for call in reply.calls):
            raise SagentError("This model cannot call tools: asked for a call, it made none.", _TOOLS_FIX)
        return "makes tool calls"

    async def reads_long_prompts(self) -> str:
        fix = self._provider.window_fix
        try:
            reply = await self._ask(_long_question())
        except Overflow:
            raise SagentError(f"Its window is under {_WORDS:,} tokens, too small for real work.", fix) from None
        if not reply.usage.input:
            return "the server reports no token counts, so a cut prompt would go unnoticed"
        if reply.usage.input < _WORDS * 0.95:
            cause = f"The server silently cuts the prompt: of {_WORDS:,} tokens it read {reply.usage.input:,}."
            raise SagentError(cause, fix)
        return f"read all of a prompt of {reply.usage.input:,} tokens"

    async def caches(self) -> str:
        """After `reads_long_prompts`, whose prompt it sends again."""
        if cached := (await self._ask(_long_question())).usage.cached:
            return f"took {cached:,} tokens of that prompt from its cache the second time"
        raise NotCaching(
            "It is not caching, or does not say so: the same prompt was read afresh.", self._provider.cache_fix
        )

    async def _ask(self, question: str, *tools: ToolSpec) -> Reply:
        return await self._model.complete(Request("doctor", "Do exactly as asked.", tools, [Said(question)]), tries=2)


class NotCaching(SagentError):
    """Dear, but not broken."""


def _long_question() -> str:
    filler = " ".join(("red", "sky", "old", "sea", "big", "cat")[n * n % 11 % 6] for n in range(_WORDS))
    return f"{filler}\n\nIgnore those words, and reply with the word ok."
