"""Away from the screen: notifications and the status line."""

from datetime import UTC, datetime, timedelta

import pytest
from harness import FIX, Hold, done, poll
from textual import events

from sagent.daemon.attention import is_quiet
from sagent.scripted.script import Answer


def told(world):
    return world.notifications.read_text().split("----\n")[:-1] if world.notifications.exists() else []


async def test_only_what_comes_while_no_screen_has_the_focus_is_told_and_together(world, screen):
    titles = ("Unseen <b>one</b>", "Unseen two")
    async with screen() as chat:
        world.ask("chat.send", text="hello")
        await chat.until(lambda: world.ask("screens.opening")["seen"])
        world.task("Seen", FIX, done())
        await chat.sees("t1 Seen")
        seen = world.ask("screens.opening")["seen"]
        chat.app.post_message(events.AppBlur())
        await chat.until(lambda: world.ask("screens.opening")["seen"] > seen)

        world.route(lambda _: Answer(calls=[("start_task", {"title": title}) for title in titles]))
        world.run("send", "two things")

        (notification,) = poll(lambda: told(world))
    assert ("2 things need you" in notification, "Unseen two" in notification, "Seen" in notification) == (
        True,
        True,
        False,
    )


@pytest.mark.cold
def test_quiet_hours_hold_a_notification_until_they_end(world):
    now = datetime.now().astimezone()
    world.env["PYTHONPATH"] = str(world.root)  # the daemon's pauses, shortened
    (world.root / "sitecustomize.py").write_text(
        "import sys\nif 'sagent.daemon' in sys.orig_argv:\n    from sagent.daemon import attention\n"
        "    attention.GATHERING_SECONDS = attention.SPACING_SECONDS = 0.01\n"
    )
    world.run(
        "config", "set", "notify.quiet_hours", f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}"
    )
    world.task("At night", FIX, done())
    world.task("Later at night", FIX, done())
    assert told(world) == []

    world.run("config", "unset", "notify.quiet_hours")

    assert "2 things need you" in poll(lambda: told(world))[0]
    assert 'like "22:00-08:00"' in world.refusal("config", "set", "notify.quiet_hours", "evenings", code=2)


@pytest.mark.parametrize(
    ("hours", "hour", "quiet"),
    [
        ("22:00-08:00", 23, True),
        ("22:00-08:00", 7, True),
        ("22-8", 8, False),
        ("9:00 to 17.30", 17, True),
        ("", 3, False),
    ],
)
def test_quiet_hours_may_cross_midnight(hours, hour, quiet):
    assert is_quiet(hours, datetime(2027, 1, 2, hour, tzinfo=UTC)) is quiet


@pytest.mark.cold
def test_the_short_status_is_one_line_and_starts_no_daemon(world):
    assert (world.run("status", "--short").stdout, (world.home / "state").exists()) == ("off\n", False)
    world.task("Fix add", FIX, done())
    world.start("Slow", hold := Hold(done()))
    hold.wait()

    assert world.run("status", "--short").stdout == "1 needs you, 1 working\n"


async def test_a_screen_that_is_left_alone_counts_as_unwatched(world, screen, monkeypatch):
    monkeypatch.setattr("sagent.tui.app.UNTOUCHED_SECONDS", 0.2)
    async with screen() as chat:
        await chat.until(lambda: not chat.app._is_watched and chat.app._is_listed)
        await chat.pilot.pause(0.1)

        world.task("Fix add", FIX, done())

        assert "t1 ready: Fix add" in poll(lambda: told(world))[0]
