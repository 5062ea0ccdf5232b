"""All that a machine does for its daemon. Each public coroutine is a verb."""

import asyncio
import inspect
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sagent.errors import SagentError
from sagent.paths import Home
from sagent.protocol import Json
from sagent.records.tasks import Checkpoint
from sagent.remote import packs
from sagent.remote.hosting import HostedWorkspace
from sagent.remote.link import Body, Link
from sagent.remote.tunnels import Tunnels
from sagent.workspace import archives, landing
from sagent.workspace.locks import inherited_lock
from sagent.workspace.repository import Repository
from sagent.workspace.session import Job, SandboxEnded

_AS_THEY_ARE = (
    *("create", "create_scratch", "restore", "follow", "check_out", "workers_commits"),
    *("leftovers", "oversized", "exclude", "set_aside", "find", "plain_files", "close"),
)
_JOBS_KEPT, _QUICK_SECONDS = 200, 0.03


class Serving:
    def __init__(self, home: Home, shell: dict[str, str], checkouts: Sequence[str], link: Link) -> None:
        self._home, self._shell, self._checkouts, self._link = home, shell, checkouts, link
        self._mirrors = home.data / "mirrors"
        self._tunnels, self._mirroring = Tunnels(link), asyncio.Lock()
        self.workspaces: dict[str, HostedWorkspace] = {}
        link.verbs |= {
            name: verb for name, verb in inspect.getmembers(self, inspect.iscoroutinefunction) if name[0] != "_"
        }
        link.verbs |= {name: partial(self._as_it_is, name) for name in _AS_THEY_ARE}

    # A workspace

    async def exists(self, workspace: Json) -> bool:
        return self._hosted(workspace).exists

    async def run(self, workspace: Json, command: str, folder: str) -> tuple[str, str, Json | None]:
        """A quick command's end comes with the answer, which saves two round trips."""
        hosted, handle = self._hosted(workspace), os.urandom(8).hex()
        job = hosted.jobs[handle] = await hosted.run(command, folder)
        for old in [old for old, each in hosted.jobs.items() if each.exit.done()][:-_JOBS_KEPT]:
            del hosted.jobs[old]
        await asyncio.wait([job.exit], timeout=_QUICK_SECONDS)
        return job.name, handle, await self.await_end(workspace, handle) if job.exit.done() else None

    async def await_end(self, workspace: Json, handle: str) -> Json:
        job = self._job(workspace, handle)
        ending = {"code": await asyncio.shield(job.exit), "output": None}
        with suppress(SandboxEnded):
            ending["output"] = await job.session.call("output", job=job.name)
        return ending

    async def job(self, workspace: Json, handle: str, verb: str, arguments: Json) -> Any:
        return await self._job(workspace, handle).session.call(verb, **arguments)

    async def call(self, workspace: Json, verb: str, arguments: Json) -> Any:
        return await self._hosted(workspace).call(verb, **arguments)

    async def snapshot(self, workspace: Json, base: str) -> tuple[str, list[str]]:
        return (snapshot := await self._hosted(workspace).snapshot(base)).tree, snapshot.problems

    async def checkpoint(self, workspace: Json, base: str, last: Json | None) -> tuple[str, ...]:
        return await self._hosted(workspace).checkpoint(base, Checkpoint(**last) if last else None)

    async def pre_commit(self, workspace: Json) -> str | None:
        return str(hook) if (hook := await self._hosted(workspace).pre_commit()) else None

    async def copy_in(self, workspace: Json, patterns: list[str], body: Body | None = None) -> None:
        worktree, loop = self._hosted(workspace).worktree, asyncio.get_running_loop()

        def mask(text: str) -> str:
            """In a thread. Only the daemon knows its keys."""
            asking = self._link.call("mask", folder=worktree.layout.root.name, text=text)
            return asyncio.run_coroutine_threadsafe(asking, loop).result() or text

        with tempfile.TemporaryDirectory(dir=worktree.layout.own) as folder:
            if body:
                await archives.extract(body, Path(folder))
            await worktree.copy_in(Path(folder) if body else worktree.repo.root, patterns, str if body else mask)

    async def put(self, place: str, is_folder: bool, body: Body) -> None:
        await archives.extract(body, self._home.work / place if is_folder else (self._home.work / place).parent)

    async def remove(self, workspace: Json) -> None:
        await self._hosted(workspace).remove()
        self.workspaces.pop(workspace["id"] + workspace["created"], None)

    # A repository

    async def mirror(self, repository: str, habits: Json) -> None:
        async with self._mirroring:
            await packs.make_copy(self._mirrors / repository, self._shell, habits)

    async def tips(self, repository: str) -> list[str]:
        return await packs.tips_of(self._repo(repository))

    async def objects(self, repository: str, body: Body) -> None:
        await packs.unpack(self._repo(repository), body)

    async def point(self, repository: str, refs: dict[str, str]) -> None:
        with suppress(SagentError):  # a branch's name may be in another's way; they only save sending
            await packs.point(Repository(self._mirrors / repository, self._shell), refs)

    # One of this machine's own checkouts

    async def habits(self, checkout: str) -> Json:
        return await packs.habits_of(self._repo(checkout))

    async def describe(self, checkout: str, had: list[str]) -> Json:
        """Its branches and its files as they are now. What the daemon's copy lacks for them is sent first."""
        repo = self._repo(checkout)
        head, refs = await repo.head(), await packs.refs_of(repo, "refs/heads", "refs/tags")
        refs = {ref: id for ref, id in refs.items() if not ref.startswith("refs/heads/sagent/")}
        files = await repo.snapshot(head.commit) if head.dirty or not head.commit else head.commit
        if wanted := {files, *refs.values()}.difference(had):
            async with packs.packed(repo, wanted, had) as pack:
                await self._link.call("history", pack, checkout=checkout)
        return {"branch": head.branch, "commit": head.commit, "files": files, "refs": refs}

    async def land(self, checkout: str, branch: str | None, tip: str, commit: str, drafts: dict[str, str]) -> bool:
        """False if the base has moved."""
        await packs.point(self._repo(checkout), drafts)
        async with inherited_lock(self._home.data / "merge.lock") as lock:
            with suppress(landing.BaseMoved):
                await landing.land(self._repo(checkout), branch, tip, commit, lock)
                return True
        return False

    async def _as_it_is(self, name: str, workspace: Json, **arguments: object) -> Any:
        return await getattr(self._hosted(workspace), name)(**arguments)

    def _job(self, description: Json, handle: str) -> Job:
        if job := self._hosted(description).jobs.get(handle):
            return job
        raise SandboxEnded

    def _hosted(self, description: Json) -> HostedWorkspace:
        hosted = self.workspaces.get(key := description["id"] + description["created"])
        if hosted is None or (hosted.description["env"] != description["env"] and not hosted.is_running):
            root = self._repo(description["repository"]).root if description["repository"] else None
            hosted = HostedWorkspace(self._home, self._shell, root, description, self._link, self._tunnels)
        hosted.description, self.workspaces[key] = hosted.description | {"ports": description["ports"]}, hosted
        return hosted

    def _repo(self, repository: str) -> Repository:
        if repository.startswith("/") and repository not in self._checkouts:
            raise SagentError(f"{self._link.name} no longer shares {repository}.", "Join it again with that --repo.")
        return Repository(self._mirrors / repository, self._shell)
