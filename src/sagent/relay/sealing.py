"""What keeps the relay honest. Every key comes from one secret of the daemon's, by HKDF; the relay gets none.

A device's token holds its own secret, from which come a key for each direction and the word that the relay knows it by.
"""

import hashlib
import hmac
import json
import os
from collections.abc import Mapping
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

_NONCE_BYTES = 12


def derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=f"sagent relay 1: {purpose}".encode()).derive(secret)


def bearer_of(secret: bytes) -> str:
    return derive(secret, "bearer").hex()


class Seal:
    """One direction between one device and its daemon."""

    def __init__(self, secret: bytes, direction: str) -> None:
        self._cipher = ChaCha20Poly1305(derive(secret, direction))

    def close(self, content: Mapping[str, object]) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, json.dumps(content, ensure_ascii=False).encode(), None)

    def open(self, sealed: bytes) -> Any:
        """None unless the other end sealed exactly this."""
        try:
            return json.loads(self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None))
        except InvalidTag, ValueError, RecursionError:
            return None


def seals(secret: bytes) -> tuple[Seal, Seal]:
    """To the daemon, and from it."""
    return Seal(secret, "to the daemon"), Seal(secret, "to the device")


def is_signed(secret: str, body: bytes, headers: Mapping[str, str]) -> bool:
    """In GitHub's header, or bare in sagent's own."""
    right = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest().encode()
    given = (
        headers.get(name, "").strip().lower().removeprefix("sha256=")
        for name in ("x-hub-signature-256", "x-sagent-signature")
    )
    return any(hmac.compare_digest(right, signature.encode(errors="replace")) for signature in given)
