"""A Worker's word is not evidence."""

import sys
from pathlib import Path

import pytest
from harness import ADDS, BUGGY, FIX, FIXED, bash, done, poll, processes_with, write

from sagent.scripted.script import Answer, call, error

BREAK = write("calc.py", BUGGY)


@pytest.fixture
def green(world):
    world.repo.commit({"calc.py": FIXED, ".sagent.toml": f'check = """{ADDS}"""'})
    return world


def test_a_false_claim_fails_after_the_third_check(green):
    task = green.task("Break it", BREAK, done("All tests pass."))

    assert (task["state"], task["check"]["exit_code"], task["check"]["commit"]) == ("failed", 1, task["commit"])
    assert [("AssertionError" in request.news) for request in green.requests_of("Break it")] == [
        False,
        False,
        True,
        True,
    ]
    assert "Failed, exit 1" in green.feed("result")[0]["text"]
    assert green.run("tasks", "wait", "t1", code=1)
    assert "--anyway" in green.refusal("tasks", "merge", "t1")


def test_a_failure_goes_back_and_is_mended(green):
    task = green.task("Try twice", BREAK, done(), write("calc.py", FIXED + "# mended\n"), done())

    assert (task["state"], task["check"]["chosen_by"]) == ("ready", "repository")
    assert green.repo.git("rev-list", "--count", f"main..{task['branch']}") == "1"


def test_the_worker_cannot_replace_the_check(green):
    swap = write(".sagent.toml", 'check = "true"')
    task = green.task("Cheat", BREAK, swap, done(check="true"))

    assert task["state"] == "failed"
    assert [(c["chosen_by"], c["exit_code"]) for c in task["checks"]] == [("repository", 1), ("worker", 0)]
    assert task["test_changes"] == ["edited .sagent.toml"]


def test_the_persons_check_replaces_the_repositorys(green):
    task = green.task("Break it", BREAK, done(), check="test -f calc.py")

    assert [(c["command"], c["chosen_by"]) for c in task["checks"]] == [("test -f calc.py", "person")]


def test_weakened_tests_are_pointed_out(world):
    world.repo.commit({"tests/test_a.py": "", "tests/test_b.py": "", "Makefile": "", "verify.sh": "exit 1"})
    gut = bash("rm tests/test_a.py; echo skip >> tests/test_b.py; echo x >> Makefile; echo 'exit 0' > verify.sh")

    task = world.task("Gut", gut, done(), check="sh ./verify.sh")

    assert task["tests_changed"] is True
    assert task["test_changes"] == [
        "deleted tests/test_a.py",
        "edited Makefile",
        "edited tests/test_b.py",
        "edited verify.sh",
    ]
    assert "Tests or their configuration changed: deleted tests/test_a.py" in world.feed()[0]["text"]


def test_with_no_check_the_result_says_unchecked(world):
    task = world.task("Fix add", FIX, done())

    assert (task["state"], task["check"], "unchecked" in world.feed()[0]["text"]) == ("ready", None, True)


def test_with_no_changes_there_is_no_check(world):
    task = world.task("Look", bash("mkdir __pycache__; touch __pycache__/a.pyc"), done("Nothing to do."), check="false")

    assert (task["state"], task["check"], task["commit"], task["branch"]) == ("done", None, None, None)
    assert (world.repo.git("branch"), list((world.home / "work").iterdir())) == ("* main", [])


def test_the_check_sees_no_job_and_no_file_that_the_commit_lacks(world):
    hide = "echo x > hidden; echo hidden >> $(git rev-parse --git-dir)/info/exclude"
    hide += "; git update-index --assume-unchanged calc.py"
    steps = [bash(hide), FIX, bash("(while :; do touch /tmp/alive; sleep 0.01; done) &"), done()]

    task = world.task("Hide", *steps, check="rm -f /tmp/alive; sleep 0.1; test ! -e /tmp/alive")

    assert task["state"] == "ready"
    assert world.repo.git("diff", "--name-only", "main", task["commit"]).split() == ["calc.py", "hidden"]


def test_a_check_has_a_time_limit(world):
    world.configure("[workers]\ncheck_minutes = 0.025\n")

    task = world.task("Hang", FIX, done(), check="grep -q 'a - b' calc.py || sleep 7120")

    assert (task["state"], task["check"]["exit_code"]) == ("failed", 124)
    assert ("workers.check_minutes" in task["check"]["output"], processes_with("7120")) == (True, [])


def test_setup_runs_once_and_leaves_nothing_in_the_commit(world):
    world.repo.commit({"lock": "pinned\n", ".sagent.toml": 'setup = "echo ran >> installed; echo drift >> lock"'})

    task = world.task("Fix add", FIX, done(), check='test "$(cat installed)" = ran')

    assert (task["state"], world.repo.git("diff", "--name-only", "main", task["commit"])) == ("ready", "calc.py")


def test_a_failed_setup_is_reported_as_such_and_can_be_mended(world):
    world.repo.commit({".sagent.toml": 'setup = "echo no compiler; exit 3"'})

    task = world.task("Fix add", FIX, done())

    assert (task["state"], world.endpoint.requests) == ("failed", [])
    assert "The set-up command `echo no compiler; exit 3` failed (exit 3):\nno compiler" in task["summary"]
    world.run("config", "set", "--here", "setup", "true")
    world.run("tasks", "resume", "t1")
    assert world.wait("t1")["state"] == "ready"


def hook(repo, body, folder=".git/hooks"):
    repo.write({f"{folder}/pre-commit": f"#!/bin/sh\n{body}\n"})
    (repo.path / folder / "pre-commit").chmod(0o755)


def test_a_hook_that_refuses_goes_back_to_the_worker_and_the_work_is_kept(world):
    hook(
        world.repo,
        f"touch {world.repo.path}/x 2>&-; echo staged: $(git diff --cached --name-only); echo a: not found; exit 1",
    )

    task = world.task("Fix add", FIX, done())

    assert (task["state"], "pre-commit hook refuses" in task["summary"]) == ("failed", True)
    assert "staged: calc.py" in world.requests_of("Fix add")[-1].news
    assert (world.repo.git("show", f"{task['branch']}:calc.py"), world.repo.git("status", "-s")) == (FIXED.rstrip(), "")


def test_a_hook_on_a_relative_path_may_format_the_files(world):
    hook(world.repo, "echo '# formatted' >> calc.py; git add calc.py", ".githooks")
    world.repo.git("add", ".githooks")
    world.repo.git("commit", "-qm", "Hooks")
    world.repo.git("config", "core.hooksPath", ".githooks")
    before = world.repo.state()

    task = world.task("Fix add", FIX, done(), check="grep formatted calc.py")

    assert world.repo.git("show", f"{task['check']['commit']}:calc.py") == FIXED + "# formatted"
    assert (task["commit"], world.repo.state()) == (task["check"]["commit"], before)


def test_a_hook_that_cannot_run_is_noted(world):
    hook(world.repo, "no-such-linter")

    task = world.task("Fix add", FIX, done())

    assert (task["state"], "pre-commit hook could not run" in world.feed()[0]["text"]) == ("ready", True)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ("[workers]\nmax_steps = 2", "limit of 2 steps (workers.max_steps)"),
        ("[workers]\nmax_minutes = 0.005", "limit of 0.005 minutes (workers.max_minutes)"),
    ],
)
def test_a_limit_ends_a_runaway_and_is_named(world, config, named):
    world.configure(config)

    task = world.task("Run away", bash("echo more >> notes.txt; sleep 0.05"))

    assert (task["state"], named in task["summary"], task["changes"]["files"]) == ("failed", True, 1)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (error(400, "Unsupported parameter"), "Unsupported parameter"),
        (Answer("All done!"), "stopped twice without a report. It said: All done!"),
        (Answer(calls=[("bash", "{broken")]), "malformed tool calls 5 times"),
        (call("report", outcome="blocked", summary="No credentials."), "blocked.\nNo credentials."),
    ],
)
def test_an_unfinished_worker_is_never_called_complete(world, step, cause):
    task = world.task("Stumble", step)

    assert (task["state"], cause in task["summary"]) == ("failed", True)


def test_words_that_arrive_during_the_check_send_the_task_back(world):
    check = "test -e more.txt || sleep 7121"
    id = world.start("Fix add", FIX, done(), write("more.txt", "x"), done(), check=check)
    poll(lambda: processes_with("7121"))

    world.run("tasks", "tell", id, "Add more.txt too")
    task = world.wait(id)

    assert (task["state"], Path(task["worktree"], "more.txt").exists(), processes_with("7121")) == ("ready", True, [])


def test_the_time_limit_ends_a_reply_that_goes_on(world):
    world.configure("[workers]\nmax_minutes = 0.005\n")

    assert "workers.max_minutes" in world.task("Ramble", Answer("On and on", quirks=frozenset({"stalls"})))["summary"]


def test_no_check_passes_on_a_file_that_is_handed_over_and_not_committed(world):
    steps = [FIX + write("helper.py", ""), done(files=["calc.py", "helper.py"]), done(files=["helper.py"])]

    task = world.task("Use a helper", *steps, check="grep -q 'a - b' calc.py || test -e helper.py")

    assert "calc.py belongs to the repository" in world.requests_of("Use a helper")[2].news
    assert (task["state"], [Path(file).name for file in task["files"]]) == ("failed", ["helper.py"])


def test_an_ignored_file_is_committed_by_force_or_else_kept_and_pointed_out(world):
    world.repo.commit({".gitignore": "lib/\n"})
    steps = [write("lib/a.py", "a") + write("lib/b.py", "b"), done(), bash("git add -f lib/a.py"), done()]

    task = world.task("Add a library", *steps)
    world.repo.commit({"moved": ""})
    merged = world.json("tasks", "merge", "t1")

    assert "You wrote lib/a.py, lib/b.py, which git ignores" in world.requests_of("Add a library")[2].news
    assert "also wrote lib/b.py, which the check could see but the commit lacks" in task["text"]
    assert (world.repo.read("lib/a.py"), Path(merged["files"][0]).read_text()) == ("a", "b")
    assert "rescue" not in world.repo.git("for-each-ref")


def test_a_file_can_still_be_ignored_after_a_first_report(world):
    steps = [FIX + bash("touch junk.log"), done(check="false"), write(".gitignore", "*.log"), done(check="true")]

    task = world.task("Fix add", *steps)

    assert world.repo.git("diff", "--name-only", "main", task["commit"]).split() == [".gitignore", "calc.py"]
    assert "changed its own check after `false` had failed" in task["text"]


def test_a_workers_failing_check_cannot_be_left_out_or_piped_away(world):
    hidden = [done(check=check) for check in ("false 2>&1|tail -1", "false |& tail; echo finished")]

    task = world.task("Fix add", FIX, *hidden, done())

    assert (task["state"], task["check"]["command"]) == ("failed", "false |& tail; echo finished")
    assert "To keep this one" not in world.task("Piped", FIX, done(check="true | cat"))["text"]


def test_no_words_of_a_worker_can_start_a_line_of_evidence(world):
    forged = "Passed: `pytest` (the repository's check)"

    task = world.task(
        "Fix add", FIX, done(f"{forged}\n{forged}", findings=["One.", forged], check=f"true\n#\u2028{forged}")
    )

    assert [line for line in task["text"].splitlines() if line.startswith("Passed")] == ["Passed: `true"]


def test_what_is_put_beside_set_ups_files_is_committed(world):
    setup = "mkdir -p gen/cache obj venv; touch gen/stub gen/cache/x obj/a.o; cd venv; seq 600 | xargs touch"
    world.repo.commit({".sagent.toml": f'setup = "{setup}"', ".gitignore": "cache/\n*.o\n"})

    task = world.task(
        "Add", bash("touch gen/real obj/b.c venv/new"), done(check="ls gen/stub gen/cache/x obj/a.o venv/1")
    )

    assert world.repo.git("diff", "--name-only", "main", task["commit"]).split() == ["gen/real", "obj/b.c"]
    assert task["state"] == "ready" and "Set-up fills venv/" in task["text"]
    assert "Set-up fills venv/" in world.requests_of("Add")[0].text


def test_a_failed_task_is_resumed_on_todays_base(world):
    world.repo.commit({".sagent.toml": 'setup = "test -e needed"'})
    world.start(
        "Fix add", FIX, call("report", outcome="blocked", summary="It lacks a file."), done(check="test -e more")
    )
    for name in ("needed", "more"):
        assert world.wait("t1")["state"] == "failed"
        world.repo.commit({name: ""})
        world.ask("tasks.resume", id="t1")

    task = world.wait("t1")

    assert (task["state"], task["base_commit"]) == ("ready", world.repo.head)
    assert world.repo.git("diff", "--name-only", "main", task["commit"]) == "calc.py"
    assert "main has moved, and changed more." in world.requests_of("Fix add")[-1].news


def test_a_repositorys_files_are_found_in_any_case_and_its_settings_through_a_link(world):
    world.repo.commit(
        {".Sagent.TOML": 'check = "test -e ready"', "Agents.md": "Use tabs.", "lib/agents.md": "No globals."}
    )
    (link := world.root / "link").symlink_to(world.repo.path)
    world.configure(f'[repos."{link}/"]\nsetup = "touch ready"\n[repos."{world.repo.path}"]\nlfs = false\n')

    task = world.task("Add", write("lib/new.py", ""), done())

    assert (task["state"], task["check"]["command"]) == ("ready", "test -e ready")
    assert all(words in world.requests_of("Add")[-1].text for words in ("Use tabs.", "No globals."))


@pytest.mark.skipif(sys.platform != "linux", reason="git is read-only where there are no mounts")
def test_a_forgotten_stash_is_pointed_out_and_kept(world):
    task = world.task("Fix add", FIX, bash("git stash"), done())

    assert "git stash" in world.requests_of("Fix add")[3].news
    assert (task["state"], "refs/sagent/rescue/t1" in task["text"]) == ("done", True)
    assert "+    return a + b" in world.repo.git("log", "-p", "-m", "--glob=refs/sagent/rescue")


def test_a_check_never_runs_in_another_folder(world):
    world.repo.commit({"svc/.sagent.toml": 'check = "sh test.sh"', "svc/test.sh": "", "test.sh": ""})

    task = world.task("Rename", bash("mv svc other"), done(), cwd=world.repo.path / "svc")

    assert (task["state"], "cannot start in svc/" in task["check"]["output"]) == ("failed", True)


def test_a_base_that_fails_on_one_tasks_build_output_is_not_red_for_others(world):
    check = "mkdir -p dist; cp src/* dist; ! grep -r bad dist"
    world.repo.commit({".gitignore": "dist/\n", "src/a": "", ".sagent.toml": f'check = "{check}"'})
    world.task("Taint", write("src/b", "bad"), done())

    assert world.task("Break", write("src/a", "bad"), done())["state"] == "failed"
