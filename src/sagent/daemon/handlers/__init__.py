"""What clients can ask. A method is a public coroutine of one of these modules: `tasks.merge`, say."""

import importlib
import inspect
import pkgutil
from collections.abc import Awaitable, Callable

from pydantic import ConfigDict, validate_call

_MODULES = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]

METHODS: dict[str, Callable[..., Awaitable[object]]] = {
    f"{module.__name__.rpartition('.')[2]}.{name}": validate_call(config=ConfigDict(arbitrary_types_allowed=True))(
        handler
    )
    for module in _MODULES
    for name, handler in inspect.getmembers(module, inspect.iscoroutinefunction)
    if handler.__module__ == module.__name__ and not name.startswith("_")
}

# A slip in config.toml must not keep anyone from seeing or stopping what runs.
WORK_WITH_BROKEN_CONFIG = {
    "doctor.examine",
    "tasks.every",
    "tasks.show",
    "tasks.log",
    "tasks.stop",
    "schedule.pause",
    "trust.pause",
}
WORK_WITH_BROKEN_CONFIG |= {name for name in METHODS if name.startswith("screens.")}
