"""Gitea, and Forgejo."""

from contextlib import suppress

from sagent.channels.forge import Failure, Forge
from sagent.channels.rest import Rest
from sagent.channels.transport import Rejected, Setting
from sagent.protocol import Json


def connect(setting: Setting) -> Gitea:
    return Gitea(setting, Rest(setting, f"{setting.channel.url}/api/v1", {"Accept": "application/json"}))


class Gitea(Forge):
    diff = "pulls/{}.diff"
    page = frozendict(limit=50)

    async def requests(self, number: int) -> list[tuple[Json, Json, str]]:
        return [
            (event, event["user"], str((event["assignee"] or {}).get("id")))
            for event in await self.api.pages(f"{self.repo}/issues/{number}/timeline")
            if event["type"] in ("assignees", "review_request") and not event["removed_assignee"]
        ]

    async def line_comments(self, number: int, reviews: list[Json]) -> list[Json]:
        paths = (f"{self.repo}/pulls/{number}/reviews/{r['id']}/comments" for r in reviews if r["comments_count"])
        return [comment for path in paths for comment in await self.api.pages(path)]

    def line_comment_path(self, comment: Json) -> str:
        return f"issues/comments/{comment['id']}"

    async def pulls_from(self, branch: str) -> list[Json]:
        return await self.api.pages(f"{self.repo}/pulls", state="open", **self.page)

    async def failed_runs(self, commit: str) -> list[Failure]:
        with suppress(Rejected):  # Actions are off, or this version does not list them
            return await self.failed_jobs(commit)
        return []
