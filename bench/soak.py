"""Steady use for a long time: .venv/bin/python bench/soak.py [MINUTES]

Each round is a chat, a task that is checked and then merged or dropped, a question, and lines for a monitor, beside a
schedule and a client that follows the events.
"""

import itertools
import re
import statistics
import sys
import time

import psutil
from overheads import Answer, bash, call, done, fresh_world, row

FLAT_KB = 2  # a round


def one_round(world, number):
    ask = world.direct.call
    world.worker("Change", bash(f"seq 3000; echo {number} > file{number % 20}"), done(check="true"))
    ask("chat.send", text=f"Please make change {number}")
    task = world.wait(f"t{2 * number + 1}")
    ask("tasks.merge" if number % 2 else "tasks.drop", id=task["id"])
    world.wait(ask("tasks.start", text="Look", read_only=True)["id"])
    ask("feed.approve", id=ask("feed.every")[-1]["id"])
    ask("recall.search", query=f"change {number}")
    world.run("emit", "logs", "-", stdin=b"".join(b"all is well %d\n" % line for line in range(50)))
    world.endpoint.requests.clear()
    world.background[1:] = []


def soak(minutes):
    with fresh_world() as world:
        asked = set()

        def route(news):
            """A window that opens in the middle of a turn repeats its message."""
            is_new = set(wishes := re.findall(r"Please make change \d+", news)) - asked
            asked.update(wishes)
            return call("start_task", title="Change") if is_new else Answer("Hello.")

        world.route(route)
        world.run("schedule", "add", "tick", "--every", "5s", "--check", "true")
        world.run("monitor", "add", "errors", "--source", "logs", "--match", "ERROR", "--policy", "Fix bugs")
        world.background.clear()
        with (world.root / "chat").open("w") as shown:
            world.spawn("chat", "--plain", stdout=shown)
        daemon, samples, end = psutil.Process(world.pid), [], time.monotonic() + minutes * 60
        for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
            one_round(world, number)
            time.sleep(1)
            samples.append((daemon.memory_info().rss / 2**20, daemon.num_fds(), daemon.num_threads()))
        row("Rounds", len(samples), "")
        size = len(samples) // 4
        for quarter in range(4):
            columns = zip(*samples[quarter * size : (quarter + 1) * size], strict=True)
            for (name, unit), values in zip((("RSS", "MB"), ("Open files", ""), ("Threads", "")), columns, strict=True):
                row(f"{name} in quarter {quarter + 1}, median", statistics.median(values), unit)
        late = samples[len(samples) // 2 :]  # in the first half, caches are still filling
        slopes = [statistics.linear_regression(range(len(late)), column).slope for column in zip(*late, strict=True)]
        row("Flat memory: RSS gained a round, over the last half", slopes[0] * 1024, "kB", FLAT_KB)
        row("Flat handles: open files gained over the last half", round(slopes[1] * len(late)), "", 0)
        row("Processes left", len(daemon.children(recursive=True)), "", 0)


if __name__ == "__main__":
    soak(float(sys.argv[1]) if sys.argv[1:] else 20)
