"""The slow path: the light model judges a batch against a monitor's policy, in a window of its own."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from sagent.agent.history import History
from sagent.agent.loop import Agent, LimitReached
from sagent.agent.tools import Tool
from sagent.entries import Entry, Reply
from sagent.errors import SagentError
from sagent.records import Message
from sagent.text import fit, one_line
from sagent.worker.services import Services

PROMPT = Path(__file__).with_name("triage.md").read_text()
BATCH = 20


@dataclass(frozen=True)
class Judgement:
    picked: bool
    why: str
    title: str = ""
    is_real: bool = True


async def judge(
    services: Services, policy: str, messages: Sequence[Message], earlier: Sequence[str]
) -> list[Judgement]:
    """`earlier` is what has been picked before."""
    triage, model = _Triage(services, policy, messages, earlier), services.model("router", billed_as="triage")
    agent = Agent(triage, model, PROMPT, [Tool(triage.verdict, acts=False)], History(_Unsaved()), services.access.mask)
    try:
        with suppress(LimitReached):
            await agent.run()
    finally:
        await model.close()
    return [
        triage.judged.get(message.id, Judgement(False, "the model gave no verdict", is_real=False))
        for message in messages
    ]


class _Triage:
    def __init__(self, services: Services, policy: str, messages: Sequence[Message], earlier: Sequence[str]) -> None:
        self._window = services.settings.config.models.context_tokens * 3 // 4
        self._ids = [message.id for message in messages]
        self.judged: dict[str, Judgement] = {}
        self._judged_before = -1
        each = min(self._window, 16_000) // 2 // len(messages)
        # As JSON, so that no text can pass for another message, or for the policy.
        lines = [
            json.dumps(
                {"id": m.id, "from": m.outside and m.outside.author, "text": fit(m.text, each)}, ensure_ascii=False
            )
            for m in messages
        ]
        before = ["[picked before]", *earlier] if earlier else []
        self._asked = "\n".join(["[policy]", policy, *before, "[messages]", *lines])
        self._news = [self._asked]

    async def verdict(self, id: str, pick: bool, why: str, title: str = "") -> str:
        """Judge one message. why: a few words. title: for one that you pick, the fix, like a commit's subject."""
        if id not in self._ids:
            raise SagentError(f"{id[:40]} is not one of the messages.")
        self.judged[id] = Judgement(pick, one_line(why, 200) or "no reason given", title)
        return "Recorded."

    async def before_step(self) -> None:
        """Some models make one call at a time, so it goes on for as long as it gets further."""
        if len(self.judged) in (self._judged_before, len(self._ids)):
            raise LimitReached("It has judged all that it will.")
        self._judged_before = len(self.judged)

    def take_news(self) -> str:
        return self._news.pop() if self._news else ""

    def is_interrupted(self) -> bool:
        return False

    def on_text(self, text: str | None) -> None:
        pass

    def on_reply(self, reply: Reply) -> None:
        pass

    def window_tokens(self) -> int:
        return self._window

    def preface(self, window: int) -> list[str]:
        return [self._asked]

    def facts(self, window: int) -> dict[str, str]:
        return {}


class _Unsaved:
    """Only the verdicts are kept. After a crash the batch is judged again."""

    name = "triage"

    def transaction(self) -> AbstractContextManager[None]:
        return nullcontext()

    def length(self) -> int:
        return 0

    def append(self, entry: Entry) -> None:
        pass

    def window(self) -> list[Entry]:
        return []
