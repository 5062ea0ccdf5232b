"""Stored keys: in the system's keyring, or in an owner-only file where there is none.

The keyring is only ever opened by a short-lived child, which keeps its libraries out of the daemon's memory and
puts a limit on a keyring that hangs.
"""

import asyncio
import json
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from sagent.errors import SagentError
from sagent.paths import Home, fingerprint, replace_file

_KEYRING_SECONDS = 10
_CHILD = """
import json, sys, keyring
verb, *arguments = json.load(sys.stdin)
print(json.dumps(getattr(keyring, verb)(*arguments)))
"""


class KeyringUnavailable(Exception):
    pass


class Vault:
    def __init__(self, home: Home) -> None:
        self.file = home.state / "keys.json"
        self._service = f"sagent-{fingerprint(home.state)}"

    async def store(self, name: str, value: str, env: Mapping[str, str]) -> str:
        """Keep a key, and say where it went."""
        try:
            await self._keyring(env, "set_password", name, value)
            kept = await self._keyring(env, "get_password", name) == value  # the null backend accepts and forgets
        except KeyringUnavailable:
            kept = False
        replace_file(self.file, json.dumps(self._index() | {name: None if kept else value}))
        return self.place(name)

    async def fetch(self, name: str, env: Mapping[str, str]) -> str | None:
        index = self._index()
        if name not in index:
            return None
        return index[name] or await self._keyring(env, "get_password", name)

    async def require(
        self, name: str, env: Mapping[str, str], subject: str, fix: str, error: type[SagentError] = SagentError
    ) -> str:
        """`subject` begins the complaint, as in "Its token is". `fix` is for one that is not kept here."""
        try:
            value = await self.fetch(name, env)
        except KeyringUnavailable as reason:
            raise error(f"{subject} in the keyring, but {reason}.", "Unlock it.") from None
        if not value:
            raise error(f"{subject} not on this machine.", fix)
        return value

    async def forget(self, name: str, env: Mapping[str, str]) -> None:
        if self.is_in_keyring(name):
            with suppress(KeyringUnavailable):
                await self._keyring(env, "delete_password", name)
        if name in (index := self._index()):
            replace_file(self.file, json.dumps({other: kept for other, kept in index.items() if other != name}))

    def place(self, name: str) -> str:
        """Where a key is kept; empty if it is not."""
        if self.is_in_keyring(name):
            return "the keyring"
        return f"the owner-only file {self.file}" if name in self._index() else ""

    def names(self) -> list[str]:
        return list(self._index())

    def is_in_keyring(self, name: str) -> bool:
        return self._index().get(name, "") is None

    async def probe(self, env: Mapping[str, str]) -> None:
        await self._keyring(env, "get_password", "probe")

    def _index(self) -> dict[str, str | None]:
        """Each stored key's value, or None where the keyring has it."""
        return json.loads(self.file.read_bytes()) if self.file.exists() else {}

    async def _keyring(self, env: Mapping[str, str], verb: str, *arguments: str) -> str | None:
        try:
            child = await asyncio.to_thread(
                subprocess.run,
                [sys.executable, "-P", "-c", _CHILD],
                input=json.dumps([verb, self._service, *arguments]).encode(),
                env=env,
                capture_output=True,
                timeout=_KEYRING_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise KeyringUnavailable(f"it did not answer in {_KEYRING_SECONDS} seconds") from None
        if child.returncode:
            raise KeyringUnavailable("none is running, or it is locked")
        value: str | None = json.loads(child.stdout)
        return value
