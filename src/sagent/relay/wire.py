"""What the relay and its two ends agree on. Every request is a POST with a bearer token, under /v1/.

join     daemon   {"token": hash}, with an invitation as its bearer
senders  daemon   {"add": {"id", "kind", "token": hash}} or {"keep": [ids]}
take     daemon   {"ack": number, "wait": seconds}  ->  parcels; an empty answer is the ping
answer   daemon   parcels for devices
leave    daemon
send     device   a sealed body, with ?id=  ->  {"away": bool}
replies  device   {"to": id, "limit": number, "wait": seconds}  ->  parcels, as soon as there are so many
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

LARGEST_WEBHOOK = 25 << 20
LARGEST_SEALED = 7 << 20  # a message of 1 MB, however JSON spells it
PING_SECONDS = 15


@dataclass(frozen=True, slots=True)
class Parcel:
    label: Json
    body: bytes


def hashed(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def bundle(parcels: Sequence[Parcel], **heading: object) -> bytes:
    """A line of JSON, then the bodies as they are."""
    labels = [[parcel.label, len(parcel.body)] for parcel in parcels]
    return b"".join([json.dumps(heading | {"parcels": labels}).encode(), b"\n", *(parcel.body for parcel in parcels)])


def unbundle(content: bytes) -> tuple[Json, list[Parcel]]:
    """Raises ValueError, KeyError or TypeError for anything else."""
    start = content.index(b"\n") + 1
    heading, parcels = json.loads(content[:start]), []
    for label, size in heading["parcels"]:
        parcels.append(Parcel(dict(label), content[start : start + size]))
        start += size
    if start != len(content):
        raise ValueError("its parts do not add up")
    return heading, parcels
