"""What a script is given, and what it answers with."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Turn:
    """One message of a request, in either wire format."""

    role: str  # system, user, assistant or tool
    text: str
    calls: tuple[str, ...] = ()  # the ids that an assistant's message opens, or the one that a result answers
    raw: Sequence[Json] = ()


@dataclass(frozen=True)
class Request:
    api: str
    body: Json
    headers: dict[str, str]
    turns: list[Turn]
    at: float

    @property
    def tools(self) -> list[str]:
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def step(self) -> int:
        """How many replies the window holds already."""
        return sum(turn.role == "assistant" for turn in self.turns)

    @property
    def news(self) -> str:
        """All that has come since the last reply."""
        last = max((n for n, turn in enumerate(self.turns) if turn.role in ("assistant", "system")), default=-1)
        return "\n".join(turn.text for turn in self.turns[last + 1 :])

    @property
    def text(self) -> str:
        return "\n".join(turn.text for turn in self.turns)

    @property
    def tokens(self) -> int:
        return len(json.dumps(self.body)) // 4


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: Sequence[tuple[str, Json | str]] = ()  # arguments that are text go out as they are
    cut_short: bool = False
    prompt_tokens: int | None = None
    quirks: frozenset[str] = field(default_factory=frozenset)

    def __add__(self, other: Answer) -> Answer:
        return Answer(self.text + other.text, (*self.calls, *other.calls), quirks=self.quirks | other.quirks)


@dataclass(frozen=True)
class Failure:
    status: int
    body: object
    headers: dict[str, str] = field(default_factory=dict)


Script = Callable[[Request], Answer | Failure]

QUIRKS = {
    "no_index": "tool calls have no index, and their turn ends with `stop` (Gemini)",
    "index_from_one": "the first call has index 1",
    "same_index": "every call has index 0",
    "no_ids": "calls have no ids",
    "same_id": "every call has the same id",
    "reasoning_content": "reasoning that must come back on every assistant message (DeepSeek)",
    "reasoning_details": "signed reasoning in pieces, which must come back whole (OpenRouter)",
    "thought_signature": "a signature in a delta of its own, which must come back on its call (Gemini)",
    "no_cache": "nothing is ever cached (Anthropic's compatible endpoint)",
    "no_usage": "no token counts",
    "ends_early": "the stream ends cleanly, half-way",
    "error_in_stream": "an error object after the stream has begun (OpenRouter)",
    "stalls": "half a reply, then only keep-alive comments (DeepSeek)",
    "silent": "headers, then nothing",
}


def call(name: str, /, **arguments: object) -> Answer:
    return Answer(calls=[(name, arguments)])


def error(status: int, message: str, code: str | None = None) -> Failure:
    return Failure(status, {"error": {"message": message, "code": code}})
