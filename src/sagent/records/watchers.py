"""The records of what watches for free: schedules and monitors."""

from dataclasses import dataclass, field
from typing import Literal

from sagent.records.messages import Origin
from sagent.records.times import now

Mode = Literal["off", "observe", "auto"]


@dataclass(frozen=True, slots=True)
class Timing:
    kind: Literal["cron", "every", "at", "watch"]
    value: str  # five cron fields; seconds; an ISO time; a path
    zone: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    name: str
    timing: Timing
    origin: Origin
    base: str | None = None  # the branch that it was added on
    key: str = ""  # of the request that added it
    created: str = field(default_factory=now)

    check: str = ""
    env: dict[str, str] = field(default_factory=dict)  # the check's PATH, and the like
    variables: tuple[str, ...] = ()  # the others that it is given, whose values are in the vault
    timeout: float = 300
    on: Literal["output", "failure"] = "output"
    repeat: bool = False
    prompt: str = ""
    read_only: bool = False
    digest: bool = False
    late: float | None = None  # a run that is more seconds late than this is skipped

    paused: bool = False
    due: float | None = None
    tries: int = 0  # at the run that is due
    last_news: str = ""  # stands for what the check last said, or for a digest, how far the last one reached
    is_broken: bool = False  # its alert has been given
    task: str | None = None  # the latest


@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduleRun:
    schedule: str
    at: str
    due: str | None  # None when a person asked for it
    outcome: Literal["nothing_new", "woke", "failed", "skipped"]
    detail: str = ""
    missed: int = 0  # the earlier due times that this run stands for
    late: float = 0
    exit_code: int | None = None
    task: str | None = None
    item: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Monitor:
    name: str
    origin: Origin
    base: str | None
    key: str = ""
    created: str = field(default_factory=now)
    mode: Mode = "observe"

    source: str
    people_only: bool = False
    new_threads: bool = False
    senders: tuple[str, ...] = ()
    match: str = ""
    rate: tuple[int, float] = (60, 3600)  # so many in so many seconds

    policy: str
    max_lines: int = 100


@dataclass(frozen=True, slots=True)
class Verdict:
    message: str
    monitor: str
    why: str | None  # None while it waits to be judged
    picked: bool = False
    task: str | None = None
