"""A repository that lives on another machine. The daemon works with a copy, and lands in the original."""

import os
from collections.abc import Mapping
from pathlib import Path

from sagent.remote import packs
from sagent.remote.connection import Connection
from sagent.workspace import landing
from sagent.workspace.repository import Repository


async def refresh(connection: Connection, checkout: str, root: Path, env: Mapping[str, str]) -> None:
    """Give the copy the original's branches, and its files as they are now."""
    link = connection.link
    async with connection.sending[checkout]:
        repo = await packs.make_copy(root, env, await link.call("habits", checkout=checkout))
        connection.copies[checkout] = repo
        try:
            found = await link.call("describe", checkout=checkout, had=await packs.tips_of(repo))
        finally:
            del connection.copies[checkout]
        refs = {ref: id for ref, id in found["refs"].items() if _is_theirs(ref)}
        for gone in {ref for ref in await packs.refs_of(repo) if _is_theirs(ref)} - refs.keys():
            await repo.point(gone, None)
        files = packs.checked_id(found["files"])
        await packs.point(repo, refs | {packs.RECEIVED: files} | ({} if found["branch"] else {"HEAD": found["commit"]}))
        if found["branch"]:
            await repo.git("symbolic-ref", "HEAD", f"refs/heads/{found['branch']}")
        unfiltered = repo.git.given(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
        await unfiltered.given(GIT_INDEX_FILE=f"{root}/.git/files").output("read-tree", "-u", "--reset", files)
        await unfiltered("read-tree", *(("--reset", "HEAD") if found["commit"] else ("--empty",)))
        await unfiltered.attempt("update-index", "-q", "--refresh")


async def land(
    connection: Connection, checkout: str, repo: Repository, branch: str | None, tip: str, commit: str
) -> None:
    link = connection.link
    async with packs.packed(repo, [commit], await link.call("tips", repository=checkout)) as pack:
        await link.call("objects", pack, repository=checkout)
    drafts = await packs.refs_of(repo, f"--points-at={tip}", "refs/sagent/before")
    has_landed = await link.call("land", checkout=checkout, branch=branch, tip=tip, commit=commit, drafts=drafts)
    await refresh(connection, checkout, repo.root, repo.git.env)
    if not has_landed:
        raise landing.BaseMoved


def _is_theirs(ref: str) -> bool:
    return ref.startswith(("refs/heads/", "refs/tags/")) and not ref.startswith("refs/heads/sagent/")
