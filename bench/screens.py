"""The screens, in a real pseudo-terminal of 120 by 40: .venv/bin/python bench/screens.py"""

import fcntl
import os
import pty
import select
import statistics
import struct
import termios
import time
from contextlib import contextmanager

import psutil
from overheads import commands_running, fresh_world, p95, poll, row, start_many

from sagent.records.messages import Message, Origin
from sagent.records.tasks import Changes, State, Task
from sagent.scripted.script import Answer, call
from sagent.store import Store


class Terminal:
    def __init__(self, descriptor):
        self.descriptor = descriptor

    def read(self, seconds):
        return os.read(self.descriptor, 1 << 16) if select.select([self.descriptor], [], [], seconds)[0] else b""

    def until(self, text):
        seen, deadline = b"", time.monotonic() + 20
        while text.encode() not in seen:
            assert time.monotonic() < deadline, f"{text} was never painted: {seen[-2000:]}"
            seen += self.read(1)

    def pass_time(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.read(left)

    def milliseconds(self, key, painted):
        self.pass_time(0.07)
        start = time.monotonic()
        os.write(self.descriptor, key.encode())
        self.until(painted)
        return (time.monotonic() - start) * 1000


@contextmanager
def opened(world, command):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    process = world.spawn(command, env={"TERM": "xterm-256color"}, stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        yield Terminal(ours), psutil.Process(process.pid)
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def fill(world):
    world.run("daemon", "stop")
    store, origin = Store(world.home / "state/sagent.db"), Origin(str(world.repo.path), str(world.repo.path), {})
    reply = "Started it. Here is **what I know** so far:\n\n- `parse()` drops the zone\n- the export is fine"
    with store.transaction():
        for number in range(10_000):
            sender, text = ("sagent", reply) if number % 2 else ("owner", f"Please look at problem {number}")
            store.messages.add(str(number), Message(sender=sender, text=text, thread="th1", status="answered"))
            if number % 10 == 0:
                result = {"commit": "0" * 40, "summary": "It is fixed. " * 10, "changes": Changes(2, 10, 3)}
                store.tasks.add(
                    str(number),
                    Task(title=f"Fix problem {number}", origin=origin, state=State.MERGED, phase=None, **result),
                )
    store.close()
    world.run("send", "warm up again")


def stored_history():
    with fresh_world() as world:
        fill(world)
        for command, painted in (("chat", "problem 9998"), ("tasks", "Fix problem 9990")):
            times = []
            for _ in range(7):
                start = time.monotonic()
                with opened(world, command) as (terminal, _):
                    terminal.until(painted)
                    times.append(time.monotonic() - start)
            row(f"{command}: first paint, 10,000 messages and 1,000 tasks", statistics.median(times), "s", 0.7)
            with opened(world, command) as (terminal, process):
                terminal.pass_time(3)
                before = sum(process.cpu_times()[:2])
                terminal.pass_time(20)
                row(f"{command}: idle CPU", (sum(process.cpu_times()[:2]) - before) * 5, "%", 1)


def while_streaming():
    """Each Worker streams 20 words a second, and makes a call after each 100."""
    step = Answer("word " * 100) + call("bash", command="touch started")
    with fresh_world(workers=64) as world:
        world.endpoint.word_seconds = 0.05
        start_many(world, 64, step)
        poll(lambda: commands_running(world) == 64, 120)
        with opened(world, "chat") as (terminal, _):
            terminal.pass_time(3)
            letters = [chr(0x4E00 + number) for number in range(100)]
            row(
                "chat: key to paint while 64 Workers stream, p95",
                p95([terminal.milliseconds(c, c) for c in letters]),
                "ms",
                50,
            )
        with opened(world, "tasks") as (terminal, _):
            terminal.pass_time(3)
            moves = [terminal.milliseconds("j", f"m t{number:<3}\x1b") for number in range(63, 0, -1)]
            row("tasks: key to paint while 64 Workers stream, p95", p95(moves), "ms", 50)


if __name__ == "__main__":
    stored_history()
    while_streaming()
