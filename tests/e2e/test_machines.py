"""Workspaces on other machines, through real NATS. `--on-machine` runs the other files' tests on one too."""

import json
import os
import random
import re
import signal
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness import ADDS, FIX, FIXED, KEY, Hold, bash, certificate, done, poll, processes_with, write
from outside.nats import Machine, Nats, Operator

from sagent.scripted.script import call

pytestmark = pytest.mark.needs("nats-server")

QUICK = "[machines]\nsilence_seconds = 3\naway_minutes = 0.005\n"


def start(world, title, *steps, **options):
    world.worker(title, *steps)
    return world.ask("tasks.start", text=title, **options)["id"]


def until(world, id, *states):
    return poll(lambda: (task := world.show(id))["state"] in states and task)


def stored_in(*folders):
    return b"".join(file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file())


@pytest.fixture
def echo():
    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.seen.append(self.headers["Authorization"])
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + random.Random(1).randbytes(3 << 20))

    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_a_task_is_done_checked_rewound_and_merged_on_a_machine_that_holds_no_secret(world, nats, echo):
    world.repo.commit({"large.bin": random.Random(0).randbytes(5 << 20), ".gitignore": ".env\n"})
    world.repo.git("tag", "v1")
    world.repo.write({".env": f"KEY={KEY}\n", "../shot.txt": "attached"})
    world.run("config", "set", "--here", "copy", ".env")
    world.run("secret", "set", "TOKEN", "--host", host := f"localhost:{echo.server_port}", stdin=b"the-real-value")
    box = nats.machine(world, "box", "--label", "GPU", "--slots", "3")
    fetch = f'curl -s -H "Authorization: $TOKEN" http://{host}/ | wc -c; git describe --tags; cut -c1-4 .env'
    attached = lambda request: bash("cat " + request.text.partition("person\n")[2].split()[0])  # noqa: E731
    world.worker("Fix add", bash(fetch), attached, FIX, write("stray", ""), done(), done())

    world.run("tasks", "start", "Fix add", "--on", "gpu", "--check", ADDS, "--attach", "../shot.txt")
    task = world.wait("t1")

    assert (task["state"], task["machine"], task["check"]["exit_code"]) == ("ready", "box", 0), task["text"]
    assert task["worktree"].startswith(str(box.home)) and not list(world.home.glob("work/*/app"))
    assert world.results_of("t1")[:2] == [f"{3 << 20}\nv1\nKEY=\n[exit 0]", "attached\n[exit 0]"]
    assert echo.seen == ["the-real-value"]
    assert world.run("machine", "list").stdout.splitlines()[1].split() == ["box", "connected", "0/3", "gpu", "t1"]
    there = stored_in(box.home, nats.folder)
    assert [word for word in (KEY, "the-real-value", "Fix add") if word.encode() in there] == []
    assert b"a - b" not in stored_in(nats.folder)

    world.run("tasks", "undo", "t1", "--to", "3")
    world.worker("Fix add", done())
    world.run("tasks", "resume", "t1")
    assert world.wait("t1")["changes"]["files"] == 1
    world.repo.commit({"other": "meanwhile"})
    world.run("tasks", "merge", "t1")
    assert (world.repo.read("calc.py"), world.show("t1")["check"]["commit"]) == (FIXED, world.repo.head)
    assert (box.workspaces, len(list(box.home.rglob("*.pack")))) == ([], 1)  # the history went once


def test_tasks_overflow_only_to_machines_that_their_repository_may_use(world, nats):
    world.configure("[workers]\nmax = 1\n")
    other, hold = world.new_repo("other", {"a": ""}), Hold(done())
    box = nats.machine(world, "box", "--slots", "2")
    world.worker("Wait", hold)

    assert "No machine has the name" in world.refusal("tasks", "start", "Wait", "--on", "bux")
    assert "sagent machine allow box" in world.refusal("tasks", "start", "Wait", "--on", "box", cwd=other.path)
    for cwd in (world.repo.path, other.path, world.repo.path):
        world.run("tasks", "start", "Wait", cwd=cwd)
    until(world, "t3", "working")
    assert [(task["state"], task["machine"]) for task in world.json("tasks")] == [
        ("working", None),
        ("queued", None),
        ("working", "box"),
    ]
    world.run("machine", "allow", "box", cwd=other.path)
    assert (until(world, "t2", "working")["machine"], box.view["busy"]) == ("box", 2)

    world.run("machine", "allow", "box", "--remove", cwd=other.path)
    hold.released.set()
    assert [(task["state"], task["machine"]) for task in map(world.wait, ("t2", "t3"))] == [
        ("done", None),
        ("done", "box"),
    ]


@pytest.mark.slow
def test_a_task_waits_for_its_machine_and_for_its_daemon_and_no_command_runs_twice(world, nats):
    world.configure(QUICK.replace("0.005", "10"))
    box = nats.machine(world, "box")
    steps = [call("bash", command=f"echo {n} >> runs; sleep 730{n}", wait=60) for n in (1, 2)]
    start(world, "Long", *steps, bash("cat runs"), done(), on="box")
    poll(lambda: processes_with("7301"))

    box.kill()
    assert until(world, "t1", "waiting")["awaits_machine"] == "box"
    assert "waits for box, which is away" in world.run("tasks", "why", "t1").stdout
    assert "box is away" in world.refusal("tasks", "undo", "t1", "--to", "0")
    assert (world.feed(), processes_with("7301"), world.show("t1")["state"]) == ([], [], "waiting")
    box.join()
    poll(lambda: processes_with("7302"))
    world.kill_daemon()

    assert (until(world, "t1", "ready", "failed")["state"], processes_with("7302")) == ("ready", [])
    assert world.results_of("t1")[2] == "1\n2\n[exit 0]"


@pytest.mark.slow
def test_tasks_are_moved_from_their_checkpoints_and_what_comes_late_counts_for_nothing(world, nats):
    world.configure(QUICK)
    box, gate = nats.machine(world, "box"), "until test -e go; do sleep 0.05; done; echo late > late; echo 7311"
    start(world, "Fix add", FIX, call("bash", command=gate, wait=60), bash("ls; cat calc.py"), done(), on="box")
    long = call("bash", command="sleep 7312", wait=60)
    start(world, "Stop me", write("first", ""), done(check="false"), write("kept", "x"), long, on="box")
    poll(lambda: processes_with(gate) and processes_with("7312"))
    worktree = next(box.home.glob("machine/*/work/t1-*/app"))

    os.kill(box.process.pid, signal.SIGSTOP)  # as if it slept
    offer = poll(world.feed)[0]
    assert "box is away, with 2 tasks waiting" in offer["text"]
    assert "+x" in world.run("tasks", "stop", "t2").stdout + world.run("tasks", "diff", "t2").stdout
    (worktree / "go").touch()
    poll((worktree / "late").exists)
    world.run("feed", "approve", offer["id"])
    moved = until(world, "t1", "ready", "failed")
    os.kill(box.process.pid, signal.SIGCONT)
    poll(lambda: box.view["connected"])

    assert (moved["machine"], world.results_of("t1")[2]) == (None, f"calc.py\n{FIXED}[exit 0]")
    after = world.show("t1")
    assert (after["commit"], after["state"], box.workspaces, processes_with("7312")) == (
        moved["commit"],
        "ready",
        [],
        [],
    )
    assert world.repo.git("show", after["notes"][-1].split("NAME ")[1].split("`")[0] + ":late") == "late"
    world.worker_steps["Stop me"] = lambda request: (
        done(check="true") if "[exit 0]" in request.news else bash("cat kept")
    )
    world.run("machine", "move", "t2", "--to", "box")
    world.run("tasks", "resume", "t2")
    assert (world.wait("t2")["machine"], world.results_of("t2")[-2]) == ("box", "x\n[exit 0]")


def test_removing_a_machine_that_is_there_brings_all_of_its_tasks_files(world, nats):
    world.repo.commit({".gitignore": "*.csv\n"})
    nats.machine(world, "box", "--label", "gpu", "--slots", "1")
    making = call("bash", command="touch data.csv code.py; sleep 7321", wait=60)
    start(world, "Running", making, bash("ls"), done(), on="gpu")
    start(world, "In line", done(), on="gpu")
    poll(lambda: processes_with("7321"))

    assert world.json("machine", "remove", "box")["tasks"] == ["t1", "t2"]

    running, in_line = until(world, "t1", "ready"), until(world, "t2", "done")
    assert (world.results_of("t1")[1], in_line["machine"]) == ("calc.py\ncode.py\n[exit 0]", None)
    assert [os.path.basename(file) for file in running["files"]] == ["data.csv"]


def test_a_code_lets_in_one_machine_over_tls_with_a_login(world, tmp_path):
    cert, _ = certificate(world)
    secured = (
        f'tls {{ cert_file: "{cert}", key_file: "{cert.with_name("key.pem")}" }}\nauthorization {{ token: s3cret }}'
    )
    invite = lambda url, *more: world.refusal("machine", "invite", "box", "--nats", url, *more)  # noqa: E731

    assert "without TLS is refused" in invite("nats://nats.example.invalid")
    assert "not the address" in invite("https://127.0.0.1:1")
    assert "part of a machine's code" in world.refusal("machine", "join", "sagent-machine-abcd")
    with Nats(tmp_path, settings=secured, scheme="tls://s3cret@") as nats:
        assert "certificate" in invite(nats.url)
        assert (
            "your login" in (said := invite(nats.url.replace("s3cret", "wrong"), "--ca", cert)) and "wrong" not in said
        )
        box = nats.machine(world, "box", "--ca", cert, inviting=("--ca", cert))
        thief = Machine(world, "thief", box.code)
        assert "Another machine has joined" in world.refusal("machine", "join", box.code, "--ca", cert, env=thief.env)
        assert "running here already" in world.refusal("machine", "join", env=box.env)
        assert "s3cret" not in world.run("status", "--json").stdout

        nats.kill(0)
        nats.start(0)
        assert world.wait(start(world, "Scratch", FIX, done(), on="box"))["machine"] == "box"
        world.run("machine", "remove", "box")
        poll(lambda: "Waiting for the daemon" in box.said.rpartition("Joined")[2])
        world.run("tasks", "merge", "t1")


def test_each_side_logs_in_with_its_own_credentials_file_however_that_was_saved(world, tmp_path):
    operator, ours, theirs = Operator(), world.root / "daemon.creds", world.root / "box.creds"
    theirs.write_text(operator.credentials().replace("\n", " \r\n"), encoding="utf-8-sig")
    with Nats(tmp_path, settings=operator.settings) as nats:
        refused = "(Authorization|reset by peer).*\n.*your login"  # the server's hang-up can overtake its reason
        for text, cause in (("a note", "is not a credentials file"), (Operator().credentials(), refused)):
            ours.write_text(text)
            assert re.search(cause, world.refusal("machine", "invite", "box", "--nats", nats.url, "--creds", ours))
        ours.write_text(operator.credentials())

        nats.machine(world, "box", "--creds", theirs, inviting=("--creds", ours))

        assert world.wait(start(world, "Fix add", FIX, done(), on="box"))["machine"] == "box"


@pytest.mark.slow
def test_a_hosted_daemon_works_on_a_laptops_checkout_and_lands_in_it(world, nats):
    world.configure(QUICK.replace("0.005", "10"))
    mine = world.new_repo("mine", {"calc.py": world.repo.read("calc.py"), "src/a": "", ".gitignore": ".env\n"})
    mine.write({".env": f"{KEY}\n", "draft": "unsaved"})
    laptop = nats.machine(world, "laptop", "--repo", mine.path)
    variables = " ".join(f"{name}={value}" for name, value in world.env.items() if name != "PATH")
    bin = os.path.dirname(laptop.process.args[0])
    world.shim("ssh", f'for last; do :; done; cd /; exec env -i {variables} PATH={bin}:/usr/bin:/bin sh -c "$last"')
    hosted = lambda *words, **more: world.run("--host", "server", *words, cwd=mine.path, env=laptop.env, **more)  # noqa: E731
    world.worker("Look", bash("cat draft"), done())
    world.worker("It's $HOME; fix add", bash("rev .env"), FIX, done())
    world.run("config", "set", "--here", "copy", ".env", cwd=world.home / f"copies/laptop{mine.path}")
    world.worker("Meanwhile", write("new", "x"), done())

    hosted("tasks", "start", "Look", "--read-only")
    assert (world.wait("t1")["machine"], world.results_of("t1")[0]) == ("laptop", "unsaved\n[exit 0]")
    task = json.loads(hosted("tasks", "start", "It's $HOME; fix add", "--json").stdout)
    assert (task["dirty"], world.wait("t2")["state"]) == (True, "ready")
    assert KEY[::-1] not in (reversed := world.results_of("t2")[0]) and reversed.endswith("[exit 0]")
    mine.commit({"later": ""})
    before = mine.git("status", "--porcelain"), mine.git("branch")
    world.run("tasks", "merge", "t2")
    assert (mine.read("calc.py"), mine.git("status", "--porcelain"), mine.git("branch")) == (FIXED, *before)

    laptop.process.terminate()  # the lid closes
    poll(lambda: not laptop.view["connected"])
    world.run("tasks", "start", "Meanwhile", "--on", "here", "--repo", task["repo"])
    assert world.wait("t3")["state"] == "ready"
    assert "waits for laptop" in world.refusal("tasks", "merge", "t3")
    assert "machine move" not in world.run("tasks", "why", "t3").stdout
    world.run("tasks", "start", "Look", "--read-only", "--repo", task["repo"])
    mine.write({"draft": "newer"})
    laptop.process.wait()
    laptop.join()
    until(world, "t3", "merged")
    assert until(world, "t4", "done") and world.results_of("t4")[0] == "newer\n[exit 0]"
    world.run("tasks", "undo", "t2", "--yes")
    assert (mine.read("new"), mine.read("calc.py")) == ("x", world.repo.read("calc.py"))
    assert "would name a file of server" in hosted("send", "hi", "--attach", "draft", code=2).stderr


@pytest.mark.timeout(400)
@pytest.mark.long
@pytest.mark.parametrize("node", range(3))
def test_a_cluster_loses_a_node_and_a_machine_and_every_task_ends_once(world, tmp_path, node, count=60):
    with Nats(tmp_path, nodes=3) as nats:
        machines = [nats.machine(world, f"m{n}", "--label", "pool", "--slots", "2") for n in range(3)]
        steps = [bash(f"echo ran >> $(basename $(dirname $PWD) | cut -d- -f1).{step}") for step in "abc"]
        ids = [start(world, f"Job {n}", *steps, done(), on="pool") for n in range(count)]
        checkpoints = lambda: set(world.repo.git("rev-list", "--glob=refs/sagent/checkpoints").split())  # noqa: E731
        poll(lambda: len(checkpoints()) > count // 2 and machines[0].view["busy"])

        nats.kill(node)
        machines[0].kill()
        made = checkpoints()
        world.run("machine", "move", "m0", "--to", "pool")
        tasks = [poll(lambda id=id: (t := world.show(id))["state"] in ("ready", "failed") and t, 240) for id in ids]

    assert Counter(item["task"] for item in world.feed()) == dict.fromkeys(ids, 1) and made <= checkpoints()
    assert {task["state"] for task in tasks} == {"ready"}
    for task in tasks:
        assert set(world.repo.git("show", "--format=", "--numstat", task["commit"]).split()[::3]) == {"1"}
