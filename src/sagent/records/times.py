"""The time, as records hold it."""

from datetime import datetime


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def today() -> str:
    return now()[:10]
