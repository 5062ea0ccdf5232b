"""Reading a request in either wire format, and refusing what the strictest provider would."""

import json
from collections.abc import Set

from sagent.scripted.script import Json, Request, Turn
from sagent.scripted.streams import DETAILS, ENCRYPTED, REASONING, SIGNATURE


class Invalid(Exception):
    pass


def chat_turns(body: Json) -> list[Turn]:
    turns = []
    for message in body["messages"]:
        calls = message.get("tool_calls", ())
        ids = [message["tool_call_id"]] if message["role"] == "tool" else [call["id"] for call in calls]
        _require(message.get("content") or calls or message["role"] == "tool", "a message is empty")
        for call in calls:
            _require_object(call["function"]["arguments"])
        turns.append(Turn(message["role"], _text_of(message.get("content") or ""), tuple(ids), [message]))
    return turns


def responses_turns(body: Json) -> list[Turn]:
    _require(body.get("store") is False, "this server keeps no state")
    turns = [Turn("system", body.get("instructions", ""))]
    for item in body["input"]:
        if item.get("role") == "user":
            turns.append(Turn("user", _text_of(item["content"])))
        elif item.get("type") == "function_call_output":
            turns.append(Turn("tool", item["output"], (item["call_id"],)))
        else:  # the items of one reply are one turn
            so_far = turns.pop() if turns[-1].role == "assistant" else Turn("assistant", "")
            text = _text_of(item.get("content") or "")
            ids = (item["call_id"],) if item.get("type") == "function_call" else ()
            if ids:
                _require_object(item["arguments"])
            turns.append(Turn("assistant", so_far.text + text, so_far.calls + ids, [*so_far.raw, item]))
    return turns


def check(request: Request, quirks: Set[str]) -> None:
    open_calls: list[str] = []
    seen: set[str] = set()
    for turn in request.turns:
        if turn.role == "tool":
            _require(turn.calls[0] in open_calls, "a tool result has no call")
            open_calls.remove(turn.calls[0])
            continue
        _require(not open_calls, "a tool call has no result")
        _require(
            all(turn.calls) and len(seen | {*turn.calls}) == len(seen) + len(turn.calls), "call ids must be unique"
        )
        open_calls += turn.calls
        seen.update(turn.calls)
        if turn.role == "assistant":
            _check_reasoning(request.api, turn, quirks)
    _require(not open_calls, "a tool call has no result")
    _require(request.turns[-1].role != "assistant", "the last message is the assistant's")


def _check_reasoning(api: str, turn: Turn, quirks: Set[str]) -> None:
    first = turn.raw[0]
    if api == "responses":
        if any("id" in item for item in turn.raw):
            _require(first.get("encrypted_content") == ENCRYPTED, "an item came back without its reasoning")
            _require(
                all(item.get("phase") for item in turn.raw if item["type"] == "message"), "a message lost its phase"
            )
        return
    if "reasoning_content" in quirks:
        _require(first.get("reasoning_content") in (REASONING, ""), "reasoning_content must be passed back")
    if "reasoning_details" in quirks:
        _require(first.get("reasoning_details") == DETAILS, "reasoning_details were altered")
    if "thought_signature" in quirks and turn.calls:
        signature = first["tool_calls"][0].get("extra_content", {}).get("google", {}).get("thought_signature")
        _require(signature in (SIGNATURE, "skip_thought_signature_validator"), "a call lacks its thought_signature")


def _text_of(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "[a picture]") for part in content)


def _require_object(arguments: str) -> None:
    try:
        _require(isinstance(json.loads(arguments), dict), "arguments must be an object")
    except ValueError:
        raise Invalid("arguments are not JSON") from None


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Invalid(otherwise)
