"""Times as people type them, and when they next come round."""

import itertools
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from sagent.errors import SagentError
from sagent.records.watchers import Timing

_UNITS = {"seconds secs": 1, "minutes mins": 60, "hours hrs": 3600, "days": 86_400, "weeks": 604_800}
_LONGEST = 366 * 86_400
_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_DAY_SETS = {"day": "*", "1d": "*", "daily": "*", "everyday": "*", "weekday": "1-5", "weekend": "0,6"}
_ALIASES = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}
_FIELDS = {"minute": "0-59", "hour": "0-23", "day-of-month": "1-31", "month": "1-12", "day-of-week": "0-7 or mon-sun"}
_CLOCK = re.compile(
    r"(?<![\w:.-])(?:(noon|midnight)|(\d\d?)(?:[:.](\d\d))? ?([ap])\.?m\b\.?|(\d\d?)[:.](\d\d))(?![\w:])"
)
_DASHES = str.maketrans("\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}", "---")
_MOST_MISSES_COUNTED = 1000


def zone_named(typed: str) -> str:
    wanted = typed.strip().replace(" ", "_").lower()
    names = available_timezones() | {"UTC"}
    if found := next((name for name in names if name.lower() == wanted), None):
        return found
    like = next((name for name in sorted(names) if name.lower().endswith(f"/{wanted}")), "Europe/Berlin")
    raise SagentError(f"There is no time zone {typed[:60]}.", f"Give an IANA name, such as {like}.")


def seconds_in(typed: str, option: str) -> float:
    if (seconds := _duration(_plain(typed))) is None or not 0 < seconds <= _LONGEST:
        raise SagentError(
            f"{option} {typed[:60]} is not a length of time up to a year.", "Write it like 90m, 5s or 1h30m."
        )
    return seconds


def read(option: str, typed: str, zone: str, now: float) -> Timing:
    """Each option takes whatever can only mean one thing: `--every "weekday at 9am"` is a cron."""
    text = _plain(typed)
    option = "every" if re.match(r"\s*every\s", typed, re.IGNORECASE) else option
    if option == "every" and re.fullmatch(r"[\d:.]+", text):
        raise SagentError(f"--every {typed[:60]} has no unit.", 'Write it like 90m, or "day at 9am".')
    if option == "at" and (moment := _once(text, datetime.fromtimestamp(now, ZoneInfo(zone)))):
        if moment.timestamp() <= now:
            raise SagentError(f"--at {typed[:60]} has passed.", "Give a time that is still to come.")
        return Timing("at", moment.isoformat(), zone)
    if option == "every" and _duration(text) is not None:
        if (seconds := seconds_in(text, "--every")) < 1:
            raise SagentError(f"--every {typed[:60]} is under a second.", "Give 1s or more.")
        return Timing("every", f"{seconds:.10g}", zone)
    if expression := _ALIASES.get(text.removeprefix("@")) or _in_words(text):
        return _cron(expression, zone, now)
    if option == "cron":
        return _cron(text, zone, now)
    like = {"at": '9am, "tomorrow 17:30", "2030-03-01 09:00" or 90m', "every": '10m, 1h30m or "mon-fri 9am"'}[option]
    raise SagentError(f"--{option} {typed[:60]} is not understood.", f"Write it like {like}.")


def first_due(timing: Timing, now: float) -> float | None:
    if timing.kind == "every":
        return now + float(timing.value)
    return datetime.fromisoformat(timing.value).timestamp() if timing.kind == "at" else next(after(timing, now), None)


def after(timing: Timing, due: float) -> Iterator[float]:
    """An interval is counted in real seconds, and a cron by the clock on the wall."""
    if timing.kind == "every":
        yield from (due + float(timing.value) * number for number in itertools.count(1))
    elif timing.kind == "cron":
        moments = CronSim(timing.value, datetime.fromtimestamp(due, ZoneInfo(timing.zone)))
        yield from (moment.timestamp() for moment in moments if moment.timestamp() > due)


def catch_up(timing: Timing, due: float, now: float) -> tuple[float, int]:
    """The last time that it was due, and how many came before that one."""
    if timing.kind == "every":
        missed = int((now - due) // float(timing.value))
        return due + missed * float(timing.value), missed
    passed = list(itertools.islice(itertools.takewhile(now.__ge__, after(timing, due)), _MOST_MISSES_COUNTED))
    if len(passed) == _MOST_MISSES_COUNTED:
        passed[-1] = next(
            CronSim(timing.value, datetime.fromtimestamp(now, ZoneInfo(timing.zone)), reverse=True)
        ).timestamp()
    return max([due, *passed]), len(passed)


def shown(moment: float, zone: str) -> str:
    return datetime.fromtimestamp(moment, ZoneInfo(zone)).isoformat(timespec="seconds")


def described(timing: Timing) -> str:
    if timing.kind == "every":
        return f"every {in_short(float(timing.value))}"
    if timing.kind == "at":
        return f"once, at {shown(datetime.fromisoformat(timing.value).timestamp(), timing.zone)[:16].replace('T', ' ')}"
    return f"cron {timing.value}" if timing.kind == "cron" else f"on changes to {timing.value}"


def in_short(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "m")):
        if seconds % size == 0:
            return f"{seconds / size:.10g}{unit}"
    return f"{seconds:.10g}s"


def _plain(typed: str) -> str:
    text = " ".join(typed[:200].translate(_DASHES).lower().split()).removeprefix("every ").removeprefix("next ")
    return f"{text}:00" if re.search(r" at \d\d?$", text) else text


def _duration(text: str) -> float | None:
    text = text if any(map(str.isdigit, text)) else "1" + text.removeprefix("an ").removeprefix("a ")
    if not re.fullmatch(r"(?:\d+(?:\.\d+)? ?[a-z]+(?:,? (?:and )?)?)+", text, re.ASCII):
        return None
    total = 0.0
    for amount, unit in re.findall(r"(\d+(?:\.\d+)?) ?([a-z]+)", text):
        sizes = [size for names, size in _UNITS.items() for name in names.split() if unit in (name, name[:-1], name[0])]
        if not sizes:
            return None
        total += float(amount) * sizes[0]
    return total


def _clock(text: str) -> tuple[time, str] | None:
    """The one time of day in a text, and the other words."""
    if len(matches := list(_CLOCK.finditer(text))) != 1:
        return None
    word, hour, minute, half, hour_of_24, minute_of_24 = (match := matches[0]).groups()
    hours = {"midnight": 0, "noon": 12}[word] if word else int(hour or hour_of_24)
    minutes = int(minute or minute_of_24 or 0)
    if minutes > 59 or not (1 <= hours <= 12 if half else hours < 24):
        raise SagentError(
            f"The {'minute' if minutes > 59 else 'hour'} of {match[0]} is out of range.", "Write it like 9am or 21:30."
        )
    others = [w for w in f"{text[: match.start()]} {text[match.end() :]}".split() if w not in ("at", "on", "every")]
    if half:
        hours = hours % 12 + (12 if half == "p" else 0)
    return time(hours, minutes), " ".join(others).strip(",")


def _once(text: str, now: datetime) -> datetime | None:
    if (seconds := _duration(text.removeprefix("in ").removeprefix("+"))) is not None:
        return datetime.fromtimestamp(now.timestamp() + seconds_in(f"{seconds:f}s", "--at"), now.tzinfo)
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d[\d:.]* ?(z|[+-][\d:]+)?", text):
            moment = datetime.fromisoformat(text[:11].upper() + text[11:].upper().replace(" ", ""))
            return moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)
        if not (found := _clock(text)):
            return None
        clock, day = found
        if re.fullmatch(r"\d{4}-\d\d-\d\d", day):
            return datetime.combine(date.fromisoformat(day), clock, now.tzinfo)
    except ValueError as error:
        raise SagentError(f"--at {text[:60]} is no date: {error}.", "Write it like 2030-03-01 09:00.") from None
    week = [datetime.combine(now.date() + timedelta(days), clock, now.tzinfo) for days in range(8)]
    if day in ("today", "tonight", "tomorrow"):
        return week[1 if day == "tomorrow" else 0]
    fitting = (moment for moment in week if not day or _weekday(day) == moment.isoweekday() % 7)
    return next((moment for moment in fitting if moment.timestamp() > now.timestamp()), None)


def _weekday(word: str) -> int | None:
    return next((number for number, name in enumerate(_DAYS) if len(word) > 2 and name.startswith(word)), None)


def _weekdays(text: str) -> str | None:
    """As a cron field."""
    fields = []
    for part in re.split(r" ?, ?| and | ", re.sub(r" ?- ?| to ", "-", text)):
        ends = [
            _weekday(end) if _weekday(end) is not None else _weekday(end.removesuffix("s")) for end in part.split("-")
        ]
        if part.removesuffix("s") in _DAY_SETS:
            fields.append(_DAY_SETS[part.removesuffix("s")])
        elif len(days := [end for end in ends if end is not None]) == len(ends) <= 2:
            fields.append(_day_range(days[0], days[-1]))
        else:
            return None
    return ",".join(fields)


def _day_range(first: int, last: int) -> str:
    """It may run through Sunday, as in fri-mon."""
    if first == last:
        return str(first)
    return f"{first}-{last}" if first < last else f"{first}-6,0-{last}"


def _in_words(text: str) -> str | None:
    if not (found := _clock(text)):
        return None
    clock, days = found
    return f"{clock.minute} {clock.hour} * * {weekdays}" if (weekdays := _weekdays(days or "day")) else None


def _cron(expression: str, zone: str, now: float) -> Timing:
    fields = expression.split()
    if len(fields) != len(_FIELDS):
        cause = f"--cron {expression[:60]} has {len(fields)} of the five fields: {', '.join(_FIELDS)}."
        raise SagentError(cause, 'Write it in quotes, like "0 9 * * mon-fri", "mon-fri 9am" or @daily.')
    fields[-1] = _weekdays(fields[-1]) or fields[-1]
    timing = Timing("cron", " ".join(fields), zone)
    try:
        if next(after(timing, now), None) is None:
            raise CronSimError("Bad day-of-month")
    except CronSimError as error:
        name = str(error).removeprefix("Bad ")
        cause = f"The {name} field of --cron {expression[:60]} cannot be {fields[list(_FIELDS).index(name)][:20]}."
        raise SagentError(
            cause, f"It takes {_FIELDS[name]}, in lists, ranges and steps, and must come round."
        ) from None
    return timing
