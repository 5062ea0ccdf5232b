"""A workspace on another machine. Its branch, its checkpoints and its proxy stay with the daemon."""

import asyncio
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sagent.errors import SagentError
from sagent.paths import fingerprint
from sagent.protocol import Json
from sagent.records.machines import Machine, MachineAway
from sagent.records.tasks import Checkpoint, Task
from sagent.remote import packs
from sagent.remote.connection import Connection
from sagent.remote.link import Body
from sagent.workspace import archives, folders
from sagent.workspace.keeper import Snapshot
from sagent.workspace.layout import Layout
from sagent.workspace.proxy import Gate, Proxy
from sagent.workspace.repository import Repository
from sagent.workspace.session import KILLED, Job
from sagent.workspace.workspace import Workspace
from sagent.workspace.worktree import mask_files


@dataclass(frozen=True)
class Site:
    machine: Machine
    connection: Callable[[], Connection]  # which raises MachineAway
    checkout: str  # the repository's own place there, if it has one


class RemoteWorkspace(Workspace):
    def __init__(self, layout: Layout, task: Task, gate: Gate, daemon_env: Mapping[str, str], site: Site) -> None:
        super().__init__(layout, task, gate, daemon_env)
        self._site, self.isolates = site, site.machine.announced.isolates
        self.path = self.inside(layout.worktree)
        self.proxy: Proxy | None = None  # while a sandbox may be running
        self.mask: Callable[[str], str] | None = None  # while it copies ignored files from a checkout of its own
        self._has: set[str] = set()  # git objects that are known to be there, with all that they reach
        self._unsent_objects: set[str] = set()
        self._unsent_files = {file: file for file in layout.given.glob("*")}  # by their places in the layout
        self._catching_up, self._exists = asyncio.Lock(), True

    @property
    def exists(self) -> bool:
        return self._exists

    async def look(self) -> None:
        with suppress(MachineAway):
            self._exists = bool(await self._connection.link.call("exists", workspace=self._description()))

    async def create(self, branch: str | None, base: str, commit: str) -> list[str]:
        await self._provide(base)
        self._unsent_objects |= {base, commit}
        files, self._unsent_files = self._unsent_files, {}  # making it empties its folder
        notes = await self._ask("create", branch=branch, base=base, commit=commit)
        self._unsent_files, self._exists = self._unsent_files | files, True
        if branch:
            await self.worktree.point_branch(branch, commit)
        return list(map(str, notes))

    async def create_scratch(self) -> None:
        await self._ask("create_scratch")
        self._exists = True
        if self.layout.kept_files.exists():
            await self._send_file(self.layout.kept_files, self.layout.worktree)

    async def copy_in(self, patterns: Sequence[str], mask: Callable[[str], str]) -> None:
        await self.close()
        if patterns and self._site.checkout:
            try:
                self.mask = mask
                await self._ask("copy_in", patterns=patterns)
            finally:
                self.mask = None
        elif patterns:
            with tempfile.TemporaryDirectory() as folder:
                await asyncio.to_thread(_gather, self.worktree.repo.root, patterns, Path(folder))
                await asyncio.to_thread(mask_files, Path(folder), mask)
                async with archives.of(Path(folder)) as archive:
                    await self._ask("copy_in", archive, patterns=patterns)

    def show(self, path: Path) -> Path:
        place = self.layout.given / "shown" / fingerprint(path) / path.name
        if path not in self.shown:
            self.shown.append(path)
            self._unsent_files[place] = path
        return self.inside(place)

    def share(self, name: str, content: bytes | Path) -> Path:
        if isinstance(content, bytes) or not (self.layout.given / name).exists():
            self._unsent_files[self.layout.given / name] = self.layout.given / name
        return super().share(name, content)

    def inside(self, path: Path) -> Path:
        return Path(self._site.machine.announced.work, path.relative_to(self.layout.root.parent))

    async def run(self, command: str, folder: str = "") -> Job:
        self._open()
        name, handle, ending = await self._ask("run", command=command, folder=folder)
        runner = _Runner(partial(self._ask, "job", handle=handle), asyncio.get_running_loop().create_future())
        if ending:
            runner.end(ending)
        else:
            waiting = self._connection.link.spawn(self._await_end(runner, handle))
            waiting.add_done_callback(lambda _: runner.end({"code": KILLED, "output": None}))
        return Job(str(name), command, runner, runner.exit)

    async def call(self, verb: str, **arguments: object) -> Any:
        self._open()
        return await self._ask("call", verb=verb, arguments=arguments)

    def staging(self, base: str, tree: str) -> str:
        self._unsent_objects |= {base, tree}
        return super().staging(base, tree)

    async def pre_commit(self) -> Path | None:
        if not self._site.checkout:
            return await super().pre_commit()
        return Path(hook) if (hook := await self._ask("pre_commit")) else None

    async def snapshot(self, base: str) -> Snapshot:
        await self.close()
        tree, problems = await self._ask("snapshot", needing=[base], base=base)
        return Snapshot(self._learn([tree])[0], list(map(str, problems)))

    async def checkpoint(self, base: str, last: Checkpoint | None) -> tuple[str, ...]:
        needed = [base, *([last.commit] if last else [])]
        return tuple(self._learn(await self._ask("checkpoint", needing=needed, base=base, last=last and asdict(last))))

    async def restore(self, tree: str) -> str:
        await self.close()
        return str(await self._ask("restore", needing=[tree], tree=tree))

    async def follow(self, base: str) -> list[str]:
        await self._provide(base)
        return list(map(str, await self._ask("follow", needing=[base], base=base)))

    async def check_out(self, tree: str) -> None:
        await self._ask("check_out", needing=[tree], tree=tree)

    async def workers_commits(self, base: str, branch: str = "") -> list[str]:
        return self._learn(await self._ask("workers_commits", needing=[base], base=base, branch=branch))

    async def leftovers(self, with_dependencies: bool = False) -> list[str]:
        return _inner(await self._ask("leftovers", with_dependencies=with_dependencies))

    async def oversized(self) -> list[str]:
        return _inner(await self._ask("oversized"))

    async def exclude(self, paths: Sequence[str]) -> None:
        await self._ask("exclude", paths=paths)

    async def set_aside(self) -> list[str]:
        return _inner(await self._ask("set_aside"))

    async def find(self, patterns: Sequence[str]) -> list[str]:
        return _inner(await self._ask("find", patterns=patterns))

    async def plain_files(self, paths: Sequence[str]) -> list[str]:
        there = set(await self._ask("plain_files", paths=paths))
        return [path for path in paths if path in there]

    async def close(self) -> None:
        if self.proxy:
            self.proxy.close()
            with suppress(MachineAway):  # it has ended them itself, or does before it is given anything more
                await self._connection.link.call("close", workspace=self._description())
            self.proxy = None

    async def remove(self) -> None:
        await self.close()
        with suppress(MachineAway):  # when it returns, then
            await self._connection.link.call("remove", workspace=self._description())
        if not self.layout.worktree.exists():  # else the task has been moved here, and the folder is its own
            await folders.remove(self.layout.root)

    async def catch_up(self) -> None:
        """Send what the next call may need."""
        async with self._catching_up:
            if wanted := self._unsent_objects - self._has:
                await self._send_objects(self.worktree.repo, "", wanted)
                self._has |= wanted
            for place, source in list(self._unsent_files.items()):
                if source.exists():
                    await self._send_file(source, place)
                self._unsent_files.pop(place, None)

    @property
    def _connection(self) -> Connection:
        return self._site.connection()

    def _open(self) -> None:
        if not self.proxy:
            self.layout.own.mkdir(parents=True, exist_ok=True)
            self.proxy = Proxy(self._gate, self._daemon_env, self.layout.own)

    async def _ask(
        self, what: str, body: Body | None = None, /, needing: Sequence[str] = (), **arguments: object
    ) -> Any:
        self._connection.workspaces[self.layout.root.name] = self
        self._unsent_objects.update(needing)
        await self.catch_up()
        return await self._connection.link.call(what, body, workspace=self._description(), **arguments)

    async def _await_end(self, runner: _Runner, handle: str) -> None:
        with suppress(SagentError):
            runner.end(await self._connection.link.call("await_end", workspace=self._description(), handle=handle))

    async def _provide(self, base: str) -> None:
        """Tasks that start together from one base need it sent once."""
        if not self._site.checkout:
            connection, repository = self._connection, self.layout.repository
            async with connection.sending[repository]:
                if connection.mirrored.get(repository) != (latest := (base, self._task.base, self._repository())):
                    await self._mirror(self.worktree.repo, "", base)
                    connection.mirrored[repository] = latest
            self._has.add(base)

    async def _mirror(self, repo: Repository, path: str, commit: str) -> None:
        """Its history, with the tags in that, and its submodules'."""
        task, link, repository = self._task, self._connection.link, self._repository(path)
        refs = await packs.refs_of(repo, f"--merged={commit}", "refs/tags")
        if task.base and not (path or task.uncommitted or task.read_only):
            refs[f"refs/heads/{task.base}"] = commit
        await link.call("mirror", repository=repository, habits=await packs.habits_of(repo))
        await self._send_objects(repo, path, {commit, *refs.values()}, refs | {packs.RECEIVED: commit})
        for inner, pinned, own in await repo.submodules(commit) if await repo.read(commit, [".gitmodules"]) else ():
            if own:
                await self._mirror(own, f"{path}{inner}/", pinned)

    async def _send_objects(
        self, repo: Repository, path: str, wanted: set[str], refs: Mapping[str, str] | None = None
    ) -> None:
        link, repository = self._connection.link, self._repository(path)
        had = set() if path else set(self._has)
        had |= set(await link.call("tips", repository=repository)) if refs or not had else set()
        if missing := wanted - had:
            async with packs.packed(repo, missing, had) as pack:
                await link.call("objects", pack, repository=repository)
        if refs:
            await link.call("point", repository=repository, refs=refs)

    async def _send_file(self, source: Path, place: Path) -> None:
        async with archives.of(source) as archive:
            await self._connection.link.call(
                "put", archive, place=str(place.relative_to(self.layout.root.parent)), is_folder=source.is_dir()
            )

    def _learn(self, ids: Sequence[object]) -> list[str]:
        self._has.update(checked := list(map(packs.checked_id, ids)))
        return checked

    def _repository(self, path: str = "") -> str | None:
        """One of its own checkouts, by its whole path; or a mirror, by its place among them."""
        if not self.layout.checkout:
            return None
        return self._site.checkout or f"{self.layout.repository}/{self.layout.checkout.name}/{path}"

    def _description(self) -> dict[str, object]:
        """All that a machine learns of a task."""
        task, settings = self._task, self.layout.settings
        return {
            "id": task.id,
            "created": task.created,
            "repository": self._repository(),
            "read_only": task.read_only,
            "is_the_owners": task.is_the_owners,
            "env": settings.env,
            "lfs": settings.lfs,
            "ports": self._gate.forwarded_ports(),
        }


@dataclass
class _Runner:
    """Of one job."""

    ask: Callable[..., Awaitable[Any]]
    exit: asyncio.Future[int]
    last_output: object = None

    def end(self, ending: Json) -> None:
        if not self.exit.done():
            self.last_output = ending["output"]
            self.exit.set_result(int(ending["code"]))

    async def call(self, verb: str, **arguments: object) -> Any:
        if verb == "output" and self.last_output:
            output, self.last_output = self.last_output, None
            return output
        return await self.ask(verb=verb, arguments=arguments)


def _inner(paths: Sequence[object]) -> list[str]:
    """Some name the daemon's copies of files, so none may lead out of its folder."""
    return [path for path in map(str, paths) if not path.startswith("/") and ".." not in path.split("/")]


def _gather(root: Path, patterns: Sequence[str], folder: Path) -> None:
    for source in (found for pattern in patterns for found in root.glob(pattern.strip("/")) if found.exists()):
        (target := folder / source.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(source, target)
