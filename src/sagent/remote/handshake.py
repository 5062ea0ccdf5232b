"""Agreeing on the keys of one connection: X25519, with each end's share signed by its own lasting key.

So all that a machine obeys on a connection comes from the daemon that signed it, and nothing of an earlier one counts.
"""

import hmac
import os

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from sagent.errors import SagentError
from sagent.remote.invitation import Invitation, as_key, as_word

_NONCE, _KEY = 12, 32
_YES, _NO = b"y", b"n"


class Refused(SagentError):
    pass


class Cipher:
    def __init__(self, shared: bytes, is_daemon: bool) -> None:
        keys = HKDF(SHA256(), 2 * _KEY, salt=None, info=b"sagent machine 1").derive(shared)
        down, up = ChaCha20Poly1305(keys[:_KEY]), ChaCha20Poly1305(keys[_KEY:])
        self._own, self._theirs = (down, up) if is_daemon else (up, down)

    def close(self, content: bytes, label: bytes = b"") -> bytes:
        return (nonce := os.urandom(_NONCE)) + self._own.encrypt(nonce, content, label)

    def open(self, sealed: bytes, label: bytes = b"") -> bytes | None:
        try:
            return self._theirs.decrypt(sealed[:_NONCE], sealed[_NONCE:], label)
        except InvalidTag, ValueError:
            return None


def new_key() -> str:
    return as_word(os.urandom(_KEY))


def public_of(key: str) -> str:
    return as_word(_signer(key).public_key().public_bytes_raw())


class Greeting:
    """The machine's half."""

    def __init__(self, invitation: Invitation) -> None:
        self._invitation, self._share = invitation, X25519PrivateKey.generate()
        keys = as_key(public_of(invitation.own_key)) + self._share.public_key().public_bytes_raw()
        self.hello = keys + _proof(invitation, keys) + _signer(invitation.own_key).sign(keys)

    def finish(self, welcome: bytes) -> Cipher | None:
        """None unless the daemon signed it, in answer to this very greeting."""
        signature, said = welcome[: 2 * _KEY], welcome[2 * _KEY :]
        if not _is_signed(self._invitation.daemon, signature, self.hello + said):
            return None
        if said[:1] == _NO:
            fix = f"`sagent machine invite` makes a code for each machine, and a new one for {self._invitation.name}."
            raise Refused("Another machine has joined with this code.", fix)
        return Cipher(self._share.exchange(X25519PublicKey.from_public_bytes(said[1:])), is_daemon=False)


def greeter_of(invitation: Invitation, hello: bytes) -> str | None:
    """Its public key, if it has the code."""
    keys, proof, signature = hello[: 2 * _KEY], hello[2 * _KEY : 3 * _KEY], hello[3 * _KEY :]
    is_sound = hmac.compare_digest(proof, _proof(invitation, keys)) and _is_signed(
        as_word(keys[:_KEY]), signature, keys
    )
    return as_word(keys[:_KEY]) if is_sound else None


def welcome(invitation: Invitation, hello: bytes) -> tuple[bytes, Cipher]:
    share = X25519PrivateKey.generate()
    said = _YES + share.public_key().public_bytes_raw()
    shared = share.exchange(X25519PublicKey.from_public_bytes(hello[_KEY : 2 * _KEY]))
    return _signer(invitation.own_key).sign(hello + said) + said, Cipher(shared, is_daemon=True)


def refusal(invitation: Invitation, hello: bytes) -> bytes:
    return _signer(invitation.own_key).sign(hello + _NO) + _NO


def _signer(key: str) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(as_key(key))


def _proof(invitation: Invitation, keys: bytes) -> bytes:
    return hmac.digest(as_key(invitation.secret), keys, "sha256")


def _is_signed(key: str, signature: bytes, content: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(as_key(key)).verify(signature, content)
    except InvalidSignature, ValueError:
        return False
    return True
