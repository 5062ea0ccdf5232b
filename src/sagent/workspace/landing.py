"""Putting a task's commit on today's base, and the only code that changes a person's branches or files."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sagent.errors import SagentError
from sagent.text import listed
from sagent.workspace.git import Git, GitError
from sagent.workspace.processes import Finished
from sagent.workspace.repository import FileChange, Repository

_LEAST_FREE_BYTES = 20 << 20
_OUT_OF_SPACE = re.compile("unable to write|No space left|Out of diskspace|quota exceeded")


class BaseMoved(Exception):
    """The base changed between the check and the landing."""


@dataclass(frozen=True)
class Combined:
    tree: str  # with conflict markers in the files that conflict
    conflicts: list[str]


async def combine(repo: Repository, base: str, changed: str, tip: str) -> Combined:
    """Apply the change from the commit `base` to `changed` onto `tip`, touching no files. Those two may be trees."""
    # Children of the base fix the common ancestor, even when the branch was amended or rebased since.
    sides = [await repo.stand_in(files, base) for files in (tip, changed)]
    finished = await repo.git.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", *sides)
    if finished.code > 1 or not finished.output:
        raise GitError(finished)
    tree, *conflicts = filter(None, finished.text.split("\0"))
    return Combined(tree, conflicts or (["(a renamed folder)"] if finished.code else []))


async def contains(repo: Repository, tip: str, commit: str) -> bool:
    return await repo.git.succeeds("merge-base", "--is-ancestor", commit, tip)


async def land(repo: Repository, branch: str | None, tip: str, commit: str, lock: int) -> None:
    """On a branch; or with none, in the person's files."""
    await (_land_commit(repo, branch, tip, commit, lock) if branch else _land_files(repo, tip, commit, lock))


async def _land_commit(repo: Repository, branch: str, tip: str, commit: str, lock: int) -> None:
    """Move a branch from `tip` to its child `commit`. Git changes every file or none, and keeps the person's edits."""
    if await repo.tip_of(branch) != tip:
        raise BaseMoved
    if checkout := await _checkout_of(repo, branch):
        git = Git(checkout, repo.git.env)
        flags = ("--ff-only", "--quiet", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")
        merge = ("-c", f"branch.{branch}.mergeOptions=", "merge", *flags, commit)
        finished = await _change_files(git, await repo.changes(tip, commit), merge, lock)
    else:  # unlike update-ref, fetch refuses a branch that is being rebased or bisected
        flags = ("--quiet", "--no-write-fetch-head", "--no-tags", "--no-prune", "--no-recurse-submodules")
        finished = await repo.git.attempt("fetch", *flags, ".", f"{commit}:refs/heads/{branch}", keep_open=[lock])
    if finished.code and await repo.tip_of(branch) != tip:
        raise BaseMoved
    _explain(finished)


async def _land_files(repo: Repository, tip: str, commit: str, lock: int) -> None:
    """Apply the change from `tip` to `commit` to the person's files, leaving their index and branch as they are."""
    async with repo.working_tree() as (git, tree):
        changes = await repo.changes(tip, commit)
        if {change.path for change in changes} & {change.path for change in await repo.changes(tip, tree)}:
            raise BaseMoved  # others may keep changing: a dev server's log, say
        _explain(
            await _change_files(git, changes, ("read-tree", "-m", "-u", "--no-recurse-submodules", tip, commit), lock)
        )


async def _change_files(git: Git, changes: list[FileChange], command: Sequence[str], lock: int) -> Finished:
    """On a full disk git stops half-way. It has then found that none of these files held an edit of the person's."""
    _check_way(git.folder, changes)
    if (free := shutil.disk_usage(git.folder).free) < _LEAST_FREE_BYTES:
        raise SagentError(f"Only {free >> 20} MB is free for {git.folder}.", "Free some space. Nothing was changed.")
    before = {change.path: _stamp(git.folder / change.path) for change in changes}
    finished = await git.attempt(*command, keep_open=[lock])
    # If only the branch could not be moved, the files are whole, and the next try finishes it.
    if finished.code and _OUT_OF_SPACE.search(finished.errors) and "update_ref" not in finished.errors:
        touched = [change for change in changes if _stamp(git.folder / change.path) != before[change.path]]
        for change in (change for change in touched if change.how == "added"):
            (git.folder / change.path).unlink(missing_ok=True)
        paths = "".join(f"{change.path}\0" for change in touched if change.how != "added")
        await git.attempt("checkout-index", "--force", "-z", "--stdin", stdin=os.fsencode(paths))
    return finished


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (found := path.lstat()).st_ino, found.st_mtime_ns
    return None


def _check_way(checkout: Path, changes: list[FileChange]) -> None:
    """Git would overwrite ignored files, and finds a folder unwritable only after it has changed the others."""
    going = {checkout / change.path for change in changes if change.how == "deleted"}
    for change in changes:
        path = checkout / change.path
        nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
        is_folder = nearest.is_dir() and not nearest.is_symlink()
        if change.how == "added" and not (is_folder and nearest != path):
            there = (
                [file for file in nearest.rglob("*") if file.is_symlink() or not file.is_dir()]
                if is_folder
                else [nearest]
            )
            if in_the_way := [str(file.relative_to(checkout)) for file in there if file not in going]:
                raise _in_the_way(in_the_way)
        if not os.access(folder := nearest if is_folder else nearest.parent, os.W_OK):
            raise SagentError(f"You cannot write to {folder}.", "Mend its permissions, then merge again.")


def _in_the_way(files: list[str]) -> SagentError:
    fix = "Commit, stash or move them, then merge again. Nothing was changed."
    return SagentError(f"Your own edits to {listed(files)} are in the way.", fix)


async def _checkout_of(repo: Repository, branch: str) -> Path | None:
    if (await repo.git.attempt("symbolic-ref", "-q", "HEAD")).text == f"refs/heads/{branch}":
        return repo.root
    path = await repo.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
    return Path(path) if path else None


def _explain(finished: Finished) -> None:
    if not finished.code:
        return
    if "overwritten" in finished.errors and (files := re.findall(r"^\t(.+)$", finished.errors, re.MULTILINE)):
        raise _in_the_way(files)
    raise GitError(finished)
