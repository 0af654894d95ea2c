"""A fix that leaves other tests of the same bug failing is not verified. An unrelated failure changes nothing."""

import pytest

PRICES = """
    --- prices.py
    RATES = {"eu": 2}

    def rate(country):
        return RATES[country]

    def label(count):
        return "items"

    def broken():
        return 1 / 0
    --- test_prices.py
    import pytest
    from prices import broken, label, rate

    @pytest.mark.parametrize("country", ["EU", "Eu"])
    def test_rate(country):
        assert rate(country) == 2

    def test_mixed_case():
        assert rate("eU") == 2

    def test_one():
        assert label(1) == "item"

    def test_minus_one():
        text = label(-1)
        assert text == "item"

    def test_unrelated():
        assert broken()

    def test_unrelated_result():
        assert len("a") == 2
"""
CASES = "the fix may be incomplete, as other cases of the same test still fail: test_prices.py::"
ALIKE = "the fix may be incomplete, as tests that seem to have the same cause still fail: test_prices.py::"


@pytest.mark.parametrize(
    ("target", "old", "new", "reasons"),
    [
        (
            "test_rate[EU]",
            "[country]",
            "[country.lower() if country.isupper() else country]",
            [f"{CASES}test_rate[Eu]", f"{ALIKE}test_mixed_case"],
        ),
        ("test_rate[EU]", "[country]", "[country.lower()]", []),
        ("test_one", '"items"', '"items"[: 4 + (count < 0)]', [f"{ALIKE}test_minus_one"]),
    ],
)
async def test_what_still_fails_for_the_same_reason_is_named(project, target, old, new, reasons):
    result = await project.write(PRICES).verify(project.patch(("prices.py", old, new)), f"test_prices.py::{target}")
    assert (result["verdict"], result["reasons"]) == ("needs-review" if reasons else "verified", reasons)
