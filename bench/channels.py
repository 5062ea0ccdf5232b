"""The channels' overheads, on loopback: .venv/bin/python bench/channels.py, once .ci/run has installed Gitea"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from overheads import ROOT, fresh_world, idle_cpu, row, timed

sys.path.insert(0, str(ROOT / "tests/e2e"))

from harness import FIX, done, poll
from outside.discord import Discord
from outside.gitea import running_gitea
from outside.slack import Slack
from test_chats import join

from sagent.scripted.script import Answer


def at_rest(world, name):
    row(f"{name}: idle CPU in 30 s", idle_cpu(world), "s", 0.01)
    row(f"{name}: idle RSS", psutil.Process(world.pid).memory_info().rss / 2**20, "MB", 85)


def chatting(service):
    def delay():
        time.sleep(0.1)
        calls, start = len(world.endpoint.requests), time.monotonic()
        chat.say("ana", f"{chat.mention} hello")
        return (poll(lambda: world.endpoint.requests[calls:])[0].at - start) * 1000

    with fresh_world() as world, service() as chat:
        name = service.__name__
        world.route(lambda _: Answer(""))
        join(world, chat)
        row(f"{name}: a mention to the model's request, median", statistics.median(delay() for _ in range(20)), "ms")
        at_rest(world, name)
        world.client().stop()
        for number in range(2000):
            chat.say("ana", f"{chat.mention} hello" if number % 20 == 19 else f"chatter {number}")
        calls = len(world.endpoint.requests)
        took = timed(lambda: world.pid and poll(lambda: world.endpoint.requests[calls:], 120))
        row(f"{name}: from a start to the turn for 2,000 missed posts", took, "s")
        time.sleep(2)
        row(f"{name}: Router calls for their 100 mentions", len(world.endpoint.requests) - calls, "", 1)


def forge():
    with tempfile.TemporaryDirectory() as root, running_gitea(Path(root)) as gitea, fresh_world() as world:
        project, token = gitea.project_of(world.repo), gitea.tokens["bot"].encode()
        adding = ("channel", "add", "gitea", project.name, "--url", gitea.url, "--token-stdin")
        row("Gitea: channel add", timed(lambda: world.run(*adding, stdin=token)), "s")
        world.task("Fix add", FIX, done())
        row("Gitea: tasks pr", timed(lambda: world.run("tasks", "pr", "t1")), "s")
        at_rest(world, "Gitea, with an open pull request")


if __name__ == "__main__":
    os.environ["PATH"] += f":{ROOT}/.venv/bin"
    chatting(Slack)
    chatting(Discord)
    forge()
