"""Joining a relay, and saying who may send through it."""

import re
from typing import Literal

from sagent.daemon.call import Call
from sagent.errors import SagentError
from sagent.protocol import Json
from sagent.records.messages import Sender


async def connect(call: Call, code: str) -> Json:
    await call.daemon.relaying.connect(code, call.env)
    return {"url": call.store.mark("relay")}


async def disconnect(call: Call) -> Json:
    return {"url": call.store.mark("relay"), "told": await call.daemon.relaying.disconnect()}


async def add(call: Call, name: str, role: Literal["owner", "member", "hook"]) -> Json:
    if not re.fullmatch(r"\w[\w.@-]{0,39}", name.strip()):
        raise SagentError(f"{name[:60]} cannot be a name.", "Use one word of up to 40 characters, such as phone or ci.")
    origin = call.origin()
    return await call.daemon.relaying.add(name.strip(), role, origin, call.key) | {"repo": origin.repo}


async def revoke(call: Call, name: str) -> Json:
    return _view(await call.daemon.relaying.revoke(name))


async def every(call: Call) -> list[Json]:
    return [_view(sender) for sender in call.store.relaying.senders().values()]


def _view(sender: Sender) -> Json:
    return {"name": sender.name, "role": sender.role, "repo": sender.origin.repo, "created": sender.created}
