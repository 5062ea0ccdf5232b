"""Pushing a task's branch with the person's own credentials."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from sagent.errors import SagentError
from sagent.text import one_line
from sagent.workspace.processes import run
from sagent.workspace.repository import Repository

_PUSH_SECONDS = 120


@dataclass(frozen=True)
class Pushed:
    remote: str
    branch: str
    url: str | None
    unpushed: int  # commits of the base that the remote lacked, and that went along


async def push(repo: Repository, branch: str, commit: str, base: str | None) -> Pushed:
    remote = await _remote(repo, base)
    ref = f"refs/heads/{branch}"
    # A task is one commit, so a later push replaces an earlier one; but only one that sagent itself made.
    record = f"refs/sagent/pushed/{remote}/{branch}"
    lease = f"--force-with-lease={ref}:{await repo.git.resolve(record) or ''}"
    unpushed = int(await repo.git("rev-list", "--count", f"{commit}^", "--not", f"--remotes={remote}"))
    flags = ("--no-follow-tags", "--no-recurse-submodules", lease)
    by_hand = f"To push by hand: git push {remote} {branch}"
    try:
        async with asyncio.timeout(_PUSH_SECONDS):
            finished = await repo.git.attempt("push", *flags, "--", remote, f"{commit}:{ref}")
    except TimeoutError:
        raise SagentError(f"The push to {remote} did not end in {_PUSH_SECONDS} seconds.", by_hand) from None
    if "stale info" in finished.errors:
        raise SagentError(f"{branch} on {remote} has commits that sagent did not push.", "It was left as it is.")
    if finished.code:
        raise SagentError(f"The push to {remote} failed: {one_line(finished.errors, 300)}", by_hand)
    await repo.git("update-ref", record, commit)
    offered = re.search(r"^remote:.*?(https?://\S*(?:pull|merge_request|compare)\S*)", finished.errors, re.MULTILINE)
    guess = await _guess_link(repo, remote, branch, base)
    # GitHub's own link forgets the base; anywhere else the server knows best.
    link = guess if not offered or (guess and guess.startswith("https://github.com/")) else offered[1]
    return Pushed(remote, branch, link, unpushed)


async def _guess_link(repo: Repository, remote: str, branch: str, base: str | None) -> str | None:
    for url in (
        await repo.git("remote", "get-url", "--push", remote),
        await repo.git("config", f"remote.{remote}.url"),
    ):
        if alias := re.match(r"(?:[\w.-]+@)?(\w[\w.-]*):(?!//)", url):  # it may be a name from ~/.ssh/config
            with suppress(SagentError):
                if real := re.search(
                    r"^hostname (\S+)", (await run(["ssh", "-G", alias[1]], repo.git.env)).text, re.MULTILINE
                ):
                    url = f"{real[1].removeprefix('ssh.')}:{url[alias.end() :]}"
        if link := pull_request_link(url, branch, base):
            return link
    return None


def pull_request_link(url: str, branch: str, base: str | None) -> str | None:
    web = re.fullmatch(r"(https?://)(?:[^@/]*@)?([^/]+)/(.+)", url)
    ssh = re.fullmatch(r"ssh://(?:[^@/]*@)?([^/:]+)(?::\d+)?/(.+)|(?:[^@/]*@)?([^/:]+):(?!//)/?(.+)", url)
    if not (web or ssh):
        return None
    scheme, host, path = web.groups() if web else ("https://", *filter(None, ssh.groups() if ssh else ()))
    site, source, target = f"{scheme}{host}/{path.rstrip('/').removesuffix('.git')}", quote(branch), quote(base or "")
    if "gitlab" in host:
        return (
            f"{site}/-/merge_requests/new?merge_request[source_branch]={source}&merge_request[target_branch]={target}"
        )
    if "bitbucket" in host:
        return f"{site}/pull-requests/new?source={source}&dest={target}"
    return f"{site}/compare/{f'{target}...' if base else ''}{source}?expand=1"


async def _remote(repo: Repository, base: str | None) -> str:
    remotes = (await repo.git("remote")).split()
    for key in (f"branch.{base}.pushRemote", "remote.pushDefault", f"branch.{base}.remote"):
        if (named := (await repo.git.attempt("config", key)).text) in remotes:
            return named
    if not remotes:
        raise SagentError(f"{repo.root} has no remote.", "Add one with `git remote add origin URL`.")
    return "origin" if "origin" in remotes else remotes[0]
