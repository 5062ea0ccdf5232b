"""One conversation's line to its model: either wire format, with deadlines and retries."""

import asyncio
import importlib
import json
import logging
import random
import re
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol

from pydantic_core import from_json

from sagent.entries import Call, Reply, Result, Usage, as_text
from sagent.llm import chat, prices, responses
from sagent.llm.access import Access, Endpoint, Role
from sagent.llm.failures import ModelError, Outage, Passing, Rejected, classify
from sagent.llm.wire import Assembler, Json, Request, StreamError, without_pictures
from sagent.records.tasks import Tally
from sagent.text import BYTES_A_TOKEN, storable, storable_json, tokens_in
from sagent.waking import deadline_or_wake
lazy from sagent.llm.connection import Connection

log = logging.getLogger(__name__)

_TRIES, _TRIES_WHILE_OTHERS_WORK = 6, 16
_RESTING_SECONDS = 60  # for so long the fallback serves, and then the usual provider is tried again
# Providers cache no shorter prompt, and promise to keep one no longer.
_LEAST_CACHED_TOKENS, _CACHE_SECONDS = 1024, 300
# Real text has three to five characters to a token, so far more than that means that some never arrived.
_MOST_CHARACTERS_A_TOKEN = 10
_SHORTEST_TELLING_PROMPT = 16_000

_connection_class: type[Connection] | None = None


async def load_sdk() -> type[Connection]:
    global _connection_class
    if _connection_class is None:
        _connection_class = (await asyncio.to_thread(importlib.import_module, "sagent.llm.connection")).Connection
    return _connection_class


async def connect(endpoint: Endpoint, env: Mapping[str, str]) -> Connection:
    return (await load_sdk())(endpoint, env)


class Meter(Protocol):
    def before_call(self, is_priced: bool) -> None:
        """Raises if the call may not be made."""

    def charge(self, endpoint: Endpoint, tally: Tally) -> None:
        """Also for a reply that broke off."""

    def worked(self, endpoint: Endpoint, is_fallback: bool, prompt_was_cut: bool) -> None: ...


class Model:
    def __init__(self, access: Access, role: Role, meter: Meter, name: str = "") -> None:
        """`name` is a model to use in place of the role's usual one."""
        self._access, self._role, self._meter, self._name = access, role, meter, name
        self._connection: Connection | None = None
        self.may_fall_back = True
        self._refused: set[Result] = set()  # those whose pictures were in a request that passed only without them
        self._last: tuple[object, int, float] = None, 0, 0  # what the last request began with, its tokens, and when

    async def complete(
        self, request: Request, on_text: Callable[[str | None], None] = lambda _: None, tries: int = _TRIES
    ) -> Reply:
        """`on_text` gets the reply as it streams, and None when what it got so far is void.

        Nothing says which models take pictures, and each refuses in its own way, so it is simply tried.
        """
        pictured = {entry for entry in request.entries if isinstance(entry, Result) and entry.pictures}
        try:
            return await self._complete(without_pictures(request, self._refused), on_text, tries)
        except Rejected:
            if pictured <= self._refused:
                raise
        reply = await self._complete(without_pictures(request, pictured), on_text, tries)
        self._refused = pictured
        return reply

    async def _complete(self, request: Request, on_text: Callable[[str | None], None], tries: int) -> Reply:
        access, clock = self._access, asyncio.get_running_loop().time
        attempt, began, may_fall_back = 1, clock(), self.may_fall_back
        while True:
            usual = await access.endpoint(self._role, self._name)
            fallback = await access.fallback_for(usual) if may_fall_back else None
            endpoint = fallback if fallback and access.resting.get(usual, 0) > clock() else usual
            priced = not endpoint.provider.is_free and await prices.is_priced(endpoint.url, endpoint.model)
            self._meter.before_call(priced)
            try:
                reply = await self._ask(endpoint, request, on_text, priced)
            except ModelError as error:
                error.cause = storable(access.mask(error.cause))  # providers quote the key that they refuse
                on_text(None)
                if endpoint is fallback:  # whatever ails it, the usual provider gets its own tries
                    log.info("the fallback failed: %s", error.cause)
                    may_fall_back = False
                    continue
                if not isinstance(error, Passing):
                    raise
                if fallback:
                    access.resting[usual] = clock() + max(error.retry_after, _RESTING_SECONDS)
                    continue
                # While other calls work there is no outage to tell anyone of: this one waits its turn, or is at fault.
                if attempt == _TRIES_WHILE_OTHERS_WORK:
                    raise Rejected(error.cause, "Other requests worked meanwhile.") from None
                if attempt == tries and (tries < _TRIES or access.last_worked.get(endpoint.url, 0) < began):
                    raise Outage(error.cause, "Check the server and your connection.", endpoint.url) from None
                await self.close()
                backoff = access.settings.config.models.retry_seconds * 2 ** min(attempt - 1, _TRIES)
                await asyncio.sleep(max(error.retry_after, backoff * random.uniform(0.75, 1.25)))
                attempt, may_fall_back = attempt + 1, self.may_fall_back
                access.resting.pop(usual, None)
            else:
                access.last_worked[endpoint.url] = clock()
                self._meter.worked(endpoint, endpoint is fallback, _was_cut(request, reply))
                return reply

    def _tally(self, endpoint: Endpoint, request: Request, assembler: Assembler, priced: bool) -> Tally:
        reply = assembler.reply()
        used = reply.usage if reply else Usage()
        repeated = self._repeated(endpoint, request, used.input)
        if not used.input:  # the server counts nothing, or the reply broke off: the caps must hold all the same
            sent = [request.prompt, str(request.tools), *map(as_text, request.entries)]
            used = Usage(sum(map(tokens_in, sent)), 0, assembler.size // BYTES_A_TOKEN)
        usd = prices.cost_of(endpoint.url, endpoint.model, used) if priced else None
        unpriced = used.input + used.output if usd is None else 0
        return Tally(1, used.input, used.cached, used.output, repeated, unpriced, usd or 0)

    def _repeated(self, endpoint: Endpoint, request: Request, tokens: int) -> int:
        """How many of a request's tokens a cache could have served, from the one before it."""
        start = endpoint, request.entries[0]
        last_start, last_tokens, last_at = self._last
        self._last = start, tokens, time.time()
        is_fresh = start == last_start and time.time() - last_at < _CACHE_SECONDS
        return last_tokens if is_fresh and last_tokens >= _LEAST_CACHED_TOKENS else 0

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _ask(self, endpoint: Endpoint, request: Request, on_text: Callable[[str], None], priced: bool) -> Reply:
        if self._connection is None or self._connection.endpoint != endpoint:
            await self.close()
            self._connection = await connect(endpoint, self._access.settings.env)
        wire = responses if endpoint.api == "responses" else chat
        body = {"model": endpoint.model, "stream": True} | endpoint.provider.body | wire.body(request, endpoint)
        if endpoint.provider.cache_field:
            body[endpoint.provider.cache_field] = f"sagent-{request.conversation}"
        assembler: Assembler = wire.Assembler()
        limits, clock = self._access.settings.config.models, asyncio.get_running_loop().time
        try:
            # Only content moves the deadline: some servers send keep-alives for ever.
            async with (
                deadline_or_wake(limits.first_token_seconds) as deadline,
                aclosing(self._connection.stream(wire.PATH, body)) as chunks,
            ):
                async for chunk in chunks:
                    before = assembler.size
                    if text := assembler.add(chunk):
                        on_text(storable(text))
                    if assembler.size > request.longest:
                        raise Rejected(f"{endpoint.model} sent a reply that never ends.")
                    if assembler.size > before and not deadline.expired():
                        deadline.reschedule(clock() + limits.stall_seconds)
        except TimeoutError:
            if assembler.reply() is None:
                raise Passing(f"{endpoint.url} stopped answering.") from None
        except StreamError as error:
            raise classify(None, error.body, endpoint.url, endpoint.model, endpoint.key.source) from None
        finally:
            if assembler.size or assembler.reply():
                self._meter.charge(endpoint, self._tally(endpoint, request, assembler, priced))
        if (reply := assembler.reply()) is None:
            raise Passing(f"{endpoint.url} ended its answer early.")
        return _sound(reply, request, endpoint)


def _sound(reply: Reply, request: Request, endpoint: Endpoint) -> Reply:
    """A reply that can be stored and sent back, whatever came: valid text, and a usable, unique id for each call."""
    taken = {call.id for entry in request.entries if isinstance(entry, Reply) for call in entry.calls}
    calls = []
    for call in reply.calls:
        id = call.id
        if id in taken or not re.fullmatch(r"[\w.:|+/=-]+", id, re.ASCII):
            id = next(made for n in range(len(taken) + 1) if (made := f"call_{len(taken) + n:04}") not in taken)
        taken.add(id)
        name = re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "unnamed"
        calls.append(Call(id, name, storable(call.arguments), _replayable(call.opaque)))
    clean = replace(reply, text=storable(reply.text), calls=tuple(calls), opaque=_replayable(reply.opaque))
    return replace(clean, endpoint=endpoint.url, model=endpoint.model)


def _replayable(opaque: Json) -> Json:
    """With a NaN in it, or nested too deep, it would break every later request, so they go without."""
    try:
        return dict(from_json(json.dumps(storable_json(opaque)), allow_inf_nan=False))
    except ValueError, RecursionError:
        return {}


def _was_cut(request: Request, reply: Reply) -> bool:
    sent = len(request.prompt) + sum(len(as_text(entry)) for entry in request.entries)
    return sent > _SHORTEST_TELLING_PROMPT and 0 < reply.usage.input < sent / _MOST_CHARACTERS_A_TOKEN
