"""A schedule's check: running it, and telling news from none."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sagent.errors import SagentError
from sagent.intake.timing import in_short
from sagent.records.watchers import Schedule
from sagent.services import Services
from sagent.text import one_line, storable
from sagent.workspace.outside import run_outside

MARKER = "SAGENT_SCHEDULE"  # set for a check, so that it cannot add schedules
# These belong to the person's session and not to a project, so the newest value is the right one.
_OF_THE_SESSION = re.compile(
    r"(?i:(https?|all|no)_proxy)|SSH_AUTH_SOCK|DBUS_\w+|XDG_\w+|(WAYLAND_)?DISPLAY|TMPDIR|SAGENT_HOME"
)
# No secret, but without them a command would quietly use another tool or account.
_SELECTORS = re.compile(
    r"PATH|VIRTUAL_ENV|CONDA_PREFIX|PYTHONPATH"
    r"|KUBECONFIG|AWS_(PROFILE|(DEFAULT_)?REGION)|CLOUDSDK_CORE_PROJECT|GH_(HOST|REPO)"
)
_CANNOT_RUN = re.compile("not found|No such file|Permission denied|cannot execute|Is a directory", re.IGNORECASE)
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


def selectors_in(env: Mapping[str, str]) -> dict[str, str]:
    return {name: storable(value) for name, value in env.items() if _SELECTORS.fullmatch(name)}


def vault_name(schedule: Schedule) -> str:
    return f"schedule {schedule.name}"


async def _variables(services: Services, schedule: Schedule) -> dict[str, str]:
    if schedule.variables and schedule.name not in services.variables:
        kept = await services.vault.require(
            vault_name(schedule),
            services.settings.env,
            "The check's variables are",
            "Remove the schedule, and add it again.",
            BrokenCheck,
        )
        services.variables[schedule.name] = json.loads(kept)
    return services.variables[schedule.name] if schedule.variables else {}


async def run_check(services: Services, schedule: Schedule, changed: Sequence[str] = ()) -> Checked:
    session = {name: value for name, value in services.settings.env.items() if _OF_THE_SESSION.fullmatch(name)}
    env = session | schedule.origin.shell | schedule.env | services.settings.for_repo(schedule.origin.repo).env
    env |= await _variables(services, schedule)
    env |= {
        MARKER: schedule.name,
        "SAGENT_CHANGED": "\n".join(changed)[:_LONGEST_CHANGED],
        "TERM": "dumb",
        "NO_COLOR": "1",
    }
    try:
        ended = await run_outside(["bash", "-c", schedule.check], schedule.origin.folder, env, schedule.timeout)
    except OSError as error:
        raise BrokenCheck(f"The check cannot start in {schedule.origin.folder}: {error.strerror}.") from None
    output = services.access.mask(ended.output) if ended.output.strip() else ""
    if ended.code is None:
        raise BrokenCheck(f"The check timed out after {in_short(schedule.timeout)}.", "--timeout gives it longer.")
    if ended.code in (126, 127) and (not output or _CANNOT_RUN.search(output[-500:])):
        said = one_line(output[-300:], 300) or f"exit {ended.code}"
        raise BrokenCheck(f"The check cannot start: {said}", f"It runs in {schedule.origin.folder}: install it there.")
    if ended.code and not output and schedule.on == "output":
        fix = "If that only means nothing new, as with grep, end the command with `|| true`."
        raise BrokenCheck(f"The check failed (exit {ended.code}) with no output.", fix)
    return Checked(ended.code, output)


def news_in(schedule: Schedule, checked: Checked) -> str:
    """What stands for the check's news, to compare with the last run's. Empty when it has none."""
    if schedule.on == "failure":
        return "failing" if checked.exit_code else ""
    return checked.output and hashlib.sha256(checked.output.encode()).hexdigest()
