"""What a task can do in its workspace: run, read, write, snapshot, close."""

import asyncio
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sagent.errors import SagentError
from sagent.records import Task
from sagent.workspace.environment import confined_env
from sagent.workspace.keeper import Snapshot
from sagent.workspace.layout import Layout
from sagent.workspace.proxy import Gate, Proxy
from sagent.workspace.repository import Repository
from sagent.workspace.session import LARGEST_FILE, Job, RunnerError, Session
from sagent.workspace.toolchains import CERTIFICATE_VARIABLES
from sagent.workspace.worktree import Worktree, make_removable, remove_folder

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
        self.layout, self.path = layout, layout.worktree
        self._task, self._gate, self._daemon_env = task, gate, daemon_env
        self._worktree: Worktree | None = None
        self._running: tuple[Session, Proxy, set[int]] | None = None
        self.extra_readable: Sequence[Path] = ()
        self.skills: Sequence[Path] = ()

    @property
    def worktree(self) -> Worktree:
        if self._worktree is None:
            assert self.layout.checkout, "a scratch folder has no git"
            self._worktree = Worktree(self.layout, Repository(self.layout.checkout, self.layout.shell))
        return self._worktree

    async def run(self, command: str, folder: str = "") -> Job:
        return await (await self._session()).run(command, folder)

    async def converse(self, command: str, lent: Lent) -> tuple[Job, asyncio.StreamReader, asyncio.StreamWriter]:
        """Run a command with its input and output here, in a fresh sandbox. Only that one gets what is lent."""
        await self.close()
        await self._start(lent)
        job, line = await (await self._session()).converse(command)
        return job, *await asyncio.open_unix_connection(sock=line, limit=8 * LARGEST_FILE)

    async def page(self, path: str, first: int, most: int) -> dict[str, Any]:
        return dict(await (await self._session()).call("page", path=path, first=first, most=most))

    async def read(self, path: str) -> bytes | None:
        content = await (await self._session()).call("load", path=path, most=LARGEST_FILE)
        return None if content is None else str(content).encode("latin-1")

    async def write(self, path: str, content: bytes) -> None:
        await (await self._session()).call("store", path=path, content=content.decode("latin-1"))

    def share(self, name: str, text: str) -> Path:
        """Put a text where the task can read it."""
        path = self.layout.given / name
        path.write_bytes(text.encode())
        return path

    async def snapshot(self, base: str) -> Snapshot:
        await self.close()
        return await self.worktree.keeper.snapshot(base)

    async def restore(self, tree: str) -> None:
        await self.close()
        await self.worktree.keeper.restore(tree)

    def staging(self, base: str, tree: str) -> str:
        """Shell lines after which the Worker's git is at `base`, with `tree` staged."""
        return (
            f"export GIT_DIR={shlex.quote(str(self.layout.workers_git))} GIT_WORK_TREE={shlex.quote(str(self.path))}\n"
            f'rm -f "$GIT_DIR/index.lock"; git update-ref HEAD {base} && git read-tree --reset {tree} || exit 127\n'
            "git update-index -q --refresh >/dev/null\n"
        ) + ("unset GIT_DIR GIT_WORK_TREE\n" if self.layout.sandbox.isolates else "")

    async def close(self) -> None:
        """End every process of the task."""
        if self._running:
            session, proxy, _ = self._running
            proxy.close()
            await session.close()
            self._running = None

    async def remove(self) -> None:
        await self.close()
        if self.layout.checkout:
            await self.worktree.remove()
        else:
            await make_removable(self.layout.root)
            await remove_folder(self.layout.root)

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
        layout, sandbox = self.layout, self.layout.sandbox
        first = _FIRST_SHARED_PORT + int(self._task.id[1:]) % _RANGES * _PORTS_EACH
        ports = [_PROXY_PORT] if sandbox.isolates else list(range(first, first + _PORTS_EACH))
        own, readable, replaced = [layout.worktree], [*self.extra_readable, *self.skills, layout.kept_files], {}
        readable += [*lent.readable.values(), *filter(None, [lent.program])]
        if layout.checkout:
            self.worktree.repair()
            own.append(layout.workers_git)
            readable += self.worktree.borrowed
            replaced[layout.worktree / ".git"] = layout.given / "git-pointer"
            if not sandbox.isolates and (git_dir := self.worktree.facts.git_dir):
                readable.append(Path(git_dir).parent.parent)
        layout.cache.mkdir(parents=True, exist_ok=True)
        writable = [layout.home, layout.cache, *lent.writable.values(), *([] if self._task.read_only else own)]
        view = layout.view([*readable, *own], writable, replaced, [*ports, *self._gate.forwarded_ports()])
        real_home = Path(layout.shell["HOME"])
        links = {str(layout.home / path.relative_to(real_home)): str(path) for path in layout.toolchains.in_home}
        links |= {str(layout.home / name): str(file) for name, file in (lent.writable | lent.readable).items()}
        session = await Session.start(sandbox, view, lent.env | self._env(ports), layout.given, links)
        self._running = session, (proxy := Proxy(self._gate, self._daemon_env, layout.own)), set()
        if sandbox.confines:
            try:
                await proxy.serve(await session.listen(ports[0]))
            except RunnerError as error:
                await self.close()
                raise SagentError(f"The task's proxy cannot listen on port {ports[0]}: {error}") from None

    def _env(self, ports: Sequence[int]) -> dict[str, str]:
        layout = self.layout
        temporary = Path("/tmp") if layout.sandbox.isolates else layout.temporary
        if layout.sandbox.confines:
            env = confined_env(layout.env, layout.home, temporary, layout.cache, ports[0]) | self._secrets()
        else:
            proxies = {name: self._daemon_env[name] for name in _PROXY_VARIABLES if name in self._daemon_env}
            env = layout.env | proxies | {"TMPDIR": str(temporary)}
        if not layout.sandbox.isolates:
            env |= {"PORT": str(ports[1]), "SAGENT_PORTS": f"{ports[1]}-{ports[-1]}"}
        return env | layout.settings.env

    def _secrets(self) -> dict[str, str]:
        """Their placeholders, and trust in the authority under which the proxy puts the real values in."""
        if not (placeholders := self._gate.placeholders()):
            return {}
        from sagent.workspace.authority import bundle

        trusted = str(self.share("trusted.pem", bundle(self.layout.shell)))
        return placeholders | {
            name: trusted for name in (*CERTIFICATE_VARIABLES, "AWS_CA_BUNDLE") if name != "SSL_CERT_DIR"
        }
