"""Believing a parcel from the relay only for its seal or its signature."""

import hashlib
import json
import time
from contextlib import suppress
from datetime import datetime
from urllib.parse import unquote_plus

from sagent.records.channels import Arrival
from sagent.records.messages import Sender
from sagent.relay import codes, sealing
from sagent.relay.wire import Parcel
from sagent.text import clip, readable_output, storable, storable_json

_LONGEST_WEBHOOK = 200_000  # characters that are kept
_OLDEST_SECONDS = 10 * 366 * 86_400


class Keys:
    """All that is derived from the daemon's one secret."""

    def __init__(self, url: str, secret: bytes) -> None:
        self.url, self._secret = url, secret
        self.bearer = sealing.bearer_of(secret)
        self._seals: dict[str, tuple[sealing.Seal, sealing.Seal]] = {}

    def id_for(self, key: str) -> str:
        return sealing.derive(self._secret, f"id {key}")[:12].hex()

    def secret_of(self, sender: Sender) -> bytes:
        return sealing.derive(self._secret, f"sender {sender.id}")

    def bearer_of(self, sender: Sender) -> str:
        """What the relay knows it by. For a webhook, the end of its address."""
        return sealing.bearer_of(self.secret_of(sender))[: 32 if sender.role == "hook" else None]

    def shown_for(self, sender: Sender) -> str:
        """What its holder is given: a webhook's secret, or a device's token."""
        secret = self.secret_of(sender)
        return (
            sealing.derive(secret, "signing").hex()
            if sender.role == "hook"
            else codes.pack(codes.TOKEN, self.url, secret)
        )

    def seals_of(self, sender: Sender) -> tuple[sealing.Seal, sealing.Seal]:
        if sender.id not in self._seals:
            self._seals[sender.id] = sealing.seals(self.secret_of(sender))
        return self._seals[sender.id]


def unseal(keys: Keys, sender: Sender, parcel: Parcel) -> Arrival | None:
    """None for whatever this sender did not write, or sagent would never have written for it."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        if sender.role != "hook":
            said = storable_json(keys.seals_of(sender)[0].open(parcel.body))
            if said["method"] != "hook" and all(isinstance(value, str | bool) for value in said["params"].values()):
                return Arrival(sender.id, str(said["id"])[:100], _time(said["at"]), str(said["method"]), said["params"])
        elif sealing.is_signed(keys.shown_for(sender), parcel.body, parcel.label["headers"]):
            # The headers are outside the signature, so only the body says whether this is new, or who wrote it.
            text = parcel.body.decode(errors="replace")
            text = unquote_plus(text.removeprefix("payload=")) if text.startswith("payload=%7B") else text  # a form
            params = about_webhook(text) | {"text": readable_output(clip(text, _LONGEST_WEBHOOK))}
            return Arrival(
                sender.id, hashlib.sha256(parcel.body).hexdigest(), _time(parcel.label["at"]), "hook", params
            )
    return None


def digest_of(arrival: Arrival) -> bytes:
    return hashlib.sha256(f"{arrival.sender} {arrival.request}".encode()).digest()[:16]


def about_webhook(body: str) -> dict[str, str | bool]:
    """Its author and its repository, as a forge names them."""
    about: dict[str, str | bool] = {}
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        event = json.loads(body)
        about["project"] = storable(str((event.get("repository") or {}).get("full_name", ""))[:200])
        about["author"] = storable(str(event["sender"]["login"])[:100])
        about["is_person"] = event["sender"].get("type") != "Bot"
    return about


def _time(claimed: float) -> str:
    moment = max(time.time() - _OLDEST_SECONDS, min(time.time(), claimed))
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="milliseconds")
