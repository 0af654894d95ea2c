"""What Anthropic's API asks of a request, model by model and host by host."""

import pytest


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
