"""Finding a model on the first run: a provider's key in the environment, or a server on this machine."""

import asyncio
from dataclasses import dataclass

from sagent.llm.access import Access, Endpoint, Sourced
from sagent.llm.failures import ModelError
from sagent.llm.model import connect
from sagent.llm.providers import PRESETS, Provider, provider_at

_LISTING_SECONDS = 3


@dataclass(frozen=True)
class Offer:
    provider: str
    base_url: str
    key_source: str
    light: str
    strong: str
    is_local: bool
    caveat: str


async def discover(access: Access) -> list[Offer]:
    """Local servers are looked for only when nothing else was named or found."""
    urls = [access.address().value, *(p.base_url for p in PRESETS.values() if access.held_key(p.base_url).value)]
    if known := list(dict.fromkeys(filter(None, urls))):
        return [await offer(access, provider_at(url), access.held_key(url)) for url in known]
    local = await asyncio.gather(*(offer(access, preset, Sourced()) for preset in PRESETS.values() if preset.is_local))
    return [found for found in local if found.strong]


async def offer(access: Access, provider: Provider, key: Sourced) -> Offer:
    light, strong = provider.light, provider.strong
    if not strong:
        served = await _served(access, provider, key)
        light = strong = next((name for name in served if "embed" not in name), "")
    return Offer(provider.name, provider.base_url, key.source, light, strong, provider.is_local, provider.caveat)


async def _served(access: Access, provider: Provider, key: Sourced) -> list[str]:
    connection = await connect(Endpoint(provider, "chat", "", key), access.settings.env)
    try:
        async with asyncio.timeout(_LISTING_SECONDS):
            return await connection.models()
    except ModelError, TimeoutError:
        return []
    finally:
        await connection.close()
