"""Invitations and tokens: an address and a secret, as one word that survives being pasted."""

import base64
import zlib

from sagent.errors import SagentError
from sagent.network import checked_url

INVITATION, TOKEN, MACHINE = "sagent-invite-", "sagent-token-", "sagent-machine-"
SECRET_BYTES = 32
_MADE_BY = {
    INVITATION: ("an invitation", "`sagent relay invite`"),
    TOKEN: ("a token", "`sagent relay pair`"),
    MACHINE: ("a machine's code", "`sagent machine invite`"),
}


def pack(kind: str, url: str, secret: bytes) -> str:
    return wrap(kind, secret + url.encode())


def unpack(kind: str, typed: str) -> tuple[str, bytes]:
    content = unwrap(kind, typed)
    return checked_url(content[SECRET_BYTES:].decode(errors="replace")), content[:SECRET_BYTES]


def wrap(kind: str, content: bytes) -> str:
    return kind + base64.urlsafe_b64encode(content + zlib.crc32(content).to_bytes(4)).decode().rstrip("=")


def unwrap(kind: str, typed: str) -> bytes:
    """Line breaks and spaces that a terminal or a mail put in are ignored."""
    word, (noun, maker) = "".join(typed.split()), _MADE_BY[kind]
    if not word.startswith(kind):
        raise SagentError(f"That is not {noun}, which starts with {kind}", f"{maker} makes one.")
    try:
        whole = base64.urlsafe_b64decode(word.removeprefix(kind) + "==")
    except ValueError:
        whole = b""
    content = whole[:-4]
    if len(content) <= SECRET_BYTES or zlib.crc32(content).to_bytes(4) != whole[-4:]:
        raise SagentError(f"That is only part of {noun}, or it has been changed.", "Copy all of it again.")
    return content
