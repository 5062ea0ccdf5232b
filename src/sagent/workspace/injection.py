"""One request to a secret's host: the real value goes in on the way out, and is masked on the way back."""

import asyncio
import base64
import hashlib
import json
import re
import zlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

import h11

from sagent.records.grants import Secret
from sagent.workspace.stream import CHUNK, Stream, next_event

_LARGEST_BODY = 64 << 20
_LARGEST_REWRITTEN = 1 << 20
# With these a response could come back compressed or in slices, in which the value would not be recognised.
_DROPPED = (
    b"host",
    b"connection",
    b"keep-alive",
    b"upgrade",
    b"expect",
    b"accept-encoding",
    b"range",
    b"if-range",
    b"te",
)
_FRAMING = (b"content-length", b"transfer-encoding")
# These differ between two tries at the same request, and decide nothing.
_PASSING = re.compile(rb"user-agent|accept|traceparent|tracestate|idempotency-key|(.*-)?(date|(request|invocation)-id)")
_FETCH = re.compile(rb"[0-9a-f]{4}(want |command=(ls-refs|fetch))|\x1f\x8b")


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Known:
    secret: Secret
    value: str


@dataclass(frozen=True)
class Sending:
    """A request that holds a secret, as the sandbox wrote it."""

    secrets: list[str]
    host: str
    line: str
    content: bytes  # its headers and body
    changes_things: bool
    digest: str


Dial = Callable[[bytes], Awaitable[tuple[asyncio.StreamReader, asyncio.StreamWriter]]]


async def exchange(
    near: Stream, site: str, host: str, known: Sequence[Known], permit: Callable[[Sending], Awaitable[None]], dial: Dial
) -> None:
    """`site` is the scheme and authority that the connection was allowed for, whatever the request claims."""
    client = h11.Connection(h11.SERVER)
    if not isinstance(request := await next_event(client, near.read), h11.Request):
        return None
    try:
        if client.they_are_waiting_for_100_continue:
            await near.write(client.send(h11.InformationalResponse(status_code=100, headers=[])))
        body = await _body(client, near)
        filling = _Filling(known)
        onward, content = filling.request(request, site, body)
        if filling.used:
            await permit(_sending(request, site, host, body, sorted(filling.used)))
        far_reader, far_writer = await dial(dict(request.headers).get(b"host", b""))
    except (Refused, OSError) as error:
        return await near.write(failure(error))
    try:
        server = h11.Connection(h11.CLIENT)
        far_writer.write(server.send(onward) + server.send(h11.Data(content)) + server.send(h11.EndOfMessage()))
        await _respond(client, near, server, lambda: far_reader.read(CHUNK), filling, request.method == b"HEAD")
    finally:
        far_writer.close()
    return None


def failure(error: Exception) -> bytes:
    """The proxy's own answer."""
    is_refusal = isinstance(error, Refused)
    body = f"sagent: {'' if is_refusal else 'The host cannot be reached: '}{str(error) or 'timed out'}\n".encode()
    status = "403 Forbidden" if is_refusal else "502 Bad Gateway"
    return f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body


class _Filling:
    def __init__(self, known: Sequence[Known]) -> None:
        self._known, self.used = known, set[str]()
        self._masks = {form: each.secret.placeholder.encode() for each in known for form in _forms(each.value)}

    def undecided(self, data: bytes) -> int:
        """Where an end begins that may be the start of a value."""
        starts = range(max(0, len(data) - max(map(len, self._masks))), len(data))
        return next((at for at in starts if any(form.startswith(data[at:]) for form in self._masks)), len(data))

    def request(self, request: h11.Request, site: str, body: bytes) -> tuple[h11.Request, bytes]:
        kind = dict(request.headers).get(b"content-type", b"")
        spell = _in_json if b"json" in kind or body[:1] == b"{" else _in_url if b"urlencoded" in kind else str
        content = self._filled(body, spell, is_body=True) if len(body) <= _LARGEST_REWRITTEN else body
        kept = [
            (name, value) for name, value in request.headers.raw_items() if name.lower() not in (*_DROPPED, *_FRAMING)
        ]
        headers = [(b"Host", site.partition("://")[2].encode()), *((name, self._header(value)) for name, value in kept)]
        headers += [(b"Connection", b"close"), (b"Accept-Encoding", b"identity")]
        headers += (
            [(b"Content-Length", b"%d" % len(content))] if content or request.method not in (b"GET", b"HEAD") else []
        )
        if not request.target.startswith(b"/"):
            raise Refused("Ask for a path of this host.")
        return h11.Request(
            method=request.method, target=self._filled(request.target, _in_url), headers=headers
        ), content

    def masked(self, data: bytes) -> bytes:
        for form in sorted(self._masks, key=len, reverse=True):
            data = data.replace(form, self._masks[form])
        return data

    def _header(self, value: bytes) -> bytes:
        if value[:6].lower() == b"basic ":
            with suppress(ValueError):
                login = base64.b64encode(self._filled(base64.b64decode(value[6:]), str))
                if login.rstrip(b"=") != value[6:].rstrip(b"="):
                    self._masks[login.rstrip(b"=")] = value[6:].rstrip(b"=")
                    return b"Basic " + login
        return self._filled(value, str)

    def _filled(self, data: bytes, spell: Callable[[str], str], is_body: bool = False) -> bytes:
        for each in self._known:
            if (placeholder := each.secret.placeholder.encode()) in data and (each.secret.in_body or not is_body):
                self.used.add(each.secret.name)
                data = data.replace(placeholder, spell(each.value).encode())
        return data


def _forms(value: str) -> Iterator[bytes]:
    """As servers commonly give it back. Base64 spells it in three ways, by where it starts."""
    spellings = (value, _in_url(value), quote(value), _in_json(value), _in_json(value).replace("/", "\\/"))
    yield from (spelling.encode() for spelling in spellings)
    for offset in range(3):
        padded = b"\0" * offset + value.encode()
        yield base64.b64encode(padded[: len(padded) // 3 * 3])[4 if offset else 0 :]


def _in_url(value: str) -> str:
    return quote(value, safe="")


def _in_json(value: str) -> str:
    return json.dumps(value)[1:-1]


def _sending(request: h11.Request, site: str, host: str, body: bytes, secrets: list[str]) -> Sending:
    headers = dict(request.headers)
    overrides = [b"%s: %s" % pair for pair in headers.items() if b"method" in pair[0]]
    # A git fetch is a POST that only reads.
    is_fetch = (
        re.fullmatch(rb"[^?#;]*/git-upload-pack", request.target)
        and headers.get(b"content-type") == b"application/x-git-upload-pack-request"
        and _FETCH.match(body)
    )
    only_reads = (request.method in (b"GET", b"HEAD") or (request.method == b"POST" and is_fetch)) and not overrides
    line = b" ".join([request.method, site.encode() + request.target, *overrides]).decode(errors="replace")
    deciding = (
        pair for pair in request.headers if not (pair[0] in (*_DROPPED, *_FRAMING) or _PASSING.fullmatch(pair[0]))
    )
    content = b"\n".join([*(b"%s: %s" % pair for pair in sorted(deciding)), b"", body])
    digest = hashlib.sha256(repr((line, secrets)).encode() + content).hexdigest()
    return Sending(secrets, host, line, content, not only_reads or b"_method=" in request.target, digest)


async def _respond(
    client: h11.Connection,
    near: Stream,
    server: h11.Connection,
    read: Callable[[], Awaitable[bytes]],
    filling: _Filling,
    is_head: bool,
) -> None:
    while isinstance(response := await next_event(server, read), h11.InformationalResponse):
        pass
    if not isinstance(response, h11.Response):
        return None
    encoding = dict(response.headers).get(b"content-encoding", b"identity").lower()
    if encoding not in (b"identity", b"gzip", b"deflate"):
        return await near.write(failure(ValueError(f"it answered in {encoding.decode('latin-1')}, unasked")))
    unpacking = zlib.decompressobj(zlib.MAX_WBITS | 32) if encoding != b"identity" else None
    gone = (*(() if is_head else _FRAMING), b"connection", b"content-encoding")
    headers = [
        (filling.masked(name), filling.masked(value))
        for name, value in response.headers.raw_items()
        if name.lower() not in gone
    ]
    headers.append((b"Connection", b"close"))
    await near.write(
        client.send(
            h11.Response(status_code=response.status_code, headers=headers, reason=filling.masked(response.reason))
        )
    )
    held = b""
    while isinstance(event := await next_event(server, read), h11.Data):
        for data in _unpacked(unpacking, bytes(event.data)):
            whole = filling.masked(held + data)
            passed, held = whole[: (end := filling.undecided(whole))], whole[end:]
            await near.write(client.send(h11.Data(passed)) if passed else b"")
    if isinstance(event, h11.EndOfMessage):
        await near.write((client.send(h11.Data(held)) if held else b"") + client.send(h11.EndOfMessage()))
    return None


def _unpacked(unpacking: zlib._Decompress | None, data: bytes) -> Iterator[bytes]:
    """In small parts, however well it was packed."""
    while data:
        yield unpacking.decompress(data, CHUNK) if unpacking else data
        data = unpacking.unconsumed_tail if unpacking else b""


async def _body(client: h11.Connection, near: Stream) -> bytes:
    body = bytearray()
    while isinstance(event := await next_event(client, near.read), h11.Data):
        body += event.data
        if len(body) > _LARGEST_BODY:
            raise Refused(f"A request to a secret's host may be {_LARGEST_BODY >> 20} MB at most.")
    return bytes(body)
