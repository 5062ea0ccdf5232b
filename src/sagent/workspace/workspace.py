"""All that a task can do with its files and processes. A workspace on another machine serves the same."""

import asyncio
import os
import shlex
import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from sagent.errors import SagentError
from sagent.paths import replace_file
from sagent.records.tasks import Checkpoint, Task
from sagent.workspace import folders, private_git
from sagent.workspace.environment import confined_env
from sagent.workspace.hooks import find_pre_commit
from sagent.workspace.keeper import Snapshot
from sagent.workspace.layout import Layout
from sagent.workspace.proxy import Gate, Outlet, Proxy
from sagent.workspace.repository import Repository
from sagent.workspace.session import LARGEST_FILE, Job, RunnerError, Session
from sagent.workspace.toolchains import CERTIFICATE_VARIABLES
from sagent.workspace.worktree import Worktree
lazy from sagent.workspace.authority import bundle

MOST_FOUND = 1000
_MOST_SINGLED_OUT = 500  # git tries each pattern on each file
_PROXY_PORT = 18128
# Where tasks share the host's loopback, each gets a range of its own.
_FIRST_SHARED_PORT, _PORTS_EACH, _RANGES = 20_000, 20, 1000
_PROXY_VARIABLES = [
    name for base in ("http_proxy", "https_proxy", "all_proxy", "no_proxy") for name in (base, base.upper())
]


@dataclass(frozen=True)
class Lent:
    """What of the owner's an outside agent's sandbox gets. Files are by their places in the home folder."""

    writable: dict[str, Path] = field(default_factory=dict)
    readable: dict[str, Path] = field(default_factory=dict)
    program: Path | None = None
    env: dict[str, str] = field(default_factory=dict)


class Workspace:
    """The sandbox starts on first use, and again after each `close`."""

    def __init__(self, layout: Layout, task: Task, gate: Gate, daemon_env: Mapping[str, str]) -> None:
        self.layout, self.path, self.isolates = layout, layout.worktree, layout.sandbox.isolates
        self._task, self._gate, self._daemon_env = task, gate, daemon_env
        self._worktree: Worktree | None = None
        self._running: tuple[Session, Outlet, set[int]] | None = None
        self._logins: dict[str, Path] = {}
        self.shown: list[Path] = []  # what of the person's its sandboxes may read: skills, say

    @property
    def exists(self) -> bool:
        return self.path.is_dir()

    @property
    def is_running(self) -> bool:
        return self._running is not None

    @property
    def worktree(self) -> Worktree:
        if self._worktree is None:
            assert self.layout.checkout, "a scratch folder has no git"
            self._worktree = Worktree(self.layout, Repository(self.layout.checkout, self.layout.shell))
        return self._worktree

    # Making it

    async def look(self) -> None:
        """Make sure of `exists`."""

    async def create(self, branch: str | None, base: str, commit: str) -> list[str]:
        """Returns what the person and the Worker should know."""
        return await self.worktree.create(branch, base, commit)

    async def create_scratch(self) -> None:
        self.layout.make()
        if self.layout.kept_files.exists():  # a follow-up is about them
            shutil.copytree(self.layout.kept_files, self.path, dirs_exist_ok=True)

    async def copy_in(self, patterns: Sequence[str], mask: Callable[[str], str]) -> None:
        await self.close()
        await self.worktree.copy_in(self.worktree.repo.root, patterns, mask)

    def show(self, path: Path) -> Path:
        """Let the next sandbox read a file or folder of the person's. Returns where it finds it."""
        if path not in self.shown:
            self.shown.append(path)
        return path

    def share(self, name: str, content: bytes | Path) -> Path:
        """Put a text, or a file that never changes, where even a running sandbox can read it."""
        (path := self.layout.given / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif not path.exists():
            shutil.copyfile(content, path)
        return self.inside(path)

    def inside(self, path: Path) -> Path:
        """Where the sandbox finds one of the layout's paths."""
        return path

    # In the sandbox

    async def run(self, command: str, folder: str = "") -> Job:
        return await (await self._session()).run(command, folder)

    async def converse(self, command: str, lent: Lent) -> tuple[Job, asyncio.StreamReader, asyncio.StreamWriter]:
        """Run a command with its input and output here, in a fresh sandbox. Only that one gets what is lent."""
        await self.close()
        self._return_logins(lent.writable)  # a daemon that was killed has not
        await self._start(lent)
        job, line = await (await self._session()).converse(command)
        return job, *await asyncio.open_unix_connection(sock=line, limit=8 * LARGEST_FILE)

    async def page(self, path: str, first: int, most: int) -> dict[str, Any]:
        return dict(await self.call("page", path=path, first=first, most=most))

    async def read(self, path: str) -> bytes | None:
        content = await self.call("load", path=path, most=LARGEST_FILE)
        return None if content is None else str(content).encode("latin-1")

    async def write(self, path: str, content: bytes) -> None:
        await self.call("store", path=path, content=content.decode("latin-1"))

    async def call(self, verb: str, **arguments: object) -> Any:
        return await (await self._session()).call(verb, **arguments)

    def staging(self, base: str, tree: str) -> str:
        """Shell lines after which the Worker's git is at `base`, with `tree` staged."""
        git_dir, top = (shlex.quote(str(path)) for path in (self.inside(self.layout.workers_git), self.path))
        return (
            f"export GIT_DIR={git_dir} GIT_WORK_TREE={top}\n"
            f'rm -f "$GIT_DIR/index.lock"; git update-ref HEAD {base} && git read-tree --reset {tree} || exit 127\n'
            "git update-index -q --refresh >/dev/null\n"
        ) + ("unset GIT_DIR GIT_WORK_TREE\n" if self.isolates else "")

    async def pre_commit(self) -> Path | None:
        """The repository's hook, where the next sandbox can run it."""
        if (hook := await find_pre_commit(self.worktree.repo, self.path)) is None:
            return None
        return self.show(hook.needs) / hook.path.relative_to(hook.needs) if hook.needs else hook.path

    # Its files, as git sees them

    async def snapshot(self, base: str) -> Snapshot:
        await self.close()
        return await self.worktree.keeper.snapshot(base)

    async def checkpoint(self, base: str, last: Checkpoint | None) -> tuple[str, ...]:
        return await self.worktree.keeper.checkpoint(base, last)

    async def restore(self, tree: str) -> str:
        """Returns the base that the Worker's git is at."""
        await self.close()
        await self.worktree.keeper.restore(tree)
        return self.worktree.facts.base

    async def follow(self, base: str) -> list[str]:
        return await self.worktree.follow(base)

    async def check_out(self, tree: str) -> None:
        await self.worktree.keeper.check_out(tree)

    async def workers_commits(self, base: str, branch: str = "") -> list[str]:
        return await self.worktree.keeper.workers_commits(base, branch)

    async def leftovers(self, with_dependencies: bool = False) -> list[str]:
        return await self.worktree.keeper.leftovers(with_dependencies)

    async def oversized(self) -> list[str]:
        return await self.worktree.keeper.oversized()

    async def exclude(self, paths: Sequence[str]) -> None:
        private_git.exclude(self.layout, paths)

    async def set_aside(self) -> list[str]:
        """Keep today's untracked files out of every commit, one by one, so that what is put beside them is not.

        Returns the folders that hold too many for that, and are kept out whole.
        """
        (new, ignored), tops = await self.worktree.keeper.untracked(), await self.leftovers()
        whole = await asyncio.to_thread(_crowded, {name for name in tops if name.endswith("/")}, new)
        await self.exclude([*ignored, *whole, *(path for path in new if not path.startswith(whole))])
        return list(whole)

    async def find(self, patterns: Sequence[str]) -> list[str]:
        """Up to `MOST_FOUND` names that are not folders. Nothing is opened, since a link may lead anywhere."""
        found = (path for pattern in patterns for path in self.path.glob(pattern) if not os.path.isdir(path))
        return await asyncio.to_thread(lambda: [str(path.relative_to(self.path)) for path in islice(found, MOST_FOUND)])

    async def plain_files(self, paths: Sequence[str]) -> list[str]:
        """Those of them that are there, with no link on the way."""
        whole = {path: str(self.path / path) for path in paths}
        return [path for path, file in whole.items() if os.path.realpath(file) == file and os.path.isfile(file)]

    # Ending it

    async def close(self) -> None:
        """End every process of the task."""
        if self._running:
            session, proxy, _ = self._running
            proxy.close()
            await session.close()
            self._running = None
            self._return_logins(self._logins)

    async def remove(self) -> None:
        await self.close()
        if self.layout.checkout:
            await self.worktree.remove()
        else:
            await folders.discard(self.layout.root)

    def _return_logins(self, logins: dict[str, Path]) -> None:
        """An agent that renews its login by renaming a new file replaces the link, and the old one may be void."""
        for name, original in logins.items():
            renewed = self.layout.agents_home / name
            if os.path.realpath(renewed) == str(renewed) and renewed.is_file():
                if original.is_file() and renewed.stat().st_mtime >= original.stat().st_mtime:
                    replace_file(original, renewed.read_text(errors="replace"))
                renewed.unlink()

    async def _session(self) -> Session:
        if not (self._running and self._running[0].alive):
            await self.close()
            await self._start(Lent())
        assert self._running
        session, proxy, forwarded = self._running
        for port in set(self._gate.forwarded_ports() if self.layout.sandbox.isolates else ()) - forwarded:
            with suppress(RunnerError):  # the task has a server of its own there, or there is no IPv6
                await proxy.serve(await session.listen(port), forward_to=port)
                forwarded.add(port)
                await proxy.serve(await session.listen(port, "::1"), forward_to=port)
        return session

    async def _start(self, lent: Lent) -> None:
        layout, sandbox, self._logins = self.layout, self.layout.sandbox, lent.writable
        first = _FIRST_SHARED_PORT + int(self._task.id[1:]) % _RANGES * _PORTS_EACH
        ports = [_PROXY_PORT] if sandbox.isolates else list(range(first, first + _PORTS_EACH))
        own, readable, replaced = [layout.worktree], [*self.shown, layout.kept_files], {}
        readable += [*lent.readable.values(), *filter(None, [lent.program])]
        if layout.checkout:
            self.worktree.repair()
            own.append(layout.workers_git)
            readable += self.worktree.borrowed
            replaced[layout.worktree / ".git"] = layout.given / "git-pointer"
            if not sandbox.isolates and (git_dir := self.worktree.facts.git_dir):
                readable.append(Path(git_dir).parent.parent)
        layout.cache.mkdir(parents=True, exist_ok=True)
        home = layout.agents_home if lent.writable else layout.home  # so that no check finds a copy of a login
        home.mkdir(exist_ok=True)
        writable = [home, layout.cache, *lent.writable.values(), *([] if self._task.read_only else own)]
        view = layout.view([*readable, *own], writable, replaced, [*ports, *self._gate.forwarded_ports()])
        real_home = Path(layout.shell["HOME"])
        links = {str(home / path.relative_to(real_home)): str(path) for path in layout.toolchains.in_home}
        links |= {str(home / name): str(file) for name, file in (lent.writable | lent.readable).items()}
        env = lent.env | self._env(ports, home, await self.secrets() if sandbox.confines else {})
        session = await Session.start(sandbox, view, env, layout.given, links)
        self._running = session, (proxy := self.new_outlet()), set()
        if sandbox.confines:
            try:
                await proxy.serve(await session.listen(ports[0]))
            except RunnerError as error:
                await self.close()
                raise SagentError(f"The task's proxy cannot listen on port {ports[0]}: {error}") from None

    def _env(self, ports: Sequence[int], home: Path, secrets: dict[str, str]) -> dict[str, str]:
        layout = self.layout
        temporary = Path("/tmp") if layout.sandbox.isolates else layout.temporary
        if layout.sandbox.confines:
            env = confined_env(layout.env, home, temporary, layout.cache, ports[0]) | secrets
        else:
            proxies = {name: self._daemon_env[name] for name in _PROXY_VARIABLES if name in self._daemon_env}
            env = layout.env | proxies | {"TMPDIR": str(temporary)}
        if not layout.sandbox.isolates:
            env |= {"PORT": str(ports[1]), "SAGENT_PORTS": f"{ports[1]}-{ports[-1]}"}
        return env | layout.settings.env

    def new_outlet(self) -> Outlet:
        return Proxy(self._gate, self._daemon_env, self.layout.own)

    async def secrets(self) -> dict[str, str]:
        """Their placeholders, and trust in the authority under which the proxy puts the real values in."""
        if not (placeholders := self._gate.placeholders()):
            return {}
        trusted = str(self.share("trusted.pem", bundle(self.layout.shell).encode()))
        return placeholders | {
            name: trusted for name in (*CERTIFICATE_VARIABLES, "AWS_CA_BUNDLE") if name != "SSL_CERT_DIR"
        }


def _crowded(tops: set[str], files: list[str]) -> tuple[str, ...]:
    counts = Counter(f"{folder}/" for file in files for folder in PurePosixPath(file).parents)
    return tuple(sorted(top for top in tops if counts[top] > _MOST_SINGLED_OUT))
