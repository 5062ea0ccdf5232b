"""How the daemon is, and where each setting comes from."""

import os
import sys
from operator import attrgetter

from sagent import __version__
from sagent.config.schema import KEYS
from sagent.daemon.call import Call
from sagent.llm.access import Sourced
from sagent.protocol import Json


async def show(call: Call, with_disk: bool = False) -> Json:
    daemon, access = call.daemon, call.daemon.access
    config, address = daemon.settings.config, access.address()
    settings = {
        key: {
            "value": (value := attrgetter(key)(config)),
            "source": "default" if value in (setting.default, []) else "config.toml",
        }
        for key, setting in KEYS.items()
    }
    key_source = access.held_key(address.value).source or daemon.vault.place(address.value)
    chosen = {
        "models.base_url": address,
        "models.router": access.model("router"),
        "models.worker": access.model("worker"),
        "key": Sourced("set" if key_source else "", key_source),
    }
    return {
        "pid": os.getpid(),
        "version": __version__,
        "paused": daemon.services.is_paused,
        "service": "--service" in sys.argv,
        "started": daemon.started,
        "config": str(daemon.home.config),
        "state": str(daemon.home.state),
        "tasks": call.store.tasks.count_by_state(),
        "feed": call.store.feed.count_open(),
        "relay": daemon.relaying.view(),
        "channels": daemon.channeling.views(),
        "machines": daemon.docking.views(),
        "disk": await daemon.housekeeping.disk_use() if with_disk else None,
        "settings": settings
        | {key: {"value": found.value, "source": found.source or "default"} for key, found in chosen.items()},
    }
