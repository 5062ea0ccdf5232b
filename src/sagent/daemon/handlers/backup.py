"""Backing up, while the work goes on."""

import os
from pathlib import Path

from sagent.daemon.call import Call
from sagent.errors import SagentError
from sagent.protocol import Json
from sagent.store.backups import back_up, is_backup


async def make(call: Call, file: str) -> Json:
    target = Path(file)
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise SagentError(f"{target.parent} is not a folder that you can write to.", "Name another place.")
    if target.exists() and not (target.is_file() and (not target.stat().st_size or is_backup(target))):
        raise SagentError(f"{target} exists, and is not an earlier backup.", "Name a new file.")
    await back_up(call.store, call.daemon.home, target)
    return {"file": file, "bytes": target.stat().st_size}
