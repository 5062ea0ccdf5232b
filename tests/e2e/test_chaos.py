"""Everything at once, under kill -9, a provider that fails, clock jumps and, for root, a full disk.

CHAOS_SEED chooses the messages, the faults and the pauses. What the daemon is doing at each fault still varies.
"""

import itertools
import os
import random
import re
import shutil
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from datetime import datetime
from functools import cache
from pathlib import Path

import psutil
import pytest
from harness import World, bash, done, is_running, poll, processes_with
from outside.slack import Slack
from test_chats import join

from sagent.errors import SagentError
from sagent.paths import replace_file
from sagent.scripted.script import Answer, error

ROOM = "size=1g"
CONFIG = "[models]\nretry_seconds = 0.01\n[channels]\npoll_seconds = 0.9\n[workers]\nmax = 3\n"
MARK = f"600.{os.getpid()}"  # seconds, for a `sleep` that no other test starts
JUMPS = (-3600, -10, 30, 86400)  # no hour is lived twice: an interval could rightly fall on the same second in both
CAUSES = {
    "full disk": "No space left on device|Out of diskspace|MB is free|disk is full",
    "restarts": "resumed 5 times with no progress",
}


@pytest.fixture
def world(tmp_path, endpoint):
    """Where one can be mounted, on a disk of its own, which can be filled."""
    disk = Path(tempfile.mkdtemp(prefix="sagent-chaos-")).resolve()  # a short path, for the daemon's socket
    if os.getuid() == 0 and shutil.which("mount"):
        subprocess.run(["mount", "-t", "tmpfs", "-o", ROOM, "chaos", disk])
    try:
        yield (world := World(disk, endpoint, forked=True))
        world.close()
    finally:
        subprocess.run(["cp", "-a", disk, tmp_path / "kept"])
        if disk.is_mount():
            subprocess.run(["umount", "--lazy", disk])
        shutil.rmtree(disk)


class Chaos:
    def __init__(self, world, slack, clock, seed):
        self.world, self.slack, self.is_over = world, slack, threading.Event()
        self.chance = cache(lambda name: random.Random(f"{seed} {name}"))  # one for each thread and conversation
        self.acknowledged, self.posted, self.runs, self.refused, self.interrupted = {}, {}, {}, set(), set()
        self.clock, self.offset, self.faults, self.failures = clock, 0, Counter(), Counter()
        self.clock.write_text("0")
        world.env["CLOCK_OFFSET_FILE"] = str(self.clock)
        world.router_steps, world.endpoint.script = self.route, self.answer

    def answer(self, request):
        job = "report" in request.tools and re.search(r"# Task: job (\d+)", request.text)
        self.refused.update(refused_in(request))
        if not self.is_over.is_set() and self.chance(job[0] if job else "others").random() < 0.2:
            return error(500, "Down.")
        return self.work(job[1], request) if job else self.world.answer(request)

    def route(self, request):
        unread = itertools.takewhile(lambda turn: turn.role == "user", reversed(request.turns))
        news = "\n".join(turn.text for turn in unread if "Earlier steps no longer fit" not in turn.text)
        asked = re.findall(r"^\[(m\d+),.*\n.*(job \d+)", news, re.MULTILINE)
        return Answer("Noted.", [("start_task", {"title": title, "request": id}) for id, title in asked])

    def work(self, number, request):
        """It appends only where it knows that nothing is written, so a second line is the daemon's doing."""
        if "Interrupted:" in request.news:
            self.interrupted.add(number)
        if "is written\n" in request.news:
            return done(f"At step {request.step}.")
        if not request.step or "is missing\n" in request.news:  # the pause leaves time for a kill before the result
            return bash(f"echo x >> {number}.job && {{ sleep {MARK} & sleep 0.4; echo is written; }}")
        return bash(f"test -s {number}.job && echo is written || echo is missing")

    def talk(self):
        """As a client does: the same key until it is acknowledged."""
        client, chance = self.world.client(), self.chance("talk")
        for number, kind in enumerate(itertools.cycle(["post", "note", "note", "job", "note", "note", "job", "note"])):
            if self.is_over.wait(chance.uniform(0.2, 1)):
                return
            text = f"{'note' if kind == 'note' else 'job'} {number}"
            if kind == "post":
                self.posted[text] = self.slack.say("olga", f"{self.slack.mention} {text}")
            while text not in self.acknowledged | self.posted and not self.is_over.wait(0.02):
                with suppress(SagentError, OSError):
                    self.acknowledged[text] = client.call("chat.send", key=text, start=False, text=text, wait=False)

    def merge(self):
        client = self.world.client()
        while not self.is_over.wait(0.1):
            with suppress(SagentError, OSError):
                client.call("tasks.queue", start=False, ids=[])

    def note_runs(self):
        """Only the latest hundred are kept."""
        self.runs |= {(run["due"], run["at"], run["item"]): run for run in self.world.ask("schedule.runs")}

    def schedule_keeps_time(self):
        due = datetime.fromisoformat(self.world.ask("schedule.show", id="tick")["next"][0])
        return abs(due.timestamp() - time.time() - self.offset) < 90

    def strike(self, fault):
        """Only this starts a daemon, so whatever runs after the kill is the dead one's."""
        chance, disk = self.chance("strike"), self.world.root
        poll(self.schedule_keeps_time)
        self.note_runs()
        time.sleep(chance.uniform(0, 3))
        if fault == "jump":
            self.offset += chance.choice(JUMPS)
            replace_file(self.clock, str(self.offset))
        elif fault == "full disk":
            used = psutil.disk_usage(disk).used + chance.choice([0, 8192, 65536])
            subprocess.run(["mount", "-o", f"remount,size={used}", disk], capture_output=True)
        elif fault == "in a command":
            poll(lambda: processes_with(MARK))
        time.sleep(chance.uniform(0, 1.5) * (fault in ("jump", "full disk")))
        pid = self.world.client().holder()
        assert pid, f"the daemon died by itself, after: {fault}"
        family = psutil.Process(pid).children(recursive=True)
        self.world.kill_daemon()
        poll(lambda: self.world.client().holder() is None)  # or the next is not forked, and has the true clock
        self.faults[fault] += 1
        if fault == "full disk":
            subprocess.run(["mount", "-o", f"remount,{ROOM}", disk], check=True)
        poll(lambda: not (processes_with(MARK) or any(p.is_running() and is_running(p.pid) for p in family)))

    def settle(self):
        """What the owner does once it is calm: see why each task gave up, let it go on, and merge what is ready."""
        world = self.world
        world.ask("chat.send", text="Are you there?")
        poll(lambda: self.posted.keys() - self.refused <= {task["title"] for task in world.ask("tasks.every")})
        for id in [task["id"] for task in world.ask("tasks.every")]:
            if (task := world.wait(id))["state"] == "failed":
                causes = (cause for cause, words in CAUSES.items() if re.search(words, task["summary"]))
                self.failures[next(causes, task["text"])] += 1
                world.run("tasks", "resume", id)
            if world.wait(id)["state"] != "merged":
                world.run("tasks", "merge", id)
        poll(lambda: not world.ask("status.show")["channels"][0]["unsent"])
        return [world.wait(task["id"]) for task in world.ask("tasks.every")]


def refused_in(request):
    """The jobs whose own `start_task` was refused for want of room, which a real model would pass on."""
    ids = {turn.calls[0] for turn in request.turns if turn.role == "tool" and "MB is free" in turn.text}
    calls = (call for turn in request.turns for raw in turn.raw for call in raw.get("tool_calls", ()))
    return [job for call in calls if call["id"] in ids for job in re.findall(r"job \d+", str(call))]


@pytest.mark.timeout(2400)
@pytest.mark.parametrize("kills", [pytest.param(8, marks=pytest.mark.slow), pytest.param(200, marks=pytest.mark.long)])
def test_nothing_is_lost_doubled_or_left_behind(world, tmp_path, kills):
    world.configure(CONFIG)
    world.repo.commit({".sagent.toml": 'setup = "echo s > made"\ncheck = "test -e made && ls *.job"\n', "z.job": ""})
    world.repo.write({"calc.py": "my edit", "notes": "mine"})
    mine = world.repo.git("status", "--porcelain"), world.repo.git("diff")
    faults = ("in a command", "none", "full disk" if world.root.is_mount() else "none", "jump")
    with Slack() as slack:
        chaos = Chaos(world, slack, tmp_path / "clock", int(os.environ.get("CHAOS_SEED", "1")))
        join(world, slack)
        world.run("schedule", "add", "tick", "--every", "2s", "--check", "echo news", "--repeat")
        threads = [threading.Thread(target=target, daemon=True) for target in (chaos.talk, chaos.merge)]
        for thread in threads:
            thread.start()
        try:
            for fault in itertools.islice(itertools.cycle(faults), kills):
                chaos.strike(fault)
        finally:
            chaos.is_over.set()
        for thread in threads:
            thread.join()
        poll(chaos.schedule_keeps_time)
        world.run("schedule", "pause", "tick")
        tasks = chaos.settle()
        said = Counter((post.thread, post.text) for post in slack.posts)
    world.run("schedule", "run", "tick")
    chaos.note_runs()

    sent, titles = chaos.acknowledged | chaos.posted, Counter(task["title"] for task in tasks)
    counts = {"messages": len(sent), "tasks": len(tasks), "posts": len(said), "runs": len(chaos.runs)}
    counts |= {"interrupted commands": len(chaos.interrupted), "refused jobs": len(chaos.refused)}
    print(f"Kills: {dict(chaos.faults)}\nCounts: {counts}\nFailed tasks: {dict(chaos.failures)}")
    assert {text for text in sent if text.startswith("job")} - titles.keys() == chaos.refused & sent.keys()
    assert chaos.faults["full disk"] or not (chaos.refused or chaos.failures["full disk"])
    assert doubled(titles) == []
    assert doubled(said) == []
    assert doubled(Counter(run["due"] for run in chaos.runs.values())) == []
    assert {task["state"] for task in tasks} == {"merged"}
    assert Counter(world.repo.git("log", "--format=%s", "--grep=^job").splitlines()) == titles
    assert [job for job in titles if world.repo.read(f"{job.split()[1]}.job") != "x\n"] == []
    assert {thread for thread, text in said if "is merged" in text} == {
        chaos.posted[job] for job in titles if job in chaos.posted
    }
    assert (world.repo.git("status", "--porcelain"), world.repo.git("diff")) == mine
    assert not world.repo.git("fsck", "--no-dangling")
    left = world.repo.git("branch", "--list", "sagent/*") + str([path.name for path in world.home.glob("work/t*")])
    assert set(re.findall(r"\bt\d+", left)) <= {item["task"] for item in world.feed("notice")}
    assert processes_with(MARK) == []

    world.client().stop()
    poll(
        lambda: (
            not [p for p in psutil.process_iter(["cmdline"]) if str(world.root) in " ".join(p.info["cmdline"] or [])]
        )
    )
    with closing(sqlite3.connect(world.home / "state/sagent.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        heard = "\n".join(body for (body,) in database.execute("SELECT body FROM entries WHERE transcript = 'router'"))
        told = {f"f{number}" for (number,) in database.execute("SELECT number FROM feed WHERE key LIKE 'run:%'")}
    assert [text for text in sent if not re.search(rf"{text}\b", heard)] == []
    assert told == {run["item"] for run in chaos.runs.values() if run["outcome"] == "woke"}
    assert chaos.failures.keys() <= CAUSES.keys()

    for_each_kill = {"messages": 1, "tasks": 1 / 2, "posts": 1 / 4, "runs": 1 / 4, "interrupted commands": 1 / 8}
    assert [name for name, least in for_each_kill.items() if counts[name] < least * kills] == [], "too little happened"


def doubled(counts):
    return [each for each, times in counts.items() if times > 1]
