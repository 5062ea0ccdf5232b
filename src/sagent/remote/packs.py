"""Code on its way between two repositories, as git packs of only what the other lacks."""

import os
import re
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

from sagent.errors import SagentError
from sagent.protocol import Json
from sagent.remote.link import Body
from sagent.workspace.git import Git
from sagent.workspace.private_git import carried_from
from sagent.workspace.repository import Repository

RECEIVED = "refs/sagent/received"
_PORTABLE = ("user.name", "user.email", "core.autocrlf", "core.eol")


def checked_id(said: object) -> str:
    """Another machine's word goes into git's arguments."""
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", str(said)):
        raise SagentError("A machine sent something that is no git object's id.")
    return str(said)


async def tips_of(repo: Repository) -> list[str]:
    """Of each, all that it reaches is there."""
    return (await repo.git("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/tags", RECEIVED)).split()


async def refs_of(repo: Repository, *which: str) -> dict[str, str]:
    listing = await repo.git("for-each-ref", "--format=%(refname) %(objectname)", *which)
    return dict(line.split(" ") for line in listing.split("\n") if line)


@asynccontextmanager
async def packed(repo: Repository, wanted: Iterable[str], had: Iterable[str]) -> AsyncIterator[IO[bytes]]:
    asked = "".join(f"{id}\n{id}^{{tree}}\n" for id in map(checked_id, had)).encode()
    known = (await repo.git("cat-file", "--batch-check=^%(objectname)", stdin=asked)).split("\n") if asked else []
    revisions = "".join(f"{line}\n" for line in (*wanted, *(line for line in known if line.startswith("^"))))
    with tempfile.TemporaryFile(buffering=0) as pack:
        flags = ("--quiet", "--revs", "--stdout", "--delta-base-offset", "--missing=allow-promisor")
        await repo.git("pack-objects", *flags, stdin=revisions.encode(), stdout=pack)
        pack.seek(0)
        yield pack


async def unpack(repo: Repository, pack: Body) -> None:
    await repo.git(*(("unpack-objects", "-q") if isinstance(pack, bytes) else ("index-pack", "--stdin")), stdin=pack)


async def habits_of(repo: Repository) -> Json:
    """What a copy needs to treat the files as this repository does."""
    settings, excludes = await carried_from(repo, common := await repo.common_folder())
    return {
        "format": await repo.git("rev-parse", "--show-object-format"),
        "settings": {key: settings[key] for key in _PORTABLE if key in settings},
        "exclude": os.fsdecode(excludes),
        "shallow": (common / "shallow").read_text() if (common / "shallow").exists() else "",
    }


async def make_copy(root: Path, env: Mapping[str, str], habits: Json) -> Repository:
    """An empty repository with those habits; or the one that is there, brought up to date with them."""
    if not (root / ".git/objects").is_dir():
        root.mkdir(parents=True, exist_ok=True)
        await Git(root, env)("init", "--quiet", "--template=", f"--object-format={habits['format']}")
    repo, info = Repository(root, env), root / ".git/info"
    if not (seen := info / "habits").exists() or seen.read_text() != ascii(habits):
        info.mkdir(exist_ok=True)
        (info / "exclude").write_bytes(os.fsencode(habits["exclude"]))
        if habits["shallow"]:
            (root / ".git/shallow").write_text(habits["shallow"])
        for key in (key for key in _PORTABLE if key in habits["settings"]):
            await repo.git("config", "--", key, str(habits["settings"][key]))
        seen.write_text(ascii(habits))
    return repo


async def point(repo: Repository, refs: Mapping[str, str]) -> None:
    updates = "".join(f"update {ref}\0{checked_id(id)}\0\0" for ref, id in refs.items() if "\0" not in ref)
    await repo.git("update-ref", "--no-deref", "-z", "--stdin", stdin=os.fsencode(updates))
