"""Invitations and tokens: a relay's address and a secret, as one word that survives being pasted."""

import base64
import zlib
from urllib.parse import urlsplit

from sagent.errors import SagentError
from sagent.network import is_loopback

INVITATION, TOKEN = "sagent-invite-", "sagent-token-"
SECRET_BYTES = 32
_MADE_BY = {INVITATION: ("an invitation", "`sagent relay invite`"), TOKEN: ("a token", "`sagent relay pair`")}


def checked_url(typed: str) -> str:
    url = typed.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable() and " " not in url
    except ValueError:
        is_sound = False
    if not is_sound or not parts.hostname or parts.username or parts.query or parts.fragment:
        raise SagentError(f"{url[:80]} is not a relay's address.", "Write it like https://relay.example.com.")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise SagentError(f"{url} is plain HTTP, which is refused except on loopback.", "Put the relay behind TLS.")
    return url


def pack(kind: str, url: str, secret: bytes) -> str:
    content = secret + url.encode()
    return kind + base64.urlsafe_b64encode(content + zlib.crc32(content).to_bytes(4)).decode().rstrip("=")


def unpack(kind: str, typed: str) -> tuple[str, bytes]:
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
    return checked_url(content[SECRET_BYTES:].decode(errors="replace")), content[:SECRET_BYTES]
