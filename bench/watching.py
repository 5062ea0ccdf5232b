"""What watching costs: .venv/bin/python bench/watching.py"""

import random
import time

import psutil
from overheads import fresh_world, idle_cpu, p95, row, timed


def schedules():
    with fresh_world() as world:
        for number in range(1000):
            option, when = ("every", f"{number + 60}m") if number % 2 else ("cron", f"{number % 60} 3 29 2 *")
            world.direct.call("schedule.add", name=f"s{number}", option=option, when=when, tz="UTC", check="true")
        row("Idle CPU in 30 s, with 1,000 schedules", idle_cpu(world), "s", 0.01)
        row("sagent schedule list", timed(lambda: world.run("schedule", "list")), "s")
        row("sagent schedule add", timed(lambda: world.run("schedule", "add", "w", "--watch", ".")), "s")
        row("sagent schedule run", timed(lambda: world.run("schedule", "run", "s1")), "s")
        row("Idle CPU in 30 s, with a watch as well", idle_cpu(world), "s")


def flood():
    def chat():
        time.sleep(0.1)
        return timed(lambda: world.direct.call("chat.send", text="hello")) * 1000

    def stored():
        return world.direct.call("recall.show", id="th2")["pages"] * 30

    chance = random.Random(6)
    with fresh_world() as world:
        world.run("monitor", "add", "logs", "--match", "ERROR|Traceback", "--mode", "auto")
        lines = (
            f"12:00:{n % 60:02} INFO GET /items/{chance.randrange(10**6)} 200 {n % 97}ms\n" for n in range(100_000)
        )
        (log := world.root / "app.log").write_text("".join(lines))
        row("Chat reply with no flood, p95", p95([chat() for _ in range(40)]), "ms")
        start, during = time.monotonic(), []
        with log.open() as source:
            emitting = world.spawn("emit", "logs", "-", stdin=source)
            while emitting.poll() is None:
                during.append(chat())
        row("100,000 lines through emit, while chatting", time.monotonic() - start, "s")
        row("Chat reply meanwhile, p95", p95(during), "ms", 40)
        row(
            "Model calls for those lines", sum("verdict" in request.tools for request in world.endpoint.requests), "", 0
        )
        time.sleep(20)
        row("Lines still stored 20 s later, to the next 30", stored(), "", 62_500)
        row("RSS then", psutil.Process(world.pid).memory_info().rss / 2**20, "MB")
        world.run("config", "set", "keep.unaddressed_days", "0.000001")
        world.run("daemon", "restart")
        time.sleep(20)
        row("Lines stored once keep.unaddressed_days has passed, likewise", stored(), "", 30)
        with log.open() as source:
            row("100,000 lines through emit, alone", timed(world.spawn("emit", "logs", "-", stdin=source).wait), "s")


schedules()
flood()
