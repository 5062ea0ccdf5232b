"""An answer as the chunks of either wire format."""

import json
import re
from collections.abc import Iterator, Set

from sagent.scripted.script import Answer, Json

REASONING, SIGNATURE, ENCRYPTED = "Let me think.", "signature-1", "encrypted-1"
DETAILS = [{"type": "reasoning.text", "index": 0, "text": REASONING, "signature": SIGNATURE}]


def chat_chunks(answer: Answer, quirks: Set[str], number: int, tokens: int, cached: int = 0) -> Iterator[Json]:
    for delta in _chat_deltas(answer, quirks, number):
        yield {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    finish = "length" if answer.cut_short else "tool_calls" if answer.calls and "no_index" not in quirks else "stop"
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    if "no_usage" not in quirks:
        usage = {"prompt_tokens": tokens, "completion_tokens": _length(answer)}
        yield {"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}}}


def _chat_deltas(answer: Answer, quirks: Set[str], number: int) -> Iterator[Json]:
    yield {"role": "assistant"}
    if "reasoning_content" in quirks:
        yield from ({"reasoning_content": half} for half in _halves(REASONING))
    if "reasoning_details" in quirks:
        pieces = [*({"text": half} for half in _halves(REASONING)), {"signature": SIGNATURE}]
        yield from ({"reasoning_details": [{"type": "reasoning.text", "index": 0} | piece]} for piece in pieces)
    yield from ({"content": word} for word in _words(answer.text))
    for position, (name, arguments) in enumerate(answer.calls):
        index = 0 if "same_index" in quirks else position + ("index_from_one" in quirks)
        place = {} if "no_index" in quirks else {"index": index}
        id = {} if "no_ids" in quirks else {"id": "call" if "same_id" in quirks else f"call_{number}_{position}"}
        yield {"tool_calls": [place | id | {"type": "function", "function": {"name": name, "arguments": ""}}]}
        yield from (
            {"tool_calls": [place | {"function": {"arguments": half}}]} for half in _halves(_written(arguments))
        )
        if "thought_signature" in quirks and position == 0:
            yield {"tool_calls": [place | {"extra_content": {"google": {"thought_signature": SIGNATURE}}}]}


def responses_chunks(answer: Answer, quirks: Set[str], number: int, tokens: int, cached: int = 0) -> Iterator[Json]:
    reasoning: Json = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
    yield {"type": "response.output_item.added", "item": reasoning}
    items = [reasoning | {"encrypted_content": ENCRYPTED}]
    if answer.text:
        content = [{"type": "output_text", "text": answer.text}]
        items.append(
            {"type": "message", "id": f"msg_{number}", "role": "assistant", "phase": "final_answer", "content": content}
        )
    for position, (name, arguments) in enumerate(answer.calls):
        ids = {"id": f"fc_{number}_{position}", "call_id": f"call_{number}_{position}"}
        items.append({"type": "function_call", "name": name, "arguments": _written(arguments)} | ids)
    yield from ({"type": "response.output_text.delta", "delta": word} for word in _words(answer.text))
    yield from ({"type": "response.output_item.done", "item": item} for item in items)
    counts = {
        "input_tokens": tokens,
        "input_tokens_details": {"cached_tokens": cached},
        "output_tokens": _length(answer),
    }
    usage = {} if "no_usage" in quirks else {"usage": counts}
    yield {
        "type": "response.incomplete" if answer.cut_short else "response.completed",
        "response": {"output": items} | usage,
    }


def _written(arguments: Json | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def _halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def _length(answer: Answer) -> int:
    return (len(answer.text) + sum(len(_written(arguments)) for _, arguments in answer.calls)) // 4 + 1
