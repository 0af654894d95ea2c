"""What Anthropic's API asks of a request, model by model and host by host."""

import pytest

from tests.support.anthropic_api import STALE_THINKING
from tests.support.fake_provider import Refusal, call, thinking

LOOK = call("read_file", path="shop/cart.py")


@pytest.fixture
def shop(project):
    return project.copy_example()


@pytest.mark.parametrize(
    ("name", "effort", "sent"),
    [
        ("claude-sonnet-5-6", None, None),
        ("claude-sonnet-5-6", "xhigh", {"effort": "xhigh"}),
        ("claude-sonnet-4-6", "xhigh", {"effort": "high"}),
        ("claude-haiku-4-5", "low", None),
    ],
)
async def test_a_model_is_sent_the_nearest_effort_that_it_takes(shop, model, name, effort, sent):
    model.will(["Done."])
    assert (await shop.say("Look.", mode="ask", model=name, effort=effort))["summary"] == "Done."
    assert model.requests[0].get("output_config") == sent


def thoughts(request):
    return [block["thinking"] for m in request["messages"] for block in m["content"] if block["type"] == "thinking"]


async def test_thinking_that_is_refused_is_left_out_for_good_and_later_thinking_is_kept(shop, model):
    # Blank text may not be sent back, and yet the signature after it covers it.
    model.will([thinking("One."), "\n\n", thinking("Two."), LOOK], [thinking("Three."), "Done."], ["Again."])
    first = await shop.say("Look.", mode="ask")
    assert (first["summary"], thoughts(model.requests[-1])) == ("Done.", [])
    assert model.complaints.pop() == f"messages.1.content.1: {STALE_THINKING}"
    assert (await shop.say("More.", to=first, mode="ask"))["summary"] == "Again."
    assert (thoughts(model.requests[-1]), model.complaints) == (["Three."], [])


@pytest.mark.parametrize(
    "refusal",
    [
        Refusal(429, "messages.1.content.0: Invalid `signature` in `thinking` block"),  # as some gateways pass it on
        Refusal(400, "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified."),
    ],
    ids=["signature", "modified"],
)
async def test_a_request_is_sent_without_thinking_only_once(shop, model, refusal):
    model.will([thinking("One."), LOOK], refusal)
    result = await shop.say("Look.", mode="ask")
    assert [thoughts(request) for request in model.requests] == [[], ["One."], []]
    assert "refused its earlier thinking" in result["error"]["message"]
