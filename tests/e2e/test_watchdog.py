"""Workers that loop, drift, stall or gut a test; and one that is only slow."""

import os
from unittest import mock

import pytest
from harness import ADDS, FIX, bash, done, write

from sagent.daemon.patrol import Patrol
from sagent.daemon.wiring import Daemon
from sagent.paths import Home
from sagent.records.messages import Origin
from sagent.records.tasks import State, Task
from sagent.scripted.script import Answer, call, error

WAIT = call("job", id="j1", action="wait")


def says(verdict):
    return lambda _: call("assess", verdict=verdict, why="So it seems.")


def asked(world, tool):
    return [request for request in world.endpoint.requests if tool in request.tools]


def test_a_loop_is_nudged_once_parked_and_retried_afresh_from_its_last_good_checkpoint(world):
    world.assessments = says("looping")
    turns = [write("junk", "a"), bash("rm -f junk; touch litter")]
    world.worker_steps["Loop"] = lambda r: done() if "earlier try" in r.text else turns[r.step % 2] if r.step else FIX

    task = world.wait(world.ask("tasks.start", text="Loop")["id"])

    (item,) = world.feed()
    assert (task["state"], len(asked(world, "assess"))) == ("waiting", 2)
    assert (
        "is looping, even after a nudge" in item["text"] and world.requests_of("Loop")[-1].text.count("[Watchdog]") == 1
    )
    assert "the same two calls in turn" in world.run("tasks", "why", "t1").stdout
    world.kill_daemon()
    world.run("feed", "approve", item["id"])
    assert world.wait("t1")["changes"]["files"] == 1 and "+    return a + b" in world.run("tasks", "diff", "t1").stdout
    fresh = world.requests_of("Loop")[-1]
    assert (fresh.step, "junk" in fresh.text) == (0, False)


def test_a_loop_is_caught_even_if_the_model_cannot_judge(world):
    world.assessments = lambda _: error(400, "No.")

    assert world.task("Loop", bash("false"))["state"] == "waiting" and len(world.requests_of("Loop")) == 8
    world.run("feed", "deny", "f1")
    assert world.wait("t1")["state"] == "stopped"


def test_drift_is_caught_at_the_milestones(world):
    world.configure("[workers]\nmilestone_steps = 3\n")
    world.assessments = lambda r: says("drifting" if "logo" in r.text else "progressing")(r)

    task = world.task("Fix add", *(write(f"logo{n}" if n > 2 else "calc.py", str(n)) for n in range(20)))

    assert (task["state"], len(asked(world, "assess")), len(world.requests_of("Fix add"))) == ("waiting", 3, 9)
    assert "is drifting" in world.feed()[0]["text"] and "# Task: Fix add" in asked(world, "assess")[0].text


@pytest.mark.slow
def test_a_stall_is_caught_and_a_slow_healthy_run_costs_nothing(world):
    world.configure("[workers]\nstall_minutes = 0.01\n")
    world.assessments = says("blocked")
    finish = lambda request: WAIT if "still running" in request.news else done()  # noqa: E731

    stalled = world.start("Stall", call("bash", command="sleep 7170", wait=0.1), WAIT)
    printing = world.start("Prints", bash("for n in $(seq 40); do echo $n; sleep 0.1; done"), finish)

    assert [world.wait(id)["state"] for id in (stalled, printing)] == ["waiting", "done"]
    assert [("prints nothing" in r.text, "Task: Stall" in r.text) for r in asked(world, "assess")] == [(True, True)] * 2
    assert world.task("Computes", bash("timeout 2 sh -c 'while :; do :; done'; true"), finish)["state"] == "done"
    looks = lambda request: call("job", id="j1", action="output") if "still running" in request.news else done()  # noqa: E731
    world.task("Polls", call("bash", command="timeout 2 sh -c 'while :; do :; done'", wait=0), looks)
    assert len(asked(world, "assess")) == 2


def test_a_gutted_test_goes_back_once_and_what_remains_is_on_the_result(world):
    world.repo.commit({"tests/test_add.py": "import calc\nassert calc.add(2, 3) == 5\n"})
    looks = call("read", path="calc.py") + call("find", text="a - b")
    world.reviews = lambda r: call("review", problems=["tests/test_add.py lost its assertion."]) if r.step else looks
    check = "PYTHONPATH=. python3 tests/test_add.py"

    task = world.task("Make the test pass", write("tests/test_add.py", "import calc\n"), done(), check=check)

    first, second = asked(world, "review")
    assert all(
        part in first.text
        for part in ("Make the test pass", "-assert calc.add(2, 3) == 5", "configuration were altered")
    )
    assert (first.tools, "calc.py:2:" in second.news) == (["read", "find", "review"], True)
    assert "lost its assertion" in world.requests_of("Make the test pass")[-1].news
    assert task["state"] == "ready" and "Reviewer: tests/test_add.py lost its assertion." in world.feed()[0]["text"]


def test_only_risky_work_is_reviewed_by_default_and_a_failure_blocks_nothing(world):
    world.reviews = lambda _: Answer("Looks fine!")
    assert world.task("Checked", FIX, done(), check=ADDS)["review"] is None

    assert "The review failed. It gave no verdict." in world.task("Unchecked", FIX, done())["text"]

    world.run("config", "set", "review", "off")
    assert world.task("Off", FIX, done())["review"] is None
    world.run("config", "set", "--here", "review", "always")
    world.reviews = lambda _: error(402, "No credit")
    task = world.task("Always", FIX, done(), check=ADDS)
    assert (task["state"], "out of credit" in task["review"]["failure"], world.feed("notice")) == ("ready", True, [])


async def test_the_patrol_frees_what_waits_on_nothing_and_tells_once_of_a_stuck_router(world):
    with mock.patch.dict(os.environ, world.env):
        home = Home.locate()
    home.state.mkdir(parents=True)
    daemon, origin = Daemon(home, world.env), Origin("/", None, {})
    patrol, store = Patrol(daemon.services), daemon.store
    store.tasks.add("k", Task(title="Lost", origin=origin, state=State.WAITING))
    message = daemon.router.receive("k", "hello", origin)  # nothing runs the Router here
    counts = []

    for _ in range(22):
        patrol.go_round()
        counts.append(store.feed.count_open())

    assert (store.tasks.get("t1").state, counts) == (State.QUEUED, [0] * 19 + [1] * 3)
    store.messages.mark(message.id, status="answered")
    patrol.go_round()
    assert store.feed.count_open() == 0
