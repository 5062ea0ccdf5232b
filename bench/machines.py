"""What other machines cost and give, with a real NATS on loopback: .venv/bin/python bench/machines.py"""

import statistics
import time
from itertools import pairwise

from overheads import bash, call, done, fresh_world, poll, row, timed

from outside.nats import Nats  # isort: skip


def step_time(world, on):
    times = []

    def step(request):
        times.append(time.monotonic())
        return call("bash", command=f"echo {request.step}") if request.step < 28 else done()

    world.worker_steps[title := f"Steps {len(world.worker_steps)}"] = step
    world.wait(world.direct.call("tasks.start", text=title, on=on, read_only=True)["id"])  # so with no checkpoints
    return statistics.median(later - earlier for earlier, later in pairwise(times)) * 1000


def commands(nodes):
    with fresh_world() as world, Nats(world.root, nodes) as nats:
        nats.machine(world, "box")
        here, there = zip(*((step_time(world, "here"), step_time(world, "box")) for _ in range(5)), strict=True)
        row(
            f"A remote command adds, with {nodes} NATS nodes",
            statistics.median(there) - statistics.median(here),
            "ms",
            10,
        )


def scaling(count, seconds):
    """All share this machine's cores, so what a task computes, as opposed to waits, gets no faster."""

    def finish(label):
        ids = [world.direct.call("tasks.start", text="Wait", on=label)["id"] for _ in range(count)]
        poll(lambda: world.show(ids[-1])["state"] == "done", 600)
        assert {world.wait(id)["state"] for id in ids} == {"done"}

    with fresh_world() as world, Nats(world.root) as nats:
        world.worker("Wait", call("bash", command=f"sleep {seconds}", wait=60), bash("true"), done())
        for number in range(4):
            nats.machine(world, f"m{number}", "--slots", "2", "--label", "pool")
        one, four = (timed(lambda label=label: finish(label)) for label in ("m0", "pool"))
        row(f"{count} tasks that wait {seconds} s, on one machine with 2 slots", one, "s")
        row("The same on four", four, "s")
        row("The share of the time that four need", four / one, "", round(1 / 3.5, 3))


if __name__ == "__main__":
    commands(1)
    commands(3)
    scaling(32, 5)
    scaling(16, 10)
