"""What clients and the daemon say to each other.

A connection carries one request and its answer, each a line of JSON:

    {"version": "0.1.0", "method": "tasks.show", "params": {...}, "caller": {"key": ..., "folder": ..., "env": {...}}}
    {"event": {...}}      any number, for methods that stream
    {"result": ...}   or  {"error": {"code": ..., "cause": ..., "fix": ...}}
"""

import json
from enum import StrEnum
from typing import Any

from sagent.errors import SagentError

Json = dict[str, Any]

MAX_MESSAGE_BYTES = 1_000_000
# JSON may spend six bytes on one, and the caller's environment comes too.
MAX_REQUEST_BYTES = 8 * MAX_MESSAGE_BYTES


class Code(StrEnum):
    REFUSED = "refused"
    OUTDATED = "outdated"  # the daemon is making way for a newer one: start that, and ask again
    STOPPING = "stopping"


class Listing:
    """A result that is a long list, encoded as it grows: all at once would hold the daemon up."""

    def __init__(self) -> None:
        self.pages: list[bytes] = []

    def add(self, items: list[Json]) -> None:
        if items:
            self.pages.append(_dump(items)[1:-1])


def encode(frame: Json) -> bytes:
    if isinstance(listing := frame.get("result"), Listing):
        return b'{"result":[%s]}\n' % b",".join(listing.pages)
    return _dump(frame) + b"\n"


def _dump(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def check_size(text: str) -> None:
    if len(text.encode(errors="replace")) > MAX_MESSAGE_BYTES:
        raise SagentError("The message is over 1 MB.", "Put the text in a file in the repository, and name the file.")
