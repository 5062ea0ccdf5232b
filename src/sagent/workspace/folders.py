"""Copying and removing whole folders, in a child process: a large one takes seconds."""

import asyncio
import logging
import os
from pathlib import Path

from sagent.errors import SagentError
from sagent.text import one_line
from sagent.workspace.processes import run

log = logging.getLogger(__name__)

_DISCARDED = ".discarded"
_PATIENCE_SECONDS = 0.5
_deleting: dict[Path, asyncio.Task[None]] = {}


async def copy(source: Path, target: Path) -> None:
    await _shell('cp -RHp -- "$1" "$2"', source, target)


async def remove(folder: Path) -> None:
    """Some package managers leave folders read-only. Files keep their modes: they may be hard links."""
    unlock = 'find "$1" -type d ! -perm -700 -exec chmod u+rwx {} \\;'
    await _shell(f'rm -rf -- "$1" 2>/dev/null || {{ {unlock}; rm -rf -- "$1"; }}', folder)


async def discard(folder: Path) -> None:
    """Its name is free at once. If it is large, its files are still being deleted when this returns."""
    if os.path.lexists(folder):
        aside = folder.rename(folder.with_name(f".{os.urandom(4).hex()}{_DISCARDED}"))
        delete_discarded(folder.parent)
        await asyncio.wait([_deleting[aside]], timeout=_PATIENCE_SECONDS)


def delete_discarded(parent: Path) -> None:
    """Also what a crash or a failure has left."""
    for folder in parent.glob(f"*{_DISCARDED}"):
        if folder not in _deleting:
            _deleting[folder] = asyncio.create_task(_delete(folder))


async def _delete(folder: Path) -> None:
    try:
        await remove(folder)
    except (SagentError, OSError) as error:
        log.warning("%s cannot be deleted: %s", folder, error)
    finally:
        del _deleting[folder]


async def _shell(script: str, *paths: Path) -> None:
    finished = await run(
        ["/bin/sh", "-c", script, "sagent", *paths], {"PATH": f"{os.environ.get('PATH')}:{os.defpath}"}
    )
    if finished.code:
        raise SagentError(f"{one_line(finished.errors, 300)}.", "Mend that, then try again.")
