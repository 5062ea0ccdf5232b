"""Commands and screens at two sizes, a tenth and the whole: .venv/bin/python bench/scale.py [NAME...]

Each table has the daemon's peak memory, and the longest that anything held its event loop. A failure ends the run.
"""

import re
import shlex
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from overheads import ROOT, WAIT, bash, call, commands_running, done, fresh_world, poll, start_many, timed
from screens import opened

from sagent.records.feed import FeedItem
from sagent.records.grants import Deed, Grant
from sagent.records.memory import Note
from sagent.records.messages import Message, Origin
from sagent.records.tasks import Changes, State, Tally, Task
from sagent.store import Store

LISTINGS = (
    *("status", "status --short", "tasks", "tasks --json", "feed", "usage", "audit", "grants", "memory", "doctor"),
    *("search problem", "schedule list", "monitor list", "machine list", "channel list", "member list", "mcp list"),
    *("secret list", "allow list", "config get workers.max", "send hello", "emit logs line", "pause", "resume"),
    "grants history",
)
OF_A_TASK = tuple(f"tasks {verb} t1" for verb in ("show", "wait", "log", "diff", "steps", "why", "replay"))


class Figures(dict):
    def __init__(self, world):
        self.world, self.log, self.read = world, world.root / "holds", 0

    def task(self, name, *arguments, **options):
        start, task = time.monotonic(), self.world.task(*arguments, **options)
        self[f"{name}, s"] = time.monotonic() - start
        assert task["state"] in ("ready", "done"), task["text"]

    def commands(self, *commands):
        for command in commands:
            self[f"{command}, s"] = timed(lambda command=command: self.world.run(*shlex.split(command)))

    def holds(self, name):
        """The longest since this was last asked. Those over the target are printed with their places."""
        lines = self.log.read_text().splitlines()
        holds = sorted((float(held), float(used), place) for held, used, place in map(str.split, lines[self.read :]))
        self[f"Longest hold {name}, ms"], self.read = max(holds, default=[0])[0] * 1000, len(lines)
        for held, used, place in (hold for hold in holds[-8:] if hold[0] > 0.05):
            print(f"  held for {held * 1000:.0f} ms ({used * 1000:.0f} computing) {name}: {place}")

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
        figures = Figures(world)
        daemon = subprocess.Popen([sys.executable, ROOT / "bench/timed_daemon.py", figures.log], env=world.env)
        poll(lambda: world.client().holder())
        world.run("send", "warm up")
        figures.holds("from listening to a first reply")
        yield figures, world
        figures.holds("after that")
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[1]
        figures["The daemon's peak memory, MB"] = int(peak) / 1024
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
        figures.task("A quick question", "Ask", flags=["--read-only"])
        figures.commands("schedule add w --watch src --check true", "status")
    return figures


def add_traces(store, n, task):
    """What the other lists gain as tasks go by."""
    day = (datetime.now().astimezone() - timedelta(days=n // 100)).date().isoformat()
    store.usage.add(day, "worker", task.id, "local", "scripted", Tally(8, 40_000, 35_000, 900, 35_000, 0, 0.02))
    who = {"asked_by": "the owner", "allowed_by": "the owner"}
    store.audit.add(Deed(kind="merge", what=f"merge {task.id} into main", task=task.id, outcome="done", **who))
    store.monitors.admit(f"m{n + 1}", "Watch 0", time.time() - n * 60, str(n))
    if n % 10 == 0:
        store.notes.add(str(n), Note(kind="note", text=f"Problem {n} came from the cache.", repo=None, source=task.id))
    if n % 50 == 0:
        store.grants.put(Grant(None, f"host{n}.invalid"))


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
                add_traces(store, n, task)
            store.monitors.give_up("Watch 0", "it is routine")

    with watched(prepare) as (figures, world):
        for n in range(max(1, count // 200)):
            world.ask("schedule.add", name=f"Check {n}", option="every", when="1d", tz="UTC", check="true")
            world.ask("monitor.add", name=f"Watch {n}", source="ci")
        world.worker(None, call("echo", word="ready"))  # for the doctor's test of the model
        figures.commands(*LISTINGS, "tasks show t5", "tasks why t5", "recall t5", "recall th1")
        figures.task("A new task, to its result", "New", bash("touch new"), done(check="true"))
        figures.screen("chat", "Fix problem")
        figures.screen("tasks", "Fix problem", ("/", "ilter by"))
    return figures


def diff(lines):
    """Half is in a hundred new files, and half in one long file, of which every fourth line is edited."""
    long_file = "".join(f"value_{n} = compute({n})\n" for n in range(1, lines + 1))
    with watched(lambda world: world.repo.commit({"big.py": long_file})) as (figures, world):
        adding = f'for n in $(seq 100); do seq {lines // 200} | sed "s/.*/value_$n = compute(&) + 1/" > f$n.py; done'
        steps = bash(adding), bash("sed -i '1~4s/$/ + 1/' big.py"), done(check="true")
        figures.task("To its result", "Large", *steps)
        assert world.show("t1")["changes"] == {"files": 101, "added": lines * 3 // 4, "removed": lines // 4}
        figures.commands(*OF_A_TASK, "search compute")
        figures.screen("tasks", "Large", ("3", "value_1"))
        figures.commands("tasks merge t1", "tasks undo t1 --yes")
    return figures


def output(megabytes):
    with watched() as (figures, _):
        flood = call("bash", command=f"seq 999999999 | head -c {megabytes}M", wait=300)
        figures.task("To its result", "Flood", flood, done())
        figures.commands(*OF_A_TASK, "recall o1", "search 12345")
        figures.screen("tasks", "Flood", ("2", "bash"))
    return figures


def workers(count):
    with watched(workers=count) as (figures, world):
        start = time.monotonic()
        start_many(world, count, call("bash", command="touch started; sleep 600", wait=600), WAIT)
        poll(lambda: any(request.turns[-1].role == "tool" for request in world.router_requests), 300)
        figures["Until the Router has started them, s"] = time.monotonic() - start
        figures.holds("while the Router starts them")
        poll(lambda: commands_running(world) == count, 300)
        figures["Until all run a command, s"] = time.monotonic() - start
        figures.commands("status", "tasks", "send hello", "tasks tell t1 Hurry", "tasks stop t2", "tasks drop t3")
        figures.screen("tasks", "Task ")
        figures.commands("pause")
    return figures


if __name__ == "__main__":
    for measure, size in {files: 50_000, tasks: 10_000, diff: 100_000, output: 1024, workers: 128}.items():
        if measure.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"\n{measure.__name__:<52}{size // 10:>10,}{size:>10,}", flush=True)
            small, large = measure(size // 10), measure(size)
            for name in large:
                print(f"{name:<52}{small[name]:>10.3g}{large[name]:>10.3g}", flush=True)
