"""What a call cost, from the price list that ships with genai-prices."""

import asyncio
import importlib
import sys

lazy import genai_prices

from sagent.entries import Usage

_LIST = "genai_prices.data"
_known: dict[tuple[str, str], bool] = {}
_looking = asyncio.Lock()


async def is_priced(url: str, model: str) -> bool:
    """The list takes 5 MB, so a child looks first: a daemon whose models are not in it never loads it."""
    if (url, model) not in _known:
        async with _looking:
            if (url, model) not in _known:  # another call may have looked meanwhile
                _known[url, model] = await _look_up(url, model)
    return _known[url, model]


def cost_of(url: str, model: str, used: Usage) -> float | None:
    """In US dollars. Behind an address that the list lacks, a gateway say, a model has its maker's price."""
    usage = genai_prices.Usage(
        input_tokens=used.input, cache_read_tokens=min(used.cached, used.input), output_tokens=used.output
    )
    for name, address in ((model, url), (model.rpartition("/")[2], None)):
        try:
            return float(genai_prices.calc_price(usage, name, provider_api_url=address).total_price)
        except LookupError:
            continue
    return None


async def _look_up(url: str, model: str) -> bool:
    if _LIST not in sys.modules:
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, url, model, stdout=asyncio.subprocess.PIPE
        )
        if (await child.communicate())[0].strip() == b"None":
            return False
        await asyncio.to_thread(importlib.import_module, _LIST)
    return cost_of(url, model, Usage()) is not None


if __name__ == "__main__":
    print(cost_of(sys.argv[1], sys.argv[2], Usage()))
