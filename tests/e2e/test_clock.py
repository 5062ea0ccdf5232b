"""The real scheduler, store and checks, in this process and on a fake clock."""

import asyncio
import os
from datetime import datetime
from unittest import mock

import pytest

from sagent.daemon.call import Call
from sagent.daemon.handlers import METHODS
from sagent.daemon.wiring import Daemon
from sagent.paths import Home


class Calendar:
    def __init__(self, world, start):
        with mock.patch.dict(os.environ, world.env):
            home = Home.locate()
        home.state.mkdir(parents=True)
        self.world, self.daemon, self.now = world, Daemon(home, world.env), datetime.fromisoformat(start).timestamp()
        self.daemon.scheduler.clock = lambda: self.now
        self.daemon.pool.start()

    async def ask(self, method, **params):
        call = Call(self.daemon, os.urandom(4).hex(), str(self.world.repo.path), self.world.env, print)
        return await METHODS[method](call, **params)

    async def add(self, name, option, when, tz="America/New_York", **more):
        return await self.ask("schedule.add", name=name, option=option, when=when, tz=tz, **{"check": "true"} | more)

    async def jump(self, seconds):
        self.now += seconds
        await asyncio.gather(*self.daemon.scheduler.start_due())

    async def stay_awake(self, hours):
        end = self.now + hours * 3600
        while (due := self.daemon.store.schedules.next_after(self.now)) and due <= end:
            await self.jump(due - self.now)
        self.now = end

    async def runs(self, name, *fields):
        return [tuple(run[field] for field in fields) for run in await self.ask("schedule.runs", id=name)]


@pytest.fixture(autouse=True)
def _unstaggered(monkeypatch):
    monkeypatch.setattr("sagent.intake.scheduler._STAGGER_SECONDS", 0)


async def times_run(calendar, name):
    return [at[8:10] + " " + at[11:16] + at[19:22] for (at,) in await calendar.runs(name, "at")]


async def test_the_hour_that_is_skipped_in_spring(world):
    calendar = Calendar(world, "2027-03-13T00:00-05:00")
    for name, when in (("nine", "9am"), ("gap", "30 2 * * *")):
        await calendar.add(name, "cron", when)
    await calendar.add("interval", "every", "12h")

    await calendar.stay_awake(60)

    assert await times_run(calendar, "nine") == ["13 09:00-05", "14 09:00-04", "15 09:00-04"]
    assert await times_run(calendar, "gap") == ["13 02:30-05", "14 03:00-04", "15 02:30-04"]
    assert (await times_run(calendar, "interval"))[1:3] == ["14 00:00-05", "14 13:00-04"]


async def test_the_hour_that_comes_twice_in_autumn(world):
    calendar = Calendar(world, "2027-11-06T23:45-04:00")
    for name, when in (("nine", "9am"), ("twice", "1:30am"), ("hourly", "30 * * * *")):
        await calendar.add(name, "cron", when)
    await calendar.add("interval", "every", "2h")

    await calendar.stay_awake(28)

    assert await times_run(calendar, "nine") == ["07 09:00-05"]
    assert await times_run(calendar, "twice") == ["07 01:30-04", "08 01:30-05"]
    assert (await times_run(calendar, "hourly"))[:4] == ["07 00:30-04", "07 01:30-04", "07 01:30-05", "07 02:30-05"]
    assert (await times_run(calendar, "interval"))[:2] == ["07 01:45-04", "07 02:45-05"]


async def test_after_three_days_asleep_each_runs_once_or_is_skipped(world):
    calendar = Calendar(world, "2027-01-04T20:00+05:30")
    await calendar.add("daily", "cron", "9am", tz="Asia/Kolkata")
    await calendar.add("standup", "cron", "9am", tz="Asia/Kolkata", late="1h", check="echo Stand up")
    await calendar.add("often", "every", "10m", late="1h")
    await calendar.add("minutely", "cron", "* * * * *")
    await calendar.add("once", "at", "2h")

    await calendar.jump(72 * 3600 + 30)
    await calendar.jump(1)

    found = [
        await calendar.runs(name, "outcome", "missed", "late")
        for name in ("daily", "standup", "often", "minutely", "once")
    ]
    assert found == [
        [("nothing_new", 2, 11 * 3600 + 30)],
        [("skipped", 2, 11 * 3600 + 30)],
        [("nothing_new", 431, 30)],
        [("nothing_new", 1000, 30)],
        [("nothing_new", 0, 70 * 3600 + 30)],
    ]
    assert [(await calendar.ask("schedule.show", id=name))["next"][:1] for name in ("daily", "once")] == [
        ["2027-01-08T09:00:00+05:30"],
        [],
    ]
    assert await calendar.ask("feed.every") == []


async def test_an_idle_week_of_twenty_schedules_costs_no_call_and_says_nothing(world):
    calendar = Calendar(world, "2027-01-04T00:00-05:00")
    for number in range(19):
        option, when = ("every", f"{number + 6}h") if number % 2 else ("cron", f"0 {number},23 * * *")
        await calendar.add(f"s{number}", option, when, check="echo >> ../ran", prompt="Look into it.")
    await calendar.add("briefing", "cron", "9am", check="", is_digest=True)

    await calendar.stay_awake(7 * 24)

    assert len((world.root / "ran").read_text()) == 10 * 14 + sum(168 // hours for hours in range(7, 24, 2))
    assert await calendar.runs("briefing", "outcome") == [("nothing_new",)] * 7
    assert (world.endpoint.requests, await calendar.ask("feed.every")) == ([], [])


async def test_a_clock_that_is_set_back_neither_doubles_a_run_nor_stalls(world):
    calendar = Calendar(world, "2027-01-04T08:00-05:00")
    await calendar.add("daily", "cron", "9am")
    await calendar.stay_awake(2)
    await calendar.jump(-2 * 3600)
    await calendar.stay_awake(2)
    await calendar.jump(-365 * 86_400)
    await calendar.stay_awake(24)

    assert [at[:13] for (at,) in await calendar.runs("daily", "at")] == ["2027-01-04T09", "2026-01-05T09"]


async def test_a_clock_that_was_set_back_while_no_daemon_ran(world):
    calendar = Calendar(world, "2027-06-01T12:00-04:00")
    await calendar.add("often", "every", "10m")
    calendar.now -= 86400

    running = asyncio.create_task(calendar.daemon.scheduler.run())
    await calendar.daemon.store.until("schedule", lambda: calendar.daemon.store.schedules.due_by(calendar.now + 600))
    running.cancel()

    assert (await calendar.ask("schedule.show", id="often"))["next"][0].startswith("2027-05-31T12:10")
