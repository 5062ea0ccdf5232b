"""The GitHub transport, against GitHub's own description and examples."""

import json
import os
from contextlib import aclosing
from dataclasses import replace

import pytest
from aiohttp import web
from outside.github import OCTOKIT, GitHub, webhook_examples

from sagent.channels import forge, github
from sagent.channels.transport import ChannelError, Rejected, Setting
from sagent.intake.unsealing import about_webhook
from sagent.records.channels import Account, Channel
from sagent.records.messages import Origin

pytestmark = pytest.mark.xdist_group("github")


@pytest.fixture(autouse=True)
def octokit():
    if not OCTOKIT.exists():
        (pytest.fail if os.environ.get("SAGENT_TEST_EVERYTHING") else pytest.skip)("@octokit's files are not installed")


@pytest.fixture
def server():
    with GitHub() as server:
        yield server
    assert server.violations == []


def transport(url="http://127.0.0.1:1", me="octocat"):
    origin, since = Origin("/", None, {}), "2000-01-01T00:00:00Z"
    channel = Channel(name="github:o/r", kind="github", url=url, origin=origin, project="o/r", base="main", since=since)
    return github.connect(Setting(replace(channel, me=Account("1", me), mark="ours"), [GitHub.token], {}, lambda: 0))


async def test_every_request_agrees_with_the_description_and_its_examples_are_read(server):
    failed = lambda key, field: lambda all, _: all | {key: [each | {field: "failure"} for each in all[key]]}  # noqa: E731
    assigned = {"event": "assigned", "assignee": {"id": 1}, "assigner": {"id": 7, "login": "ana"}}
    server.answers = {
        "issues/list-events": lambda events, _: [events[0] | assigned],
        "pulls/list-review-comments": lambda comments, _: [comments[0] | {"pull_request_review_id": 80}],
        "repos/get-combined-status-for-ref": failed("statuses", "state"),
        "checks/list-for-ref": lambda *_: web.json_response({"message": "Resource not accessible"}, status=403),
        "actions/list-workflow-runs-for-repo": failed("workflow_runs", "conclusion"),
        "actions/list-jobs-for-workflow-run": failed("jobs", "conclusion"),
        "actions/download-job-logs-for-workflow-run": lambda *_: web.Response(
            status=302, headers={"Location": "/elsewhere"}
        ),
    }
    async with aclosing(transport(server.url)) as hub, aclosing(hub.listen("")) as batches:
        place = hub.channel.place("1347", "pulls/comments/10")

        posts = (await anext(batches)).posts
        *statuses, job = await hub.failures("6dcb09b5")
        made = await hub.open_pull("sagent/t1", "main", "Title", "Body")

        assert {post.id.partition("/")[0].split()[0] for post in posts} == {
            "issues",
            "events",
            "reviews",
            "pulls",
            "status",
            "run",
        }
        assert [(post.author, post.text) for post in posts if post.is_addressed] == [("ana", "Please take on #1347.")]
        assert (len(statuses), await hub.log_of(job), made) == (2, "E: boom\n", await hub.pull(1347))
        assert ((await hub.examine()).base, await hub.account("octocat")) == ("master", Account("1", "octocat"))
        assert (await hub.send(place, "Hello"), len(await hub.history(place))) == ("issues/comments/1", 2)
        for post in ("pulls/comments/10", "issues/comments/1", "issues/1347", "reviews/80"):
            await hub.acknowledge(replace(place, post=post))
        await hub.close_pull(1347)
    assert len({operation for operation, _ in server.calls}) == 24


async def test_a_quiet_repository_costs_no_quota_and_pages_are_followed(server):
    def comments(examples, request):
        if request.query["since"] > "2001":
            return []
        following = {} if "page" in request.query else {"Link": '<http://127.0.0.1:1/x?page=2&since=2000>; rel="next"'}
        return web.json_response([examples[0] | {"id": len(following)}], headers=following)

    server.answers = {"issues/list-for-repo": lambda *_: [], "issues/list-comments-for-repo": comments}
    async with aclosing(transport(server.url)) as hub, aclosing(hub.listen("")) as batches:
        assert [post.id for post in (await anext(batches)).posts] == ["issues/comments/1", "issues/comments/0"]
        await anext(batches)
        server.calls.clear()

        await anext(batches)

    assert {status for _, status in server.calls} == {304}


@pytest.mark.parametrize(
    ("status", "headers", "said", "wait"),
    [
        (429, {"Retry-After": "7"}, "", 7),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "946684830"}, "", 31),
        (403, {}, "You have exceeded a secondary rate limit", 60),
        (403, {"X-RateLimit-Remaining": "9"}, "Forbidden", 0),
    ],
)
async def test_a_rate_limit_holds_every_request_back(server, status, headers, said, wait):
    headers = headers | {"Date": "Sat, 01 Jan 2000 00:00:00 GMT"}
    server.answers["pulls/get"] = lambda *_: web.json_response({"message": said}, status=status, headers=headers)
    async with aclosing(transport(server.url)) as hub:
        for _ in range(2):
            with pytest.raises(ChannelError) as raised:
                await hub.pull(1)

    assert (round(raised.value.wait), len(server.calls), raised.type is Rejected) == (wait, 2 - bool(wait), not wait)


def test_every_example_of_the_events_that_are_used_is_read_correctly():
    hub, read = transport(), 0
    readers = {
        "issues": ("issue", lambda event: hub.opening(event["issue"])),
        "issue_comment": ("comment", lambda event: hub.comment(event["comment"])),
        "pull_request_review": ("review", lambda event: hub.review(event["pull_request"]["number"], event["review"])),
        "pull_request_review_comment": (
            "comment",
            lambda e: hub.line_comment(e["pull_request"]["number"], e["comment"]),
        ),
    }
    for name, (field, reader) in readers.items():
        for event in webhook_examples(name):
            post, said, number = reader(event), event[field], (event.get("issue") or event["pull_request"])["number"]
            assert (post.thread, post.author, post.author_id) == (
                str(number),
                said["user"]["login"],
                str(said["user"]["id"]),
            )
            assert (said["body"] or "").replace("\r\n", "\n").strip() in post.text and not post.is_own
    for event in webhook_examples("pull_request"):
        given, pull = event["pull_request"], forge.pull_request(event["pull_request"])
        assert (pull.state, pull.head) == ("merged" if given.get("merged") else given["state"], given["head"]["sha"])
    for event in webhook_examples("status"):
        assert bool(forge.failed_status(event)) == (event["state"] in ("failure", "error"))
    for event in webhook_examples("check_run"):
        assert bool(github.failed_run(event["check_run"])) == (event["check_run"]["conclusion"] == "failure")
    for read, event in enumerate(webhook_examples(*readers, "pull_request", "status", "check_run", "push"), start=1):  # noqa: B007
        assert about_webhook(json.dumps(event))["project"] == event["repository"]["full_name"]
    assert read > 80


def test_each_kind_of_github_has_its_address():
    assert list(map(github.api_of, ("https://github.com", "https://acme.ghe.com", "https://git.acme.example"))) == [
        "https://api.github.com",
        "https://api.acme.ghe.com",
        "https://git.acme.example/api/v3",
    ]
