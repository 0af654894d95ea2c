"""What a step of 30,000 tokens, most of them cached, is booked at under the names that people use."""

import pytest

from proofmend.model.prices import priced, vendor_at

STEP = {"fresh": 2000, "cached": 28_000, "output": 300}


@pytest.mark.parametrize(
    ("name", "vendor", "served", "like", "is_estimate"),
    [
        ("my-deployment", "azure", "gpt-5.5-2026-04-23", "gpt-5.5", False),
        ("gpt-4o", "azure", "gpt-6.1-sol", "gpt-6.1-sol", False),
        ("gpt-6.1-sol", None, "an-internal-name", "gpt-6.1-sol", False),
        ("anthropic/claude-sonnet-4.5", "openrouter", None, "claude-sonnet-4-5", False),
        ("anthropic/claude-sonnet-4.5", None, None, "claude-sonnet-4-5", True),
        ("team/gpt-6.1-sol", None, None, "gpt-6.1-sol", True),
        ("gpt-6.9-terra", "openai", None, "gpt-6.1-terra", True),
        (
            "arn:aws:bedrock:us-east-1:1:application-inference-profile/a",
            "aws",
            "claude-fable-5",
            "claude-fable-5",
            None,
        ),
    ],
)
def test_a_model_under_another_name_costs_what_it_does_under_its_own(name, vendor, served, like, is_estimate):
    usage = priced(name, vendor, **STEP, served=served)
    assert usage.dollars == pytest.approx(priced(like, None, **STEP).dollars, rel=0.11)  # a cloud may add a tenth
    assert is_estimate in (None, usage.estimated)


def test_a_name_that_nobody_lists_is_booked_like_a_flagship_with_its_cache():
    usage = priced("ours", None, **STEP)
    assert (usage.dollars, usage.estimated) == (pytest.approx(0.063), True)


@pytest.mark.parametrize(
    ("address", "vendor"),
    [
        ("https://api.groq.com/openai/v1", "groq"),
        ("https://shop.openai.azure.com/openai/v1", "azure"),
        ("http://127.0.0.1:8000/v1", None),
    ],
)
def test_the_vendor_is_known_by_its_address(address, vendor):
    assert vendor_at(address) == vendor
