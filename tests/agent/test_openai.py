"""OpenAI's Responses API, and the services that speak chat completions with demands of their own."""

import json

import pytest

from proofmend.core.events import Streamed
from proofmend.core.providers import PROVIDERS
from proofmend.core.settings import Settings
from proofmend.core.usage import Usage
from proofmend.model.access import find_access
from proofmend.model.factory import open_models, payment_for
from proofmend.model.http_errors import ErrorClassifier
from proofmend.model.openai_chat import StreamAccumulator
from proofmend.model.protocol import ModelRequest, RetryableError, ToolSpec
from tests.support import openai_api, responses_api
from tests.support.fake_provider import FakeProvider, Refusal, Reply, call, edit, propose, thinking

LOOK = call("read_file", path="shop/cart.py")
LOOK_AGAIN = call("read_file", path="shop/shipping.py")
GPT = "responses:gpt-6.2-sol"
SERVICES = ["openrouter:google/gemini-3.5-flash", "gemini:gemini-3.5-flash", "deepseek:deepseek-v4-pro"]


@pytest.fixture
def shop(project, model, monkeypatch):
    for name in ("azure", "openrouter", "gemini", "deepseek", "ollama"):
        monkeypatch.setenv(PROVIDERS[name].key_variables[0], FakeProvider.KEY)
        monkeypatch.setenv(PROVIDERS[name].address_variable, model.url)
    return project.copy_example()


def take_complaints(model):
    """Return the refusals that a test expects, which would otherwise fail it."""
    taken, model.complaints = model.complaints, []
    return taken


def streamed_thinking(shop):
    return "".join(event.text for event in shop.events if isinstance(event, Streamed) and event.is_thinking)


async def test_a_failing_test_is_fixed_and_accepted_through_responses(shop, model):
    right = edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM")
    model.will([thinking("The limit itself is left out."), "Reading.", LOOK_AGAIN], [thinking("So."), right, propose()])
    result = await shop.fix(model=GPT)
    assert (result["verdict"], streamed_thinking(shop)) == ("verified", "The limit itself is left out.So.")
    await shop.answer(result, accept=True)
    assert "subtotal >= FREE_FROM" in (shop / "shop/shipping.py").read_text()

    request = model.requests[1]
    assert (request["path"], request["store"]) == ("/v1/responses", False)
    assert {tool["strict"] for tool in request["tools"]} == {False}
    _, reasoning, message, called, returned = request["input"]
    assert (reasoning["id"], message["id"], called["id"]) == ("rs_1_0", "msg_1_1r", "fc_1_2")
    assert (message["phase"], message["content"][0]["text"]) == ("commentary", "Reading.")
    assert "FREE_FROM" in returned["output"]


@pytest.mark.parametrize(
    ("address", "tag"),
    [
        ("", "OpenAI Responses"),
        ("https://api.openai.com/v1/", "OpenAI Responses"),
        ("https://eu.api.openai.com/v1", "OpenAI Responses"),
        ("http://127.0.0.1:8000/v1", "OpenAI"),
        ("https://api.openai.com.example/v1", "OpenAI"),
    ],
)
async def test_only_openai_itself_is_called_through_responses_unasked(monkeypatch, address, tag):
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    async with open_models(Settings(model="openai:gpt-6.2-sol")) as models:
        assert models.main.api_tag == tag


async def test_a_current_model_behind_a_gateway_says_how_to_name_it(shop, model):
    error = (await shop.say("Look.", mode="ask", model="openai:gpt-6.2-sol"))["error"]
    assert (GPT in error["next_step"], len(take_complaints(model))) == (True, 1)


async def test_another_server_is_sent_nothing_that_it_was_not_sent_before(shop, model):
    model.will([LOOK], ["Done."])
    await shop.say("Look.", mode="ask", model="openai:Qwen/Qwen3-Coder")
    request = model.requests[-1]
    assert set(request) == {"path", "model", "stream", "stream_options", "tools", "messages"}
    assert set(request["messages"][2]) == {"role", "content", "tool_calls"}


async def test_responses_counts_reads_and_writes_of_the_cache(shop, model):
    model.will(Reply(["Done."], cached=1000))
    usage = (await shop.say("Look.", mode="ask", model=GPT))["usage"]
    written = responses_api.CACHE_WRITE_TOKENS
    fresh = usage["input_tokens"] - 1000 - written
    assert usage["cost"] == pytest.approx((fresh * 2 + 1000 * 0.1 + written * 2.5 + 50 * 10) / 1e6, abs=1e-6)


async def test_an_azure_deployment_is_priced_as_the_model_behind_it(shop, model):
    model.will([thinking("Hm."), LOOK], ["Done."])
    usage = (await shop.say("Look.", mode="ask", model="azure:our-deployment"))["usage"]
    assert (model.requests[1]["path"], model.requests[1]["input"][1]["type"]) == ("/openai/v1/responses", "reasoning")
    assert usage["cost"] == pytest.approx((usage["input_tokens"] * 5 + 100 * 30) / 1e6, abs=1e-6)


@pytest.mark.parametrize(
    "rest", ["", "/", "/openai/v1/", "/openai/responses?api-version=1", "/openai/deployments/a/chat/completions?a=1"]
)
def test_any_address_that_azure_shows_will_do(monkeypatch, rest):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"https://openai.openai.azure.com{rest}")
    url = find_access(PROVIDERS["azure"]).url("/responses")
    assert url == "https://openai.openai.azure.com/openai/v1/responses"


async def test_azure_without_an_address_says_so(shop, monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT")
    assert "AZURE_OPENAI_ENDPOINT" in (await shop.say("Look.", mode="ask", model="azure:a"))["error"]["next_step"]


@pytest.mark.parametrize("rest", ["", "/chat/completions"])
async def test_the_query_of_an_address_stays_at_its_end(shop, model, monkeypatch, rest):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/openai/deployments/a{rest}?api-version=2024-10-21")
    model.will(["Done."])
    await shop.say("Look.", mode="ask", model="openai:a")
    assert model.requests[0]["path"] == "/openai/deployments/a/chat/completions?api-version=2024-10-21"


@pytest.mark.parametrize(
    ("name", "effort", "sent", "refusals"),
    [
        (GPT, "max", {"reasoning": {"effort": "max", "summary": "auto"}}, 0),
        ("azure:our-deployment", "max", {"reasoning": {"effort": "xhigh", "summary": "auto"}}, 1),
        (f"responses:{responses_api.UNVERIFIED}", "low", {"reasoning": {"effort": "low"}}, 1),
        ("responses:gpt-4.1", "high", {}, 2),
        ("openrouter:anthropic/claude-sonnet-5.5", "low", {"reasoning": {"effort": "low"}}, 0),
        ("gemini:gemini-3.5-flash", "max", {"reasoning_effort": "high"}, 2),
        ("ollama:llama3.2", "low", {}, 1),
    ],
)
async def test_a_model_is_sent_the_options_that_it_takes(shop, model, name, effort, sent, refusals):
    model.will([LOOK], ["Done."])
    result = await shop.say("Look.", mode="ask", model=name, effort=effort)
    assert (result["summary"], result["notices"], len(take_complaints(model))) == ("Done.", [], refusals)
    assert {key: value for key, value in model.requests[-1].items() if key.startswith("reasoning")} == sent


@pytest.mark.parametrize(
    "first",
    [
        [thinking("Hm.") | {"beside": {"encrypted_content": None}}, LOOK],
        [thinking("Hm."), " ", LOOK],
        [LOOK, thinking("Hm.")],
        Reply([thinking("Hm."), "It is"], stop="max_tokens"),
    ],
    ids=["not encrypted", "before an empty message", "last", "cut short"],
)
async def test_reasoning_that_would_be_refused_does_not_go_back(shop, model, first):
    model.will(first, ["Done."])
    assert "error" not in await shop.say("Look.", mode="ask", model=GPT)
    assert [item["id"] for item in model.requests[1]["input"] if "id" in item] == []


async def test_reasoning_that_cannot_be_decrypted_is_left_out(shop, model):
    model.will([thinking("Hm.") | {"beside": {"encrypted_content": "b3RoZXJz"}}, LOOK], ["Done."])
    assert (await shop.say("Look.", mode="ask", model=GPT))["summary"] == "Done."
    assert [each["code"] for each in take_complaints(model)] == ["invalid_encrypted_content"]


@pytest.mark.parametrize(
    ("stop", "code", "requests"),
    [
        ("server_error", None, 2),
        ("rate_limit_exceeded", None, 2),
        ("invalid_prompt", "provider-error", 1),
        ("refusal", "refusal", 1),
    ],
)
async def test_a_failed_response_is_asked_for_again_only_if_that_can_help(shop, model, stop, code, requests):
    model.will(Reply([], stop=stop), ["Done."])
    result = await shop.say("Look.", mode="ask", model=GPT)
    assert (result.get("error", {}).get("code"), len(model.requests)) == (code, requests)


@pytest.mark.parametrize("name", [*SERVICES, "openrouter:anthropic/claude-sonnet-5.5", GPT])
async def test_reasoning_goes_back_and_a_change_of_mode_is_survived(shop, model, name):
    thought = "The cart must know its total."
    model.will([thinking(thought), LOOK, LOOK_AGAIN], [call("search", pattern="total")], ["One."], ["Two."])
    first = await shop.say("Look.", mode="ask", model=name)
    assert (first["summary"], streamed_thinking(shop)) == ("One.", thought)
    sent = json.dumps(model.requests[-1])
    assert (thought in sent, "skip_thought" in sent, "cache_control" in sent) == (True, False, "claude" in name)

    assert (await shop.say("Again.", first, mode="edit", model=name))["summary"] == "Two."
    assert thought not in json.dumps(model.requests[-1])


@pytest.mark.parametrize("name", SERVICES)
async def test_a_service_behind_a_gateway_is_known_by_its_refusal(shop, model, name):
    model.will([LOOK], ["One."], [LOOK_AGAIN], ["Two."])
    first = await shop.say("Look.", mode="ask", model="openai:gpt-5")
    result = await shop.say("Again.", first, mode="ask", model=f"openai:{name.partition(':')[2]}")
    assert (result["summary"], len(take_complaints(model))) == ("Two.", 1)


async def test_openrouter_is_known_by_its_address(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://openrouter.ai/api/v1")
    async with open_models(Settings(model="openai:anthropic/claude-sonnet-5.5")) as models:
        assert "cache_control" in models.main._body(ModelRequest("", [ToolSpec("a", "", {})], []))


async def test_openrouter_is_paid_what_it_says(shop, model):
    model.will(["Done."])
    usage = (await shop.say("Look.", mode="ask", model="openrouter:google/not-listed"))["usage"]
    assert usage["cost"] == openai_api.OPENROUTER_COST


def test_with_the_users_own_key_openrouter_costs_its_fee_and_the_makers_price():
    accumulator = StreamAccumulator("model", lambda event: None)
    accumulator.add({"usage": {"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 10}}})
    assert accumulator.counts.dollars == 10.5


def test_two_signed_thoughts_in_a_row_stay_apart():
    accumulator = StreamAccumulator("model", lambda event: None)
    kind = {"type": "reasoning.text", "index": 0}
    for piece in ({"text": "a", "signature": ""}, {"text": "b"}, {"signature": "1"}, {"text": "c", "signature": "2"}):
        accumulator.add({"choices": [{"delta": {"reasoning_details": [kind | piece]}, "finish_reason": "stop"}]})
    (thought,) = accumulator.reply(Usage()).parts
    assert [(each["text"], each["signature"]) for each in thought.block["reasoning_details"]] == [
        ("ab", "1"),
        ("c", "2"),
    ]


async def test_geminis_thinking_is_paid_for(shop, model):
    model.will(["Done."])
    usage = (await shop.say("Look.", mode="ask", model="gemini:gemini-3.5-flash"))["usage"]
    output = 50 + openai_api.GEMINI_THOUGHT_TOKENS
    assert usage["cost"] == pytest.approx((usage["input_tokens"] * 1.5 + output * 9) / 1e6, abs=1e-6)


async def test_a_call_that_gemini_has_spoilt_is_asked_for_again(shop, model):
    model.will(Reply(["I will look."], stop="function_call_filter: MALFORMED_FUNCTION_CALL"), [LOOK], ["Done."])
    assert (await shop.say("Look.", mode="ask", model="gemini:gemini-3.5-flash"))["summary"] == "Done."


async def test_a_reply_that_gemini_has_filtered_is_not_taken_for_whole(shop, model):
    model.will(Reply(["Half an"], stop="refusal"))
    error = (await shop.say("Look.", mode="ask", model="gemini:gemini-3.5-flash"))["error"]
    assert (error["code"], "PROHIBITED_CONTENT" in error["message"]) == ("refusal", True)


async def test_openrouters_limit_on_requests_under_way_is_waited_out(shop, model):
    model.will(Refusal(402, "Too much is in flight.", {"retry-after": "0"}), ["Done."])
    assert (await shop.say("Look.", mode="ask", model=SERVICES[0]))["summary"] == "Done."


async def test_a_refusal_in_openrouters_stream_is_not_retried(shop, model):
    model.will(Reply([], fault="error-event", error={"code": 400, "message": "Too odd."}))
    error = (await shop.say("Look.", mode="ask", model=SERVICES[0]))["error"]
    assert (error["code"], len(model.requests)) == ("provider-error", 1)


@pytest.mark.parametrize(("period", "wait"), [("PerMinute", 36.5), ("PerDay", None)])
def test_geminis_limit_is_waited_out_unless_it_lasts_all_day(period, wait):
    message = f"You exceeded your current quota. {'See the limits. ' * 30}Please retry in 36.5s."
    details = [{"violations": [{"quotaId": f"GenerateRequests{period}PerProjectPerModel-FreeTier"}]}]
    error = ErrorClassifier("model", "host", "", "").error(
        429, [{"error": {"message": message, "details": details}}], {}
    )
    assert (error.retry_after if isinstance(error, RetryableError) else None) == wait


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        ({"message": "Provider returned error", "metadata": {"raw": "Too odd"}}, "provider-error", "Too odd"),
        ({"message": "Please pass a valid API key"}, "rejected-key", "GEMINI_API_KEY"),
    ],
)
async def test_a_refusal_names_its_real_cause(shop, model, error, code, words):
    model.will(Refusal(400, error))
    error = (await shop.say("Look.", mode="ask", model="gemini:gemini-3.5-flash"))["error"]
    assert (error["code"], words in str(error)) == (code, True)


@pytest.mark.parametrize(
    ("name", "host", "leaves"),
    [
        ("gpt-oss:120b-cloud", "", True),
        ("glm-5:cloud", "", True),
        ("gpt-oss:120b", "https://ollama.com", True),
        ("gpt-oss:120b", "", False),
        ("word-cloud", "", False),
    ],
)
def test_the_user_is_asked_before_code_goes_to_ollamas_cloud(monkeypatch, name, host, leaves):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert bool(payment_for(Settings(model=f"ollama:{name}"))) == leaves
