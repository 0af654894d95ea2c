"""What Anthropic's API asks of a request, model by model and host by host."""

import pytest

from proofmend.core.settings import Settings
from proofmend.model.factory import model_name
from tests.agent.test_providers import clouds  # noqa: F401
from tests.support.anthropic_api import STALE_THINKING, cache_marks
from tests.support.fake_provider import Refusal, Reply, call, sign_in_on_disk, thinking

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


@pytest.mark.usefixtures("clouds")
@pytest.mark.parametrize(
    ("name", "is_new"),
    [
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", False),
        ("global.anthropic.claude-haiku-4-5-20251001-v1:0", False),
        ("global.anthropic.claude-opus-4-6-v1", False),
        ("arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc", False),
        ("global.anthropic.claude-opus-4-7", True),
        ("global.anthropic.claude-sonnet-5", True),
    ],
)
async def test_bedrock_is_sent_only_what_the_models_version_takes(shop, model, name, is_new):
    model.will([LOOK], ["Done."])
    assert (await shop.say("Look.", mode="ask", model=f"bedrock:{name}", effort="xhigh"))["summary"] == "Done."
    sent = model.requests[-1]
    assert (sent["anthropic_version"] != "bedrock-2023-05-31") == is_new
    assert {"eager_input_streaming" in tool for tool in sent["tools"]} == {is_new}


async def test_a_gateway_that_cannot_stream_arguments_is_no_longer_asked_to(shop, model):
    model.will(Refusal(400, "tools.0.custom.eager_input_streaming: Extra inputs are not permitted"), [LOOK], ["Done."])
    assert (await shop.say("Look.", mode="ask"))["summary"] == "Done."
    assert ["eager_input_streaming" in request["tools"][0] for request in model.requests] == [True, False, False]


@pytest.mark.usefixtures("clouds")
@pytest.mark.parametrize("name", ["claude-sonnet-5-6", "vertex:claude-sonnet-5-6"])
async def test_the_cached_prefix_is_found_after_many_calls_at_once(shop, model, name):
    reads = [call("read_file", path="shop/cart.py", start=line, end=line) for line in range(1, 11)]
    model.will([thinking("One."), LOOK], [thinking("Two."), *reads], [LOOK], ["Done."])
    assert (await shop.say("Look.", mode="ask", model=name))["summary"] == "Done."
    assert list(map(cache_marks, model.requests)) == [[1], [4], [4, 25], [27]]


@pytest.mark.parametrize(
    ("details", "reason"),
    [
        ({"category": "cyber", "explanation": "It looks like\nmalware."}, " (category cyber: It looks like malware)"),
        ({"category": "bio"}, " (category bio)"),
        ({}, ""),
    ],
)
async def test_the_user_is_told_why_the_model_declined(shop, model, details, reason):
    model.will(Reply([], stop="refusal", stop_details={"type": "refusal", **details}))
    error = (await shop.say("Look.", mode="ask"))["error"]
    assert error["message"].startswith(f"claude-sonnet-5-6 declined the task{reason}. ")


async def test_workload_identity_turns_the_default_model_on_as_a_key_does(shop, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    for name in ("FEDERATION_RULE_ID", "ORGANIZATION_ID", "IDENTITY_TOKEN"):
        monkeypatch.setenv(f"ANTHROPIC_{name}", "made-up-for-tests")
    model.will(["Done."])
    assert (await shop.say("Look.", mode="ask"))["summary"] == "Done."


async def test_a_sign_in_on_disk_is_used_only_once_a_model_is_named(shop, model, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(sign_in_on_disk(tmp_path)))
    assert model_name(Settings()) is None
    model.will(["Done."])
    assert (await shop.say("Look.", mode="ask", model="claude-sonnet-5-6"))["summary"] == "Done."
