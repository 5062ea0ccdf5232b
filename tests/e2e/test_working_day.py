"""The untidy things of a real day: questions, uncommitted work, red tests, follow-ups, many repositories."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ADDS, BUGGY, FIX, FIXED, KEY, SAGENT, Hold, Repo, bash, done, write

from sagent.scripted.script import Answer, call


def test_a_quick_question_sees_todays_files_and_skips_the_queue(world):
    world.configure("[workers]\nmax = 1\n")
    world.start("Busy", Hold(done()))
    world.repo.commit({".gitignore": ".env\n", ".sagent.toml": 'setup = "false"\ncheck = "false"'})
    world.repo.write({"calc.py": FIXED, "draft.py": "draft\n", ".env": "SECRET\n"})
    world.run("config", "set", "--here", "copy", ".env")
    before, answer = world.repo.state(), "\n".join(f"Line {number} of the answer." for number in range(200))
    world.worker("Explain add", bash("cat calc.py draft.py .env; touch x"), done(answer))
    world.route(lambda _: call("start_task", title="Explain add", read_only=True))

    world.run("send", "What does add do?")
    task = world.wait("t2")

    seen = world.results_of("t2")[0]
    assert (seen.startswith(FIXED + "draft\n"), "SECRET" in seen, seen.endswith("[exit 1]")) == (True, False, True)
    assert (task["state"], task["check"], task["branch"], world.repo.state()) == ("done", None, None, before)
    assert "write" not in world.requests_of("Explain add")[0].tools
    assert answer.replace("\n", "\n      ") in world.run("chat", "--plain").stdout


def test_a_second_question_sees_the_files_anew(world):
    world.task("Explain", bash("cat calc.py"), done(), bash("cat calc.py"), done(), flags=["--read-only"])
    world.repo.write({"calc.py": FIXED})

    world.run("tasks", "tell", "t1", "And now?")

    assert (world.wait("t1")["state"], world.results_of("t1")[2]) == ("done", FIXED + "[exit 0]")


def test_a_task_says_when_it_leaves_uncommitted_edits_out(world):
    world.repo.write({"draft.py": "draft"})
    world.worker("Look", bash("ls"), done())

    assert "without your uncommitted edits" in world.run("tasks", "start", "Look").stdout
    assert "without your uncommitted edits" in world.wait("t1")["text"]
    assert "draft.py" not in world.results_of("t1")[0]


@pytest.mark.parametrize("meanwhile", [{}, {"draft.py": "1\n2\n3\n4\nlater\n"}])
def test_uncommitted_work_lands_as_edits_and_never_as_a_commit(world, meanwhile):
    world.repo.commit({"doomed": ""})
    world.repo.write({"draft.py": "1\n2\n3\n4\n", "staged.py": "staged\n"})
    world.repo.git("add", "staged.py")
    head, index = world.repo.head, world.repo.git("ls-files", "--stage")
    steps = [FIX, call("edit", path="draft.py", old="1", new="one"), bash("rm doomed; echo new > new.py"), done()]
    task = world.task("Finish the draft", *steps, flags=["--uncommitted"], check=f"test -e staged.py && {ADDS}")
    assert (task["state"], task["changes"]["files"], world.repo.read("calc.py")) == ("ready", 4, BUGGY)
    assert "would publish" in world.refusal("tasks", "pr", "t1")
    world.repo.write(meanwhile)

    assert "into your working tree" in world.run("tasks", "merge", "t1").stdout

    assert (world.repo.head, world.repo.git("ls-files", "--stage"), world.repo.git("branch")) == (head, index, "* main")
    assert world.repo.git("status", "-s").split("\n") == [
        " M calc.py",
        " D doomed",
        "A  staged.py",
        "?? draft.py",
        "?? new.py",
    ]
    assert world.repo.read("draft.py") == "one\n2\n3\n4\n" + "later\n" * bool(meanwhile)


def test_uncommitted_work_that_conflicts_changes_nothing(world):
    world.repo.write({"draft.py": "draft"})
    world.task("Fix add", FIX + write("new.py", "x"), done(), Hold(done()), flags=["--uncommitted"])
    world.repo.write({"calc.py": BUGGY.replace("-", "*")})
    before = world.repo.state()

    assert "conflicts in calc.py" in world.refusal("tasks", "merge", "t1")
    assert world.repo.state() == before


def test_uncommitted_work_needs_no_first_commit(world):
    fresh = world.new_repo("fresh")
    fresh.write({"calc.py": BUGGY})

    world.task("Fix add", FIX, done(), flags=["--uncommitted"], cwd=fresh.path)
    world.run("tasks", "merge", "t1")

    assert (fresh.read("calc.py"), fresh.git("status", "-s")) == (FIXED, "?? calc.py")


def test_private_settings_win_and_never_touch_the_repository(world):
    world.repo.commit({".sagent.toml": 'check = "false"\nsetup = "false"', ".gitignore": ".env\ncerts/\n"})
    world.repo.write({".env": "A=1\n", "certs/dev.pem": "pem\n"})
    before = world.repo.state()
    settings = {"check": 'test "$MODE$LEVEL" = test3 && cat .env certs/dev.pem made', "setup": "touch made"}
    for key, value in (settings | {"env.MODE": "test", "env": "LEVEL=3", "copy": ".env, certs"}).items():
        world.run("config", "set", "--here", key, value)

    task = world.task("Fix add", FIX, write(".gitignore", ""), done())

    assert (task["state"], task["check"]["output"], world.repo.state()) == ("ready", "A=1\npem", before)
    assert world.repo.git("diff", "--name-only", "main", task["commit"]).split() == [".gitignore", "calc.py"]
    assert world.json("config", "get", "--here", "env") == {"MODE": "test", "LEVEL": "3"}
    assert world.shell("echo [$MODE]", cwd=world.new_repo("other", {"a": ""}).path).startswith("[]")
    assert "inside the repository" in world.refusal("config", "set", "--here", "copy", "../secrets", code=2)


RED = "echo x >> $XDG_CACHE_HOME/runs; grep return calc.py; echo 'test_old failed'; exit 1"


@pytest.mark.here
def test_a_base_that_is_already_red_leaves_the_work_unproven(world):
    world.repo.commit({".sagent.toml": f'check = "{RED}"'})

    task = world.task("Fix add", FIX, done())

    told = world.requests_of("Fix add")[2].news
    assert all(part in told for part in ("a + b", "also fails on the base", "a - b", "Do not chase unrelated"))
    assert (task["state"], len(world.requests_of("Fix add"))) == ("unproven", 3)
    assert ("a + b" in task["check"]["output"], "a - b" in task["base_check"]["output"]) == (True, True)
    assert all(part in world.feed()[0]["text"] for part in ("a + b", "a - b"))
    assert world.task("Fix again", FIX, done())["state"] == "unproven"
    assert next(world.home.glob("cache/*/runs")).read_text() == "x\n" * 5  # twice for each task, once for the base

    assert "--anyway" in world.refusal("tasks", "merge", "t1")
    assert "--anyway" in world.refusal("feed", "approve", "f1")
    world.repo.commit({"moved": ""})
    assert world.json("tasks", "merge", "t1", "--anyway")["state"] == "merged"
    assert world.repo.read("calc.py") == FIXED


def test_a_red_base_that_the_task_mends_is_ready(world):
    task = world.task(
        "Fix add", write("calc.py", BUGGY.replace("-", "*")), done(), write("calc.py", FIXED), done(), check=ADDS
    )

    assert (task["state"], task["base_check"]) == ("ready", None)


def test_a_missing_dependency_does_not_mark_the_base_red(world):
    world.repo.commit({"calc.py": FIXED, ".gitignore": "tool\n"})
    steps = [write("calc.py", BUGGY), done(), bash("echo true > tool; chmod +x tool"), done()]

    assert world.task("Break it", *steps, check=f"./tool && {ADDS}")["state"] == "failed"


def test_failed_work_can_be_landed_anyway(world):
    world.task("Half", FIX, call("report", outcome="blocked", summary="Half done."))

    assert (world.json("tasks", "merge", "t1", "--anyway")["state"], world.repo.read("calc.py")) == ("merged", FIXED)


def test_a_workers_first_passing_check_is_offered_as_the_repositorys(world):
    assert world.task("Narrow", write("new.txt", "x"), done(check="grep x new.txt"))["tests_changed"] is False
    for title in ("First", "Second"):
        world.task(title, FIX, done(check=ADDS))
    _, first, second = (item["text"] for item in world.feed())
    assert ("the Worker's own check" in first, "To keep this one" in second) == (True, False)

    world.repo.git("-c", f"alias.run=!{SAGENT}{first.split('To keep this one: sagent')[1]}", "run")

    assert world.task("Third", FIX, done())["check"] | {"commit": None} == {
        "command": ADDS,
        "chosen_by": "repository",
        "exit_code": 0,
        "output": "",
        "commit": None,
    }


@pytest.mark.parametrize("ending", [done(), call("report", outcome="blocked", summary="Stuck.")])
def test_a_follow_up_resumes_the_transcript_and_withdraws_the_result(world, ending):
    world.task("Fix add", FIX, ending, hold := Hold(write("more.txt", "x")), done("Both."))

    world.run("tasks", "tell", "t1", "Add more.txt too")
    hold.wait()
    assert (world.feed(), world.show("t1")["state"]) == ([], "working")
    hold.released.set()

    task = world.wait("t1")
    assert (task["state"], task["summary"], task["changes"]["files"], len(world.feed())) == ("ready", "Both.", 2, 1)


def test_a_follow_up_on_merged_work_is_a_linked_task_from_todays_tip(world):
    world.task("Fix add", FIX, done("It subtracted.", findings="sub is wrong too."), check=ADDS)
    world.run("tasks", "merge", "t1")
    tip = world.repo.commit({"later": ""})
    world.repo.git("switch", "-qc", "elsewhere", "HEAD~2")
    world.worker("Add a docstring", write("doc", "x"), done())

    assert world.run("tasks", "tell", "t1", "Add a docstring").stdout.startswith("t2 started")

    task = world.wait("t2")
    assert (task["follows"], task["base"], task["base_commit"], task["check"]["command"]) == ("t1", "main", tip, ADDS)
    assert all(part in world.requests_of("Add a docstring")[0].text for part in ("It subtracted.", "sub is wrong too."))


def test_repositories_have_short_names_that_the_router_can_use(world):
    twin = world.new_repo("clients/app", {"calc.py": BUGGY})
    for repo in (world.repo, twin):
        world.run("send", "hello", cwd=repo.path)
    assert f"clients-app ({twin.path}), app ({world.repo.path})" in world.router_requests[1].news
    world.route(
        lambda _: Answer(calls=[("start_task", {"title": f"In {r}", "repo": r}) for r in ("app", "clients-app", "no")])
    )

    world.run("send", "in both", cwd=world.root)

    assert [world.wait(id)["repo"] for id in ("t1", "t2")] == [str(world.repo.path), str(twin.path)]
    assert "no is not a repository. The known ones: clients-app, app." in world.router_requests[-1].news
    assert "(clients-app, on main)" in world.run("feed").stdout
    assert [len(world.json(noun, *only)) for noun in ("tasks", "feed") for only in ([], ["--repo", "."])] == [
        2,
        1,
        2,
        1,
    ]


def test_a_monorepo_uses_the_settings_of_the_folder_where_it_was_asked(world):
    files = {".sagent.toml": 'check = "false"\nsetup = "touch root-set-up"', "AGENTS.md": "Root rule."}
    files |= {
        "web/.sagent.toml": 'check = "pwd; test -e ../root-set-up"',
        "web/AGENTS.md": "Web rule.",
        "web/src/a": "",
    }
    world.repo.commit(files)
    world.worker("Fix add", FIX, done())
    world.route(lambda _: call("start_task", title="Fix add"))

    world.run("send", "fix it", cwd=world.repo.path / "web/src")
    task = world.wait("t1")

    assert "typed in app, folder web/src]" in world.router_requests[0].news
    assert (task["state"], task["check"]["output"]) == ("ready", f"{task['worktree']}/web")
    assert all(part in world.requests_of("Fix add")[0].text for part in ("Root rule.", "Web rule.", "folder web/src/"))


def test_with_no_repository_a_task_gets_a_scratch_folder_and_its_files_are_kept(world):
    (world.root / "private.txt").write_text("x")
    steps = [
        bash("ls -A | wc -l; mkdir out; echo 1,2 > out/table.csv"),
        done(files=["missing"]),
        done(files=["out/table.csv"]),
    ]

    task = world.task("Make a table", *steps, cwd=world.root)

    assert (task["state"], task["repo"], task["worktree"], world.results_of("t1")[0].split()[0]) == (
        "done",
        None,
        None,
        "0",
    )
    assert Path(task["files"][0]).read_text() == "1,2\n"
    assert f"File: {task['files'][0]}" in world.feed()[0]["text"]
    forgetful = world.task("Forget", write("only-copy.txt", "x"), done(), cwd=world.root)
    assert Path(forgetful["worktree"], "only-copy.txt").exists()


def test_a_reports_files_are_kept_and_not_committed(world):
    task = world.task("Profile", FIX, write("profile [1].txt", "slow"), done(files=["profile [1].txt"]))
    world.run("tasks", "merge", "t1")

    assert (Path(task["files"][0]).read_text(), world.repo.git("ls-files")) == ("slow", "calc.py")


@pytest.mark.here
def test_a_task_uses_the_path_of_the_shell_that_asked(world):
    world.run("status")
    tools = Repo(world.root / "tools", world.env)
    tools.write({"only-here": "#!/bin/sh\necho found"})
    (tools.path / "only-here").chmod(0o755)
    world.worker("Use it", hold := Hold(bash("only-here")), done())
    world.route(lambda _: call("start_task", title="Use it"))

    world.run("send", "use it", env={"PATH": f"{tools.path}:{world.env['PATH']}"})
    hold.wait()
    world.restart()
    hold.released.set()

    assert (world.wait("t1")["state"], world.results_of("t1")[0]) == ("done", "found\n[exit 0]")
    assert "not found" in world.shell("only-here")


def test_a_pull_request_pushes_only_the_tasks_branch(world):
    remote = world.new_repo("remote.git", None, "--bare")
    world.repo.git("remote", "add", "origin", "git@forge.example:team/app.git")
    world.repo.git("config", f"url.{remote.path}.insteadOf", "git@forge.example:team/app.git")
    world.repo.git("config", "push.default", "upstream")
    world.repo.git("push", "-qu", "origin", "main")
    base = world.repo.head
    world.task("Fix add", FIX, done(), write("more", "x"), done(), write("again", "x"), done())

    said = world.run("tasks", "pr", "t1").stdout

    assert "https://forge.example/team/app/compare/main...sagent/t1-fix-add?expand=1" in said
    world.run("tasks", "tell", "t1", "More")
    commit = world.wait("t1")["commit"]
    world.run("tasks", "pr", "t1")
    assert remote.git("for-each-ref", "--format=%(objectname)").split() == [base, commit]

    theirs = remote.git("commit-tree", "-p", commit, "-m", "A colleague's", f"{commit}^{{tree}}")
    remote.git("update-ref", "refs/heads/sagent/t1-fix-add", theirs)
    world.repo.git("fetch", "-q")
    assert "commits that sagent did not push" in world.refusal("tasks", "pr", "t1")
    assert remote.git("rev-parse", "sagent/t1-fix-add") == theirs


def test_a_pull_request_needs_a_remote(world):
    world.task("Fix add", FIX, done())

    assert "has no remote" in world.refusal("tasks", "pr", "t1")


@pytest.mark.parametrize("flags", [[], ["--uncommitted"]])
@pytest.mark.parametrize(
    ("precious", "change"),
    [
        ("data/rows.csv", "echo x > data"),
        ("conf/prod.env", "rm -r conf; ln -s calc.py conf"),
        ("logs", "mkdir logs; touch logs/.keep"),
    ],
)
def test_no_merge_destroys_an_ignored_file(world, flags, precious, change):
    world.repo.commit({"conf/base": ""})
    world.task("Reshape", bash(change), done(), flags=flags)
    world.repo.write({precious: "precious", ".git/info/exclude": f"/{precious}"})

    assert f"{precious} are in the way" in world.refusal("tasks", "merge", "t1")
    assert world.repo.read(precious) == "precious"


def test_a_draft_that_a_merge_deletes_is_kept_and_a_busy_log_is_no_obstacle(world):
    world.repo.write({"draft.py": "only copy", "dump.sql": b"x" * (11 << 20)})
    world.task("Tidy", bash("ls; rm draft.py"), done(), flags=["--uncommitted"], check="true")
    server = subprocess.Popen(["sh", "-c", "while :; do echo x >> dev.log; sleep 0.005; done"], cwd=world.repo.path)
    try:
        said = world.run("tasks", "merge", "t1").stdout
    finally:
        server.kill()
        server.wait()

    assert ("--source=refs/sagent/before/t1" in said, "dump.sql" in world.results_of("t1")[0]) == (True, False)
    assert (
        world.repo.git("show", said.partition("--source=")[2].split()[0] + ":draft.py"),
        (world.repo.path / "dump.sql").exists(),
    ) == (
        "only copy",
        True,
    )


def test_a_base_that_was_red_for_a_passing_reason_is_tried_again(world):
    check = f"test -e $XDG_CACHE_HOME/up || {{ echo service down; exit 1; }}; {ADDS}"
    world.repo.commit({"calc.py": FIXED})
    assert world.task("Innocent", write("a", ""), done(), check=check)["state"] == "unproven"
    world.shell("touch $XDG_CACHE_HOME/up")

    assert world.task("Guilty", write("calc.py", BUGGY), done(), check=check)["state"] == "failed"


@pytest.mark.parametrize("sandbox", ["on", "off"])
@pytest.mark.here
def test_an_editable_install_outside_the_checkout_imports_the_worktree(world, sandbox):
    venv = world.root / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    next(venv.glob("lib/*/site-packages")).joinpath("app.pth").write_text(f"{world.repo.path}/src\n")
    world.repo.commit({"src/lib.py": "ok = True"})
    world.run("config", "set", "--here", "sandbox", sandbox)
    world.env["PATH"] = f"{venv}/bin:{world.env['PATH']}"

    task = world.task("Break", write("src/lib.py", "ok = False"), done(), check="python -c 'import lib; assert lib.ok'")

    assert (task["state"], "AssertionError" in task["check"]["output"]) == ("failed", True)


def test_copied_files_and_variables_do_not_carry_sagents_key_in(world):
    world.repo.write({".env": f"KEY={KEY}\n", ".git/info/exclude": ".env"})
    world.run("config", "set", "--here", "copy", ".env")
    world.run("config", "set", "--here", "env.K", KEY)

    task = world.task("Example", bash("cp .env example; echo $K >> example"), done())

    assert world.repo.git("show", f"{task['commit']}:example") == "KEY=[sagent:hidden-key]\n[sagent:hidden-key]"


@pytest.mark.here
def test_resuming_from_a_shell_with_the_missing_tool_mends_the_setup(world):
    world.run("config", "set", "--here", "setup", "only-here")
    assert world.task("Fix add", FIX, done())["state"] == "failed"
    (world.root / "tools").mkdir()
    (world.root / "tools/only-here").symlink_to(shutil.which("true"))

    world.run("tasks", "resume", "t1", env={"PATH": f"{world.root}/tools:{world.env['PATH']}"})

    assert world.wait("t1")["state"] == "ready"


def test_a_follow_up_sees_the_files_that_were_handed_over(world):
    handing = done(files=["r.md"])
    world.task(
        "Write",
        write("r.md", "long"),
        handing,
        call("edit", path="r.md", old="long", new="short"),
        handing,
        cwd=world.root,
    )

    world.run("tasks", "tell", "t1", "Shorter")

    assert Path(world.wait("t1")["files"][0]).read_text() == "short"


def test_no_check_is_offered_that_would_override_a_folders_own(world):
    world.repo.commit({"web/.sagent.toml": 'check = "true"'})

    assert "To keep this one" not in world.task("Fix add", FIX, done(check=ADDS))["text"]
