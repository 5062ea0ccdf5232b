"""What GitHub and Gitea have in common: issues, comments and pull requests."""

import asyncio
import base64
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from sagent.channels.rest import Rest
from sagent.channels.transport import Batch, Rejected, ServerFault, Setting, Skipping
from sagent.channels.wording import JOINER, names, outside_code
from sagent.protocol import Json
from sagent.records.channels import Account, Channel, Post
from sagent.records.messages import Place
from sagent.text import clip

_OVERLAP_SECONDS = 60  # a list may lag behind what has happened
_GATHERING_SECONDS = 0.2  # webhooks come in bursts
_FEW_WORDS = 5  # an approval with more may have a wish
_LOG_CHARACTERS, _DIFF_CHARACTERS = 200_000, 30_000
_SIGNATURE = re.compile(r"(?m)^<!-- sagent (\w+) -->\s*\Z")
_PINGING = re.compile(r"(?<!\w)(@|&#0*64;|&#x0*40;|&commat;)|!(?=\[)", re.IGNORECASE)
FAILED = ("failure", "error", "timed_out", "startup_failure")


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: str  # open, merged or closed
    head: str
    base: str
    is_behind: bool  # and cannot be merged so


@dataclass(frozen=True)
class Failure:
    id: str
    name: str
    said: str
    job: int = 0  # whose log says more


class Forge(ABC):
    longest, spacing = 60_000, 0.0
    page: frozendict[str, Any]  # asks for the largest
    diff: str  # the path of a pull request's

    def __init__(self, setting: Setting, api: Rest) -> None:
        self._setting, self.channel, self.api = setting, setting.channel, api
        self.repo, self._skipping = f"repos/{self.channel.project}", Skipping()

    @abstractmethod
    async def requests(self, number: int) -> list[tuple[Json, Json, str]]:
        """Each assignment and request for a review: its event, who made it, and the id of whom it asks."""

    @abstractmethod
    async def line_comments(self, number: int, reviews: list[Json]) -> list[Json]: ...

    @abstractmethod
    async def pulls_from(self, branch: str) -> list[Json]:
        """At least the open ones."""

    @abstractmethod
    async def failed_runs(self, commit: str) -> list[Failure]: ...

    @abstractmethod
    def line_comment_path(self, comment: Json) -> str: ...

    @property
    def git_url(self) -> str:
        return f"{self.channel.url}/{self.channel.project}.git"

    @property
    def git_login(self) -> str:
        return base64.b64encode(f"{self.channel.me.name}:{self._setting.tokens[0]}".encode()).decode()

    async def examine(self) -> Channel:
        user, project = await self.api.get("user"), await self.api.get(self.repo)
        since = _iso(self.api.clock)
        return replace(
            self.channel, me=_account(user), site=self.channel.url, base=project["default_branch"], since=since
        )

    async def account(self, name: str) -> Account:
        return _account(await self.api.get(f"users/{quote(name, safe='')}"))

    async def direct(self, account: Account) -> None:
        return None

    async def listen(self, cursor: str) -> AsyncGenerator[Batch]:
        """The cursor moves only with news, so that a quiet repository is asked the very same, which is free."""
        cursor, bell = cursor or self.channel.since, self._setting.bell
        while True:
            bell.clear()
            issues = await self.api.pages(f"{self.repo}/issues", state="all", since=cursor, **self.page)
            asked = self.api.clock
            comments = await self.api.pages(f"{self.repo}/issues/comments", since=cursor, **self.page)
            posts = [*map(self.opening, issues), *map(self.comment, comments), *await self._broken_base()]
            for issue in issues:
                posts += await self._doings(issue)
            posts = sorted((post for post in posts if post.at >= self.channel.since), key=lambda post: post.at)
            cursor = max(cursor, _iso(asked - _OVERLAP_SECONDS)) if issues or comments else cursor
            yield Batch(posts, cursor)
            with suppress(TimeoutError):
                async with asyncio.timeout(max(self._setting.poll_seconds(), self.api.least_pause)):
                    await bell.wait()
                    await asyncio.sleep(_GATHERING_SECONDS)

    async def history(self, place: Place) -> list[Post]:
        issue = await self.api.get(path := f"{self.repo}/issues/{place.thread}")
        opening = self.opening(issue)
        if opening.is_pull and not opening.is_own and place.post:
            with suppress(Rejected):
                path_of_diff = f"{self.repo}/{self.diff.format(place.thread)}"
                diff = await self.api.text(path_of_diff, _LOG_CHARACTERS, "application/vnd.github.diff")
                opening = replace(
                    opening,
                    text=f"{opening.text}\n\nA task does not start from it. Its diff:\n{clip(diff, _DIFF_CHARACTERS)}",
                )
        return [opening, *map(self.comment, await self.api.pages(f"{path}/comments", **self.page))]

    async def download(self, url: str) -> bytes:
        raise Rejected("Attachments on a forge are not read.")

    def harmless(self, markdown: str) -> str:
        """An image is a request to whatever address it names, so there are none of those either."""
        return outside_code(markdown, lambda prose: _PINGING.sub(rf"\g<0>{JOINER}", prose))

    async def send(self, place: Place, text: str) -> str:
        made = await self.api.write("POST", f"{self.repo}/issues/{place.thread}/comments", body=self._signed(text))
        return f"issues/comments/{made['id']}"

    async def revise(self, post: str, text: str) -> None:
        raise Rejected("A forge has no direct messages.")

    async def acknowledge(self, place: Place) -> None:
        subject = place.post if re.match("issues|pulls", place.post) else f"issues/{place.thread}"
        await self.api.write("POST", f"{self.repo}/{subject}/reactions", content="eyes")

    async def aclose(self) -> None:
        await self.api.aclose()

    async def pull(self, number: int) -> PullRequest:
        return pull_request(await self.api.get(f"{self.repo}/pulls/{number}"))

    async def open_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        """An earlier try may have made it."""
        for pull in await self.pulls_from(branch):
            head = pull["head"]
            if head["ref"] == branch and (head["repo"] or {}).get("id") == pull["base"]["repo"]["id"]:
                return pull_request(pull)
        text = {"title": self.harmless(title), "body": self._signed(self.harmless(clip(body, self.longest)))}
        return pull_request(await self.api.write("POST", f"{self.repo}/pulls", head=branch, base=base, **text))

    async def close_pull(self, number: int) -> None:
        await self.api.write("PATCH", f"{self.repo}/pulls/{number}", state="closed")

    async def tip(self, branch: str) -> str:
        commit = (await self.api.get(f"{self.repo}/branches/{quote(branch)}"))["commit"]
        return str(commit.get("sha") or commit["id"])

    async def failures(self, commit: str) -> list[Failure]:
        """As things stand, so one that failed before anyone looked is among them."""
        statuses = await self.api.pages(f"{self.repo}/commits/{commit}/status", "statuses", **self.page)
        return [*filter(None, map(failed_status, statuses)), *await self.failed_runs(commit)]

    async def failed_jobs(self, commit: str) -> list[Failure]:
        found = []
        for run in await self.api.pages(f"{self.repo}/actions/runs", "workflow_runs", head_sha=commit):
            if run.get("conclusion") in FAILED:
                jobs = await self.api.pages(f"{self.repo}/actions/runs/{run['id']}/jobs", "jobs")
                found += [Failure(f"run {j['id']}", j["name"], "", j["id"]) for j in jobs if j["conclusion"] in FAILED]
        return found

    async def log_of(self, failure: Failure) -> str:
        try:
            log = await self.api.text(f"{self.repo}/actions/jobs/{failure.job}/logs", _LOG_CHARACTERS)
        except Rejected as error:
            return f"[Its log cannot be read. {error.cause}]"
        return re.sub(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", "", log)

    def opening(self, issue: Json) -> Post:
        kind = "Pull request" if issue.get("pull_request") else "Issue"
        heading = f"{kind} #{issue['number']}: {issue['title']}\n\n"
        post = self._post(f"issues/{issue['number']}", issue["number"], issue, heading)
        return replace(post, opens_thread=True, is_pull=kind != "Issue")

    def comment(self, comment: Json) -> Post:
        number = re.findall(r"/(?:issues|pulls?)/(\d+)", comment["html_url"])[-1]
        return self._post(f"issues/comments/{comment['id']}", number, comment)

    def review(self, number: int, review: Json) -> Post:
        post = self._post(f"reviews/{review['id']}", number, review | {"created_at": review["submitted_at"]})
        return replace(post, asks_nothing=review["state"].upper() == "APPROVED" and len(post.text.split()) < _FEW_WORDS)

    def line_comment(self, number: int, comment: Json) -> Post:
        hunk = "\n".join((comment.get("diff_hunk") or "").splitlines()[-4:])
        post = self._post(self.line_comment_path(comment), number, comment)
        line = comment.get("line") or comment.get("position")
        where = f"the last of these lines of {comment['path']}:\n{hunk}" if hunk else f"{comment['path']}, line {line}."
        return replace(post, text=f"{post.text}\n\nThat is about {where}")

    async def _doings(self, issue: Json) -> list[Post]:
        number, me, posts = issue["number"], self.channel.me.id, list[Post]()
        is_pull = bool(issue.get("pull_request"))
        with self._skipping.if_unreadable(number):
            if is_pull or any(str(user["id"]) == me for user in issue.get("assignees") or ()):
                for event, maker, asked in await self.requests(number):
                    if asked == me:
                        what = "review" if "review" in (event.get("event") or event["type"]) else "take on"
                        said = event | {"user": maker, "body": f"Please {what} #{number}."}
                        posts.append(replace(self._post(f"events/{event['id']}", number, said), is_addressed=True))
            if is_pull:
                reviews = await self.api.pages(f"{self.repo}/pulls/{number}/reviews", **self.page)
                reviews = [review for review in reviews if review["state"] not in ("PENDING", "REQUEST_REVIEW")]
                posts += [self.review(number, review) for review in reviews if review["body"]]
                posts += [self.line_comment(number, each) for each in await self.line_comments(number, reviews)]
        return posts

    async def _broken_base(self) -> list[Post]:
        """For the monitors."""
        failures, base = list[Failure](), self.channel.base
        with suppress(Rejected, ServerFault):  # it has no commits yet, or the token may not see checks
            failures = await self.failures(await self.tip(base)) if self._setting.is_monitored() else []
        about = {"user": {"login": "checks", "id": "", "type": "Bot"}, "created_at": _iso(self.api.clock)}
        return [
            self._post(each.id, "checks", about | {"body": f"The check {each.name} failed on {base}. {each.said}"})
            for each in failures
        ]

    def _post(self, id: str, thread: object, said: Json, heading: str = "") -> Post:
        user, body = said.get("user") or {"login": "ghost", "id": ""}, said.get("body") or ""
        marks, text = _SIGNATURE.findall(body), (heading + _SIGNATURE.sub("", body)).replace("\r\n", "\n").strip()
        return Post(
            id=id,
            thread=str(thread),
            at=_iso(datetime.fromisoformat(said["created_at"]).timestamp()),
            author=user["login"],
            author_id=str(user["id"]),
            text=text,
            source=self.channel.name,
            is_bot=bool(marks) or user.get("type") == "Bot" or bool(said.get("performed_via_github_app")),
            is_own=self.channel.mark in marks and str(user["id"]) == self.channel.me.id,
            is_addressed=names(text, self.channel.me.name),
        )

    def _signed(self, text: str) -> str:
        return f"{text}\n\n<!-- sagent {self.channel.mark} -->"


def pull_request(pull: Json) -> PullRequest:
    state = "merged" if pull.get("merged") or pull.get("merged_at") else pull["state"]
    is_behind = pull.get("mergeable_state") == "behind"
    return PullRequest(pull["number"], pull["html_url"], state, pull["head"]["sha"], pull["base"]["ref"], is_behind)


def failed_status(status: Json) -> Failure | None:
    said = " ".join(filter(None, [status.get("description"), status.get("target_url")]))
    has_failed = (status.get("state") or status["status"]) in FAILED
    return Failure(f"status {status['id']} {status['created_at']}", status["context"], said) if has_failed else None


def _account(user: Any) -> Account:
    return Account(str(user["id"]), user["login"])


def _iso(seconds: float) -> str:
    """In one zone and one length, so that times compare as text."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
