"""What a sandbox shows, apart from how a platform enforces it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class View:
    """An allow-list. Where paths nest, the deeper one wins."""

    folder: Path
    temporary: Path
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    replaced: dict[Path, Path] = field(default_factory=dict)  # read-only; and where there are mounts, swapped
    ports: Sequence[int] = ()  # without a loopback of its own: the ports that it may use


class Sandbox(Protocol):
    confines: bool
    isolates: bool  # it has its own mounts and loopback

    def wrap(self, argv: Sequence[str], view: View) -> list[str]: ...

    def fix(self, error: str) -> str:
        """What to do when it does not work."""


class Unconfined:
    """The owner has set `sandbox = "off"` for this repository."""

    confines = isolates = False

    def wrap(self, argv: Sequence[str], view: View) -> list[str]:
        return list(argv)

    def fix(self, error: str) -> str:
        return "See `sagent doctor`."
