"""What a machine keeps of having joined: its invitation, and a key of its own. One home serves one daemon."""

import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from sagent.errors import SagentError, UsageError
from sagent.paths import Home, checkout_around, private_folder, replace_file
from sagent.records.machines import Announcement
from sagent.remote.handshake import new_key
from sagent.remote.invitation import Invitation, checked_name


def announcement(labels: Sequence[str], slots: int, folders: Sequence[str]) -> Announcement:
    checkouts = []
    for folder in (Path(folder).resolve() for folder in folders):
        if not (folder.is_dir() and (checkout := checkout_around(folder))):
            raise SagentError(f"{folder} is not in a git checkout.", "Give --repo the path of one.")
        checkouts.append(str(checkout))
    words = (checked_name(word, "label") for label in labels for word in label.split(",") if word.strip())
    return Announcement(labels=tuple(words), slots=slots, checkouts=tuple(checkouts))


@contextmanager
def held(
    code: str | None, credentials: str | None, authority: str | None, announced: Announcement
) -> Iterator[tuple[Home, Invitation, Announcement]]:
    """The folders to work in, how to join, and what to announce. Without a code, what is not given is as before."""
    home = Home.locate()
    with (private_folder(home.state) / "machine.lock").open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fix = "For a second daemon, join with `sagent --profile NAME`."
            raise SagentError("`sagent machine join` is running here already.", fix) from None
        kept = json.loads(home.membership.read_bytes()) if home.membership.exists() else {}
        earlier = Invitation.of(kept["invitation"]) if kept else None
        if not (invitation := Invitation.in_code(code) if code else earlier):
            raise UsageError("This machine has not joined yet.", "Give the code from `sagent machine invite`.")
        if earlier and earlier.daemon == invitation.daemon:
            invitation = earlier
        # The key outlasts a mistyped or mistaken code, since a daemon knows this machine by it.
        invitation = replace(invitation, own_key=earlier.own_key if earlier else new_key())
        invitation = invitation.with_files(credentials, authority)
        before = {} if code else kept
        shares: dict[str, Any] = {
            "labels": announced.labels or tuple(before.get("labels", ())),
            "slots": announced.slots or before.get("slots") or os.cpu_count() or 1,
            "checkouts": announced.checkouts or tuple(before.get("checkouts", ())),
        }
        replace_file(home.membership, json.dumps(shares | {"name": invitation.name, "invitation": invitation.kept}))
        yield replace(home, data=home.data / "machine" / invitation.space), invitation, Announcement(**shares)
