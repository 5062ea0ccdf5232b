"""Commands and screens at two sizes, a tenth and the whole: .venv/bin/python bench/scale.py [NAME...]

Each table ends with the daemon's peak memory, and the longest that anything held its event loop.
"""

import re
import shlex
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

from overheads import ROOT, WAIT, bash, call, commands_running, done, fresh_world, poll, start_many, timed
from screens import opened

from sagent.records.feed import FeedItem
from sagent.records.messages import Message, Origin
from sagent.records.tasks import Changes, State, Task
from sagent.store import Store

LISTINGS = (
    *("status", "status --short", "tasks", "tasks --json", "feed", "usage", "audit", "grants", "memory", "doctor"),
    *("search problem", "schedule list", "monitor list", "machine list", "channel list", "member list", "mcp list"),
    *("secret list", "allow list", "config get workers.max", "send hello", "emit logs line", "pause", "resume"),
)
OF_A_TASK = tuple(f"tasks {verb} t1" for verb in ("show", "wait", "log", "diff", "steps", "why", "replay"))


class Figures(dict):
    def __init__(self, world):
        self.world = world

    def time(self, name, action):
        self[f"{name}, s"] = timed(action)

    def commands(self, *commands):
        for command in commands:
            self.time(command, lambda command=command: self.world.run(*shlex.split(command), code=None))

    def screen(self, command, painted, *keys):
        """Each key is a pair: what is typed, and what that must paint."""
        start = time.monotonic()
        with opened(self.world, command) as (terminal, _):
            terminal.until(painted)
            self[f"The screen of {command}, s"] = time.monotonic() - start
            for key, then in keys:
                terminal.pass_time(1)
                self[f"Then the key {key}, s"] = terminal.milliseconds(key, then) / 1000


@contextmanager
def watched(prepare=lambda world: None, workers=8):
    with fresh_world(workers) as world:
        world.run("daemon", "stop")
        prepare(world)
        holds = world.root / "holds"
        daemon = subprocess.Popen([sys.executable, ROOT / "bench/timed_daemon.py", holds], env=world.env)
        poll(lambda: world.client().holder())
        world.run("send", "warm up")
        holds.write_text("")  # its start, before anyone waits
        yield (figures := Figures(world)), world
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[1]
        longest = sorted((float(line.split()[0]), line.split()[1]) for line in holds.read_text().splitlines())
        figures |= {
            "Peak memory, MB": int(peak) / 1024,
            "The loop's longest hold, ms": max(longest, default=[0])[0] * 1000,
        }
        for seconds, place in (hold for hold in longest[-8:] if hold[0] > 0.05):
            print(f"  held for {seconds * 1000:.0f} ms in {place}")
    daemon.wait()


def files(count):
    def prepare(world):
        world.repo.write({f"src/{n // 100}/{n}.py": f"value = {n}\n" * 40 for n in range(count)})
        for command in ("add .", "commit -qm Many", "repack -adq"):
            world.repo.git(*command.split())

    with watched(prepare) as (figures, world):
        world.worker("Fix", bash("echo x >> src/0/1.py"), bash("echo y > new"), done(check="true"))
        figures.commands("tasks start Fix", "tasks wait t1", "tasks undo t1 --to 1", "tasks resume t1")
        world.wait("t1")
        world.repo.commit({"moved": ""})
        figures.commands("tasks merge t1", "tasks undo t1 --yes")
        figures.time("A quick question", lambda: world.task("Ask", flags=["--read-only"]))
        figures.commands("schedule add w --watch src --check true", "status")
    return figures


def tasks(count):
    def prepare(world):
        origin = Origin(str(world.repo.path), str(world.repo.path), world.env | {"SAGENT_API_KEY": ""})
        with closing(Store(world.home / "state/sagent.db")) as store, store.transaction():
            for n in range(count):
                result = {"commit": world.repo.head if not n else "0" * 40, "summary": "It is fixed. " * 10}
                state = State.READY if n % 10 == 9 else State.MERGED
                task = Task(
                    title=f"Fix problem {n}", origin=origin, state=state, phase=None, changes=Changes(2, 9), **result
                )
                task = store.tasks.add(str(n), task)
                store.pages.add(task.id, task.id, task.title)
                store.messages.add(
                    str(n), Message(sender="owner", text=f"See problem {n}", thread="th1", status="answered")
                )
                if state is State.READY:
                    store.feed.open(f"result:{task.id}", FeedItem(kind="result", task=task.id, text=task.title))

    with watched(prepare) as (figures, world):
        figures.commands(*LISTINGS, "tasks show t5", "tasks why t5", "recall t5", "recall th1")
        figures.time("A new task, to its result", lambda: world.task("New", bash("touch new"), done(check="true")))
        figures.screen("chat", "Fix problem")
        figures.screen("tasks", "Fix problem", ("/", "ilter by"))
    return figures


def diff(lines):
    with watched() as (figures, world):
        making = f'for n in $(seq 100); do seq {lines // 100} | sed "s/.*/value_$n = compute(&) + 1/" > f$n.py; done'
        figures.time("To its result", lambda: world.task("Large", bash(making), done(check="true")))
        figures.commands(*OF_A_TASK, "search compute")
        figures.screen("tasks", "Large", ("3", "value_1"))
        figures.commands("tasks merge t1", "tasks undo t1 --yes")
    return figures


def output(megabytes):
    with watched() as (figures, world):
        flood = call("bash", command=f"seq 999999999 | head -c {megabytes}M", wait=300)
        figures.time("To its result", lambda: world.task("Flood", flood, done()))
        figures.commands(*OF_A_TASK, "recall o1", "search 12345")
        figures.screen("tasks", "Flood", ("2", "bash"))
    return figures


def workers(count):
    with watched(workers=count) as (figures, world):
        start_many(world, count, bash("touch started; sleep 600"), WAIT)
        figures.time("Until all run a command", lambda: poll(lambda: commands_running(world) == count, 300))
        figures.commands("status", "tasks", "send hello", "tasks tell t1 Hurry", "tasks stop t2", "tasks drop t3")
        figures.screen("tasks", "Task ")
        figures.commands("pause")
    return figures


if __name__ == "__main__":
    for measure, size in {files: 50_000, tasks: 10_000, diff: 100_000, output: 1024, workers: 128}.items():
        if measure.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"\n{measure.__name__:<48}{size // 10:>10,}{size:>10,}", flush=True)
            small, large = measure(size // 10), measure(size)
            for name in large:
                print(f"{name:<48}{small[name]:>10.3g}{large[name]:>10.3g}", flush=True)
