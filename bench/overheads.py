"""sagent's own overheads, against an instant scripted model on loopback: .venv/bin/python bench/overheads.py [NAME...]

A scripted model measures the system, not any model's judgement.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from harness import FIX, World, bash, certificate, done, poll, write  # noqa: E402

from sagent.scripted.endpoint import ScriptedEndpoint  # noqa: E402
from sagent.scripted.script import Answer, call  # noqa: E402

WAIT = call("job", id="j1", action="wait")


def row(name, value, unit, target=None):
    verdict = "" if target is None else f"target {target:<6g} {'met' if value <= target else 'MISSED'}"
    print(f"{name:<62} {value:>9.4g} {unit:<7}{verdict}", flush=True)


@contextmanager
def fresh_world(workers=8):
    with tempfile.TemporaryDirectory() as root, ScriptedEndpoint(None) as endpoint:
        world, outer = World(Path(root).resolve(), endpoint), dict(os.environ)
        world.configure(f"[workers]\nmax = {workers}\n")
        os.environ.clear()
        os.environ.update(world.env)
        world.direct = world.client()
        try:
            world.run("send", "warm up")
            yield world
        finally:
            world.close()
            os.environ.clear()
            os.environ.update(outer)


def timed(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def median_of(action, times=15):
    return statistics.median(timed(action) for _ in range(times))


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def idle_cpu(world):
    """From the scheduler's own count: the usual one goes in steps of 0.01 s."""

    def used():
        return sum(int(file.read_text().split()[0]) for file in threads.glob("*/schedstat")) / 1e9

    threads = Path(f"/proc/{world.pid}/task")
    time.sleep(3)
    before = used()
    time.sleep(30)
    return used() - before


def start_many(world, count, *steps):
    """One message, which the Router turns into so many tasks."""
    for number in range(count):
        world.worker(f"Task {number}", *steps)
    starts = Answer(calls=[("start_task", {"title": f"Task {number}"}) for number in range(count)])
    world.route(lambda news: starts if "start them" in news else Answer("Hello."))
    world.direct.call("chat.send", text="start them", wait=False)


def commands_running(world):
    return len(list(world.home.glob("work/*/app/started")))


def talking():
    with fresh_world() as world:
        row("Status command", median_of(lambda: world.run("status")), "s", 0.15)
        row("One message from the shell to its reply", median_of(lambda: world.run("send", "hello")), "s", 0.18)
        delays = []
        for _ in range(30):
            start = time.monotonic()
            world.direct.call("chat.send", text="hello")
            delays.append(world.endpoint.requests[-1].at - start)
        row("Warm send to model request", statistics.median(delays) * 1000, "ms", 12)
        world.task("Look")
        row("Router's prompt and tools", world.router_requests[0].tokens, "tokens", 2000)
        row("Worker's prompt and tools", world.requests_of("Look")[0].tokens, "tokens", 2500)
        daemon = psutil.Process(world.pid)
        row("Idle CPU in 30 s", idle_cpu(world), "s", 0.01)
        row("Idle RSS after 46 turns and a task", daemon.memory_info().rss / 2**20, "MB", 70)
        world.run("daemon", "stop")
        row("Status command that starts the daemon", timed(lambda: world.run("status")), "s")


def eight_tasks():
    with fresh_world() as world:
        start = time.monotonic()
        start_many(world, 8, bash("touch started; sleep 600"), WAIT)
        poll(lambda: commands_running(world) == 8)
        row("8 tasks running in worktrees", time.monotonic() - start, "s", 1.0)
        daemon = psutil.Process(world.pid)
        tree = [daemon, *daemon.children(recursive=True)]
        row("PSS of the process tree then", sum(p.memory_full_info().pss for p in tree) / 2**20, "MB", 140)
        delays = []
        for number in range(8):
            calls, start = len(world.endpoint.requests), time.monotonic()
            world.direct.call("tasks.tell", id=f"t{number + 1}", text="Hurry")
            delays.append(poll(lambda calls=calls: world.endpoint.requests[calls:])[0].at - start)
        row("Steering reaches a Worker during a long command", statistics.median(delays), "s", 0.05)

        for number in range(8):
            world.worker(f"Task {number}", done())
        world.kill_daemon()
        outcomes = [world.wait(f"t{number + 1}")["state"] for number in range(8)]
        row("Tasks of those 8 that do not go on after kill -9", 8 - outcomes.count("ready"), "", 0)
        row("Their processes that are left", sum(p.is_running() and p.status() != "zombie" for p in tree), "", 0)


def busy_chat():
    def chat():
        time.sleep(0.05)
        return timed(lambda: world.direct.call("chat.send", text="hello")) * 1000

    with fresh_world(workers=64) as world:
        start_many(world, 64, bash("touch started; sleep 600"), WAIT)
        poll(lambda: len(world.router_requests) == 3)
        starting = []
        while commands_running(world) < 64:
            starting.append(chat())
        row("Chat reply while 64 tasks start, p95", p95(starting), "ms", 100)
        row("Chat reply while 64 tasks run, p95", p95([chat() for _ in range(100)]), "ms", 40)


def finishing():
    with fresh_world() as world:
        start = time.monotonic()
        start_many(world, 32, FIX, done(check="true"))
        poll(lambda: len(world.direct.call("feed.every")) == 32, 120)
        row("32 tasks from one message to checked results", time.monotonic() - start, "s")
        row("Router calls for those 32 results", len(world.router_requests) - 3, "", 0)
        row("Merge command", timed(lambda: world.run("tasks", "merge", "t1")), "s")


def add_many_files(world):
    world.repo.write({f"src/{n // 100}/{n}.py": f"value = {n}\n" * 40 for n in range(20_000)})
    world.repo.git("add", ".")
    world.repo.git("commit", "-qm", "Many files")
    world.repo.git("repack", "-adq")


def large_repository():
    with fresh_world() as world:
        add_many_files(world)
        row(
            "20,000 files: a task, to its checked result",
            timed(lambda: world.task("Fix", FIX, done(), check="true")),
            "s",
        )
        world.repo.commit({"moved": ""})
        row("20,000 files: merge on a moved base", timed(lambda: world.run("tasks", "merge", "t1")), "s")
        row("20,000 files: a quick question", timed(lambda: world.task("Ask", flags=["--read-only"])), "s")


def checkpoints():
    def step(title, change):
        world.task(title, *(change(number) for number in range(21)), done(check="true"))
        times = [request.at for request in world.requests_of(title)][1:]
        return statistics.median(later - earlier for earlier, later in itertools.pairwise(times)) * 1000

    with fresh_world() as world:
        add_many_files(world)
        time.sleep(1)
        reading = step("Read", lambda number: call("read", path=f"src/0/{number}.py"))
        writing = step("Write", lambda number: write(f"src/0/{number}.py", "changed"))
        row("20,000 files: what a checkpoint adds to a step, median", writing - reading, "ms", 100)


def download():
    """Through a tunnel as it is, and with TLS ended for a secret's host."""

    class Gigabyte(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % 2**30)
            for _ in range(1024):
                self.wfile.write(bytes(2**20))

    def chat():
        time.sleep(0.05)
        return timed(lambda: world.direct.call("chat.send", text="hello")) * 1000

    with fresh_world() as world, ThreadingHTTPServer(("127.0.0.1", 0), Gigabyte) as server:
        cert, context = certificate(world)
        server.socket, host = context.wrap_socket(server.socket, server_side=True), f"localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        world.env["SSL_CERT_FILE"] = str(cert)
        row("Chat reply with no download, p95", p95([chat() for _ in range(40)]), "ms")
        for name, command in (
            ("tunnelled", ("allow", host)),
            ("from a secret's host", ("secret", "set", "T", "--host", host)),
        ):
            world.run(*command, stdin=b"a-secret-value")
            fetch = f'curl -sS --noproxy "" -H "X: $T" -o /dev/null -w %{{size_download}} https://{host}/'
            start, id, during = time.monotonic(), world.start(name, call("bash", command=fetch, wait=300), done()), []
            while world.show(id)["state"] != "done":
                during.append(chat())
            assert world.results_of(id)[0].startswith(str(2**30)), world.results_of(id)
            row(f"1 GB through the proxy, {name}", time.monotonic() - start, "s")
            row("Chat reply meanwhile, p95", p95(during), "ms", 40)
        server.shutdown()


def install_size():
    with tempfile.TemporaryDirectory() as folder:
        places = {"XDG_DATA_HOME": folder, "XDG_BIN_HOME": f"{folder}/bin"}
        subprocess.run([ROOT / "install.sh", "--version"], env=os.environ | places, check=True, capture_output=True)
        row("Install on disk", int(subprocess.check_output(["du", "-sm", folder]).split()[0]), "MB", 120)


if __name__ == "__main__":
    for measure in (talking, eight_tasks, busy_chat, finishing, large_repository, checkpoints, download, install_size):
        if measure.__name__ in sys.argv or len(sys.argv) == 1:
            measure()
