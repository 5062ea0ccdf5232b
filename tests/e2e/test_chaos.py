"""Everything at once, under kill -9, a provider that fails, clock jumps and a full disk. CHAOS_SEED varies it."""

import itertools
import os
import random
import re
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from harness import World, bash, done, poll
from outside.slack import Slack
from test_chats import join

from sagent.errors import SagentError
from sagent.paths import replace_file
from sagent.scripted.script import Answer, error

pytestmark = [
    pytest.mark.needs("mount"),
    pytest.mark.skipif(os.getuid(), reason="only root can make a disk"),
]

ROOM = "size=1g"
CONFIG = "[models]\nretry_seconds = 0.01\n[channels]\npoll_seconds = 0.9\n[workers]\nmax = 3\n"


@pytest.fixture
def world(tmp_path, endpoint):
    """On a disk of its own, which can be filled."""
    disk = Path(tempfile.mkdtemp(prefix="sagent-chaos-"))  # a short path, for the daemon's socket
    if subprocess.run(["mount", "-t", "tmpfs", "-o", ROOM, "chaos", disk]).returncode:
        pytest.skip("nothing can be mounted here")
    try:
        yield (world := World(disk, endpoint, forked=True))
        world.close()
    finally:
        subprocess.run(["cp", "-a", disk, tmp_path / "kept"])
        subprocess.run(["umount", "--lazy", disk])
        disk.rmdir()


class Chaos:
    def __init__(self, world, slack, clock, seed):
        self.world, self.slack, self.chance = world, slack, random.Random(seed)
        self.numbers, self.acknowledged, self.posted, self.is_over = itertools.count(), {}, {}, threading.Event()
        self.clock, self.offset, self.faults = clock, 0, Counter()
        self.clock.write_text("0")
        world.env["CLOCK_OFFSET_FILE"] = str(self.clock)
        world.router_steps, self.refused = self.route, set()
        world.endpoint.script = lambda r: error(500, "Down.") if self.is_unlucky() else self.answer(r)

    def is_unlucky(self):
        return not self.is_over.is_set() and self.chance.random() < 0.2

    def route(self, request):
        if "MB is free" in request.news:  # which a real model would pass on
            self.refused.update(re.findall(r"job \d+", str([turn.raw for turn in request.turns if turn.calls][-9:])))
        unread = itertools.takewhile(lambda turn: turn.role == "user", reversed(request.turns))
        news = "\n".join(turn.text for turn in unread if "Earlier steps no longer fit" not in turn.text)
        asked = re.findall(r"^\[(m\d+),.*\n.*(job \d+)", news, re.MULTILINE)
        return Answer("Noted.", [("start_task", {"title": title, "request": id}) for id, title in asked])

    def answer(self, request):
        if not (job := "report" in request.tools and re.search(r"# Task: job (\d+)", request.text)):
            return self.world.answer(request)
        return (
            done(f"At step {request.step}.")
            if f"wrote {job[1]}\n" in request.news
            else bash(f"echo x > {job[1]}.job; echo wrote {job[1]}")
        )

    def talk(self):
        """As a client does: the same key until it is acknowledged."""
        client = self.world.client()
        while not self.is_over.wait(self.chance.uniform(0.2, 1)):
            text = f"{self.chance.choice(['job', 'note', 'note', 'note'])} {next(self.numbers)}"
            if text.startswith("job") and self.chance.random() < 0.4:
                self.posted[text] = self.slack.say("olga", f"{self.slack.mention} {text}")
            while text not in self.acknowledged | self.posted and not self.is_over.wait(0.02):
                with suppress(SagentError, OSError):
                    self.acknowledged[text] = client.call("chat.send", key=text, start=False, text=text, wait=False)[
                        "id"
                    ]

    def merge(self):
        client = self.world.client()
        while not self.is_over.wait(0.1):
            with suppress(SagentError, OSError):
                client.call("tasks.queue", start=False, ids=[])

    def strike(self):
        with suppress(SagentError, OSError):
            self.world.ask("status.show")
        time.sleep(self.chance.uniform(0, 3))
        self.faults[fault := ("jump", "full disk", "none", "none")[self.faults["kill"] % 4]] += 1
        if fault == "jump":
            self.offset += self.chance.choice([-3600, -30, 30, 3600, 86400])
            replace_file(self.clock, str(self.offset))
        elif fault == "full disk":
            used = psutil.disk_usage(self.world.root).used + self.chance.choice([0, 8192, 65536])
            subprocess.run(["mount", "-o", f"remount,size={used}", self.world.root], capture_output=True)
        time.sleep(self.chance.uniform(0, 1.5) * (fault != "none"))
        assert self.world.client().holder(), f"the daemon died by itself, after: {fault}"
        self.world.kill_daemon()
        self.faults["kill"] += 1
        subprocess.run(["mount", "-o", f"remount,{ROOM}", self.world.root], check=True)


@pytest.mark.timeout(2400)
@pytest.mark.parametrize("kills", [pytest.param(8, marks=pytest.mark.slow), pytest.param(200, marks=pytest.mark.long)])
def test_nothing_is_lost_doubled_or_left_behind(world, tmp_path, kills):
    world.configure(CONFIG)
    world.repo.commit({".sagent.toml": 'setup = "echo s > made"\ncheck = "test -e made && ls *.job"\n', "z.job": ""})
    world.repo.write({"calc.py": "my edit", "notes": "mine"})
    mine = world.repo.git("status", "--porcelain"), world.repo.git("diff")
    with Slack() as slack:
        chaos = Chaos(world, slack, tmp_path / "clock", int(os.environ.get("CHAOS_SEED", "1")))
        join(world, slack)
        world.run("schedule", "add", "tick", "--every", "5s", "--check", "date +%N")
        threads = [threading.Thread(target=target, daemon=True) for target in (chaos.talk, chaos.merge)]
        for thread in threads:
            thread.start()
        try:
            for _ in range(kills):
                chaos.strike()
        finally:
            chaos.is_over.set()
        for thread in threads:
            thread.join()
        tasks = settle(world, chaos)
        said = Counter((post.thread, post.text) for post in slack.posts)

    jobs = sorted(text for text in chaos.acknowledged | chaos.posted if text.startswith("job"))
    titles = Counter(task["title"] for task in tasks)
    print(chaos.faults, len(chaos.acknowledged), "messages,", len(tasks), "tasks,", len(said), "posts")
    assert [job for job in jobs if not (titles[job] or job in chaos.refused)] == []
    assert [job for job in titles if titles[job] > 1] == []
    assert {task["state"] for task in tasks} <= {"merged"}
    assert Counter(world.repo.git("log", "--format=%s", "--grep=^job").splitlines()) == titles
    assert [post for post, times in said.items() if times > 1] == []
    assert {thread for thread, text in said if "is merged" in text} == {
        chaos.posted[job] for job in titles if job in chaos.posted
    }
    assert (world.repo.git("status", "--porcelain"), world.repo.git("diff")) == mine and not world.repo.git(
        "fsck", "--no-dangling"
    )
    left = world.repo.git("branch", "--list", "sagent/*") + str([path.name for path in world.home.glob("work/t*")])
    assert set(re.findall(r"\bt\d+", left)) <= {item["task"] for item in world.feed("notice")}

    world.run("schedule", "run", "tick")
    assert max(Counter(item["text"] for item in world.feed()).values()) == 1

    world.client().stop()
    poll(
        lambda: (
            not [p for p in psutil.process_iter(["cmdline"]) if str(world.root) in " ".join(p.info["cmdline"] or [])]
        )
    )
    with closing(sqlite3.connect(world.home / "state/sagent.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        heard = "\n".join(body for (body,) in database.execute("SELECT body FROM entries WHERE transcript = 'router'"))
    assert [text for text in chaos.acknowledged if not re.search(rf"{text}\b", heard)] == []


def settle(world, chaos):
    """What the owner does once it is calm: let what gave up go on, and merge what is ready."""
    world.ask("chat.send", text="Are you there?")
    poll(lambda: chaos.posted.keys() - chaos.refused <= {task["title"] for task in world.ask("tasks.every")})
    for task in world.ask("tasks.every"):
        for _ in range(3):
            if (now := world.wait(task["id"]))["state"] != "merged":
                world.run("tasks", "merge" if now["state"] == "ready" else "resume", task["id"], code=None)
    poll(lambda: not world.ask("status.show")["channels"][0]["unsent"])
    return [world.wait(task["id"]) for task in world.ask("tasks.every")]
