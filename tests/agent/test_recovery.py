"""Whatever the provider or the model does wrong, the task recovers, or ends saying why with its draft intact."""

import pytest

from proofmend.agent import model_client
from proofmend.core.errors import ProviderError
from proofmend.core.events import NotesUpdated, Retrying
from proofmend.model.http_errors import ErrorClassifier
from proofmend.model.protocol import ContextOverflowError, RetryableError
from tests.support.fake_provider import Refusal, Reply, call, edit, propose, thinking

RIGHT = edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM")
HARMFUL = call("take_note", note="This must not run.")
LOOK = call("read_file", path="shop/cart.py")
EVERY_API = pytest.mark.parametrize("name", ["claude-sonnet-5-5", "openai:gpt-5", "responses:gpt-6.2-sol"])


@pytest.fixture
def shop(project):
    return project.copy_example()


def retries(shop):
    return [event.reason for event in shop.events if isinstance(event, Retrying)]


@EVERY_API
@pytest.mark.parametrize(
    "fault",
    [
        *(Reply([HARMFUL], fault=f) for f in ("error-event", "dropped", "early-end", "empty", "bad-json", "stall")),
        Reply([HARMFUL], stop="max_tokens", fault="half-json"),
        Reply([HARMFUL], stop="max_tokens"),
        Reply([call("take_note", note="No.", replace_all=True)], fault="half-json"),
        Refusal(429, headers={"retry-after": "0"}),
        Refusal(529),
    ],
    ids=lambda fault: str(getattr(fault, "status", None) or fault.fault or fault.stop),
)
async def test_the_calls_of_a_broken_reply_are_never_run(shop, model, name, fault):
    model.will(fault, ["Done."])
    result = await shop.say(
        "Look.", mode="ask", model=name, idle_timeout=1 if getattr(fault, "fault", 0) == "stall" else 60
    )
    assert (result["summary"], len(model.requests)) == ("Done.", 2)
    assert not any(isinstance(event, NotesUpdated) for event in shop.events)


@pytest.mark.parametrize("stop", ["schema_enforcement_failed", "pause_turn"])
async def test_a_reply_that_stops_for_another_reason_is_answered_but_not_run(shop, model, stop):
    model.will(Reply([HARMFUL], stop=stop), ["Done."])
    assert (await shop.say("Look.", mode="ask"))["summary"] == "Done."
    assert model.told()[0].startswith("Not run.")


@pytest.mark.parametrize(
    ("name", "reply"),
    [("openai:gpt-5", Reply([HARMFUL], stop="error")), ("claude-sonnet-5-5", Reply([HARMFUL], fault="no-usage"))],
    ids=["openai", "anthropic"],
)
async def test_a_reply_that_a_gateway_has_spoilt_is_asked_for_again(shop, model, name, reply):
    model.will(reply, ["Done."])
    assert (await shop.say("Look.", mode="ask", model=name))["summary"] == "Done."
    assert model.requests[0] == model.requests[1]


@EVERY_API
async def test_a_provider_that_stays_down_is_given_up_after_three_retries(shop, model, name):
    model.will(Refusal(500, "Down for now"))
    error = (await shop.say("Look.", model=name))["error"]
    assert (error["code"], len(model.requests)) == ("provider-unavailable", 4)
    assert "Down for now. That was the last of 4 attempts" in error["message"]


@pytest.mark.parametrize("header", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"])
async def test_retry_after_is_obeyed_up_to_a_cap(shop, model, monkeypatch, header):
    monkeypatch.setattr(model_client, "_LONGEST_WAIT", 0.3)
    model.will(Refusal(429, headers={"retry-after": header}), ["Done."])
    await shop.say("Look.")
    assert retries(shop)[0].endswith("Trying again in 0.3 s.")


async def test_an_empty_account_is_not_retried(shop, model):
    model.will(Refusal(429, "You exceeded your current quota"))
    assert "quota" in (await shop.say("Look.", model="openai:gpt-5"))["error"]["message"]
    assert len(model.requests) == 1


@pytest.mark.parametrize("failure", [Refusal(529), Reply([], stop="refusal")], ids=["down", "declines"])
async def test_the_fallback_model_takes_over_without_the_others_thinking(shop, model, failure):
    def by_model(request):
        return ["Done."] if request["model"] == "claude-haiku-5-5" else failure

    model.will([thinking("Hm."), LOOK], by_model)
    result = await shop.say("Look.", fallback_model="claude-haiku-5-5")
    assert (result["summary"], "Going on with claude-haiku-5-5" in result["notices"][0]) == ("Done.", True)
    assert [block["type"] for block in model.requests[-1]["messages"][1]["content"]] == ["tool_use"]


async def test_half_a_call_is_asked_for_again_with_a_higher_limit_and_then_in_smaller_steps(shop, model):
    model.will(*[Reply([thinking("Long."), HARMFUL], stop="max_tokens")] * 3, ["Done."])
    result = await shop.say("Look.")
    assert [request["max_tokens"] for request in model.requests] == [16_000, 32_000, 64_000, 16_000]
    assert ("smaller steps" in model.told()[0], result["usage"]["calls"]) == (True, 4)


async def test_a_limit_that_the_model_does_not_have_is_lowered(shop, model):
    model.will(Refusal(400, "max_tokens: 16000 > 8192, which is the maximum allowed"), ["Done."])
    await shop.say("Look.")
    assert model.requests[-1]["max_tokens"] == 8192


async def test_the_draft_is_kept_and_judged_when_the_model_is_given_up(shop, model):
    model.will([RIGHT], [])
    result = await shop.say("Make 50 free.")
    assert (result["verdict"], "empty" in result["halted"], "empty" in result["notes"][-1]) == ("verified", True, True)


async def test_after_three_failing_runs_the_model_is_told_to_step_back(shop, model):
    model.will(
        *([edit("shop/cart.py", "class Line:", f"class Line:\n    # {n}")] for n in range(3)), [RIGHT, propose()]
    )
    await shop.fix()
    assert ["Step back" in model.told(index)[-1] for index in (1, 2, 3)] == [False, False, True]


async def test_the_model_is_warned_of_its_last_steps_and_can_be_sent_on_after_them(shop, model):
    model.will(*([call("search", pattern=f"x{n}")] for n in range(10)), ["Done."])
    result = await shop.say("Look.", max_steps=10)
    assert ("--max-steps" in result["halted"], "Only 3 steps" in model.told(7)[-1]) == (True, True)
    assert (await shop.say(None, to=result))["summary"] == "Done."


@EVERY_API
async def test_cache_reads_are_counted_at_their_own_price(shop, model, name):
    model.will(["Done."], Reply(["Done."], cached=1000))
    fresh, cached = [(await shop.say("Look.", model=name))["usage"] for _ in range(2)]
    assert (cached["input_tokens"], cached["cached_tokens"]) == (fresh["input_tokens"], 1000)
    assert 0 < cached["cost"] < fresh["cost"]


async def test_a_count_of_more_cached_tokens_than_were_sent_does_not_lose_the_reply(shop, model):
    model.will(Reply(["Done."], cached=50_000))
    result = await shop.say("Look.", mode="ask")
    assert (result["summary"], result["usage"]["input_tokens"]) == ("Done.", 50_000)


@EVERY_API
@pytest.mark.parametrize("fault", ["error-event", "stall"])
async def test_a_reply_that_broke_off_is_paid_for_too(shop, model, name, fault):
    model.will(Reply(["Let me"], fault=fault), ["Done."])
    usage = (await shop.say("Look.", model=name, idle_timeout=1 if fault == "stall" else 60))["usage"]
    assert (usage["calls"], usage["input_tokens"]) == (1, sum(size // 4 for size in model.sizes))


@pytest.mark.parametrize(
    ("status", "error", "headers", "kind"),
    [
        (429, {"message": "Rate limit reached. Add a payment method at /account/billing."}, {}, RetryableError),
        (500, {"message": "context deadline exceeded (Client.Timeout or context cancellation)"}, {}, RetryableError),
        (429, {"message": "No.", "details": {"error_code": "enforced_spend_limit_reached"}}, {}, ProviderError),
        (500, {"message": "No."}, {"x-should-retry": "false"}, ProviderError),
        (400, {"message": "Too many.", "code": "context_length_exceeded"}, {}, ContextOverflowError),
    ],
)
def test_errors_are_told_apart(status, error, headers, kind):
    assert type(ErrorClassifier("model", "host", "", "").error(status, {"error": error}, headers)) is kind


@pytest.mark.parametrize(
    "message",
    [
        "prompt is too long: 5000 tokens > 4096 maximum",
        "input length and `max_tokens` exceed context limit: 3000 + 2000 > 4096",
        "This model's maximum context length is 4096 tokens. However, you requested 5000 tokens.",
        "request (5000 tokens) exceeds the available context size (4096 tokens)",
        "The input token count (5000) exceeds the maximum number of tokens allowed (4096).",
        "This model's maximum prompt length is 4096 but the request contains 5000 tokens.",
        "The input (5000 tokens) is longer than the model's context length (4096 tokens).",
    ],
)
def test_the_window_is_learnt_from_each_servers_wording(message):
    assert ErrorClassifier("model", "host", "", "").error(400, {"error": {"message": message}}, {}).window == 4096


async def test_thinking_does_not_cross_to_another_protocol_under_the_same_name(shop, model):
    model.will([thinking("Hm."), "One."], ["Two."])
    await shop.say("Again.", to=await shop.say("Look.", model="claude-sonnet-5-5"), model="openai:claude-sonnet-5-5")
    assert model.requests[-1]["messages"][2] == {"role": "assistant", "content": "One."}
