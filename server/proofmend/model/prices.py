"""What a call cost."""

import re
from contextlib import suppress

from proofmend.core.usage import Usage

# For a model that is not known at all, in dollars a million tokens: as dear as any, so that the cap holds.
_CEILING_IN, _CEILING_OUT = 15, 75


def priced(model: str, provider: str, *, fresh: int, cached: int, written: int, output: int) -> Usage:
    """`fresh`, `cached` and `written` (to the cache) are the three kinds of input token."""
    import genai_prices  # takes half a second

    total = fresh + cached + written
    tokens = genai_prices.Usage(
        input_tokens=total, cache_read_tokens=cached, cache_write_tokens=written, output_tokens=output
    )
    for name in (model, *_predecessors(model)):
        with suppress(LookupError):
            dollars = float(genai_prices.calc_price(tokens, name, provider_id=provider).total_price)
            return Usage(1, total, cached, output, dollars, estimated=name != model)
    return Usage(1, total, cached, output, (total * _CEILING_IN + output * _CEILING_OUT) / 1e6, estimated=True)


def _predecessors(model: str) -> list[str]:
    """A model is often released before its price is listed, and seldom costs much more than the one before."""
    if not (match := re.fullmatch(r"(.+-\d+)-(\d)", model)):
        return []
    return [f"{match[1]}-{minor}" for minor in range(int(match[2]) - 1, 0, -1)]
