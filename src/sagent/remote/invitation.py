"""How one machine and its daemon find NATS, and each other."""

import base64
import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from sagent.errors import SagentError, UsageError
from sagent.network import is_loopback
from sagent.records.machines import HERE
from sagent.relay import codes

_PORT = 4222


@dataclass(frozen=True, kw_only=True)
class Invitation:
    name: str
    space: str  # the owner's own subjects
    servers: list[str]
    secret: str  # which lets one machine join
    daemon: str  # the public key that the machine obeys
    own_key: str = ""  # this end's private one
    credentials: str = ""  # a file of this end's, as is the next
    authority: str = ""

    @classmethod
    def of(cls, kept: str) -> Invitation:
        return cls(**json.loads(kept))

    @classmethod
    def in_code(cls, code: str) -> Invitation:
        name, space, secret, daemon, *servers = codes.unwrap(codes.MACHINE, code).decode().split()
        return cls(name=checked_name(name), space=space, secret=secret, daemon=daemon, servers=checked(*servers))

    @property
    def code(self) -> str:
        return codes.wrap(
            codes.MACHINE, " ".join([self.name, self.space, self.secret, self.daemon, *self.servers]).encode()
        )

    @property
    def kept(self) -> str:
        return json.dumps(asdict(self))

    @property
    def shown(self) -> str:
        return ",".join(re.sub(r"://.*@", "://", server) for server in self.servers)

    def with_files(self, credentials: str | None, authority: str | None) -> Invitation:
        for file in filter(None, (credentials, authority)):
            if not Path(file).is_file():
                raise SagentError(f"{file} is not a file.", "Give its whole path on this machine.")
        return replace(self, credentials=credentials or self.credentials, authority=authority or self.authority)


def as_word(key: bytes) -> str:
    return base64.urlsafe_b64encode(key).decode()


def as_key(word: str) -> bytes:
    return base64.urlsafe_b64decode(word)


def checked_name(typed: str, what: str = "name") -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,29}", name := typed.strip().lower()) or name == HERE:
        raise UsageError(f"{typed[:40]} cannot be a machine's {what}.", "Use up to 30 letters, digits and dashes.")
    return name


def checked(*typed: str) -> list[str]:
    """One address, or a cluster's with commas between."""
    servers = []
    for url in " ".join(typed).replace(",", " ").split() or [""]:
        try:
            parts = urlsplit(url if "://" in url else f"nats://{url}")
            host, netloc = parts.hostname, parts.netloc if parts.port else f"{parts.netloc}:{_PORT}"
        except ValueError:
            host = None
        if not host or parts.scheme not in ("nats", "tls"):
            raise SagentError("That is not the address of a NATS server.", "Write it like tls://nats.example.com:4222.")
        if parts.scheme == "nats" and not is_loopback(host):
            raise SagentError(f"NATS at {host} without TLS is refused except on loopback.", f"Use tls://{host}.")
        servers.append(f"{parts.scheme}://{netloc}")
    return servers
