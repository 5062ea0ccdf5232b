"""Landing is all or nothing, and work is never deleted while it exists nowhere else."""

import asyncio
import re
import shutil
from pathlib import Path

import pytest
from harness import ADDS, BUGGY, FIX, FIXED, Hold, Repo, bash, done, poll, processes_with, write

from sagent.workspace import landing
from sagent.workspace.repository import Repository


@pytest.fixture
def ready(world):
    return world.task("Fix add", FIX + write("new.txt", "new\n"), done(), check=ADDS)


def test_the_persons_own_edits_are_left_alone(world, ready):
    world.repo.commit({"staged": "1", "unstaged": "1"})
    world.repo.write({"staged": "2", "unstaged": "2", "untracked": "2"})
    world.repo.git("add", "staged")
    world.repo.git("config", "merge.autoStash", "true")
    world.repo.git("config", "branch.main.mergeOptions", "--squash")

    world.run("tasks", "merge", "t1")

    assert world.repo.git("status", "--porcelain").split("\n") == ["M  staged", " M unstaged", "?? untracked"]
    assert (world.repo.read("calc.py"), world.repo.git("log", "-1", "--format=%s")) == (FIXED, "Fix add")


@pytest.mark.parametrize(
    "edit", [{"calc.py": BUGGY + "# mine\n"}, {"new.txt": "mine"}, {"new.txt": "mine", ".git/info/exclude": "new.txt"}]
)
def test_edits_in_the_way_refuse_the_whole_merge(world, ready, edit):
    world.repo.write(edit)
    before, (name, content) = world.repo.state(), next(iter(edit.items()))

    assert f"Your own edits to {name} are in the way" in world.refusal("tasks", "merge", "t1")
    assert (world.repo.state(), world.repo.read(name), world.show("t1")["state"]) == (before, content, "ready")
    assert [item["task"] for item in world.feed()] == ["t1"]


def test_a_moved_base_is_checked_again_and_a_failure_goes_back(world):
    hold = Hold(bash("rm poison"))
    world.task(
        "Fix add",
        FIX,
        done(),
        hold,
        done(),
        check=f"{ADDS} && ! (test -e poison && grep -q + calc.py) || test -e pardon",
    )
    tip = world.repo.commit({"poison": ""})

    assert "on today's main, the check" in world.refusal("tasks", "merge", "t1")
    assert (world.repo.head, world.feed()) == (tip, [])
    hold.released.set()
    assert world.wait("t1")["base_commit"] == tip
    assert world.json("tasks", "merge", "t1")["state"] == "merged"


def test_a_conflict_goes_back_to_the_worker(world):
    resolved = "def add(a, b):\n    return b + a  # theirs\n"
    steps = [FIX, done(), bash("cat calc.py; git log -1 --format=%s"), done(), write("calc.py", resolved), done()]
    world.task("Fix add", *steps)
    tip = world.repo.commit({"calc.py": BUGGY.replace("a - b", "a - b  # theirs")}, "Theirs")

    assert "it conflicts in calc.py" in world.refusal("tasks", "merge", "t1")
    assert (world.repo.head, world.repo.git("status", "--porcelain")) == (tip, "")
    assert world.wait("t1")["state"] == "ready"
    assert re.search(r"<<<<<<<.*theirs.*=======.*a \+ b.*>>>>>>>.*Theirs", world.results_of("t1")[2], re.DOTALL)
    assert "still conflict markers in calc.py" in world.requests_of("Fix add")[4].news
    world.run("tasks", "merge", "t1")
    assert (world.repo.read("calc.py"), world.repo.git("rev-parse", "HEAD^")) == (resolved, tip)
    assert "rescue" not in world.repo.git("for-each-ref")


def test_work_lands_on_its_base_branch_wherever_the_checkout_is(world, ready):
    world.repo.git("switch", "-qc", "elsewhere")
    elsewhere = world.repo.head

    world.run("feed", "approve", "f1")

    assert (world.repo.git("rev-parse", "main"), world.repo.head, world.repo.read("calc.py")) == (
        ready["commit"],
        elsewhere,
        BUGGY,
    )


def test_a_base_checked_out_in_another_worktree_gets_the_files(world, ready):
    world.repo.git("switch", "-qc", "elsewhere")
    world.repo.git("worktree", "add", "-q", str(world.root / "second"), "main")

    world.run("tasks", "merge", "t1")

    assert (world.root / "second/calc.py").read_text() == FIXED


def test_an_amended_base_does_not_bring_the_old_commit_back(world):
    world.repo.commit({"regret.txt": "x", "kept.txt": "x"})
    world.task("Fix add", FIX, done())
    world.repo.git("rm", "-q", "regret.txt")
    world.repo.git("commit", "-q", "--amend", "-m", "Amended")

    world.run("tasks", "merge", "t1")

    assert world.repo.git("ls-files").split() == ["calc.py", "kept.txt"]
    assert world.repo.git("log", "--format=%s").split("\n") == ["Fix add", "Amended", "First"]


def test_a_branch_in_the_middle_of_a_rebase_is_not_moved(world, ready):
    tip = world.repo.commit({"later": ""})
    world.repo.git("rebase", "--exec", "false", "HEAD^", check=False)

    world.refusal("tasks", "merge", "t1")

    assert (world.repo.git("rev-parse", "main"), world.show("t1")["state"]) == (tip, "ready")


def test_work_squashed_in_by_hand_is_recognised(world, ready):
    world.repo.git("merge", "--squash", ready["branch"])
    world.repo.git("commit", "-qm", "By hand")
    tip = world.repo.head

    assert world.json("tasks", "merge", "t1")["state"] == "merged"
    assert (world.repo.head, world.repo.git("branch")) == (tip, "* main")


def test_a_deleted_base_is_refused(world, ready):
    world.repo.git("branch", "-m", "trunk")

    assert "The branch main no longer exists" in world.refusal("tasks", "merge", "t1")


def test_two_merges_at_once_both_land(world):
    ids = [world.task(f"Add {name}", write(name, name), done(), check="true")["id"] for name in "ab"]

    merges = [world.spawn("tasks", "merge", id) for id in ids]

    assert [merge.wait(60) for merge in merges] == [0, 0]
    assert world.repo.git("ls-files").split() == ["a", "b", "calc.py"]


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.here
def test_what_lands_is_what_was_offered_and_later_edits_are_rescued(world, ready, moved):
    worktree = Repo(Path(ready["worktree"]), world.env)
    worktree.git("switch", "-q", "--detach")
    worktree.commit({"committed.txt": "by hand"})
    worktree.git("rm", "-q", "committed.txt")
    worktree.write({"edited.txt": "by hand"})
    if moved:
        world.repo.commit({"calc.py": "# moved\n\n\n" + BUGGY})

    said = world.run("tasks", "merge", "t1").stdout

    assert world.repo.git("ls-files").split() == ["calc.py", "new.txt"]
    kept = world.repo.git("log", "--glob=refs/sagent/rescue", "--name-only", "--format=")
    assert ("committed.txt" in kept, "edited.txt" in kept, "refs/sagent/rescue/t1" in said) == (True, True, True)


def test_a_dropped_task_keeps_its_work_on_its_branch(world):
    work = (
        "echo stashed > calc.py; git stash -q; echo loose > loose.txt; mkdir -p .venv/locked/in; chmod 500 .venv/locked"
    )
    id = world.start("Half done", bash(work), hold := Hold(done()))
    hold.wait()
    world.restart()
    worktree = Path(world.show(id)["worktree"])

    said = world.run("tasks", "drop", id).stdout

    assert ("git switch sagent/t1-half-done" in said, worktree.exists()) == (True, False)
    assert world.repo.git("show", "sagent/t1-half-done:loose.txt") == "loose"
    assert "+stashed" in world.repo.git("log", "-p", "-m", "sagent/t1-half-done")
    assert "was dropped" in world.refusal("tasks", "tell", id, "Go on")


@pytest.mark.here
def test_a_removal_that_git_refuses_is_reported_and_not_forced(world, ready):
    world.repo.git("worktree", "lock", ready["worktree"])

    world.run("tasks", "merge", "t1")

    assert Path(ready["worktree"], "calc.py").exists()
    assert "worktree is kept" in world.feed("notice")[0]["text"]


@pytest.mark.parametrize(
    "damage", [lambda path: (path / ".git").unlink(), shutil.rmtree, lambda path: shutil.rmtree(path.parent)]
)
def test_a_damaged_worktree_is_mended(world, damage):
    task = world.task("Fix add", FIX, done(), bash("git status --short; echo x > more"), done())
    damage(Path(task["worktree"]))

    world.run("tasks", "tell", "t1", "More")
    assert world.wait("t1")["state"] == "ready"
    world.run("tasks", "merge", "t1")

    assert (world.repo.read("calc.py"), world.repo.read("more")) == (FIXED, "x\n")
    assert len(world.repo.git("worktree", "list").splitlines()) == 1


def test_unfinished_work_cannot_be_merged(world):
    world.start("Slow", Hold(done()))

    assert "is not finished" in world.refusal("tasks", "merge", "t1")
    assert "There is no task t9" in world.refusal("tasks", "merge", "t9")


def test_a_merge_runs_the_check_of_todays_base(world):
    world.repo.commit({".sagent.toml": 'check = "true"'})
    world.task("Fix add", FIX, done(), Hold(done()))
    tip = world.repo.commit({".sagent.toml": "check = '! grep + calc.py'"})

    assert "the check `! grep + calc.py` fails" in world.refusal("tasks", "merge", "t1")
    assert world.repo.head == tip


def test_a_merge_stopped_during_its_check_is_not_left_ready(world):
    world.task("Fix add", FIX, done(), check="test ! -e moved || { touch litter; sleep 7150; }")
    tip = world.repo.commit({"moved": ""})
    merging = world.spawn("tasks", "merge", "t1")
    poll(lambda: processes_with("7150"))

    task = world.json("tasks", "stop", "t1")

    assert (merging.wait(60), task["state"], world.feed(), world.repo.head) == (1, "stopped", [], tip)
    assert not Path(task["worktree"], "litter").exists()


def test_a_setup_that_fails_on_todays_base_fails_the_task(world, ready):
    world.repo.commit({".sagent.toml": 'setup = "false"'})

    assert "the set-up command `false` failed" in world.refusal("tasks", "merge", "t1")
    assert (world.show("t1")["state"], world.feed()[0]["task_state"]) == ("failed", "failed")


def test_a_refusal_after_a_move_shows_the_new_commit(world, ready):
    world.repo.commit({"moved": ""})
    world.repo.write({"new.txt": "mine"})

    world.refusal("tasks", "merge", "t1")

    task, (item,) = world.show("t1"), world.feed()
    assert (task["state"], task["check"]["commit"], task["commit"][:8] in item["text"]) == (
        "ready",
        task["commit"],
        True,
    )


def test_a_disk_that_fills_while_git_lands_leaves_the_checkout_as_it_was(world):
    half_way = 'printf "def a" > calc.py; touch new; echo "error: unable to write file new" >&2; exit 1'
    world.task("Fix add", FIX, write("new", "x"), done())
    world.shim("git", f'case "$*" in *--ff-only*) cd "$2"; {half_way};; esac\nexec {shutil.which("git")} "$@"')
    world.repo.write({"notes": "mine"})
    before = world.repo.state()

    assert "unable to write" in world.refusal("tasks", "merge", "t1")
    assert world.repo.state() == before


def test_unproven_work_lands_once_its_base_is_mended_and_the_check_passes_there(world):
    task = world.task("Add a file", write("new", "x"), done(), check=ADDS)
    assert (task["state"], task["text"].count("AssertionError"), "failing alike" in task["text"]) == (
        "unproven",
        1,
        True,
    )
    assert "--anyway" in world.refusal("tasks", "merge", "t1")

    world.repo.commit({"calc.py": FIXED})
    merged = world.json("tasks", "merge", "t1")

    assert (merged["check"]["exit_code"], merged["check"]["commit"]) == (0, world.repo.head)


def test_combining_again_leaves_no_more_objects(world):
    base, git = world.repo.head, world.repo.git
    sides = [world.repo.commit({"calc.py": text}) for text in ("one", "two")]

    def combine(year):
        repo = Repository(world.repo.path, world.env | {"GIT_COMMITTER_DATE": f"{year}-01-01T00:00:00Z"})
        return asyncio.run(landing.combine(repo, base, *sides)).conflicts, git("count-objects")

    assert combine(2020) == combine(2021) and combine(2022)[0] == ["calc.py"]
