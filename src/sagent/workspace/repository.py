"""A person's repository: reading it, and writing sagent's own commits and branches into it."""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from sagent.errors import SagentError
from sagent.records.messages import Origin
from sagent.workspace.git import Git

OLDEST_GIT = (2, 38)  # the first that merges without a worktree
# Never anyone's work, whether or not the repository thought to ignore it.
LITTER = ("__pycache__/", ".venv/", "node_modules/", "*.egg-info/", ".pytest_cache/", ".mypy_cache/", ".DS_Store")
_LARGEST_UNTRACKED = 10 << 20
_ROLES = ("GIT_AUTHOR", "GIT_COMMITTER")
_AS_SAGENT = {f"{role}_NAME": "sagent" for role in _ROLES} | {f"{role}_EMAIL": "sagent@localhost" for role in _ROLES}
_TIMELESS = {f"{role}_DATE": "2000-01-01T00:00:00Z" for role in _ROLES}


@dataclass(frozen=True)
class Head:
    branch: str | None
    commit: str | None
    dirty: bool


@dataclass(frozen=True)
class FileChange:
    path: str
    how: str
    added: int
    removed: int
    is_binary: bool = False


class Repository:
    def __init__(self, root: Path, env: Mapping[str, str]) -> None:
        if not os.path.lexists(root / ".git"):
            raise SagentError(
                f"The repository {root} is no longer there.",
                "Move it back; or, if it is gone for good, delete its tasks' worktrees by hand.",
            )
        self.root = root
        self.git = Git(root, env)

    @classmethod
    def at(cls, origin: Origin) -> Repository:
        assert origin.repo
        return cls(Path(origin.repo), origin.shell)

    async def head(self) -> Head:
        status = await self.git("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "-unormal")
        lines = status.split("\n")
        facts = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
        branch, commit = facts["branch.head"], facts["branch.oid"]
        dirty = any(not line.startswith("#") for line in lines)
        return Head(None if branch == "(detached)" else branch, None if commit == "(initial)" else commit, dirty)

    async def tip_of(self, branch: str | None) -> str | None:
        return await self.git.resolve(f"refs/heads/{branch}") if branch else None

    async def current_branch(self) -> str | None:
        return await self.git("branch", "--show-current") or None

    async def common_folder(self) -> Path:
        return Path(await self.git("rev-parse", "--path-format=absolute", "--git-common-dir"))

    async def submodules(self, commit: str) -> list[tuple[str, str, Repository | None]]:
        """Each one's path and commit, and the person's copy if it has that commit."""
        found = []
        for entry in (await self.git("ls-tree", "-r", "-d", "-z", commit)).split("\0"):
            if entry.startswith("160000"):
                description, _, path = entry.partition("\t")
                pinned, git = description.split()[2], Git(self.root / path, self.git.env)
                has_it = os.path.lexists(git.folder / ".git") and await git.resolve(f"{pinned}^{{commit}}")
                found.append((path, pinned, Repository(git.folder, git.env) if has_it else None))
        return found

    async def take_in(self, pack: bytes | IO[bytes]) -> None:
        """Objects from a sandbox or another machine, which git checks strictly."""
        await self.git("unpack-objects", "-q", "--strict", stdin=pack)

    async def read(self, commit: str, paths: Sequence[str]) -> dict[str, bytes | None]:
        """What those of the paths that exist hold, through symbolic links. A folder holds None."""
        if not (wanted := [path for path in paths if "\n" not in path]):
            return {}
        asked = os.fsencode("".join(f"{commit}:{path}\n" for path in wanted))
        rest = await self.git.lasting_output(
            "cat-file", "--batch=%(objecttype) %(objectsize)", "--follow-symlinks", stdin=asked
        )
        found: dict[str, bytes | None] = {}
        for path in wanted:
            header, _, rest = rest.partition(b"\n")
            if match := re.fullmatch(rb"(\w+) (\d+)", header):
                content, rest = rest[: int(match[2])], rest[int(match[2]) + 1 :]
                if match[1] in (b"blob", b"tree"):
                    found[path] = content if match[1] == b"blob" else None
        return found

    async def spelled(self, commit: str, paths: Sequence[str]) -> dict[str, str]:
        """Those of the files that exist, each as the commit spells it: its name may be in another case."""
        folders = sorted({f"./{os.path.dirname(path)}/" for path in paths})
        listing = await self.git.lasting_output("ls-tree", "-z", "--name-only", commit, "--", *folders)
        endings = tuple({os.path.basename(path).lower() for path in paths})
        names = [name for name in os.fsdecode(listing).split("\0") if name.lower().endswith(endings)]
        folded = {_folded(name): name for name in names}
        return {path: path if path in names else folded[_folded(path)] for path in paths if _folded(path) in folded}

    async def find(self, commit: str, patterns: Sequence[str]) -> list[str]:
        """In any case. With no index, since only `ls-files` takes patterns."""
        git = self.git.given(GIT_INDEX_FILE=f"{self.root}/.git-no-index/none", GIT_LITERAL_PATHSPECS="0")
        wanted = (f":(icase){pattern}" for pattern in patterns)
        listing = await git.lasting_output("ls-files", "-z", f"--with-tree={commit}", "--", *wanted)
        return os.fsdecode(listing).split("\0")[:-1]

    async def tree_of(self, commit: str) -> str:
        return await self.git("rev-parse", f"{commit}^{{tree}}")

    async def parent_of(self, commit: str) -> str:
        return await self.git("rev-parse", f"{commit}^")

    async def fork_of(self, one: str, other: str) -> str:
        return await self.git("merge-base", one, other)

    async def count(self, tip: str, but_for: str) -> int:
        return int(await self.git("rev-list", "--count", tip, f"^{but_for}"))

    async def consists_of(self, commit: str, tree: str, parent: str) -> bool:
        return await self.git("log", "-1", "--format=%T %P", commit, "--") == f"{tree} {parent}"

    async def remote_branches_with(self, commit: str) -> list[str]:
        listing = await self.git("for-each-ref", "--format=%(refname:short)", "--contains", commit, "refs/remotes")
        return listing.split()

    async def ignores(self, path: Path) -> bool:
        return await self.git.given(GIT_LITERAL_PATHSPECS="0").succeeds("check-ignore", "-q", f"./{path}")

    async def resolve(self, revision: str) -> str | None:
        return await self.git.resolve(revision)

    async def point(self, ref: str, commit: str | None) -> None:
        """With no commit, delete it."""
        await (self.git("update-ref", ref, commit) if commit else self.git("update-ref", "-d", ref))

    async def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """As the person, or as sagent where git knows no name for them."""
        arguments = ["commit-tree", "--no-gpg-sign", tree, *(part for parent in parents for part in ("-p", parent))]
        finished = await self.git.attempt(*arguments, stdin=message.encode())
        if not finished.code:
            return finished.text
        return await self.git.given(**_AS_SAGENT)(*arguments, stdin=message.encode())

    async def stand_in(self, files: str, parent: str) -> str:
        """A commit for git's merging alone. It is the same each time, so that looking again leaves no litter."""
        git = self.git.given(**_AS_SAGENT, **_TIMELESS)
        return await git("commit-tree", "--no-gpg-sign", "-m", "A stand-in", "-p", parent, f"{files}^{{tree}}")

    async def keep(self, prefix: str, commits: Sequence[str]) -> list[str]:
        """Make the fewest refs that reach all these commits."""
        refs = {f"{prefix}-{tip[:8]}": tip for tip in (await self.git("merge-base", "--independent", *commits)).split()}
        for ref, tip in refs.items():
            await self.point(ref, tip)
        return list(refs)

    async def signs_commits(self) -> bool:
        return (await self.git.attempt("config", "--type=bool", "commit.gpgSign")).text == "true"

    async def message_of(self, commit: str) -> str:
        return (await self.git.output("cat-file", "commit", commit)).partition(b"\n\n")[2].decode(errors="replace")

    async def free_branch(self, wish: str) -> str:
        taken = (await self.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/sagent")).split("\n")
        if "sagent" in taken:
            fix = "Rename it with `git branch -m sagent NAME`."
            raise SagentError("The branch named sagent is in the way of the branches under sagent/.", fix)
        return next(name for name in (wish, *(f"{wish}-{n}" for n in range(2, len(taken) + 3))) if name not in taken)

    async def changes(self, base: str, commit: str) -> list[FileChange]:
        fields = (await self.git.output("diff-tree", "-r", "-z", "--raw", "--numstat", base, commit)).split(b"\0")[:-1]
        count = len(fields) // 3  # a status and a path for each file, then a line count for each
        statuses, counts = fields[: 2 * count : 2], (line.split(b"\t", 2) for line in fields[2 * count :])
        return [
            FileChange(
                path.decode(errors="replace"),
                {b"A": "added", b"D": "deleted"}.get(status[-1:], "edited"),
                int(added) if added.isdigit() else 0,
                int(removed) if removed.isdigit() else 0,
                not added.isdigit(),
            )
            for status, (added, removed, path) in zip(statuses, counts, strict=True)
        ]

    async def diff(self, base: str, commit: str, binary: bool = True) -> bytes:
        flags = ["-p", "-M", *(["--binary"] if binary else [])]
        return await self.git.output("-c", "core.quotePath=false", "diff-tree", *flags, base, commit)

    async def overlay(self, base: str, commit: str, paths: Sequence[str]) -> str:
        """The tree of `base`, with these files as `commit` has them."""
        with tempfile.TemporaryDirectory() as folder:
            git = self.git.given(GIT_INDEX_FILE=folder + "/index")
            await git("read-tree", base)
            if paths:
                await git(
                    "update-index", "-z", "--index-info", stdin=await git.output("ls-tree", "-z", commit, "--", *paths)
                )
            return await git("write-tree")

    async def conflict_markers(self, base: str, tree: str) -> list[str]:
        report = (await self.git.attempt("diff-tree", "-r", "--check", base, tree)).text
        return list(dict.fromkeys(re.findall(r"^(.+):\d+: leftover conflict marker$", report, re.MULTILINE)))

    @asynccontextmanager
    async def working_tree(self) -> AsyncIterator[tuple[Git, str]]:
        """The person's files as a tree, less the ignored ones, and a git whose own index holds that tree."""
        index = self.root / await self.git("rev-parse", "--git-path", "index")
        with tempfile.TemporaryDirectory() as folder:
            if index.exists():
                shutil.copy2(index, folder + "/index")  # its time too: git trusts entries that are older
            git = self.git.given(GIT_INDEX_FILE=folder + "/index")
            await git("-c", "core.splitIndex=false", "add", "--update")
            excluded = [f"--exclude={pattern}" for pattern in LITTER]
            untracked = (await git("ls-files", "-z", "--others", "--exclude-standard", *excluded)).split("\0")[:-1]
            wanted = await asyncio.to_thread(
                lambda: "".join(f"{path}\0" for path in untracked if self._is_source(path))
            )
            await git("update-index", "--add", "--remove", "-z", "--stdin", stdin=os.fsencode(wanted))
            yield git, await git("write-tree")

    def _is_source(self, path: str) -> bool:
        """Not a nested repository, and not a dump that would stay in the person's object store for weeks."""
        file = self.root / path
        return file.is_symlink() or (
            file.is_file() and os.access(file, os.R_OK) and file.stat().st_size <= _LARGEST_UNTRACKED
        )

    async def snapshot(self, head: str | None) -> str:
        """A commit of the person's files as they are now. Their index, branch and stash are not touched."""
        async with self.working_tree() as (_, tree):
            return await self.commit(tree, [head] if head else [], "Uncommitted work, as a task found it\n")


def _folded(path: str) -> tuple[str, str]:
    return os.path.dirname(path), os.path.basename(path).lower()


async def check_git_version(env: Mapping[str, str]) -> str:
    said = await Git(Path("/"), env)("version")
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_GIT:
        raise SagentError(f"{said} is too old.", "Install git {}.{} or later.".format(*OLDEST_GIT))
    return said
