"""sagent with 1,000,000 stored records, beside an empty store: .venv/bin/python bench/history.py [RECORDS]

The records are seeded, and their words follow Zipf's law, so that some stand in nearly all of them and most in few.
"""

import asyncio
import itertools
import random
import statistics
import sys
import time
from contextlib import closing

import psutil
from overheads import fresh_world, p95, row, timed

from sagent.entries import Said
from sagent.records.messages import Message, Origin
from sagent.records.tasks import State, Tally, Task
from sagent.store import Store

RECORDS = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
chance = random.Random(5)
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aeiou"]
WORDS = list(dict.fromkeys("".join(chance.choices(SYLLABLES, k=chance.randint(2, 4))) for _ in range(100_000)))
CHARACTERS = [chr(0x4E00 + n) for n in range(2500)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def words(count):
    return chance.choices(WORDS, cum_weights=ZIPF, k=count)


def chinese(count):
    return "".join(chance.choices(CHARACTERS, cum_weights=ZIPF[: len(CHARACTERS)], k=count))


def identifier():
    return "_".join(words(3))


def path():
    return "src/{}/{}.py".format(*words(2))


def prose(count):
    return (
        chinese(count * 2) if chance.random() < 0.1 else " ".join([*words(count), chance.choice([identifier, path])()])
    )


def fill(world):
    """Of each hundred records one is a task, one its report, 38 its outputs, and 60 messages."""
    origin = Origin(str(world.repo.path), str(world.repo.path), {})
    with closing(Store(world.home / "state/sagent.db")) as store:
        thread = store.messages.thread_for(f"terminal {origin.repo}")
        for number in range(RECORDS // 100):
            with store.transaction(durable=False):
                task = Task(title=prose(5), origin=origin, state=State.MERGED, phase=None, summary=prose(30))
                task = store.tasks.add(str(number), task)
                store.pages.add(task.id, task.id, task.title)
                store.spills.add("report", task.id, task.summary, task.summary)
                store.usage.add(f"2000-{number // 50}", "worker", task.id, "url", "model", Tally(40, 9000, 8000, 500))
                for _ in range(38):
                    store.spills.add("output", task.id, prose(2), prose(int(chance.paretovariate(1.5) * 25)))
                for turn in range(60):
                    message = Message(sender="owner", text=prose(15), thread=thread, origin=origin, status="answered")
                    store.messages.add(f"{number}:{turn}", message)
                    store.transcript("router").append(Said(message.text, opens_window=turn == 0))
        store.tasks.take_unseen(1)
        asyncio.run(store.index.catch_up())


def restart(world):
    world.run("daemon", "stop")
    seconds = timed(lambda: world.run("status"))
    world.run("send", "/clear")
    world.run("send", "warm up")
    return seconds


with fresh_world() as empty, fresh_world() as full:
    full.run("daemon", "stop")
    fill(full)
    row(f"The database with {RECORDS:,} records", (full.home / "state/sagent.db").stat().st_size / 2**20, "MB")
    row("Daemon start, empty", restart(empty), "s")
    row("Daemon start, full", restart(full), "s", 1.5)

    turns = {empty: [], full: []}
    for _ in range(400):  # in turns, so that both meet the same load
        text = prose(12)
        for world, times in turns.items():
            times.append(timed(lambda: world.direct.call("chat.send", text=text)) * 1000)  # noqa: B023
    time.sleep(2)
    memory = [psutil.Process(world.pid).memory_info().rss / 2**20 for world in turns]
    for name, unit, (before, after) in (("Turn", "ms", map(statistics.median, turns.values())), ("RSS", "MB", memory)):
        row(f"{name}, empty", before, unit)
        row(f"{name}, full", after, unit, round(before * 1.1, 2))

    kinds = {
        "one word": lambda: words(1)[0],
        "three words": lambda: " ".join(words(3)),
        "a sentence": lambda: " ".join(words(12)),
        "an identifier": identifier,
        "a path": path,
        "a Chinese word": lambda: chinese(2),
    }
    for name, query in kinds.items():
        times = [timed(lambda: full.direct.call("recall.search", query=query())) for _ in range(100)]  # noqa: B023
        row(f"Search for {name}, p95", p95(times) * 1000, "ms", 50)
    for command in ("recall t5", "recall th1", "usage", "search needle", "backup ../backup"):
        row(f"sagent {command}", timed(lambda: full.run(*command.split())), "s")  # noqa: B023
