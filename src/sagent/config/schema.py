"""Every setting, with its default and the values that it takes."""

import math
import re
from dataclasses import Field, dataclass, field, fields
from typing import Any

_CLOCK = r"\s*([01]?\d|2[0-3])(?:[:.]([0-5]\d))?\s*"
QUIET_HOURS = re.compile(f"{_CLOCK}(?:-|\N{EN DASH}|to){_CLOCK}")


def _one_of(default: str, *others: str) -> Any:
    return field(default=default, metadata={"choices": (default, *others)})


@dataclass(frozen=True)
class Workers:
    max: int = 8
    max_steps: int = 200
    max_minutes: float = 120.0
    check_minutes: float = 30.0
    milestone_steps: int = 30
    stall_minutes: float = 20.0
    keep_awake: bool = False
    agent: str = ""
    agent_login: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Models:
    provider: str = ""
    base_url: str = ""
    api: str = _one_of("auto", "chat", "responses")
    router: str = ""
    worker: str = ""
    fallback: str = ""
    router_provider: str = ""
    worker_provider: str = ""
    fallback_provider: str = ""
    context_tokens: int = 128_000
    router_tokens: int = 24_000
    first_token_seconds: float = 300.0
    stall_seconds: float = 90.0
    retry_seconds: float = 0.5


@dataclass(frozen=True)
class Budget:
    daily_usd: float = 25.0
    task_usd: float = 5.0
    daily_tokens: int = 50_000_000
    task_tokens: int = 10_000_000
    monitors_usd: float = 3.0
    monitors_tokens: int = 6_000_000
    memory_tokens: int = 2000


@dataclass(frozen=True)
class Keep:
    output_days: float = 30.0
    worktree_days: float = 14.0
    unaddressed_days: float = 7.0
    unaddressed_messages: int = 50_000


@dataclass(frozen=True)
class Notify:
    desktop: bool = True
    quiet_hours: str = field(default="", metadata={"pattern": QUIET_HOURS, "like": '"22:00-08:00"'})


@dataclass(frozen=True)
class Channels:
    poll_seconds: float = 30.0
    rounds: int = 6


@dataclass(frozen=True)
class Machines:
    default: str = ""
    silence_seconds: float = 20.0  # a NATS cluster may take half of that to elect a leader
    away_minutes: float = 10.0


@dataclass(frozen=True)
class RepoFile:
    """A repository's own `.sagent.toml`, which can grant nothing."""

    check: str = ""
    setup: str = ""


@dataclass(frozen=True)
class RepoSettings(RepoFile):
    """What the owner keeps privately for one repository."""

    copy: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    sandbox: str = _one_of("on", "off")
    lfs: bool = False
    review: str = _one_of("", "off", "risky", "always")


@dataclass(frozen=True)
class General:
    """The settings that stand above every section."""

    review: str = _one_of("risky", "off", "always")


@dataclass(frozen=True)
class Config(General):
    workers: Workers = field(default_factory=Workers)
    models: Models = Models()
    budget: Budget = Budget()
    keep: Keep = Keep()
    notify: Notify = Notify()
    channels: Channels = Channels()
    machines: Machines = Machines()
    repos: dict[str, RepoSettings] = field(default_factory=dict)


SECTIONS: dict[str, type] = {
    "workers": Workers,
    "models": Models,
    "budget": Budget,
    "keep": Keep,
    "notify": Notify,
    "channels": Channels,
    "machines": Machines,
}
KEYS = {f"{name}.{setting.name}": setting for name, section in SECTIONS.items() for setting in fields(section)}
GENERAL_KEYS = {setting.name: setting for setting in fields(General)}
KEYS |= GENERAL_KEYS
REPO_KEYS = {setting.name: setting for setting in fields(RepoSettings)}
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def checked(setting: Field[Any], value: object) -> object:
    """The value as the program uses it. A ValueError says what it should have been."""
    if choices := setting.metadata.get("choices"):
        return _require(str(value).strip().lower(), choices.__contains__, " or ".join(f'"{c}"' for c in choices if c))
    if pattern := setting.metadata.get("pattern"):
        return _require(value, lambda v: v == "" or pattern.fullmatch(str(v)), f"like {setting.metadata['like']}")
    if setting.type is bool:
        return _require(value, lambda v: isinstance(v, bool), "true or false")
    if setting.type is int:
        return _require(value, lambda v: type(v) is int and v > 0, "a whole number above 0")
    if setting.type is float:
        return _require(value, lambda v: type(v) in (int, float) and 0 < v < math.inf, "a number above 0")
    if setting.type is str:
        return str(_require(value, _is_text, "text in quotes")).strip()
    if setting.type == list[str]:
        return _require(
            [value] if isinstance(value, str) else value,
            _are_inner_paths,
            "paths inside the repository, or for a login, the home folder",
        )
    return _require(value, _are_variables, 'a table of NAME = "value"')


def _require(value: object, holds: Any, wanted: str) -> object:
    if not holds(value):
        raise ValueError(wanted)
    return value


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _are_inner_paths(value: object) -> bool:
    return isinstance(value, list) and all(
        _is_text(path) and path.strip("./") and not path.startswith("/") and not {"..", ".git"} & set(path.split("/"))
        for path in value
    )


def _are_variables(value: object) -> bool:
    return isinstance(value, dict) and all(VARIABLE_NAME.fullmatch(k) and _is_text(v) for k, v in value.items())
