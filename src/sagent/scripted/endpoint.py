"""The server itself."""

import itertools
import json
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from sagent.scripted import streams, strictness
from sagent.scripted.script import QUIRKS, Answer, Failure, Request, Script, error


class ScriptedEndpoint(ThreadingHTTPServer):
    request_queue_size = 512
    block_on_close = False

    def __init__(self, script: Script, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.script = script
        self.quirks: set[str] = set()
        self.window = 1_000_000
        self.key: str | None = None
        self.word_seconds = 0.0
        self.requests: list[Request] = []
        self.violations: list[str] = []
        self.closed = threading.Event()
        self._cache: dict[int, int] = {}
        self.numbers = itertools.count(1)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self.shutdown()
        self.server_close()

    def cached(self, request: Request) -> int:
        """The tokens of the longest earlier request that this one extends."""
        prefix, found = hash(tuple(request.tools)), 0
        for turn in request.turns:
            prefix = hash((prefix, turn.role, turn.text, turn.calls))
            found = self._cache.get(prefix, found)
        self._cache[prefix] = request.tokens
        return found

    def answer(self, request: Request) -> Answer | Failure:
        self.requests.append(request)
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.key and given != self.key:
            return error(401, f"Incorrect API key provided: {given}", "invalid_api_key")
        if request.tokens > self.window:
            return error(400, f"The maximum context length is {self.window} tokens.", "context_length_exceeded")
        strictness.check(request, self.quirks)
        return self.script(request)


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedEndpoint
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self._whole(Failure(200, {"data": [{"id": "scripted"}]}))

    def do_POST(self) -> None:
        length = int(self.headers["content-length"])
        if len(raw := self.rfile.read(length)) < length:
            raise ConnectionError
        api, body = "responses" if self.path.endswith("/responses") else "chat", json.loads(raw)
        try:
            turns = strictness.responses_turns(body) if api == "responses" else strictness.chat_turns(body)
            request = Request(
                api, body, {name.lower(): value for name, value in self.headers.items()}, turns, time.monotonic()
            )
            answer = self.server.answer(request)
        except strictness.Invalid as reason:
            self.server.violations.append(str(reason))
            return self._whole(error(400, str(reason), "invalid_request_error"))
        if isinstance(answer, Failure):
            return self._whole(answer)
        return self._stream(request, answer)

    def _whole(self, answer: Failure) -> None:
        content = json.dumps(answer.body).encode()
        self._begin(
            answer.status, {"content-type": "application/json", "content-length": str(len(content))} | answer.headers
        )
        self.wfile.write(content)

    def _stream(self, request: Request, answer: Answer) -> None:
        quirks = self.server.quirks | answer.quirks
        assert quirks <= QUIRKS.keys(), quirks
        chunks_of = streams.responses_chunks if request.api == "responses" else streams.chat_chunks
        tokens, cached = answer.prompt_tokens or request.tokens, self.server.cached(request)
        if "no_cache" in quirks:
            cached = 0
        chunks = list(chunks_of(answer, quirks, next(self.server.numbers), tokens, min(cached, tokens)))
        events = [f"data: {json.dumps(chunk)}" for chunk in chunks] + ["data: [DONE]"]
        if quirks & {"ends_early", "error_in_stream", "stalls", "silent"}:
            events = [] if "silent" in quirks else events[: max(1, len(chunks) - 3)]
        if "error_in_stream" in quirks:
            events.append(f"data: {json.dumps({'error': {'code': 502, 'message': 'The upstream failed.'}})}")
        self._begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for part in [[event] for event in events] if self.server.word_seconds else [events]:
            self._send(part)
            time.sleep(self.server.word_seconds)
        while quirks & {"stalls", "silent"} and not self.server.closed.wait(0.05):
            self._send([": keep-alive"] if "stalls" in quirks else [])
        self.wfile.write(b"0\r\n\r\n")

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, events: Iterable[str]) -> None:
        if data := "".join(f"{event}\n\n" for event in events).encode():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, format: str, *args: object) -> None:
        pass
