"""Times as people type them."""

import itertools
import re
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sagent.errors import SagentError
from sagent.intake import timing

ZONE = "America/New_York"
SATURDAY_NOON = datetime.fromisoformat("2027-01-02T12:00-05:00").timestamp()


@pytest.mark.parametrize(
    ("option", "typed", "kind", "value"),
    [
        ("cron", "0 9 * * mon-fri", "cron", "0 9 * * 1-5"),
        ("cron", " 0  9 * * Fri\N{EN DASH}Mon ", "cron", "0 9 * * 5-6,0-1"),
        ("cron", "@Daily", "cron", "0 0 * * *"),
        ("cron", "9am", "cron", "0 9 * * *"),
        ("cron", "Mon-Fri 09:00", "cron", "0 9 * * 1-5"),
        ("cron", "every weekday at 9:30 PM", "cron", "30 21 * * 1-5"),
        ("cron", "12am on tuesdays and thurs", "cron", "0 0 * * 2,4"),
        ("every", "90m", "every", "5400"),
        ("every", "5s", "every", "5"),
        ("every", "1h 30min", "every", "5400"),
        ("every", "2 Hours", "every", "7200"),
        ("every", "hour", "every", "3600"),
        ("every", "day at noon", "cron", "0 12 * * *"),
        ("at", "9am", "at", "2027-01-03T09:00:00-05:00"),
        ("at", "17.30", "at", "2027-01-02T17:30:00-05:00"),
        ("at", "tomorrow 5 p.m.", "at", "2027-01-03T17:00:00-05:00"),
        ("at", "sat 9am", "at", "2027-01-09T09:00:00-05:00"),
        ("at", "in 90m", "at", "2027-01-02T13:30:00-05:00"),
        ("at", "2027-07-01 9am", "at", "2027-07-01T09:00:00-04:00"),
        ("at", "2027-07-01T09:00:05.5Z", "at", "2027-07-01T09:00:05.500000+00:00"),
        ("at", "every monday 9am", "cron", "0 9 * * 1"),
        ("every", "weekday at 9", "cron", "0 9 * * 1-5"),
        ("cron", "every 10 minutes", "every", "600"),
        ("at", "mon-fri 9am", "cron", "0 9 * * 1-5"),
    ],
)
def test_what_is_understood(option, typed, kind, value):
    read = timing.read(option, typed, ZONE, SATURDAY_NOON)

    assert (read.kind, read.value) == (kind, value)


@pytest.mark.parametrize(
    ("option", "typed", "named"),
    [
        ("cron", "61 9 * * *", "minute field"),
        ("cron", "0 25 * * *", "hour field"),
        ("cron", "0 9 31 2 *", "day-of-month field"),
        ("cron", "0 9 * 13 *", "month field"),
        ("cron", "0 9 * * funday", "day-of-week field"),
        ("cron", "0 9 * *", "4 of the five fields"),
        ("every", "1:30", "no unit"),
        ("every", "0s", "not a length"),
        ("every", "1ms", "not understood"),
        ("every", "3 months", "not understood"),
        ("at", "13pm", "hour of 13pm"),
        ("at", "today 9am", "has passed"),
        ("at", "2027-02-30 09:00", "no date"),
    ],
)
def test_what_is_refused_is_named(option, typed, named):
    with pytest.raises(SagentError, match=named):
        timing.read(option, typed, ZONE, SATURDAY_NOON)


WORDS = re.split(
    "/(?!5)", "0/9/31/99999999999/*/*/5/-/,/:/am/pm/mon/fri/day/at/in/15m/1.5h/L/#/9999-12-31/23:59/²/٣/ / "
)


@given(st.sampled_from(["cron", "every", "at"]), st.text() | st.lists(st.sampled_from(WORDS), max_size=10).map("".join))
def test_any_text_is_refused_or_comes_round_in_order(option, typed):
    try:
        read = timing.read(option, typed, ZONE, SATURDAY_NOON)
    except SagentError as error:
        assert error.fix
    else:
        times = [
            SATURDAY_NOON,
            due := timing.first_due(read, SATURDAY_NOON),
            *itertools.islice(timing.after(read, due), 3),
        ]
        assert times == sorted(set(times)) and timing.shown(due, ZONE)


def test_zones_are_read_in_any_case_and_a_city_is_completed():
    assert timing.zone_named("asia/kolkata") == "Asia/Kolkata"
    with pytest.raises(SagentError, match="America/New_York"):
        timing.zone_named("New York")
