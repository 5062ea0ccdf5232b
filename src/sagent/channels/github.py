"""GitHub: github.com, Enterprise Server, and ghe.com."""

from contextlib import suppress
from urllib.parse import urlsplit

from sagent.channels.forge import FAILED, Failure, Forge
from sagent.channels.rest import Rest
from sagent.channels.transport import Rejected, Setting
from sagent.protocol import Json

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


def connect(setting: Setting) -> GitHub:
    return GitHub(setting, Rest(setting, api_of(setting.channel.url), _HEADERS))


def api_of(url: str) -> str:
    host = urlsplit(url).netloc
    return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else f"{url}/api/v3"


class GitHub(Forge):
    spacing, diff = 1.0, "pulls/{}"
    page = frozendict(per_page=100)
    _may_see_checks = True

    async def requests(self, number: int) -> list[tuple[Json, Json, str]]:
        events = await self.api.pages(f"{self.repo}/issues/{number}/events", **self.page)
        fields = {"assigned": ("assigner", "assignee"), "review_requested": ("review_requester", "requested_reviewer")}
        return [
            (event, event.get(parties[0]) or event["actor"], str((event.get(parties[1]) or {}).get("id")))
            for event in events
            if (parties := fields.get(event["event"]))
        ]

    async def line_comments(self, number: int, reviews: list[Json]) -> list[Json]:
        comments = await self.api.pages(f"{self.repo}/pulls/{number}/comments", **self.page)
        submitted = {None, *(review["id"] for review in reviews)}
        return [comment for comment in comments if comment.get("pull_request_review_id") in submitted]

    def line_comment_path(self, comment: Json) -> str:
        return f"pulls/comments/{comment['id']}"

    async def pulls_from(self, branch: str) -> list[Json]:
        owner = self.channel.project.partition("/")[0]
        return await self.api.pages(f"{self.repo}/pulls", state="open", head=f"{owner}:{branch}")

    async def failed_runs(self, commit: str) -> list[Failure]:
        """A fine-grained token cannot see check runs, but may see the jobs of Actions."""
        if self._may_see_checks:
            with suppress(Rejected):
                runs = await self.api.pages(f"{self.repo}/commits/{commit}/check-runs", "check_runs", **self.page)
                return list(filter(None, map(failed_run, runs)))
        with suppress(Rejected):
            failed, self._may_see_checks = await self.failed_jobs(commit), False
            return failed
        return []


def failed_run(run: Json) -> Failure | None:
    said = "\n".join(filter(None, (run["output"].get(part) for part in ("title", "summary", "text"))))
    job = run["id"] if (run.get("app") or {}).get("slug") == "github-actions" else 0
    return Failure(f"run {run['id']}", run["name"], said, job) if run["conclusion"] in FAILED else None
