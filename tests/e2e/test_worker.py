"""The Worker's tools, and steering it."""

import os
import stat
from pathlib import Path

import psutil
from harness import FIX, Hold, bash, done, poll, processes_with, write

from sagent.scripted.script import Answer, call


def results(world, *steps):
    task = world.task("Try", *steps, done())
    return world.results_of(task["id"])


def test_telling_reaches_a_worker_during_a_long_command(world):
    id = world.start("Long", bash("sleep 7130") + bash("touch later"), lambda request: done(request.news))
    poll(lambda: processes_with("7130"))

    world.run("tasks", "tell", id, "Change of plan")
    task = world.wait(id)

    assert all(
        part in task["summary"] for part in ("still running as job j1", "Not run: a new message", "Change of plan")
    )
    assert (task["state"], processes_with("7130")) == ("done", [])


def test_words_that_overtake_a_reply_let_it_read_but_not_write(world):
    hold = Hold(call("read", path="calc.py") + write("later", ""))
    id = world.start("Look", hold, done())
    hold.wait()

    world.run("tasks", "tell", id, "Change of plan")
    hold.released.set()

    assert world.wait(id)["state"] == "done"
    read, written = world.results_of(id)[:2]
    assert "a - b" in read and written.startswith("Not run: a new message")


def test_stopping_ends_every_process_and_keeps_the_work(world):
    id = world.start("Long", FIX, bash("trap '' TERM; (setsid sleep 7131 &); sleep 7131"), done())
    poll(lambda: len(processes_with("7131")) == 2)

    task = world.json("tasks", "stop", id)

    assert (task["state"], task["changes"]["files"], processes_with("7131")) == ("stopped", 1, [])
    world.run("tasks", "resume", id)
    assert world.wait(id)["state"] == "ready"
    assert "Interrupted" in world.requests_of("Long")[-1].news


def test_a_slow_command_becomes_a_job_whose_end_is_a_message(world):
    slow = bash("echo early; until test -e go; do sleep 0.02; done; rm go; sleep 0.2; echo late; exit 4")
    steps = [
        slow,
        call("job", id="j1", action="output"),
        bash("touch go"),
        Answer("I will wait."),
        lambda r: done(r.news),
    ]

    task = world.task("Slow", *steps)

    assert world.results_of(task["id"])[0].startswith("early\n[still running as job j1")
    assert task["summary"].endswith("has ended:\nlate\n[exit 4]")


def test_a_question_frees_its_slot_and_the_answer_resumes_it(world):
    world.configure("[workers]\nmax = 1\n")
    task = world.task("Choose", call("ask", question="Red or blue?"), lambda request: done(request.news))
    (item,) = world.feed()
    assert (task["state"], item["kind"], item["task"], item["text"]) == ("waiting", "question", "t1", "Red or blue?")
    assert world.task("Other")["state"] == "done"

    assert world.run("feed", "answer", item["id"], "Blue").stdout == "f1 answered.\n"

    assert world.wait("t1")["summary"].endswith("Message from the person\nBlue")
    assert "no longer open" in world.refusal("feed", "answer", item["id"], "Red")


def test_endless_output_is_capped_in_memory_and_on_disk(world):
    flood = "echo first; head -c 200000000 /dev/zero | tr '\\0' 'x'; echo; echo last"
    wait = lambda r: call("job", id="j1", action="wait") if "still running" in r.news else FIX  # noqa: E731

    task = world.task("Flood", bash(flood), wait, FIX, done())

    shown = "".join(world.results_of(task["id"])[:2])
    assert (shown.startswith("first\n"), "last\n[exit 0]" in shown, "characters left out" in shown) == (
        True,
        True,
        True,
    )
    assert len(shown) < 17_000
    assert sum(file.stat().st_size for file in world.home.rglob("*") if file.is_file()) < 20 << 20
    assert psutil.Process(world.pid).memory_info().rss < 150 << 20


def test_nothing_waits_for_a_terminal(world):
    output = world.shell("cat; git log -p; git commit --allow-empty; read line; echo over")

    assert output.endswith("over\n[exit 0]")


def test_any_bytes_are_safe_to_store_send_and_show(world):
    nasty = "\x1b[2J\x1b]0;title\x07 \ud800 \0 [/b] \u202e"
    world.route(lambda news: Answer(nasty))
    printed = (
        world.run("send", "-", stdin=b"\xff\xfe\0\x1b[2J caf\xe9").stdout
        + world.run("send", os.fsdecode(b"\xff")).stdout
    )
    steps = [bash(r"printf '\xff\0\033[2J\033['; touch $'bad\xff\nname'"), call("read", path="."), write(nasty, nasty)]

    assert world.task("Nasty", *steps, done(nasty, findings=nasty), check="true")["state"] == "ready"

    for command in (["tasks"], ["feed"], ["tasks", "show", "t1"], ["tasks", "log", "t1"], ["tasks", "merge", "t1"]):
        printed += world.run(*command).stdout
    assert not set(printed) & set("\x1b\x07\0\u202e")


def test_malformed_calls_are_results_that_say_what_to_do(world):
    calls = [
        ("bash", '{"command": "touch x'),
        ("bash", "[]"),
        ("bash", {}),
        ("bash", {"cmd": "ls"}),
        ("fly", {}),
        ("", {}),
    ]
    cut = Answer(calls=[("write", {"path": "cut.txt", "content": "half"})], cut_short=True)
    calls += [("job", {"id": "j9", "action": "wait"}), ("bash", {"command": "a\0" + "x" * 300_000})]

    found = results(world, Answer(calls=calls), cut, call("report", outcome="done", summary=" "))

    expected = ["not valid JSON", "must be a JSON object", "command: Field required", "bash takes command"]
    expected += ["The tools are bash, job", "no tool unnamed", "no job j9", "cannot start", "smaller parts", "is empty"]
    assert [part for part, result in zip(expected, found, strict=False) if part not in result] == []
    assert world.show("t1")["state"] == "done"


def test_reading_pages_and_refuses_what_is_not_text(world):
    make = "seq 5000 > long; head -c 3000000 /dev/zero | tr '\\0' x > wide"
    make += "; printf 'a\\0b' > binary; mkfifo pipe; : > empty"
    reads = [
        ("long", {}),
        ("long", {"offset": 4999}),
        ("wide", {}),
        ("binary", {}),
        ("pipe", {}),
        ("empty", {}),
        ("none", {}),
    ]

    _, first, last, wide, *rest = results(
        world, bash(make), Answer(calls=[("read", {"path": p} | more) for p, more in reads])
    )

    assert (first.endswith("2000\n[more from offset 2001]"), last, wide) == (
        True,
        "4999\n5000",
        "x" * 2000 + " [… line cut]",
    )
    assert rest[:4] == [
        "binary is binary (3 bytes).",
        "Error: pipe cannot be read: it is not a regular file.",
        "[empty has 0 lines]",
        "Error: none cannot be read: No such file or directory.",
    ]


def test_an_edit_keeps_links_modes_and_other_bytes(world):
    world.repo.commit({"run.sh": b"# caf\xe9\r\necho one\r\nlast\n"})
    prepare = bash("chmod 750 run.sh; ln -s run.sh link; ln run.sh twin")

    task = world.task("Edit", prepare, call("edit", path="link", old="echo one\n", new="echo 1\necho 2\n"), done())

    worktree = Path(task["worktree"])
    assert (worktree / "twin").read_bytes() == b"# caf\xe9\r\necho 1\r\necho 2\r\nlast\n"
    assert ((worktree / "link").is_symlink(), stat.S_IMODE((worktree / "run.sh").stat().st_mode)) == (True, 0o750)
    patch = world.spawn("tasks", "diff", "t1").communicate()[0]
    (world.root / "patch").write_bytes(patch)
    world.repo.git("apply", str(world.root / "patch"))
    assert (world.repo.path / "run.sh").read_bytes() == (worktree / "run.sh").read_bytes()


def test_a_full_window_keeps_the_brief_and_the_persons_words(world):
    world.endpoint.window = 9000
    hold, steps = Hold(bash("true")), iter([*[bash("seq 3000")] * 8, done()])
    id = world.start("Fill the window", lambda request: next(steps) if "Never push" in request.text else hold(request))
    hold.wait()
    world.run("tasks", "tell", id, "Never push")
    hold.released.set()

    assert world.wait(id)["state"] == "done"
    last = world.endpoint.requests[-1]
    assert all(part in last.turns[1].text for part in ("# Task: Fill the window", "Never push", "no longer fit"))


def test_a_very_long_request_reaches_the_worker_whole_as_a_file(world):
    words = "Big\n" + "filler " * 70_000 + "needle" + " filler" * 70_000
    world.worker("Big", lambda r: bash("grep -c needle " + r.text.split("all of it is in ")[1].split(",")[0]), done())

    world.run("tasks", "start", "-", stdin=words.encode())

    assert (world.wait("t1")["state"], world.results_of("t1")[0]) == ("done", "1\n[exit 0]")
