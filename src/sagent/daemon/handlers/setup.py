"""The daemon's half of the first run: finding a model, and keeping its key."""

from dataclasses import asdict

from sagent.daemon.call import Call
from sagent.errors import SagentError
from sagent.llm import discovery
from sagent.llm.access import ROLES, Sourced, check_address
from sagent.llm.providers import PRESETS, provider_at
from sagent.protocol import Json


async def find(call: Call) -> Json:
    offers = await discovery.discover(call.daemon.access)
    return {"offers": [asdict(offer) for offer in offers], "providers": list(PRESETS)}


async def describe(call: Call, provider: str) -> Json:
    """What to suggest for a preset's name, or for an address."""
    if "://" in provider:
        check_address(provider)
    elif provider.lower() not in PRESETS:
        raise SagentError(f"There is no provider {provider}.", f"Give an address, or one of {', '.join(PRESETS)}.")
    chosen, access = PRESETS.get(provider.lower()) or provider_at(provider), call.daemon.access
    return asdict(await discovery.offer(access, chosen, access.held_key(chosen.base_url)))


async def unstored(call: Call) -> list[str]:
    """The variables that hold a key which a daemon with no shell behind it would lack."""
    access = call.daemon.access
    keys = {url: access.held_key(url) for role in ROLES if (url := access.address(role).value)}
    return [key.source for url, key in keys.items() if key.source.startswith("$") and not call.daemon.vault.place(url)]


async def keep_key(call: Call, base_url: str, value: str | None = None) -> Json:
    """Store a key; with no value, the one that the daemon holds for this address."""
    daemon = call.daemon
    key = (value or daemon.access.held_key(base_url).value).strip()
    if not (key and key.isascii() and key.isprintable() and " " not in key):
        raise SagentError("That is not a key.", "Copy it again, with nothing round it.")
    place = await daemon.vault.store(base_url, key, call.env)
    daemon.access.hold(base_url, Sourced(key, place))
    daemon.take_settings({})
    return {"place": place}
