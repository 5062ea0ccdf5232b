"""The Responses wire format, used without state on the server."""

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

PATH = "/responses"


def body(request: Request, endpoint: Endpoint) -> Json:
    return {
        "instructions": request.prompt,
        # Strict schemas, the default here, cannot have optional arguments.
        "tools": [{"type": "function", "strict": False, **vars(tool)} for tool in request.tools],
        "input": [item for entry in with_pictures(request.entries) for item in _items(entry, endpoint)],
        "include": ["reasoning.encrypted_content"],
        "store": False,
    }


def _items(entry: Entry | list[str], endpoint: Endpoint) -> list[Json]:
    if isinstance(entry, list):
        return [
            {"role": "user", "content": [{"type": "input_image", "image_url": url, "detail": "auto"} for url in entry]}
        ]
    if isinstance(entry, Said):
        return [{"role": "user", "content": entry.text}]
    if isinstance(entry, Result):
        return [{"type": "function_call_output", "call_id": entry.call, "output": entry.text}]
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": replayed_arguments(call)}
        for call in entry.calls
    ]
    if "output" in entry.opaque and (entry.endpoint, entry.model) == (endpoint.url, endpoint.model):
        mended = iter(calls)
        return [item | next(mended) if _is_call(item) else item for item in entry.opaque["output"]]
    return ([{"role": "assistant", "content": entry.text}] if entry.text else []) + calls


def _is_call(item: Json) -> bool:
    return item.get("type") == "function_call"


class Assembler:
    def __init__(self) -> None:
        self.size = 0
        self._output: list[Json] = []
        self._response: Json | None = None

    def add(self, chunk: Json) -> str:
        kind, response = chunk.get("type"), object_in(chunk.get("response"))
        self.size += len(text_in(chunk.get("delta")))
        if kind == "response.output_text.delta":
            return text_in(chunk.get("delta"))
        if kind == "response.output_item.done":  # only here is encrypted reasoning whole
            self._output.append(object_in(chunk.get("item")))
            self.size += 1
        elif kind in ("response.completed", "response.incomplete"):
            self._response = response | {"cut_short": kind == "response.incomplete"}
        elif kind in ("response.failed", "error"):
            raise StreamError(response.get("error") or chunk)
        return ""

    def reply(self) -> Reply | None:
        if self._response is None:
            return None
        output = self._output or objects_in(self._response.get("output"))
        while output and output[-1].get("type") == "reasoning":  # refused on replay unless something follows it
            output = output[:-1]
        parts = [part for item in output if item.get("type") == "message" for part in objects_in(item.get("content"))]
        calls = [
            Call(text_in(call.get("call_id")), text_in(call.get("name")), text_in(call.get("arguments")))
            for call in filter(_is_call, output)
        ]
        usage = object_in(self._response.get("usage"))
        cached = object_in(usage.get("input_tokens_details")).get("cached_tokens")
        return Reply(
            "".join(text_in(part.get("text")) or text_in(part.get("refusal")) for part in parts),
            tuple(calls),
            Usage(*map(count_in, (usage.get("input_tokens"), cached, usage.get("output_tokens")))),
            self._response["cut_short"],
            opaque={"output": output},
        )
