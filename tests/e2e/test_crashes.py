"""kill -9 at the worst moments. Everything goes on when the daemon next starts, and nothing happens twice."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import ADDS, FIX, FIXED, Hold, bash, done, poll, processes_with, write

from sagent.scripted.script import Answer, call


def test_during_a_router_turn(world):
    hold = Hold(Answer("Started."))
    world.router_steps = lambda r: hold(r) if r.turns[-1].role == "tool" else call("start_task", title="Fix add")
    world.worker("Fix add", FIX, done())
    sending = world.spawn("send", "fix add", "--json")
    hold.wait()

    world.kill_daemon()
    hold.released.set()

    assert json.loads(sending.communicate(timeout=60)[0])["reply"] == "Started."  # it started the next daemon itself
    assert world.wait("t1")["state"] == "ready"
    assert len(world.json("tasks")) == 1
    assert world.router_requests[-1].text.count("fix add") == 1


def test_an_acknowledged_message_is_read_after_a_crash(world):
    world.router_steps = hold = Hold(Answer("Seen."))
    first = world.json("send", "apple", "--no-wait", "--key", "one")
    hold.wait()
    world.run("send", "pear", "--no-wait", "--key", "two")
    world.kill_daemon()
    hold.released.set()

    assert world.json("send", "apple", "--key", "one") | {"reply_id": None} == first | {
        "reply": "Seen.",
        "reply_id": None,
    }
    assert [world.router_requests[-1].text.count(word) for word in ("apple", "pear")] == [1, 1]


def test_during_a_command(world):
    command = "echo ran >> runs.txt; setsid sleep 7101 & sleep 7101"
    id = world.start("Long", bash(command), lambda request: done(request.news))
    poll(lambda: len(processes_with("7101")) == 2)

    world.kill_daemon()
    poll(lambda: not processes_with("7101"))
    task = world.wait(id)

    assert task["state"] == "ready"
    assert task["summary"].startswith("Interrupted: this call may have run")
    assert Path(task["worktree"], "runs.txt").read_text() == "ran\n"


def test_during_a_check(world):
    check = f"test -e /tmp/again || {{ touch /tmp/again; echo x > litter; echo y >> calc.py; sleep 7102; }}; {ADDS}"
    id = world.start("Fix add", FIX, done(), check=check)
    poll(lambda: processes_with("7102"))

    world.kill_daemon()
    task = world.wait(id)

    assert (task["state"], task["check"]["commit"]) == ("ready", task["commit"])
    assert world.repo.git("diff", "--name-only", "main", task["commit"]) == "calc.py"
    assert world.repo.git("show", f"{task['commit']}:calc.py") == FIXED.rstrip()
    assert len(world.requests_of("Fix add")) == 2
    assert not processes_with("7102")


def test_during_the_check_of_a_merge(world):
    check = f"test ! -e moved || test -e /tmp/again || {{ touch /tmp/again; sleep 7103; }}; {ADDS}"
    world.task("Fix add", FIX, done(), check=check)
    tip = world.repo.commit({"moved": ""})
    merging = world.spawn("tasks", "merge", "t1")
    poll(lambda: processes_with("7103"))

    merging.kill()
    world.kill_daemon()
    assert world.repo.head == tip
    task = world.wait("t1")

    assert (task["state"], task["check"]["commit"]) == ("merged", world.repo.head)
    assert world.repo.git("rev-parse", "HEAD^") == tip


@pytest.mark.here
def test_while_git_lands_the_merge(world):
    """The git that changes the checkout outlives the daemon, and the next daemon waits for it."""
    go = world.root / "go"
    pause = f"echo >> {world.root}/landings; until test -e {go}; do sleep 0.02; done"
    world.shim("git", f'case "$*" in *--ff-only*) {pause};; esac\nexec {shutil.which("git")} "$@"')
    world.task("Fix add", FIX, done())
    world.repo.write({"notes.txt": "mine"})
    merging = world.spawn("tasks", "merge", "t1")
    poll((world.root / "landings").exists)

    world.kill_daemon()
    assert world.show("t1")["state"] == "working"
    go.touch()

    assert merging.wait(60) == 0
    assert (world.repo.read("calc.py"), world.repo.git("rev-list", "--count", "HEAD")) == (FIXED, "2")
    assert world.repo.git("status", "--porcelain") == "?? notes.txt"
    assert (world.root / "landings").read_text() == "\n"


def test_resuming_with_no_progress_has_a_cap(world):
    id = world.start("Stuck", hold := Hold(done()))
    for calls in range(1, 7):
        poll(lambda calls=calls: len(world.endpoint.requests) == calls)
        world.kill_daemon()
        world.restart()

    task = world.wait(id)
    hold.released.set()

    assert (task["state"], "resumed 5 times with no progress" in task["summary"]) == ("failed", True)


def test_a_stop_outlasts_a_restart_and_a_late_answer(world):
    id = world.start("Slow", hold := Hold(write("late.txt", "x")))
    hold.wait()
    world.run("tasks", "stop", id)
    hold.released.set()
    world.kill_daemon()

    task = world.wait(id)

    assert (task["state"], task["commit"], len(world.endpoint.requests)) == ("stopped", None, 1)


def test_a_frozen_daemon_retries_its_dead_stream(world):
    world.configure("[models]\nfirst_token_seconds = 1\nretry_seconds = 0.01\n")
    pid, answers = world.pid, iter([Answer(quirks=frozenset({"silent"})), FIX, done()])
    id = world.start("Fix add", lambda request: next(answers), check=ADDS)
    poll(lambda: world.endpoint.requests)

    os.kill(pid, signal.SIGSTOP)
    waiting = world.spawn("tasks", "wait", id)
    os.kill(pid, signal.SIGCONT)

    assert waiting.wait(60) == 0


@pytest.mark.here
def test_between_moving_the_branch_and_recording_it(world):
    pause = f"test -e {world.root}/paused || {{ touch {world.root}/paused; sleep 1; }}"
    world.shim("git", f'case "$*" in *hooksPath*read-tree*) {pause};; esac\nexec {shutil.which("git")} "$@"')
    id = world.start("Fix add", FIX, done())
    poll((world.root / "paused").exists)
    first = world.repo.git("rev-parse", "sagent/t1-fix-add")

    world.kill_daemon()
    poll(lambda: int(world.repo.git("log", "-1", "--format=%ct", first)) < time.time() - 1)  # so the next one differs
    task = world.wait(id)

    assert (task["state"], task["commit"] != first, task["notes"]) == ("ready", True, [])
