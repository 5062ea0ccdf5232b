"""Schedules and watches, through the real daemon."""

import shutil
import subprocess

import pytest
from harness import FIX, KEY, SAGENT, Hold, bash, done, poll, processes_with

from sagent.scripted.script import call

NOTHING = call("report", outcome="nothing", summary="All is well.")


def add(world, name, *options, **more):
    return world.json(
        "schedule",
        "add",
        name,
        *([] if {"--every", "--watch"} & set(options) else ["--cron", "@yearly"]),
        *options,
        **more,
    )


def run(world, name="s"):
    return world.ask("schedule.run", id=name)


def runs(world, name="s"):
    return world.ask("schedule.runs", id=name)


def test_adding_listing_pausing_and_removing(world):
    said = world.run(
        "schedule", "add", "Nightly build", "--cron", "mon-fri 9am", "--tz", "asia/kolkata", "--check", "true"
    ).stdout

    assert said.count("09:00") == 3 and "outside the sandbox" in said and "schedule try 'Nightly build'" in said
    assert [time[11:] for time in world.json("schedule", "list")[0]["next"]] == ["09:00:00+05:30"] * 3
    assert "already" in world.refusal("schedule", "add", "nightly BUILD", "--every", "1h", "--check", "true")
    assert "hour field" in world.refusal("schedule", "add", "x", "--cron", "0 25 * * *", "--check", "true")
    assert "exactly one" in world.refusal("schedule", "add", "x", "--check", "true", code=2)
    assert world.run("schedule", "run", "nightly build").stdout == "Nothing new.\n"
    assert [len(world.json("schedule", verb, "nightly build")["next"]) for verb in ("pause", "resume", "remove")] == [
        0,
        3,
        0,
    ]
    assert (world.json("schedule"), world.endpoint.requests) == ([], [])


def test_only_new_output_is_news_and_with_no_prompt_it_goes_to_the_feed(world):
    (world.repo.path / "sub").mkdir()
    add(
        world,
        "s",
        "--check",
        'cat "$NEWS"; printenv SAGENT_API_KEY; true',
        cwd=world.repo.path / "sub",
        env={"NEWS": "news"},
    )
    world.run("daemon", "restart", env={"NEWS": "another shell's"})
    outcomes = []

    for text in ("", "a", "a", f"b {KEY}", "\n", f"b {KEY}"):
        (world.repo.path / "sub/news").write_text(text)
        outcomes.append(run(world)["outcome"] == "woke")

    assert outcomes == [False, True, False, True, False, True]
    assert [item["text"].split("\n")[1:] for item in world.feed()] == [["a"], *[["b [sagent:hidden-key]"]] * 2]
    assert world.endpoint.requests == []
    world.run("send", "anything new?")
    assert "what schedules have told the person" in world.router_requests[0].news


def test_news_wakes_a_worker_on_the_schedules_branch_and_only_a_finding_is_told(world):
    world.repo.git("switch", "-qc", "release")
    add(world, "s", "--check", "echo 3 tests are red; exit 1", "--prompt", "Look into it", "--repeat")
    release = world.repo.head
    world.repo.git("switch", "-q", "main")
    world.repo.commit({"later": ""})

    world.worker("Look into it", NOTHING)
    quiet = world.wait(run(world)["task"])
    assert (quiet["state"], quiet["base"], quiet["base_commit"], world.feed()) == ("done", "release", release, [])
    assert "failed (exit 1):\n3 tests are red" in world.requests_of("Look into it")[0].text
    assert (world.router_requests, world.ask("screens.opening")["conversation"]) == ([], [])

    world.worker("Look into it", FIX, done())
    assert world.wait(run(world)["task"])["state"] == "ready" and "From the schedule s." in world.feed()[0]["text"]
    world.worker("Look into it", call("report", outcome="blocked", summary="No way."))
    assert [world.wait(run(world)["task"])["state"] for _ in range(2)] == ["failed", "dropped"] and len(
        world.feed()
    ) == 2
    world.run("send", "hello")
    assert 't1 "Look into it" in app, from the schedule s: done. All is well.' in world.router_requests[0].news

    world.repo.git("branch", "-D", "release")
    assert "no longer exists" in run(world)["detail"]


def test_a_read_only_run_can_change_nothing(world):
    add(world, "s", "--prompt", "Look", "--read-only")
    world.worker("Look", bash("touch x"), done("Something is odd."))

    task = world.wait(run(world)["task"])

    assert "Read-only" in world.results_of("t1")[0] and task["commit"] is None and "odd" in world.feed()[0]["text"]


def test_on_failure_wakes_when_it_turns_bad_and_the_trial_suggests_it(world):
    check = "date +%N; test -e ../good"
    (good := world.root / "good").touch()
    assert (
        "use --on failure" in world.run("schedule", "add", "noisy", "--at", "9am", "--check", check, "--trial").stdout
    )
    add(world, "s", "--check", check, "--on", "failure")
    outcomes = []

    for is_good in (True, False, False, True, False):
        good.touch() if is_good else good.unlink(missing_ok=True)
        outcomes.append(run(world)["outcome"] == "woke")

    assert (outcomes, len(world.feed()), runs(world, "noisy")) == ([False, True, False, False, True], 2, [])


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo begun; sleep 7151", "timed out"),
        ("no-such-program", "cannot start"),
        ("exit 3", "(exit 3) with no output"),
    ],
)
def test_a_broken_check_is_one_alert_and_one_notice_when_it_recovers(world, script, cause):
    (file := world.root / "check").write_text(script)
    add(world, "s", "--check", ". ../check", "--timeout", "0.5s", "--prompt", "Look")

    assert [run(world)["outcome"] for _ in range(2)] == ["failed"] * 2
    assert [cause in item["text"] for item in world.feed()] == [True]
    assert "7151" not in script or processes_with("7151") == []
    world.run("feed", "approve", "f1")
    assert (run(world)["outcome"], world.feed()) == ("failed", [])
    file.write_text("true")
    assert [run(world)["outcome"] for _ in range(2)] == ["nothing_new"] * 2
    assert [item["text"] for item in world.feed()] == ["The schedule s has recovered."] and not world.endpoint.requests


def test_runs_never_overlap_or_double_and_a_slow_one_delays_no_other(world):
    world.worker("Slow", hold := Hold(NOTHING))
    add(world, "worker", "--every", "1s", "--prompt", "Slow")
    add(world, "check", "--every", "1s", "--check", "echo >> ../began; test -e ../go || sleep 7152")
    add(world, "quick", "--every", "1s", "--check", "true")
    hold.wait()

    poll(lambda: len(runs(world, "quick")) >= 3)
    assert (len(world.ask("tasks.every")), (world.root / "began").read_text()) == (1, "\n")
    (world.root / "go").touch()
    world.kill_daemon()
    poll(lambda: not processes_with("7152"))
    assert poll(lambda: runs(world, "check"))[0]["missed"] >= 1
    hold.released.set()

    assert poll(lambda: runs(world, "worker")[1:])[0]["missed"] >= 1
    dues = [run["due"] for run in runs(world, "quick")]
    assert dues == sorted(set(dues))


def test_a_scheduled_run_cannot_add_schedules(world):
    add(world, "s", "--check", f"{SAGENT} schedule add more --every 1h --check true")

    assert (run(world)["exit_code"], len(world.json("schedule"))) == (1, 1)
    assert "cannot add schedules" in world.feed()[0]["text"]


def test_a_watch_is_debounced_leaves_out_ignored_files_and_notices_downtime(world):
    world.repo.commit({".gitignore": "*.log\n", "src/a.py": "", "notes.md": ""})
    add(world, "s", "--watch", "src")
    add(world, "file", "--watch", "notes.md", "--check", 'echo "$SAGENT_CHANGED"')
    changed = lambda: [item["text"].replace(f"{world.repo.path}/", "").split("\n")[1:] for item in world.feed()]  # noqa: E731

    world.repo.write({"src/out.log": "x", "src/a.py": "1", "src/new/b.py": "2", "calc.py": ""})
    assert poll(changed) == [["changed src/a.py", "added src/new/b.py"]]
    world.repo.write({"draft": "saved as editors do"})
    (world.repo.path / "draft").replace(world.repo.path / "notes.md")
    assert poll(lambda: changed()[1:]) == [["notes.md"]]
    world.repo.write({"src/new/b.py": "in a folder that the watch did not begin with"})
    assert poll(lambda: changed()[2:]) == [["changed src/new/b.py"]]
    world.client().stop()
    shutil.rmtree(world.repo.path / "src/new")
    assert poll(lambda: changed()[3:]) == [["deleted src/new/b.py"]]


def test_a_check_that_writes_where_it_watches_comes_to_rest(world):
    add(world, "s", "--watch", ".", "--check", "date +%N > stamp")

    world.repo.write({"calc.py": "changed"})

    assert "seems to write stamp" in poll(world.feed)[0]["text"] and len(runs(world)) == 5


def test_what_changed_while_the_check_was_broken_is_not_lost(world):
    add(world, "s", "--watch", ".", "--check", 'test -e ../mended && echo "$SAGENT_CHANGED"')
    world.repo.write({"first": ""})
    poll(world.feed)
    (world.root / "mended").touch()

    world.repo.write({"second": ""})

    poll(lambda: any("first" in item["text"] for item in world.feed()))


def test_the_digest_is_made_by_code_and_skipped_when_empty(world):
    assert world.json("schedule", "add", "s", "--digest")["cron"] == "0 9 * * *"
    assert run(world)["outcome"] == "nothing_new"
    world.task("Fix add", FIX, done())
    world.run("tasks", "merge", "t1")
    world.task("Choose", call("ask", question="Tabs or spaces?"))
    calls = len(world.endpoint.requests)

    item = run(world)["item"]

    *lines, cost = world.ask("recall.show", id=item)["text"].splitlines()
    assert lines == [
        "s: 1 task finished, 1 waiting for you.",
        "Finished:",
        "  t1 merged: Fix add",
        "Waiting:",
        "  f2 question: Tabs or spaces?",
    ]
    assert cost.endswith(" tokens") and len(world.endpoint.requests) == calls
    world.run("tasks", "drop", "t2")
    assert run(world)["outcome"] == "nothing_new"


def test_the_router_proposes_and_only_the_person_confirms(world):
    good = "sagent schedule add nightly --cron 'mon-fri 9am' --check 'touch ../ran' --prompt 'Look; $(carefully)'"
    bad = [good.replace("9am", "13pm"), f"{good} --trial", "config set --here sandbox off", "feed approve f1"]
    world.route(lambda _: sum((call("propose", command=command) for command in bad), call("propose", command=good)))

    world.run("send", "every weekday at nine, check the nightly build")

    (item,) = world.feed()
    assert good in item["text"] and "outside the sandbox" in item["text"] and item["text"].count("09:00") == 3
    assert world.router_requests[-1].news.count("Error: ") == len(bad)
    assert (world.json("schedule"), (world.root / "ran").exists()) == ([], False)
    assert "f1 approved.\nnightly" in world.run("feed", "approve", "f1", cwd=world.root).stdout
    assert [(s["prompt"], s["folder"]) for s in world.json("schedule")] == [
        ("Look; $(carefully)", str(world.repo.path))
    ]


def test_a_proposed_merge_is_of_the_commit_that_there_was(world):
    world.task("Fix add", FIX, done(), bash("echo more > more"), done())
    world.route(lambda _: call("propose", command="tasks merge t1"))
    world.run("send", "merge it")
    world.run("tasks", "tell", "t1", "Add more")
    world.wait("t1")

    assert "newer commit" in world.refusal("feed", "approve", "f2")
    assert not world.feed("approval")
    world.run("send", "merge it")
    assert "t1 merged" in world.run("feed", "approve", world.feed("approval")[0]["id"]).stdout


def test_with_no_service_manager_the_daemon_on_demand_serves(world):
    for program in ("systemctl", "launchctl"):
        world.shim(program, "exit 1")

    assert world.json("daemon", "install") == {"installed": False, "file": None, "pid": world.pid}


def test_the_unit_runs_with_nothing_but_what_it_says(world):
    """The stand-in for systemctl starts the unit's own command, with only the unit's variables."""
    (starter := world.root / "start.py").write_text(
        "import glob, os, shlex, subprocess\n"
        "unit = open(glob.glob(os.environ['HOME'] + '/.config/systemd/user/*')[0]).read().replace('%%', '%')\n"
        "said = [(k, shlex.split(v)) for k, _, v in (line.partition('=') for line in unit.splitlines())]\n"
        "env = dict(v[0].split('=', 1) for k, v in said if k == 'Environment')\n"
        "subprocess.Popen(dict(said)['ExecStart'], env=env, start_new_session=True)\n"
    )
    world.shim("systemctl", f'test "$2" != restart || python3 {starter} >/dev/null 2>&1')
    world.env["PATH"] += ':/odd "100%" dir'

    assert "only in $SAGENT_API_KEY" in world.refusal("daemon", "install")
    world.run("setup", "--yes")
    before, installed = world.pid, world.json("daemon", "install")

    with open(installed["file"]) as unit:
        assert KEY not in unit.read() and installed["pid"] == world.pid != before
    assert world.run("send", "hello", env={"SAGENT_API_KEY": None}).stdout == "Hello.\n"
    if analyze := shutil.which("systemd-analyze"):
        assert subprocess.run([analyze, "verify", installed["file"]], capture_output=True, check=True).stderr == b""
    assert world.json("daemon", "uninstall") == {"removed": [installed["file"]]}
