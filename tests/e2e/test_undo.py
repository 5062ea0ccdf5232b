"""Rewinding, undoing, taking over, order and conflicts."""

from pathlib import Path

import pytest
from harness import ADDS, BUGGY, FIX, FIXED, Hold, bash, done, poll, processes_with, write

from sagent.scripted.script import call


def files_of(world, id="t1"):
    return sorted(file.name for file in Path(world.show(id)["worktree"]).glob("[!.]*"))


def test_files_and_transcript_are_rewound_together_and_that_can_be_undone(world):
    world.start("Build", write("one", "1"), bash("echo zebra"), bash("touch two; rm calc.py"), bash("sleep 7171"))
    poll(lambda: processes_with("7171"))
    before = world.repo.state()

    assert "`--to 4` undoes this" in world.run("tasks", "undo", "t1", "--to", "1").stdout

    assert (files_of(world), world.show("t1")["state"], processes_with("7171")) == (["calc.py", "one"], "stopped", [])
    assert [bool(step["tree"]) for step in world.json("tasks", "steps", "t1")] == [
        False,
        True,
        False,
        True,
        False,
        True,
    ]
    world.run("tasks", "undo", "t1", "--to", "4")
    assert files_of(world) == ["one", "two"]
    world.run("tasks", "undo", "t1", "--to", "5")
    world.worker("Build", done())
    world.run("tasks", "resume", "t1")
    assert (world.wait("t1")["changes"]["files"], world.repo.state()) == (1, before)
    last = world.requests_of("Build")[-1]
    assert (last.step, "zebra" in last.text, "rewound" in last.text) == (1, False, True)
    world.run("tasks", "undo", "t1", "--to", "4")
    world.run("tasks", "resume", "t1")
    assert world.wait("t1")["changes"]["files"] == 3 and "Interrupted" in world.requests_of("Build")[-1].text
    assert world.json("tasks", "undo", "t1", "--to", "0")["commit"] is None and world.feed() == []
    assert "no step 99" in world.refusal("tasks", "undo", "t1", "--to", "99")
    world.run("tasks", "drop", "t1")
    assert world.repo.git("for-each-ref", "refs/sagent/checkpoints") == ""


def test_a_rewind_leaves_alone_what_no_checkpoint_holds(world):
    steps = write("one", "1"), write(".gitignore", "data\n"), bash("echo 1 > data; truncate -s 3G huge")
    assert world.task("Build", *steps, done())["state"] == "failed"

    task = world.json("tasks", "undo", "t1", "--to", "1")

    assert (files_of(world), task["changes"]["files"]) == (["calc.py", "data", "huge", "one"], 1)


def test_a_retry_goes_back_no_further_than_the_person_last_saw_and_loses_nothing(world):
    world.assessments = lambda _: call("assess", verdict="drifting", why="So it seems.")
    world.task("Fix add", FIX, done(), check=ADDS)
    world.configure("[workers]\nmilestone_steps = 2\n")
    world.worker("Fix add", lambda r: done() if "earlier try" in r.text else write(f"junk{r.step}", ""))
    world.run("tasks", "tell", "t1", "and the docs")
    Path(world.wait("t1")["worktree"], "by-hand").write_text("mine")
    (item,) = world.feed()
    assert "files as after step 2?" in item["text"]

    world.run("feed", "approve", item["id"])

    assert (world.wait("t1")["state"], files_of(world)) == ("ready", ["calc.py"])
    assert "by-hand" in world.repo.git("log", "--format=%T", "-c", "--name-only", "refs/sagent/checkpoints/t1-fix-add")


@pytest.mark.here
def test_nothing_runs_in_a_worktree_or_removes_it_while_the_person_has_it(world):
    worktree = Path(world.task("Fix add", FIX, done(), check=ADDS)["worktree"])
    world.ask("steps.take", id="t1")
    (worktree / "mine").write_text("by hand")
    for act in (["merge"], ["drop"], ["undo", "--to", "0"]):
        assert "You have taken over t1" in world.refusal("tasks", *act, "t1")

    world.run("tasks", "tell", "t1", "and the docs")

    assert (world.ask("tasks.wait", id="t1", timeout=0.3)["state"], len(world.requests_of("Fix add"))) == ("queued", 2)
    world.run("feed", "approve", world.feed()[0]["id"])
    assert world.wait("t1")["changes"]["files"] == 2
    assert all(part in world.requests_of("Fix add")[-1].news for part in ("+by hand", "and the docs"))


@pytest.mark.here
def test_landed_work_is_reverted_says_what_stays_and_holds_what_was_built_on_it(world):
    world.task("Fix add", call("run_outside", command="echo deployed", reason="To see."), FIX, done())
    world.run("feed", "approve", "f1")
    world.wait("t1")
    world.run("tasks", "merge", "t1")
    world.task("On top", write("more", ""), done())
    world.task("Blocked", write("half", ""), call("report", outcome="blocked", summary="No."))
    world.repo.commit({"mine": ""})

    shown = world.run("tasks", "undo", "t1", code=1).stderr
    assert all(part in shown for part in ("Revert ", "Cannot be taken back", "echo deployed", "Hold t2", "--yes"))
    assert "t3 (Blocked) was built on it, and stays failed." in shown
    assert world.repo.read("calc.py") == FIXED

    world.run("tasks", "undo", "t1", "--yes")

    assert (world.repo.read("calc.py"), world.repo.git("log", "-1", "--format=%s")) == (BUGGY, 'Revert "Fix add"')
    assert [world.wait(id)["state"] for id in ("t1", "t2")] == ["dropped", "waiting"]
    assert "t1, which has been undone" in world.show("t3")["text"]
    world.run("feed", "approve", world.feed("approval")[0]["id"])
    world.wait("t2")
    world.run("tasks", "merge", "t2")
    assert world.repo.read("calc.py") == BUGGY
    world.repo.commit({"more": "changed since"})
    assert "Later changes to more are in the way" in world.refusal("tasks", "undo", "t2", "--yes")


@pytest.mark.here
def test_taking_over_pauses_the_worker_and_tells_it_what_changed(world):
    world.start("Long", write("one", "1\n"), bash("sleep 7172"), done())
    poll(lambda: processes_with("7172"))
    shell = world.spawn("tasks", "take", "t1", env={"SHELL": "/bin/sh"}, bufsize=0)

    shell.stdin.write(b"echo by hand >> one; pwd\n")
    assert shell.stdout.readline().decode().strip() == world.show("t1")["worktree"]
    assert (world.show("t1")["state"], processes_with("7172")) == ("waiting", [])
    world.kill_daemon()
    assert b"1 file changed" in shell.communicate(timeout=60)[0]

    assert world.wait("t1")["state"] == "ready" and "+by hand" in world.requests_of("Long")[-1].news
    calls = len(world.endpoint.requests)
    assert world.json("tasks", "take", "t1", env={"SHELL": "true"})["state"] == "ready"
    assert len(world.endpoint.requests) == calls


def test_a_task_starts_from_anothers_result_and_lands_after_it(world):
    world.start("Fix add", hold := Hold(FIX), done("It subtracted."))
    world.worker("Use it", bash("cp calc.py copy.py"), done())
    world.route(lambda _: call("start_task", title="Use it", after="t1"))
    world.run("send", "then use it")
    world.start("Never", flags=["--after", "t2"])
    assert world.wait("t2")["state"] == "waiting" and "starts from t1" in world.run("tasks", "why", "t2").stdout
    world.run("tasks", "stop", "t3")

    hold.released.set()

    poll(lambda: world.show("t2")["state"] == "ready")
    assert "It subtracted." in world.requests_of("Use it")[0].text and world.show("t2")["changes"]["files"] == 1
    assert "built on t1" in world.refusal("tasks", "merge", "t2")
    world.run("tasks", "merge", "t1", "t2")
    assert world.repo.read("copy.py") == FIXED


def test_both_workers_and_the_dashboard_hear_of_a_conflict_before_either_finishes(world):
    holds = [Hold(bash("true")) for _ in range(3)]
    for title, hold, change in zip("ABC", holds, (FIX, write("calc.py", "other\n"), write("new", "mine")), strict=True):
        world.start(title, change, hold, write("new", "still mine") if title == "C" else done(), Hold(done()))

    poll(lambda: world.show("t1")["conflicts"] == {"t2": ["calc.py"]} and world.show("t2")["conflicts"])
    holds[2].wait()
    world.repo.commit({"new": "theirs"})
    for hold in holds:
        hold.released.set()

    assert [world.wait(id)["state"] for id in ("t1", "t2")] == ["ready"] * 2
    assert all(
        f"conflict with {other} in calc.py" in world.requests_of(own)[2].text
        for own, other in (("A", "t2"), ("B", "t1"))
    )
    assert poll(lambda: world.show("t3")["conflicts"]) == {"today's main": ["new"]}
    world.run("tasks", "drop", "t2")
    poll(lambda: not world.show("t1")["conflicts"])


@pytest.mark.slow
def test_eight_tasks_on_one_file_land_through_the_queue_each_checked_on_the_one_before(world):
    lines = "".join(f"value{n} = 0\n\n\n" for n in range(9))
    world.repo.commit({"values.py": lines, ".sagent.toml": 'check = "test $(grep -c 1$ values.py) -lt 9"'})
    ids = [
        world.start(f"Set {n}", call("edit", path="values.py", old=f"value{n} = 0", new=f"value{n} = 1") + done())
        for n in range(9)
    ]
    assert [world.wait(id)["state"] for id in ids] == ["ready"] * 9

    merged = world.json("tasks", "merge", "--ready", code=1)

    assert [task["state"] == "merged" for task in merged] == [True] * 8 + [False]
    assert [task["check"]["commit"] for task in merged[:8]] == world.repo.git(
        "rev-list", "--reverse", "-8", "main"
    ).split()
    assert not any(task["check"]["exit_code"] for task in merged[:8]) and "fails" in merged[8]["refusal"]
