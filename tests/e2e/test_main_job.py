"""Ask in the terminal, and get checked branches back from parallel Workers."""

import itertools
from datetime import datetime
from pathlib import Path

import pytest
from harness import ADDS, FIX, FIXED, Hold, bash, done, poll, write

from sagent.scripted.script import Answer, call


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.cold
def test_three_fixes_are_asked_for_checked_and_merged(world, api):
    world.configure(f'[models]\napi = "{api}"\n')
    world.repo.commit({".sagent.toml": 'check = "! grep -r broken --include=*.txt ."\n', "AGENTS.md": "Use tabs."})
    before = world.repo.state()
    holds = {name: Hold(write(f"{name}.txt", "mended\n")) for name in ("a", "b", "c")}
    for name, hold in holds.items():
        world.worker(f"Mend {name}", hold, done(f"Mended {name}."))
    starts = Answer(calls=[("start_task", {"title": f"Mend {name}", "brief": "A paraphrase."}) for name in holds])
    world.route(lambda news: starts if "mend" in news else Answer("Still here."), then="Started t1, t2 and t3.")

    assert world.run("send", "Please mend a, b and c").stdout == "Started t1, t2 and t3.\n"
    for hold in holds.values():
        hold.wait()
    assert world.json("send", "Are you there?")["reply"] == "Still here."
    assert [task["state"] for task in world.json("tasks")] == ["working"] * 3
    router_calls = len(world.router_requests)
    for hold in holds.values():
        hold.released.set()

    tasks = [world.wait(id) for id in ("t1", "t2", "t3")]
    assert [(t["state"], t["check"]["exit_code"], t["check"]["commit"]) for t in tasks] == [
        ("ready", 0, t["commit"]) for t in tasks
    ]
    assert sorted(item["task"] for item in world.feed("result")) == ["t1", "t2", "t3"]
    assert world.repo.state() == before
    brief = world.requests_of("Mend a")[0].text
    assert all(part in brief for part in ("Please mend a, b and c", "A paraphrase.", "Use tabs."))

    for task in tasks:
        merged = world.json("tasks", "merge", task["id"])
        assert (merged["state"], merged["commit"], merged["check"]["commit"]) == ("merged", *[world.repo.head] * 2)
        assert not Path(task["worktree"]).exists()
    assert world.repo.git("log", "-3", "--format=%s|%b|%an").split("\n") == [
        line for name in "cba" for line in (f"Mend {name}|Mended {name}.", "|Dev")
    ]
    assert (world.repo.git("status", "--porcelain"), world.repo.git("branch", "--format=%(refname:short)")) == (
        "",
        "main",
    )
    assert len(world.repo.git("worktree", "list").splitlines()) == 1
    assert (world.feed(), list((world.home / "work").iterdir())) == ([], [])
    assert len(world.router_requests) == router_calls


@pytest.mark.here
def test_a_task_has_the_fields_of_the_interface(world):
    task = world.task("Fix add", FIX, done("It subtracted."), check=ADDS)

    assert task | {"commit": None, "worktree": None, "check": None} == task | {
        "id": "t1",
        "title": "Fix add",
        "state": "ready",
        "repo": str(world.repo.path),
        "base": "main",
        "branch": "sagent/t1-fix-add",
        "summary": "It subtracted.",
        "tests_changed": False,
        "commit": None,
        "worktree": None,
        "check": None,
    }
    assert task["commit"] == world.repo.git("rev-parse", task["branch"])
    assert Path(task["worktree"], "calc.py").read_text() == FIXED
    assert world.repo.git("-C", task["worktree"], "status", "--porcelain") == ""
    assert (task["check"]["command"], task["check"]["chosen_by"]) == (ADDS, "person")
    assert datetime.fromisoformat(task["created"]).tzinfo
    assert world.json("tasks", "wait", "t1") == world.json("tasks", "show", "t1") == task
    assert world.json("feed")[0] | {"id": "f1", "kind": "result", "task": "t1"} == world.feed()[0]
    assert "+    return a + b" in world.run("tasks", "diff", "t1").stdout
    assert "Edited calc.py at line 2." in world.run("tasks", "log", "t1").stdout
    assert world.run("tasks").stdout.splitlines()[1].split()[:3] == ["t1", "ready", "app"]


@pytest.mark.here
def test_tasks_beyond_the_limit_queue_and_a_new_limit_applies_at_once(world):
    world.run("config", "set", "workers.max", "1")
    holds = [Hold(done()) for _ in range(3)]
    for number, hold in enumerate(holds):
        world.start(f"Task {number}", hold)
    holds[0].wait()
    assert [task["state"] for task in world.json("tasks")] == ["working", "queued", "queued"]

    world.run("config", "set", "workers.max", "2")
    holds[1].wait()
    assert world.show("t3")["state"] == "queued"
    holds[0].released.set()
    holds[2].wait()


def test_twelve_tasks_start_at_once(world):
    world.configure("[workers]\nmax = 12\n")
    for number in range(12):
        world.worker(f"Task {number}", write(f"{number}.txt", "x"), done())
    world.route(lambda _: Answer(calls=[("start_task", {"title": f"Task {number}"}) for number in range(12)]))
    world.run("send", "Do twelve things")

    poll(lambda: len(world.feed("result")) == 12)
    assert {(task["state"], task["changes"]["files"]) for task in world.json("tasks")} == {("ready", 1)}


def test_each_request_extends_the_one_before(world):
    world.worker("Fix add", bash("true"), FIX, done())
    world.route(lambda news: call("start_task", title="Fix add") if "fix it" in news else Answer("Fine."))
    world.run("send", "fix it")
    world.wait("t1")
    world.run("daemon", "restart")
    world.run("send", "thanks")

    for requests in (world.router_requests, world.requests_of("Fix add")):
        assert len(requests) == 3
        for earlier, later in itertools.pairwise(request.body for request in requests):
            assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
            assert later["tools"] == earlier["tools"]
    assert 't1 "Fix add" in app: ready. Did it.' in world.router_requests[-1].news
    assert world.router_requests[0].tokens < 2000
    assert world.requests_of("Fix add")[0].tokens < 2500


def test_a_first_line_that_is_too_long_for_a_title_is_cut_at_a_sentence(world):
    task = world.ask(
        "tasks.start", text="Fix add() in calc.py. It gives -1 for two and three, e.g. in the nightly run of Monday"
    )

    assert task["title"] == "Fix add() in calc.py"
    assert "nightly run of Monday" in poll(lambda: world.requests_of(task["title"]))[0].text
