"""Making, keeping and removing a task's git worktree and its branch."""

import asyncio
import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from sagent.paths import replace_file
from sagent.text import listed
from sagent.workspace import folders, private_git
from sagent.workspace.keeper import Keeper
from sagent.workspace.layout import Layout
from sagent.workspace.locks import NamedLocks
from sagent.workspace.repository import Repository

_LARGEST_MASKED = 1 << 20
# Git's list of worktrees is not safe to change from two processes at once.
_registry_locks = NamedLocks()


@dataclass
class Facts:
    """Kept beside the worktree, out of the sandbox's sight, so that nothing is ever learned from its files."""

    base: str = ""
    git_dir: str = ""  # the worktree's entry in the repository; a read-only task has none
    borrowed: list[str] = field(default_factory=list)


class Worktree:
    def __init__(self, layout: Layout, repo: Repository, is_registered: bool = True) -> None:
        """On another machine none is registered in the repository, since its branch is with the daemon."""
        self.layout, self.repo, self._is_registered = layout, repo, is_registered
        self._file = layout.own / "facts.json"
        self.facts = Facts(**json.loads(self._file.read_bytes())) if self._file.exists() else Facts()
        self._registry = _registry_locks[layout.repository]

    @property
    def borrowed(self) -> list[Path]:
        return [Path(store) for store in self.facts.borrowed]

    @property
    def keeper(self) -> Keeper:
        workers_git = self.layout.workers_git
        if self.facts.git_dir and not self.layout.sandbox.isolates:
            workers_git = Path(self.facts.git_dir)
        return Keeper(self.layout, self.repo, self.borrowed, workers_git / "index")

    async def create(self, branch: str | None, base: str, commit: str) -> list[str]:
        """Check `commit` out, as work on top of `base`. Returns what the person and the Worker should know."""
        layout = self.layout
        if layout.root.exists():  # an earlier try was interrupted
            await self.remove()
        layout.make()
        common = await self.repo.common_folder()
        self.facts = Facts(base, borrowed=[str(store) for store in private_git.object_stores(common / "objects")])
        if branch and self._is_registered:
            async with self._registry:
                flags = ("--quiet", "--no-checkout", "--no-track")
                await self.repo.git("worktree", "add", *flags, "-B", branch, layout.worktree, commit)
            pointer = os.fsdecode((layout.worktree / ".git").read_bytes()).removeprefix("gitdir:").strip()
            self.facts.git_dir = os.path.normpath(layout.worktree / pointer)
        await private_git.lay_out(layout, self.repo, common, branch, base)
        self.repair()
        await self.keeper.check_out(commit)
        for git_dir in filter(None, (str(layout.workers_git), self.facts.git_dir)):  # no task's code has run yet
            shutil.copy2(layout.keepers_git / "index", Path(git_dir, "index"))
        return await self.follow(base) + await self._stored_elsewhere(base)

    def repair(self) -> None:
        """Put the `.git` file back if it has gone, or git would climb to whatever repository lies above."""
        pointer = self.layout.worktree / ".git"
        if pointer.is_symlink() or not pointer.exists():
            pointer.unlink(missing_ok=True)
            # A person's git must never read the Worker's folder. Where there are mounts, the sandbox sees another.
            stand_in = (
                os.devnull if self.layout.sandbox.isolates and not self._is_registered else self.layout.workers_git
            )
            pointer.write_bytes(os.fsencode(f"gitdir: {self.facts.git_dir or stand_in}\n"))

    async def follow(self, base: str) -> list[str]:
        """Bring the submodules to where `base` has them, from the person's own copies."""
        missing = await self._submodules(self.repo, base, "")
        self.facts.base = base
        await asyncio.to_thread(replace_file, self._file, json.dumps(asdict(self.facts)))
        fix = "`git submodule update --init --recursive` in the checkout gives them to later tasks"
        return [f"These submodules are empty: {listed(missing)}. {fix}."] if missing else []

    async def point_branch(self, branch: str, commit: str) -> None:
        await self.repo.git("update-ref", "--no-deref", f"refs/heads/{branch}", commit)
        if os.path.isdir(self.facts.git_dir):  # so that `git status` there makes sense to a person
            await self.repo.git.given(GIT_INDEX_FILE=f"{self.facts.git_dir}/index").attempt("read-tree", commit)

    async def strays(self, branch: str, known: Sequence[str | None]) -> list[str]:
        """Commits that a person made in the worktree, and that no other ref reaches."""
        heads = [f"refs/heads/{branch}", f"worktrees/{Path(self.facts.git_dir).name}/HEAD"]
        others = ["--not", *filter(None, known), f"--exclude=refs/heads/{branch}", "--glob=refs/*"]
        return (await self.repo.git("rev-list", "--ignore-missing", "--topo-order", *heads, *others, "--")).split()

    async def copy_in(self, root: Path, patterns: Sequence[str], mask: Callable[[str], str]) -> None:
        """Bring ignored files from the checkout, less sagent's keys. No process of the task may be running."""
        worktree = self.layout.worktree
        for source in (found for pattern in patterns for found in root.glob(pattern.strip("/"))):
            path = source.relative_to(root)
            target = worktree / path
            inside = Path(os.path.realpath(target.parent)).is_relative_to(worktree)
            if inside and source.exists() and not os.path.lexists(target):
                private_git.exclude(self.layout, [str(path)])
                target.parent.mkdir(parents=True, exist_ok=True)
                await folders.remove(draft := self.layout.own / "copying")  # so that none is left half masked
                await folders.copy(source, draft)
                await asyncio.to_thread(mask_files, draft, mask)
                draft.rename(target)

    async def remove(self) -> None:
        """A removal that git refuses (the person has locked the worktree, say) stops here."""
        worktree = self.layout.worktree
        async with self._registry:
            entries = (await self.repo.git("worktree", "list", "--porcelain", "-z")).split("\0\0")
            if entry := next((entry for entry in entries if entry.startswith(f"worktree {worktree}\0")), None):
                if "\0locked" not in entry and worktree.is_dir():  # else git would delete its files, one by one
                    worktree.rename(self.layout.root / ".removed")
                await self.repo.git("worktree", "remove", "--force", worktree)
        await folders.discard(self.layout.root)

    async def delete_branch(self, branch: str, known: Sequence[str | None]) -> None:
        """Only if it is still where sagent left it, and nobody has it checked out."""
        async with self._registry:
            found = await self.repo.git("for-each-ref", "--format=%(objectname)%(worktreepath)", f"refs/heads/{branch}")
            if found and found in known:
                await self.repo.git("update-ref", "-d", f"refs/heads/{branch}", found)

    async def _submodules(self, repo: Repository, commit: str, prefix: str) -> list[str]:
        if not os.path.lexists(self.layout.worktree / prefix / ".gitmodules"):
            return []
        missing = []
        for path, pinned, own in await repo.submodules(commit):
            if own is None:
                missing.append(prefix + path)
                continue
            objects = Path(await own.git("rev-parse", "--path-format=absolute", "--git-path", "objects"))
            self.facts.borrowed = sorted({*self.facts.borrowed, *map(str, private_git.object_stores(objects))})
            await self.keeper.check_out_submodule(prefix + path, objects, pinned)
            missing += await self._submodules(own, pinned, f"{prefix}{path}/")
        return missing

    async def _stored_elsewhere(self, base: str) -> list[str]:
        if self.layout.settings.lfs or not os.path.lexists(self.layout.worktree / ".gitattributes"):
            return []
        attributes = (await self.repo.read(base, [".gitattributes"])).get(".gitattributes") or b""
        fix = "`sagent config set --here lfs true` gives later tasks their content"
        return [f"Git LFS files are only pointers here. {fix}."] if b"filter=lfs" in attributes else []


def mask_files(top: Path, mask: Callable[[str], str]) -> None:
    for file in (top, *top.rglob("*")):
        if file.is_file() and not file.is_symlink() and (found := file.stat()).st_size < _LARGEST_MASKED:
            text = file.read_bytes().decode("latin-1")
            if (masked := mask(text)) != text:
                file.unlink()  # it may be read-only
                file.write_bytes(masked.encode("latin-1"))
                file.chmod(found.st_mode)
