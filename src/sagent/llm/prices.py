"""What a call cost, from the price list that ships with genai-prices."""

from sagent.entries import Reply
from sagent.llm.providers import provider_at


def cost_of(reply: Reply) -> float | None:
    """In US dollars. None for a local or unknown server, or a model that the list lacks."""
    if not provider_at(reply.endpoint).strong:
        return None
    from genai_prices import Usage, calc_price  # 5 MB, which other set-ups need not pay

    used = reply.usage
    usage = Usage(input_tokens=used.input, cache_read_tokens=min(used.cached, used.input), output_tokens=used.output)
    try:
        return float(calc_price(usage, reply.model, provider_api_url=reply.endpoint).total_price)
    except LookupError:
        return None
