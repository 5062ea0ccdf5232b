"""Git outside the sandbox. It is never pointed at the files of a task's worktree, and never runs a hook."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sagent.errors import SagentError
from sagent.text import one_line
from sagent.workspace.processes import Finished, run

_SAFE_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
_QUIET = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
_MOST_KEPT, _LARGEST_KEPT = 16, 1 << 16
_kept: dict[object, bytes] = {}


class GitError(SagentError):
    def __init__(self, finished: Finished) -> None:
        said = one_line((finished.errors or finished.text).removeprefix("fatal: "), 400)
        super().__init__(f"git refused: {said.rstrip('.')}.", "Mend that, then try again.")


class Git:
    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self.folder = folder
        self.env = dict(env)

    def given(self, **variables: str) -> Git:
        return Git(self.folder, self.env | variables)

    async def attempt(self, *arguments: str | Path, **options: Any) -> Finished:
        settings = [part for setting in _SAFE_SETTINGS for part in ("-c", setting)]
        # A broken repository must not let git climb into the one around it.
        env = _QUIET | self.env | {"GIT_CEILING_DIRECTORIES": str(self.folder.parent)}
        return await run(["git", "-C", self.folder, *settings, *arguments], env, let_finish=True, **options)

    async def output(self, *arguments: str | Path, **options: Any) -> bytes:
        finished = await self.attempt(*arguments, **options)
        if finished.code:
            raise GitError(finished)
        return finished.output

    async def lasting_output(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Of a look into an object that exists, by its id. Tasks that start together ask the same of their base."""
        if (output := _kept.pop(key := (self.folder, arguments, stdin), None)) is None:
            output = await self.output(*arguments, stdin=stdin)
        if len(output) + len(stdin) < _LARGEST_KEPT:
            _kept[key] = output
        if len(_kept) > _MOST_KEPT:
            del _kept[next(iter(_kept))]
        return output

    async def __call__(self, *arguments: str | Path, **options: Any) -> str:
        return os.fsdecode(await self.output(*arguments, **options)).removesuffix("\n")

    async def succeeds(self, *arguments: str | Path) -> bool:
        return not (await self.attempt(*arguments)).code

    async def resolve(self, revision: str) -> str | None:
        return (await self.attempt("rev-parse", "--verify", "-q", "--end-of-options", revision)).text or None
