"""One archive of all that exists only in sagent's own folders: the database, the settings and the kept files."""

import asyncio
import os
import shutil
import tempfile
import zipfile
import zlib
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from sagent.errors import SagentError, StorageError
from sagent.paths import Home
from sagent.records.feed import FeedItem
from sagent.records.tasks import State
from sagent.store import Store

_DATABASE, _CONFIG, _FILES = "sagent.db", "config.toml", "files"


async def back_up(store: Store, home: Home, target: Path) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".sagent-") as folder:
        database, draft = Path(folder, _DATABASE), Path(folder, "backup")
        await store.copy_to(database)

        def pack() -> None:
            with draft.open("wb") as file:
                with zipfile.ZipFile(
                    file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
                ) as zipped:
                    zipped.write(database, _DATABASE)
                    if home.config.exists():
                        zipped.write(home.config, _CONFIG)
                    for kept in filter(Path.is_file, (home.data / _FILES).rglob("*")):
                        zipped.write(kept, kept.relative_to(home.data))
                os.fchmod(file.fileno(), 0o600)
                os.fsync(file.fileno())

        await asyncio.to_thread(pack)
        draft.replace(target)


def is_backup(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _DATABASE in archive.namelist()
    except zipfile.BadZipFile, OSError:
        return False


def unpack(source: Path, folder: Path) -> None:
    """Prove the backup sound before anything is replaced by it."""
    try:
        with zipfile.ZipFile(source) as archive:
            archive.extractall(folder)
        with closing(Store(folder / _DATABASE)) as store:
            if damage := asyncio.run(store.damage()):
                raise StorageError(damage)
            _halt(store)
    except (zipfile.BadZipFile, zlib.error, EOFError, StorageError) as error:
        reason = str(error.cause if isinstance(error, StorageError) else error).replace(str(folder / _DATABASE), "it")
        raise SagentError(f"{source} cannot be restored: {reason.rstrip('.')}.", "Nothing was changed.") from None


def put_in_place(folder: Path, home: Home) -> Path:
    """No daemon may be running. Returns the folder that holds what was there before."""
    with closing(Store(folder / _DATABASE)) as store:
        _keep_relay(store, home.database)
        _keep_team(store, home.database)
    aside = Path(tempfile.mkdtemp(prefix=f"before-restore-{datetime.now().astimezone():%Y%m%d}-", dir=home.state))
    for file in sorted(home.state.glob(f"{_DATABASE}*"), reverse=True):
        file.rename(aside / file.name)
    (folder / _DATABASE).rename(home.database)
    if (folder / _CONFIG).exists():
        home.config.parent.mkdir(parents=True, exist_ok=True)
        if home.config.exists():
            shutil.copyfile(home.config, aside / _CONFIG)
        shutil.copyfile(folder / _CONFIG, home.config)
    for kept in filter(Path.is_file, (folder / _FILES).rglob("*")):
        if not (place := home.data / kept.relative_to(folder)).exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(kept, place)
    return aside


def _keep_relay(store: Store, replaced: Path) -> None:
    """With no record of what has been revoked or taken since, no token of the backup's can be believed."""
    had_joined = store.mark("relay")
    try:
        store.relaying.adopt(replaced)
    except StorageError:
        store.relaying.leave()
    if had_joined and not store.mark("relay"):
        text = f"The backup's link to the relay {had_joined} was not restored.\nConnect and pair afresh."
        store.feed.open("relay:restored", FeedItem(kind="notice", text=text))


def _keep_team(store: Store, replaced: Path) -> None:
    """Whoever has been removed since must stay out, and what was waiting to be posted may have been."""
    try:
        store.channels.adopt(replaced)
    except StorageError:
        if names := [channel.name for channel in store.channels.all()]:
            text = f"The backup's members and channels were not restored: {', '.join(names)}.\nAdd them afresh."
            store.feed.open("channels:restored", FeedItem(kind="notice", text=text))
        store.channels.forget_all()
    store.outbox.empty()


def _halt(store: Store) -> None:
    """What was under way then may have been finished since, so none of it goes on unasked."""
    with store.transaction():
        for task in store.tasks.in_state(*State):
            if task.state.under_way:
                for item in map(store.feed.get, store.feed.stop_waiting(task.id)):
                    store.feed.close(item.id, "withdrawn")
                store.tasks.update(
                    task.id, state=task.merging_from or State.STOPPED, phase=None, merging_from=None, approved=""
                )
                text = f"{task.id} ({task.title}) was under way when the backup was made, and has not been resumed."
                store.feed.open(f"restored:{task.id}", FeedItem(kind="notice", task=task.id, repo=task.repo, text=text))
            if task.pull and task.pull.is_open:
                store.tasks.update(task.id, pull=replace(task.pull, state="left"))
            if task.phase:
                store.tasks.update(task.id, phase=None)
        for monitor in store.monitors.all():
            store.monitors.give_up(monitor.name, "a backup was restored")
        for message in (*store.messages.unanswered("read"), *store.messages.unanswered("pending")):
            text = "A backup was restored before this was answered.\nSend it again if it still applies."
            reply = store.messages.reply(f"reply:{message.id}", message, text, failed=True)
            store.messages.mark(message.id, status="answered", reply=reply.id)
