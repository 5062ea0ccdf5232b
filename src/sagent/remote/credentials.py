"""Logging in to NATS with a credentials file. The client's own reader never returns from a file that is not one."""

import base64
import re
from dataclasses import dataclass
from pathlib import Path

lazy import nkeys  # type: ignore[import-untyped]

_PARTS = re.compile(rb"USER JWT-+\s+([\w.-]+)\s.*?NKEY SEED-+\s+(SUA[A-Z2-7]{55})\b", re.DOTALL)


@dataclass(frozen=True)
class Credentials:
    """The file is read for each connection, so a renewed one is taken up."""

    file: str

    def token(self) -> bytes:
        return self._parts()[1]

    def sign(self, nonce: str) -> bytes:
        return base64.b64encode(nkeys.from_seed(self._parts()[2]).sign(nonce.encode()))

    def _parts(self) -> re.Match[bytes]:
        if parts := _PARTS.search(Path(self.file).read_bytes()):
            return parts
        # As for a file that is missing: the client reports this kind of error, and tries again.
        raise OSError(f"{self.file} is not a credentials file, with a user's JWT and seed")
