"""The fast path: every unaddressed message is stored, and code decides which are worth a model's look."""

import hashlib
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

from sagent.errors import SagentError
from sagent.intake.timing import in_short
from sagent.records.messages import Message, Outside
from sagent.records.watchers import Monitor
from sagent.store import Store

_TIMES = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(?:[.,]\d+)?")
_REPEAT_SECONDS = 86_400


def take_in(store: Store, keyed: Sequence[tuple[str, str]], outside: Outside, thread: str | None) -> list[Message]:
    """`keyed` has each message's key and text. With no thread they share the source's, and each counts as a new one."""
    names = (outside.source, outside.source.partition(":")[0], "*")  # slack stands for slack:bugs too
    monitors = [m for m in store.monitors.all() if m.mode != "off" and m.source in names]
    messages, now = [], time.time()
    with store.transaction():
        id = store.messages.thread_for(f"source {outside.source} {thread or ''}")
        for key, text in keyed:
            if earlier := store.messages.with_key(key):
                messages.append(earlier)
                continue
            about = replace(
                outside, opens_thread=outside.opens_thread and not (thread and store.messages.latest_in(id, 1))
            )
            gists = {monitor.name: _gist(monitor, text) for monitor in monitors}
            refusals = {m.name: refusal(m, about, text) or _excess(store, m, gists[m.name], now) for m in monitors}
            reasons = [f"{name} filtered it out: {why}" for name, why in refusals.items() if why]
            about = replace(about, filtered="; ".join(reasons) if monitors else f"no monitor watches {outside.source}")
            message = store.messages.add(
                key, Message(sender="outside", text=text, thread=id, status="answered", outside=about)
            )
            for name in (name for name, why in refusals.items() if not why):
                store.monitors.admit(message.id, name, now, gists[name])
            messages.append(message)
    return messages


def refusal(monitor: Monitor, about: Outside, text: str) -> str | None:
    if monitor.people_only and not about.is_person:
        return "not from a person"
    if monitor.new_threads and not about.opens_thread:
        return "not a new thread"
    if monitor.senders and about.author.casefold() not in map(str.casefold, monitor.senders):
        return "another sender"
    if monitor.match and not pattern(monitor.match).isinstance_python(text):
        return "no match"
    return None


@lru_cache(maxsize=256)
def pattern(expression: str) -> SchemaValidator:
    """Pydantic's engine takes time in step with the text. With Python's, a stranger's line could hang the daemon."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=expression, regex_engine="rust-regex"))
    except SchemaError as error:
        reason = str(error).strip().splitlines()[-1].strip().removeprefix("error: ")
        raise SagentError(
            f"--match cannot be used: {reason}.", "Give a regular expression; (?i) ignores case."
        ) from None


def _excess(store: Store, monitor: Monitor, gist: str, now: float) -> str | None:
    if earlier := store.monitors.same_since(monitor.name, gist, now - _REPEAT_SECONDS):
        return f"a repeat of {earlier}"
    count, seconds = monitor.rate
    if store.monitors.admitted_since(monitor.name, now - seconds) >= count:
        return f"over the rate of {count}/{in_short(seconds)}"
    return None


def _gist(monitor: Monitor, text: str) -> str:
    """The same for the same text at another time. What was only observed may still be acted on later."""
    return hashlib.sha256(f"{monitor.key} {monitor.mode} {_TIMES.sub('', text)}".encode()).hexdigest()[:16]
