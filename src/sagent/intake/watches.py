"""Watched paths. An event only says when to look: what changed is found by comparing with the last run's files."""

import asyncio
import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

lazy from watchfiles import Change, awatch

from sagent.errors import SagentError
from sagent.paths import checkout_around
from sagent.records.feed import FeedItem
from sagent.records.watchers import Schedule
from sagent.store import Store
from sagent.store.watching import Files
from sagent.text import listed, storable
from sagent.workspace.git import Git
from sagent.workspace.repository import LITTER

log = logging.getLogger(__name__)

MOST_WATCHES, _MOST_FILES = 30, 100_000
_QUIET_MS, _LONGEST_BURST_MS, _LOOK_ROUND_MS = 400, 10_000, 3000
_SUSPECT, _CERTAIN, _LEAST_PAUSE_SECONDS = 3, 5, 2
_SKIPPED = {".git", *(name.strip("/") for name in LITTER)}
_EDITORS_LITTER = ("~", ".swp", ".swx", ".swo")


async def files_under(schedule: Schedule) -> Files:
    """With each one's time and size. A path that is itself ignored, a log say, is wanted whole."""
    top = Path(schedule.timing.value)
    names: Iterable[str] = _walk(top) if top.is_dir() else [""]
    if top.is_dir() and ".git" not in top.parts and (checkout := checkout_around(top)):
        git, inside = Git(checkout, schedule.origin.shell).given(GIT_LITERAL_PATHSPECS="0"), top.relative_to(checkout)
        if top == checkout or not await git.succeeds("check-ignore", "-q", f"./{inside}"):
            known = await git(
                "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", f":(literal){inside}"
            )
            names = (name.removeprefix(f"{inside}/") for name in known.split("\0")[:-1])
    return await asyncio.to_thread(_stamped, top, names)


def changes_between(before: Files, after: Files, top: str) -> dict[str, str]:
    """How each file changed, by its whole path."""
    how = {name: "deleted" for name in before if name not in after}
    how |= {name: "changed" if name in before else "added" for name in after if after[name] != before.get(name)}
    return {os.path.join(top, name).rstrip("/"): how[name] for name in sorted(how)}


class Echoes:
    """A check that writes where it watches would run for ever.

    A file is taken for the check's own when it changes during run after run, and never in a pause between them.
    """

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    async def damp(self, store: Store, schedule: Schedule, seconds_run: float) -> None:
        with suppress(SagentError):
            files, seen = await files_under(schedule), await store.schedules.files(schedule.name)
            self._counts = Counter({name: self._counts[name] + 1 for name in files if files[name] != seen.get(name)})
            if own := {name: files[name] for name, count in self._counts.items() if count >= _CERTAIN}:
                cause = f"The check of {schedule.name} seems to write {listed(list(own))}, which it also watches."
                text = f"{cause} It was not run again for that.\nHave git ignore it, or write it elsewhere."
                packed = await store.schedules.packed(seen | own)
                with store.transaction():
                    store.schedules.keep_files(schedule.name, packed)
                    store.feed.open(
                        f"echo:{schedule.name}", FeedItem(kind="notice", text=storable(text), schedule=schedule.name)
                    )
            elif max(self._counts.values(), default=0) >= _SUSPECT:
                await asyncio.sleep(max(_LEAST_PAUSE_SECONDS, seconds_run))
                later = await files_under(schedule)
                self._counts = Counter({name: n for name, n in self._counts.items() if later.get(name) == files[name]})


async def watch(path: Path, stirred: Callable[[], None]) -> None:
    """Editors replace a file rather than write it, so its folder is watched. A folder may be replaced too."""
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    while True:
        folder, is_whole = (path, True) if path.is_dir() else (path.parent, False)
        identity, is_new = _identity(folder), True

        def matters(_: object, changed: str, is_whole: bool = is_whole) -> bool:
            return (
                not _is_litter(os.path.relpath(changed, path)) if is_whole else changed in (str(path), str(path.parent))
            )

        # Linux watches each folder anyway. Left to find them, it would take in node_modules, and hold the interpreter.
        is_by_folder = is_whole and sys.platform == "linux"
        folders = await asyncio.to_thread(_folders_in, folder) if is_by_folder else {str(folder)}
        try:
            async for events in awatch(
                *folders, watch_filter=matters, recursive=is_whole and not is_by_folder, step=_QUIET_MS,
                debounce=_LONGEST_BURST_MS, rust_timeout=_LOOK_ROUND_MS, yield_on_timeout=True,
                ignore_permission_denied=True,
            ):  # fmt: skip
                if events or is_new:  # a change may have come just before the watch began
                    stirred()
                if is_by_folder and any(how is Change.added and os.path.isdir(name) for how, name in events):
                    break
                if is_by_folder and is_new and await asyncio.to_thread(_folders_in, folder) != folders:
                    break
                is_new = False
                was_deleted = (Change.deleted, str(folder)) in events  # one made anew often has the old one's number
                if was_deleted or _identity(folder) != identity or path.is_dir() != is_whole:
                    break
        except (OSError, RuntimeError) as error:  # it is missing, or the system has no watches left
            log.debug("%s is looked at in turns: %s", path, error)
            stirred()
            await asyncio.sleep(_LOOK_ROUND_MS / 1000 * (1 if isinstance(error, FileNotFoundError) else 10))


def _identity(folder: Path) -> int | None:
    with suppress(OSError):
        return folder.stat().st_ino
    return None


def _is_litter(name: str) -> bool:
    return name.endswith(_EDITORS_LITTER) or not _SKIPPED.isdisjoint(name.split("/"))


def _descend(top: Path) -> Iterator[tuple[str, list[str]]]:
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name not in _SKIPPED]
        yield folder, files


def _folders_in(top: Path) -> set[str]:
    return {str(top), *(folder for folder, _ in _descend(top))}


def _walk(top: Path) -> Iterator[str]:
    return (os.path.relpath(os.path.join(folder, name), top) for folder, files in _descend(top) for name in files)


def _stamped(top: Path, names: Iterable[str]) -> Files:
    files: Files = {}
    for name in (name for name in names if not _is_litter(name)):
        with suppress(OSError):
            found = os.stat(f"{top}/{name}" if name else top)
            files[name] = [found.st_mtime_ns, found.st_size]
        if len(files) > _MOST_FILES:
            raise SagentError(f"{top} holds over {_MOST_FILES:,} files.", "Watch a smaller folder.")
    return files
