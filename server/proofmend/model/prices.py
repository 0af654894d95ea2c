"""Looks up a model's published prices and the size of its context window."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from proofmend.core.usage import Usage

if TYPE_CHECKING:  # it takes half a second to import
    from genai_prices.types import PriceCalculation

# For a model that is not known at all, in dollars a million tokens: as dear as any, so that the cap holds.
_CEILING_IN, _CEILING_OUT = 15, 75
_DOLLARS_A_SEARCH = 0.01  # published for every model alike, but not listed for every host


def priced(
    model: str, vendor: str | None, *, fresh: int, cached: int, written: int = 0, output: int, searches: int = 0
) -> Usage:
    """Return one call's usage with its cost. `fresh`, `cached` and `written` (to the cache) count input tokens."""
    # A gateway that subtracts one count from another can report less than none, which the price list refuses.
    fresh, cached, written, output = (max(0, tokens) for tokens in (fresh, cached, written, output))
    total, fees = fresh + cached + written, searches * _DOLLARS_A_SEARCH
    tokens = {"input_tokens": total, "cache_read_tokens": cached, "cache_write_tokens": written}
    for name, listing in _listings(model, vendor, **tokens, output_tokens=output):
        return Usage(1, total, cached, output, float(listing.total_price) + fees, estimated=name != model)
    return Usage(1, total, cached, output, (total * _CEILING_IN + output * _CEILING_OUT) / 1e6 + fees, estimated=True)


def listed_window(model: str, vendor: str | None) -> int | None:
    return next((listing.model.context_window for _, listing in _listings(model, vendor, input_tokens=0)), None)


def _listings(model: str, vendor: str | None, **tokens: int) -> Iterator[tuple[str, "PriceCalculation"]]:
    import genai_prices

    for name in (model, *_predecessors(model)):
        with suppress(LookupError):
            yield name, genai_prices.calc_price(genai_prices.Usage(**tokens), name, provider_id=vendor)


def _predecessors(model: str) -> list[str]:
    """Return the names of the model's earlier minor versions, the newest first.

    A model is often released before its price is listed, and seldom costs much more than the one before.
    """
    if not (match := re.fullmatch(r"(.+-\d+)-(\d)", model)):
        return []
    return [f"{match[1]}-{minor}" for minor in range(int(match[2]) - 1, 0, -1)]
