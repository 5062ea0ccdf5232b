"""A forge's copy of a repository, reached with a channel's token. Only git's environment ever holds that."""

import asyncio
import re
from collections.abc import Mapping

from sagent.errors import SagentError
from sagent.text import one_line
from sagent.workspace.repository import Repository

_SECONDS = 300
_FROM_DAEMON = re.compile(r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|GIT_SSL_CAINFO")
_PASSING = re.compile(r"Could not resolve|Failed to connect|timed out|reset by peer|error: 5\d\d|hung up|Empty reply")


class Unreachable(SagentError):
    pass


def forge_ref(branch: str) -> str:
    """Where the forge's default branch was when last seen."""
    return f"refs/sagent/forge/{branch}"


class Upstream:
    def __init__(self, repo: Repository, url: str, login: str, env: Mapping[str, str]) -> None:
        settings = {
            f"http.{url}.extraHeader": f"Authorization: Basic {login}",
            "http.followRedirects": "false",
            "credential.helper": "",
            # The longest match wins, so the person's own rewrites, to SSH say, do not apply.
            f"url.{url}.insteadOf": url,
            f"url.{url}.pushInsteadOf": url,
        }
        variables = {name: value for name, value in env.items() if _FROM_DAEMON.fullmatch(name)}
        for number, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        self._repo, self._url = repo, url
        self._git = repo.git.given(GIT_CONFIG_COUNT=str(len(settings)), **variables)

    async def tips(self, *branches: str) -> list[str]:
        """Empty for a branch that is not there. Their commits are fetched, and no ref is changed."""
        refs = [f"refs/heads/{branch}" for branch in branches]
        found = dict(line.split("\t")[::-1] for line in (await self._run("ls-remote", self._url, *refs)).splitlines())
        for ref in refs:
            if ref in found and not await self._repo.git.resolve(f"{found[ref]}^{{commit}}"):
                flags = ("--quiet", "--no-write-fetch-head", "--no-tags", "--no-recurse-submodules")
                await self._run("fetch", *flags, self._url, ref)
        return [found.get(ref, "") for ref in refs]

    async def move(self, branch: str, old: str, new: str) -> None:
        """Only if it is still at `old`. Empty is a branch that does not exist."""
        flags = ("--no-follow-tags", "--no-recurse-submodules", "--no-signed")
        ref = f"refs/heads/{branch}"
        await self._run("push", *flags, f"--force-with-lease={ref}:{old}", self._url, f"{new}:{ref}")

    async def _run(self, verb: str, *arguments: str) -> str:
        try:
            async with asyncio.timeout(_SECONDS):
                finished = await self._git.attempt(verb, *arguments)
        except TimeoutError:
            raise Unreachable(f"git {verb} at {self._url} did not end in {_SECONDS} seconds.", "Try again.") from None
        if finished.code:
            cause = f"git {verb} at {self._url} failed: {one_line(finished.errors, 300)}"
            if _PASSING.search(finished.errors) or "stale info" in finished.errors:
                raise Unreachable(cause, "Try again.")
            raise SagentError(cause, "The channel's token must be able to push there.")
        return finished.text
