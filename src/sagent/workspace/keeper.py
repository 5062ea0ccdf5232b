"""The git that looks at a worktree's files.

Those files can make git run code (a nested repository's filters, say), so it runs in a sandbox of its own, with a git
folder that the Worker never sees. What it saves reaches the person's repository as a pack, which git checks strictly.
"""

import asyncio
import itertools
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from sagent.errors import SagentError
from sagent.records.tasks import Checkpoint
from sagent.text import listed, one_line
from sagent.workspace.layout import Layout
from sagent.workspace.processes import run
from sagent.workspace.repository import Repository

_LARGEST_PACK = 100 << 20
_EXIT_TOO_LARGE = 99
_TOO_LARGE = f"The changes are over {_LARGEST_PACK >> 20} MB.", "Remove or ignore the large files."

# Sizes are looked at first: hashing a huge file takes minutes, and a sparse one packs to nothing.
_CHANGED = f"""
git ls-files -z --others --exclude-standard > "$GIT_DIR/new" &
git diff-files -z --name-only --ignore-submodules > "$GIT_DIR/changed"
wait $!; cat "$GIT_DIR/new" >> "$GIT_DIR/changed"
test ! -s "$GIT_DIR/changed" || xargs -0 ls -ldn -- < "$GIT_DIR/changed" 2>/dev/null |
  awk '$5 > {_LARGEST_PACK} {{ exit 1 }}' || exit {_EXIT_TOO_LARGE}
"""
# Each script's output is lines, then an empty line, then a pack.
_EMPTIED = 'git read-tree --reset "$1"'  # so that a file which has since been ignored does not stay in
_SNAPSHOT = """
git add --all
# What the Worker added by force is meant to be committed, as in any repository.
{ GIT_INDEX_FILE="$2" git ls-files -z --cached --ignored --exclude-standard || true; } |
  git update-index --add --remove -z --stdin
tree=$(git write-tree); echo "$tree"
git diff-index --cached --raw --diff-filter=d "$1" | sed -n 's/^:[0-9]* 160000 [^\t]*\t/nested /p'
git diff-files --name-only --ignore-submodules=untracked | sed 's/^/submodule /'
git diff-index --cached --name-only --diff-filter=d "$1" -- ':(attr:filter=lfs)' ':(attr:filter=git-crypt)' |
  sed 's/^/filtered /'
echo
printf '%s\\n' "$tree" "^$1^{tree}" | git pack-objects --quiet --revs --local --stdout
"""
_CHECKPOINT = """
git -c core.splitIndex=true -c splitIndex.sharedIndexExpire=now update-index --add --remove --replace -z --stdin \
  < "$GIT_DIR/changed"
tree=$(git write-tree)
test "$tree" != "$(git rev-parse "$2^{tree}")" || exit 0
commit=$(git -c user.name=sagent -c user.email=sagent@localhost commit-tree -m "A checkpoint" \
  -p "$1" ${3:+-p "$3"} "$tree")
printf '%s\\n' "$tree" "$commit" ""
printf '%s\\n' "$commit" "^$1" ${3:+"^$3"} | git pack-objects --quiet --revs --local --stdout
"""
_WORKERS_COMMITS = """
set +e; export GIT_DIR="$1"
tips=$({ git log --walk-reflogs --format=%H refs/stash; test -z "$3" || git rev-parse HEAD "$3"; } 2>/dev/null |
  grep -Ex '[0-9a-f]{40,64}' | grep -vx "$2" | sort -u)
test -z "$tips" || echo "$tips"
echo
printf '%s\\n' "^$2" $tips | git pack-objects --quiet --revs --local --stdout
"""
_SUBMODULE = """
unset GIT_DIR GIT_WORK_TREE
git init --quiet --template= --object-format="$4" -- "$1"
mkdir -p -- "$1/.git/objects/info"
echo "$2" > "$1/.git/objects/info/alternates"
git -C "./$1" checkout --quiet --force --detach "$3"
"""
_PROBLEMS = {
    "nested": "{} is a nested repository or a moved submodule, which cannot be committed. Remove its .git.",
    "submodule": "The submodule {} has edits, which cannot be committed from here. Undo them.",
    "filtered": "{} is stored through Git LFS or git-crypt, which cannot be committed from here. Undo that change.",
}


class KeeperError(SagentError):
    pass


@dataclass(frozen=True)
class Snapshot:
    tree: str
    problems: list[str]  # work that the tree does not hold

    @property
    def whole_tree(self) -> str:
        if self.problems:
            raise SagentError(" ".join(self.problems))
        return self.tree


class Keeper:
    def __init__(self, layout: Layout, repo: Repository, borrowed: Sequence[Path], workers_index: Path) -> None:
        self._layout, self._repo, self._borrowed, self._workers_index = layout, repo, borrowed, workers_index

    async def snapshot(self, base: str) -> Snapshot:
        tree, *remarks = await self._bring_out(_EMPTIED + _CHANGED + _SNAPSHOT, base, self._workers_index)
        found = {kind: [line[len(kind) + 1 :] for line in remarks if line.startswith(kind)] for kind in _PROBLEMS}
        return Snapshot(tree, [_PROBLEMS[kind].format(listed(paths)) for kind, paths in found.items() if paths])

    async def checkpoint(self, base: str, last: Checkpoint | None) -> tuple[str, ...]:
        """A tree of the files and its commit; nothing if they have not changed. The task's jobs may be running."""
        earlier = (last.tree, last.commit) if last else (base, "")
        return tuple(await self._bring_out(_CHANGED + _CHECKPOINT, base, *earlier))

    async def workers_commits(self, base: str, branch: str = "") -> list[str]:
        """What the Worker stashed in its private git folder; and, given its branch, what it committed there."""
        return await self._bring_out(_WORKERS_COMMITS, self._layout.workers_git, base, branch)

    async def check_out(self, tree: str) -> None:
        await self._run('git read-tree -u --reset "$1"', tree)

    async def restore(self, tree: str) -> None:
        """Make the files exactly this tree, but for the ignored ones."""
        await self._run('git read-tree -u --reset "$1"; git clean -ffdq', tree)

    async def check_out_submodule(self, path: str, objects: Path, commit: str) -> None:
        await self._run(_SUBMODULE, path, objects, commit, "sha1" if len(commit) == 40 else "sha256")

    async def leftovers(self, with_dependencies: bool = False) -> list[str]:
        """Untracked files, ignored or not, but for installed dependencies and what has been excluded already."""
        script = 'git ls-files -z --others --exclude-from="$1" --directory --no-empty-directory'
        listing = await self._run(script, os.devnull if with_dependencies else self._layout.given / "exclude")
        return os.fsdecode(listing).split("\0")[:-1]

    async def untracked(self) -> tuple[list[str], list[str]]:
        """The new files; and the ignored ones, among which a folder is whole only if git ignores the folder itself."""
        script = "git status --porcelain -z --no-renames --ignore-submodules --untracked-files=all --ignored=matching"
        entries = os.fsdecode(await self._run(script)).split("\0")
        return [entry[3:] for entry in entries if entry[:1] == "?"], [e[3:] for e in entries if e[:1] == "!"]

    async def oversized(self) -> list[str]:
        """The largest new files, without which the rest would fit in a snapshot."""
        new, _ = await self.untracked()
        sizes = await asyncio.to_thread(lambda: sorted(((self._layout.worktree / p).lstat().st_size, p) for p in new))
        totals = itertools.accumulate(size for size, _ in sizes)
        return [path for (_, path), total in zip(sizes, totals, strict=True) if total > _LARGEST_PACK // 2]

    async def _bring_out(self, script: str, *arguments: str | Path) -> list[str]:
        with tempfile.TemporaryFile(buffering=0) as output:
            await self._run(script, *arguments, stdout=output)
            if output.tell() > _LARGEST_PACK:
                raise KeeperError(*_TOO_LARGE)
            output.seek(0)
            lines = list(iter(lambda: output.readline(5000).decode(errors="replace").rstrip("\n"), ""))
            if output.tell():
                await self._repo.take_in(output)
        return lines

    async def _run(self, script: str, *arguments: str | Path, stdout: IO[bytes] | None = None) -> bytes:
        layout = self._layout
        env = {
            "PATH": layout.shell["PATH"],  # not the worktree's, where the Worker could put a git of its own
            "GIT_DIR": str(layout.keepers_git),
            "GIT_WORK_TREE": str(layout.worktree),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "LC_ALL": "C",
        }
        view = layout.view(
            [*self._borrowed, layout.workers_git, self._workers_index.parent], [layout.worktree, layout.keepers_git], {}
        )
        # A lock there can only be left over from a keeper that was killed.
        whole = f'set -e; cd "$GIT_WORK_TREE"; rm -f "$GIT_DIR/index.lock"\n{script}'
        argv = layout.sandbox.wrap(["/bin/sh", "-c", whole, "keeper", *map(str, arguments)], view)
        finished = await run(argv, env, stdout=stdout)
        if finished.code == _EXIT_TOO_LARGE:
            raise KeeperError(*_TOO_LARGE)
        if finished.code:
            raise KeeperError(f"git cannot handle the task's files: {one_line(finished.errors, 400)}")
        return finished.output
