"""The slow path: the light model judges a batch against a monitor's policy, in a window of its own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sagent.agent.errand import Errand
from sagent.agent.tools import Tool
from sagent.errors import SagentError
from sagent.records.messages import Message
from sagent.services import Services
from sagent.text import fit, one_line

PROMPT = Path(__file__).with_name("triage.md").read_text("utf-8")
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
    window, triage = services.settings.config.models.context_tokens * 3 // 4, _Triage(messages)
    each = min(window, 16_000) // 2 // len(messages)
    # As JSON, so that no text can pass for another message, or for the policy.
    said = ({"id": m.id, "from": m.outside and m.outside.author, "text": fit(m.text, each)} for m in messages)
    before = ["[picked before]", *earlier] if earlier else []
    asked = "\n".join(["[policy]", policy, *before, "[messages]", *(json.dumps(m, ensure_ascii=False) for m in said)])
    errand = Errand("triage", PROMPT, asked, window, triage.is_over)
    await errand.run(services.model("router", "triage"), [Tool(triage.verdict, acts=False)], services.access.mask)
    return [
        triage.judged.get(message.id, Judgement(False, "the model gave no verdict", is_real=False))
        for message in messages
    ]


class _Triage:
    def __init__(self, messages: Sequence[Message]) -> None:
        self._ids = [message.id for message in messages]
        self.judged: dict[str, Judgement] = {}
        self._judged_before = -1

    async def verdict(self, id: str, pick: bool, why: str, title: str = "") -> str:
        """Judge one message. why: a few words. title: for one that you pick, the fix, like a commit's subject."""
        if id not in self._ids:
            raise SagentError(f"{id[:40]} is not one of the messages.")
        self.judged[id] = Judgement(pick, one_line(why, 200) or "no reason given", title)
        return "Recorded."

    def is_over(self, _: int) -> bool:
        """Some models make one call at a time, so it goes on for as long as it gets further."""
        before, self._judged_before = self._judged_before, len(self.judged)
        return len(self.judged) in (before, len(self._ids))
