"""Putting a task's commit on today's base, and the only code that changes a person's branches or files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from sagent.errors import SagentError
from sagent.text import listed
from sagent.workspace.git import Git, GitError
from sagent.workspace.processes import Finished
from sagent.workspace.repository import Repository


class BaseMoved(Exception):
    """The base changed between the check and the landing."""


@dataclass(frozen=True)
class Combined:
    tree: str  # with conflict markers in the files that conflict
    conflicts: list[str]


async def combine(repo: Repository, base: str, commit: str, tip: str) -> Combined:
    """Apply the change from `base` to `commit` onto `tip`, touching no files."""
    # A stand-in child of the base fixes the common ancestor, even when the branch was amended or rebased since.
    ours = await repo.commit(f"{tip}^{{tree}}", [base], "base\n")
    finished = await repo.git.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, commit)
    if finished.code > 1 or not finished.output:
        raise GitError(finished)
    tree, *conflicts = filter(None, finished.text.split("\0"))
    return Combined(tree, conflicts or (["(a renamed folder)"] if finished.code else []))


async def contains(repo: Repository, tip: str, commit: str) -> bool:
    return await repo.git.succeeds("merge-base", "--is-ancestor", commit, tip)


async def land_commit(repo: Repository, branch: str, tip: str, commit: str, lock: int) -> None:
    """Move a branch from `tip` to its child `commit`. Git changes every file or none, and keeps the person's edits."""
    if await repo.git.resolve(f"refs/heads/{branch}") != tip:
        raise BaseMoved
    if checkout := await _checkout_of(repo, branch):
        git = Git(checkout, repo.git.env)
        flags = ("--ff-only", "--quiet", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")
        await _check_writable(repo, checkout, tip, commit)
        finished = await git.attempt("-c", f"branch.{branch}.mergeOptions=", "merge", *flags, commit, keep_open=[lock])
    else:  # unlike update-ref, fetch refuses a branch that is being rebased or bisected
        flags = ("--quiet", "--no-write-fetch-head", "--no-tags", "--no-prune", "--no-recurse-submodules")
        finished = await repo.git.attempt("fetch", *flags, ".", f"{commit}:refs/heads/{branch}", keep_open=[lock])
    if finished.code and await repo.git.resolve(f"refs/heads/{branch}") != tip:
        raise BaseMoved
    _explain(finished)


async def land_files(repo: Repository, tip: str, commit: str, lock: int) -> None:
    """Turn the person's files from `tip` into `commit`, leaving their index and branch as they are."""
    async with repo.working_tree() as (git, tree):
        if tree != await repo.tree_of(tip):
            raise BaseMoved
        added = [change.path for change in await repo.changes(tip, commit) if change.how == "added"]
        if ignored := [path for path in added if (repo.root / path).is_file()]:  # read-tree would overwrite them
            raise SagentError(
                f"Your ignored {listed(ignored)} would be overwritten.", "Move it aside, then merge again."
            )
        await _check_writable(repo, repo.root, tip, commit)
        _explain(await git.attempt("read-tree", "-m", "-u", "--no-recurse-submodules", tree, commit, keep_open=[lock]))


async def _check_writable(repo: Repository, checkout: Path, tip: str, commit: str) -> None:
    """Git finds this out only after it has changed the other files."""
    for folder in {(checkout / change.path).parent for change in await repo.changes(tip, commit)}:
        nearest = next(parent for parent in (folder, *folder.parents) if parent.is_dir())
        if not os.access(nearest, os.W_OK):
            raise SagentError(f"You cannot write to {nearest}.", "Mend its permissions, then merge again.")


async def _checkout_of(repo: Repository, branch: str) -> Path | None:
    if (await repo.git.attempt("symbolic-ref", "-q", "HEAD")).text == f"refs/heads/{branch}":
        return repo.root
    path = await repo.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
    return Path(path) if path else None


def _explain(finished: Finished) -> None:
    if not finished.code:
        return
    if "overwritten" in finished.errors and (files := re.findall(r"^\t(.+)$", finished.errors, re.MULTILINE)):
        fix = "Commit or stash them, then merge again. Nothing was changed."
        raise SagentError(f"Your own edits to {listed(files)} are in the way.", fix)
    raise GitError(finished)
