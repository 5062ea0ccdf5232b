"""What clients can ask. A method is a public coroutine of one of these modules: `tasks.merge`, say."""

import inspect
from collections.abc import Awaitable, Callable

from pydantic import ConfigDict, validate_call

from sagent.daemon.handlers import (
    allow,
    backup,
    chat,
    doctor,
    feed,
    memory,
    recall,
    replay,
    screens,
    setup,
    status,
    tasks,
    usage,
)

METHODS: dict[str, Callable[..., Awaitable[object]]] = {
    f"{module.__name__.rpartition('.')[2]}.{name}": validate_call(config=ConfigDict(arbitrary_types_allowed=True))(
        handler
    )
    for module in (allow, backup, chat, doctor, feed, memory, recall, replay, screens, setup, status, tasks, usage)
    for name, handler in inspect.getmembers(module, inspect.iscoroutinefunction)
    if handler.__module__ == module.__name__ and not name.startswith("_")
}

# A slip in config.toml must not keep anyone from seeing or stopping what runs.
WORK_WITH_BROKEN_CONFIG = {"doctor.examine", "tasks.every", "tasks.show", "tasks.log", "tasks.stop"}
WORK_WITH_BROKEN_CONFIG |= {name for name in METHODS if name.startswith("screens.")}
