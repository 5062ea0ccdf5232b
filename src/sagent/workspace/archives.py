"""A file or a folder as one stream, with its modes and links."""

import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO, Any

from sagent.errors import SagentError
from sagent.text import one_line
from sagent.workspace.processes import run


@asynccontextmanager
async def of(path: Path) -> AsyncIterator[IO[bytes]]:
    """Of a folder, what it holds."""
    with tempfile.TemporaryFile(buffering=0) as archive:
        await _tar("-cf", *((path, ".") if path.is_dir() else (path.parent, f"./{path.name}")), stdout=archive)
        archive.seek(0)
        yield archive


async def extract(archive: bytes | IO[bytes], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    await _tar("-xof", folder, stdin=archive)


async def _tar(how: str, folder: Path, *names: str | Path, **streams: Any) -> None:
    finished = await run(["tar", how, "-", "-C", folder, *names], {"PATH": os.defpath}, **streams)
    if finished.code:
        raise SagentError(f"{one_line(finished.errors, 300)}.", "Mend that, then try again.")
