"""A schedule's check: running it, and telling news from none."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sagent.errors import SagentError
from sagent.intake.timing import in_short
from sagent.text import one_line
from sagent.watchers import Schedule
from sagent.worker.services import Services
from sagent.workspace.outside import run_outside

MARKER = "SAGENT_SCHEDULE"  # set for a check, so that it cannot add schedules
# These belong to the person's session and not to a project, so the newest value is the right one.
_OF_THE_SESSION = re.compile(
    r"(?i:(https?|all|no)_proxy)|SSH_AUTH_SOCK|DBUS_\w+|XDG_\w+|(WAYLAND_)?DISPLAY|TMPDIR|SAGENT_HOME"
)
_LONGEST_CHANGED = 30_000


@dataclass(frozen=True)
class Checked:
    exit_code: int
    output: str


class BrokenCheck(SagentError):
    """It said nothing about the thing that it checks."""


def variables_named(command: str, env: Mapping[str, str]) -> list[str]:
    named = re.findall(r"\$\{?([A-Za-z_]\w*)", command)
    return [name for name in dict.fromkeys(named) if name in env and name not in ("PWD", "OLDPWD", "PATH", "HOME", "_")]


async def run_check(services: Services, schedule: Schedule, changed: Sequence[str] = ()) -> Checked:
    known, mask = services.settings.env | services.variables.get(schedule.name, {}), services.access.mask
    env = {name: value for name, value in known.items() if _OF_THE_SESSION.fullmatch(name)} | schedule.origin.shell
    env |= services.settings.for_repo(schedule.origin.repo).env
    if missing := [name for name in schedule.variables if name not in known]:
        fix = "Values are never stored: run any sagent command from a shell that has it."
        raise BrokenCheck(f"The check cannot start: the daemon has not been given ${missing[0]}.", fix)
    env |= {name: known[name] for name in schedule.variables}
    names = "\n".join(changed)[:_LONGEST_CHANGED]
    env |= {"PATH": schedule.path, MARKER: schedule.name, "SAGENT_CHANGED": names, "TERM": "dumb", "NO_COLOR": "1"}
    try:
        ended = await run_outside(["bash", "-c", schedule.check], schedule.origin.folder, env, schedule.timeout)
    except OSError as error:
        raise BrokenCheck(f"The check cannot start in {schedule.origin.folder}: {error.strerror}.") from None
    output = mask(ended.output) if ended.output.strip() else ""
    if ended.code is None:
        raise BrokenCheck(f"The check timed out after {in_short(schedule.timeout)}.", "--timeout gives it longer.")
    if ended.code in (126, 127):
        raise BrokenCheck(f"The check cannot start: {one_line(output[-300:], 300) or f'exit {ended.code}'}")
    if ended.code and not output and schedule.on == "output":
        fix = "If that only means nothing new, as with grep, end the command with `|| true`."
        raise BrokenCheck(f"The check failed (exit {ended.code}) with no output.", fix)
    return Checked(ended.code, output)


def news_in(schedule: Schedule, checked: Checked) -> str:
    """What stands for the check's news, to compare with the last run's. Empty when it has none."""
    if schedule.on == "failure":
        return "failing" * bool(checked.exit_code)
    return checked.output and hashlib.sha256(checked.output.encode()).hexdigest()
