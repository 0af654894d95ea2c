"""Looks up a model's published prices and the size of its context window."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from proofmend.core.usage import Usage

if TYPE_CHECKING:  # it takes half a second to import
    from genai_prices.types import PriceCalculation

# For a model that is not known at all, in dollars a million tokens: as dear as a flagship, so that the cap holds.
_CEILING_FRESH, _CEILING_CACHED, _CEILING_WRITTEN, _CEILING_OUTPUT = 10, 1, 12.5, 50
_DOLLARS_A_SEARCH = 0.01  # published for every model alike, but not listed for every host


def priced(
    model: str,
    vendor: str | None,
    *,
    fresh: int,
    cached: int,
    written: int = 0,
    output: int,
    searches: int = 0,
    served: str | None = None,
) -> Usage:
    """Return one call's usage with its cost. `fresh`, `cached` and `written` (to the cache) count input tokens.

    `served` is the model that the reply names. It tells what lies behind a deployment's name or another alias.
    """
    # A gateway that subtracts one count from another can report less than none, which the price list refuses.
    fresh, cached, written, output = (max(0, tokens) for tokens in (fresh, cached, written, output))
    total, fees = fresh + cached + written, searches * _DOLLARS_A_SEARCH
    tokens = {"input_tokens": total, "cache_read_tokens": cached, "cache_write_tokens": written}
    names = [served, model] if served else [model]
    own = [(name, vendor) for name in names]
    similar = [each for name in names for each in (*_predecessors(name, vendor), *_at_other_vendors(name))]
    for is_estimate, candidates in ((False, own), (True, similar)):
        for listing in _listings(candidates, **tokens, output_tokens=output):
            return Usage(1, total, cached, output, float(listing.total_price) + fees, is_estimate)
    ceiling = fresh * _CEILING_FRESH + cached * _CEILING_CACHED + written * _CEILING_WRITTEN + output * _CEILING_OUTPUT
    return Usage(1, total, cached, output, ceiling / 1e6 + fees, estimated=True)


def listed_window(model: str, vendor: str | None) -> int | None:
    listings = _listings([(model, vendor), *_predecessors(model, vendor)], input_tokens=0)
    return next((listing.model.context_window for listing in listings), None)


def vendor_at(address: str) -> str | None:
    """Return the vendor whose API is at `address`, if its prices are listed."""
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider(None, None, address).id
    return None


def _listings(candidates: list[tuple[str, str | None]], **tokens: int) -> Iterator["PriceCalculation"]:
    """Yield the price of `tokens` for each pair of a model and a vendor that is listed. None stands for its maker."""
    import genai_prices

    for name, vendor in candidates:
        with suppress(LookupError):
            yield genai_prices.calc_price(genai_prices.Usage(**tokens), name, provider_id=vendor)


def _predecessors(model: str, vendor: str | None) -> list[tuple[str, str | None]]:
    """Return the model's earlier minor versions, the newest first.

    A model is often released before its price is listed, and seldom costs much more than the one before.
    """
    if not (match := re.fullmatch(r"(.+-\d+[-.])(\d)(-[a-z].*|)", model)):
        return []
    return [(f"{match[1]}{minor}{match[3]}", vendor) for minor in range(int(match[2]) - 1, 0, -1)]


def _at_other_vendors(model: str) -> list[tuple[str, str | None]]:
    """Return the same model where others sell it. OpenRouter lists nearly all, as MAKER/NAME."""
    return [(model, "openrouter"), (model.rpartition("/")[2], None)]
