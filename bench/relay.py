"""The relay's overheads, on loopback: .venv/bin/python bench/relay.py"""

import asyncio
import os
import signal
import statistics
import sys
import time
from contextlib import aclosing

import psutil
from overheads import ROOT, fresh_world, idle_cpu, row, timed

sys.path.insert(0, str(ROOT / "tests/e2e"))

from harness import poll
from test_relay import Relay, send_all

from sagent.relay import codes, sealing
from sagent.relay.line import Line
from sagent.relay.mailboxes import Limits, Mailboxes
from sagent.relay.wire import PING_SECONDS, hashed


def live(world, token):
    url, secret = codes.unpack(codes.TOKEN, token)
    outward, _ = sealing.seals(secret)

    async def delays():
        async with aclosing(Line(url, sealing.bearer_of(secret), {})) as line:
            for number in range(60):
                await asyncio.sleep(0.1)
                calls, start = len(world.endpoint.requests), time.monotonic()
                if number % 2:
                    world.direct.call("chat.send", text="hello")
                else:
                    request = {"id": str(number), "at": time.time(), "method": "send", "params": {"text": "hello"}}
                    await line.post(f"send?id={number}", outward.close(request))
                yield poll(lambda calls=calls: world.endpoint.requests[calls:])[0].at - start

    async def collect():
        return [delay async for delay in delays()]

    found = asyncio.run(collect())
    relayed, direct = (statistics.median(found[start::2]) * 1000 for start in (0, 1))
    row("A live message to the model's request: on the socket", direct, "ms")
    row("What the relay adds to that", relayed - direct, "ms", 20)
    row(
        "sagent send --relay, to its reply",
        statistics.median(timed(lambda: world.run("send", "hi", "--relay", token)) for _ in range(9)),
        "s",
    )
    daemon = psutil.Process(world.pid)
    row("Idle CPU in 30 s, linked to a relay", idle_cpu(world), "s", 0.01)
    row("Idle RSS then", daemon.memory_info().rss / 2**20, "MB", 85)


def backlog(world, token):
    os.kill(pid := world.pid, signal.SIGSTOP)
    row(
        "10,000 messages sent, one after another",
        timed(lambda: send_all(token, map("note {}".format, range(10_000)))),
        "s",
    )
    calls, start = len(world.router_requests), time.monotonic()
    os.kill(pid, signal.SIGCONT)
    row(
        "That backlog drained, to the Router's request",
        poll(lambda: world.endpoint.requests[calls:])[0].at - start,
        "s",
        3,
    )


def crowd(relay):
    """Each stand-in for a daemon is its real client, waiting on its own mailbox."""
    mailboxes = Mailboxes(relay.data, Limits())

    async def daemon(number):
        async with aclosing(Line(relay.url, mailboxes.invite().hex(), {})) as line:
            await line.ask("join", token=hashed(f"daemon {number}"))
        async with aclosing(Line(relay.url, f"daemon {number}", {})) as line:
            for _ in range(2):
                await line.parcels("take", ack=0, wait=PING_SECONDS)

    async def measure():
        daemons = asyncio.gather(*map(daemon, range(200)))
        await asyncio.sleep(PING_SECONDS + 8)
        row(
            "The relay's RSS with 200 daemons waiting",
            psutil.Process(relay.process.pid).memory_info().rss / 2**20,
            "MB",
            100,
        )
        await daemons

    asyncio.run(measure())


with fresh_world() as world:
    relay = Relay(world, "--rate", "20000")
    token = relay.join()
    live(world, token)
    backlog(world, token)
    crowd(relay)
