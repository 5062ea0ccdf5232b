"""The Chat Completions wire format."""

import json
from dataclasses import dataclass, field

from sagent.entries import Call, Entry, Reply, Result, Said, Usage
from sagent.llm.access import Endpoint
from sagent.llm.wire import (
    Json,
    Request,
    StreamError,
    count_in,
    object_in,
    objects_in,
    replayed_arguments,
    text_in,
    with_pictures,
)

PATH = "/chat/completions"
_REASONING_TEXT = ("reasoning_content", "reasoning")


def body(request: Request, endpoint: Endpoint) -> Json:
    tools = [{"type": "function", "function": vars(tool)} for tool in request.tools]
    return {
        "messages": [
            {"role": "system", "content": request.prompt},
            *(_message(e, endpoint) for e in with_pictures(request.entries)),
        ],
        "stream_options": {"include_usage": True},
    } | ({"tools": tools} if tools else {})


def _message(entry: Entry | list[str], endpoint: Endpoint) -> Json:
    if isinstance(entry, list):
        return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}} for url in entry]}
    if isinstance(entry, Said):
        return {"role": "user", "content": entry.text}
    if isinstance(entry, Result):
        return {"role": "tool", "tool_call_id": entry.call, "content": entry.text}
    # Plain reasoning may go back to any model at the same address. Signed reasoning binds to the model.
    same_address = entry.endpoint == endpoint.url
    same_model = same_address and entry.model == endpoint.model
    wanted = [*_REASONING_TEXT] if same_address else []
    if same_model:
        wanted.append("reasoning_details")
    message = {"role": "assistant", "content": entry.text or (None if entry.calls else "…")}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": replayed_arguments(call)}}
        | (call.opaque if same_model else endpoint.provider.on_foreign_calls)
        for call in entry.calls
    ]
    reasoning = {name: entry.opaque[name] for name in wanted if name in entry.opaque}
    return message | endpoint.provider.on_every_reply | reasoning | ({"tool_calls": calls} if calls else {})


@dataclass
class _PartialCall:
    index: object
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    opaque: Json = field(default_factory=dict)


class Assembler:
    def __init__(self) -> None:
        self.size = 0
        self._text: list[str] = []
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._calls: list[_PartialCall] = []
        self._usage = Usage()
        self._finish = ""

    def add(self, chunk: Json) -> str:
        if usage := object_in(chunk.get("usage")):
            cached = object_in(usage.get("prompt_tokens_details")).get("cached_tokens")
            cached = cached or usage.get("prompt_cache_hit_tokens")
            self._usage = Usage(*map(count_in, (usage.get("prompt_tokens"), cached, usage.get("completion_tokens"))))
        choice = next(iter(objects_in(chunk.get("choices"))), {})
        self._finish = text_in(choice.get("finish_reason")) or self._finish
        if self._finish == "error":
            raise StreamError(choice.get("error") or "the stream ended in an error")
        delta = object_in(choice.get("delta"))
        for name in _REASONING_TEXT:
            if isinstance(delta.get(name), str):
                self._reasoning.setdefault(name, []).append(delta[name])
                self.size += len(delta[name])
        for detail in objects_in(delta.get("reasoning_details")):
            self._add_detail(detail)
        for fragment in objects_in(delta.get("tool_calls")):
            self._add_call(fragment)
        text = text_in(delta.get("content")) or text_in(delta.get("refusal"))
        self._text.append(text)
        self.size += len(text)
        return text

    def reply(self) -> Reply | None:
        if not self._finish:
            return None
        opaque: Json = {name: "".join(parts) for name, parts in self._reasoning.items()}
        if self._details:
            opaque["reasoning_details"] = self._details
        # Gemini ends a turn of calls with "stop", so the calls decide and not the reason.
        calls = tuple(Call(call.id, call.name, "".join(call.arguments), call.opaque) for call in self._calls)
        return Reply("".join(self._text), calls, self._usage, self._finish == "length", opaque=opaque)

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams one block of reasoning in pieces, and its signature covers the whole."""
        last = self._details[-1] if self._details else {}
        part = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(text_in(detail.get("type")))
        self.size += 1 + len(text_in(detail.get(part or "data")))
        if part and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            joined = text_in(last.get(part)) + text_in(detail.get(part))
            last.update({name: value for name, value in detail.items() if value} | {part: joined})
        else:
            self._details.append(dict(detail))

    def _add_call(self, fragment: Json) -> None:
        function = object_in(fragment.get("function"))
        id, name, arguments = text_in(fragment.get("id")), text_in(function.get("name")), function.get("arguments")
        call = self._call_for(fragment.get("index"), id, name)
        call.id, call.name = call.id or id, call.name or name
        call.arguments.append(json.dumps(arguments) if isinstance(arguments, dict) else text_in(arguments))
        if extra := fragment.get("extra_content"):
            call.opaque["extra_content"] = extra
        self.size += 1 + len(call.arguments[-1])

    def _call_for(self, index: object, id: str, name: str) -> _PartialCall:
        """Indexes may be missing, start anywhere or repeat, and ids may be missing or repeat."""
        candidates = [call for call in reversed(self._calls) if index is None or call.index == index]
        if id:
            call = next((call for call in candidates if call.id == id or not (call.id or (call.name and name))), None)
        else:
            call = next(iter(candidates), None)
        if call is None or (name and call.name and (name != call.name or _is_whole(call))):
            self._calls.append(call := _PartialCall(index))
        return call


def _is_whole(call: _PartialCall) -> bool:
    last = next((part.rstrip() for part in reversed(call.arguments) if part.strip()), "")
    if not last.endswith("}"):
        return False
    whole = Call("", "", "".join(call.arguments))
    return replayed_arguments(whole) == whole.arguments
