"""What a call cost, from the price list that ships with genai-prices."""

import asyncio
import importlib

from sagent.entries import Usage
from sagent.llm.access import Endpoint

_priced: dict[tuple[str, str], bool] = {}


async def is_priced(endpoint: Endpoint) -> bool:
    """A local preset's models are not, so those set-ups never load the list, which takes 5 MB."""
    if endpoint.provider.is_local and endpoint.provider.name != "custom" and not endpoint.provider.strong:
        return False
    if (key := (endpoint.url, endpoint.model)) not in _priced:
        await asyncio.to_thread(importlib.import_module, "genai_prices.data")
        _priced[key] = cost_of(endpoint, Usage()) is not None
    return _priced[key]


def cost_of(endpoint: Endpoint, used: Usage) -> float | None:
    """In US dollars. Behind an address that the list lacks, a gateway say, a model has its maker's price."""
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=used.input, cache_read_tokens=min(used.cached, used.input), output_tokens=used.output
    )
    for model, url in ((endpoint.model, endpoint.url), (endpoint.model.rpartition("/")[2], None)):
        try:
            return float(genai_prices.calc_price(usage, model, provider_api_url=url).total_price)
        except LookupError:
            continue
    return None
