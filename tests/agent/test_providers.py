"""Each provider's client, against the fake provider."""

import json
import re
import socket
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from proofmend.agent import model_client
from proofmend.core.events import Streamed
from proofmend.core.providers import PROVIDERS
from proofmend.core.settings import Settings
from proofmend.core.usage import Usage
from proofmend.model.access import find_access
from proofmend.model.factory import open_models, payment_for
from proofmend.model.openai_chat import StreamAccumulator
from tests.support.fake_provider import FakeProvider, Reply, call, edit, propose, run, thinking

LOOK = call("read_file", path="shop/cart.py")


@pytest.fixture
def shop(project):
    return project.copy_example()


@pytest.fixture
def clouds(model, monkeypatch, tmp_path):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "shop", "client_email": "test@example.invalid"}
    (tmp_path / "account.json").write_text(
        json.dumps(account | {"private_key": key.decode(), "token_uri": f"{model.url}/token"})
    )
    variables = {
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "account.json"),
        "ANTHROPIC_VERTEX_PROJECT_ID": "shop",
        "CLOUD_ML_REGION": "global",
        "ANTHROPIC_VERTEX_BASE_URL": model.url,
        "AWS_REGION": "us-east-1",
        "AWS_BEARER_TOKEN_BEDROCK": FakeProvider.KEY,
        "ANTHROPIC_BEDROCK_BASE_URL": model.url,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("claude-sonnet-5-5", "/v1/messages"),
        ("bedrock:global.anthropic.claude-sonnet-5-5", "/model/global.anthropic.claude-sonnet-5-5/invoke-with-"),
        ("vertex:claude-sonnet-5-5", "/projects/shop/locations/global/publishers/anthropic/models/claude-sonnet-5-5"),
        ("openai:gpt-5", "/v1/chat/completions"),
    ],
)
async def test_thinking_is_streamed_and_sent_back_intact(shop, model, clouds, name, path):
    model.will([thinking("The cart must know its total."), "Looking.", LOOK], ["It adds the lines."])
    result = await shop.say("How is the total found?", mode="ask", model=name)
    assert "error" not in result, result["error"]
    assert (result["summary"], result["usage"]["cost"] > 0) == ("It adds the lines.", True)
    thought = [event.text for event in shop.events if isinstance(event, Streamed) and event.is_thinking]
    assert thought == ["The cart must kn", "ow its total."]
    sent = json.dumps(model.requests[-1])
    assert model.requests[-1]["path"].startswith(path)
    assert ("The cart must know its total." in sent, "class Cart" in sent) == (True, True)
    assert sent.count("cache_control") == ("claude" in name)


async def test_a_bedrock_profile_is_priced_as_the_model_behind_it(shop, model, clouds):
    model.will(["Done."])
    name = "bedrock:arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1"
    usage = (await shop.say("Look.", mode="ask", model=name))["usage"]
    assert usage["estimated_cost"] == pytest.approx((usage["input_tokens"] * 3 + 50 * 15) / 1e6, rel=0.11)


@pytest.mark.parametrize(("kind", "requests"), [("throttlingException", 8), ("validationException", 1)])
async def test_an_error_in_bedrocks_stream_is_waited_out_only_if_it_can_pass(shop, model, clouds, kind, requests):
    model.will(Reply([], fault="error-event", error={"type": kind, "message": "Not now."}))
    result = await shop.say("Look.", mode="ask", model="bedrock:global.anthropic.claude-sonnet-5-5")
    assert ("Not now" in result["error"]["message"], len(model.requests)) == (True, requests)


async def test_a_cloud_without_credentials_says_so(shop, model, clouds, tmp_path):
    (tmp_path / "account.json").unlink()
    error = (await shop.say("Look.", model="vertex:claude-sonnet-5-5"))["error"]
    assert (error["code"], "gcloud auth" in error["next_step"]) == ("no-key", True)


async def test_a_local_model_fixes_for_nothing_and_is_not_sent_another_providers_key(shop, model, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", model.url.removeprefix("http://"))
    model.will([edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM"), propose()])
    assert (await shop.say("Look.", model="ollama:qwen3:8b"))["error"]["code"] == "rejected-key"
    monkeypatch.setenv("OLLAMA_API_KEY", FakeProvider.KEY)
    result = await shop.fix(model="ollama:qwen3:8b")
    assert (result["verdict"], result["usage"]["cost"], model.requests[-1]["model"]) == ("verified", 0, "qwen3:8b")


@pytest.mark.parametrize(
    ("host", "address"),
    [("", "http://127.0.0.1:11434/v1"), ("box", "http://box:11434/v1"), ("https://box/v1/", "https://box/v1")],
)
def test_ollama_is_found_as_its_own_tools_find_it(monkeypatch, host, address):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert find_access(PROVIDERS["ollama"]).url() == address


async def test_a_server_that_is_not_running_is_named(shop, model, monkeypatch):
    monkeypatch.setattr(model_client, "_FIRST_WAIT", 0.01)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LLAMA_BASE_URL", f"127.0.0.1:{unused.getsockname()[1]}")
        assert (
            "Is the server running there (LLAMA_BASE_URL)"
            in (await shop.say("Hi.", model="llamacpp:x"))["error"]["message"]
        )


async def test_the_key_of_the_provider_in_use_cannot_be_let_in(shop, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    shop.write("--- tests/test_key.py\nimport os\ndef test_key():\n    assert 'OPENAI_API_KEY' not in os.environ\n")
    model.will([call("run_tests", tests=["tests/test_key.py"]), run("echo ${#OPENAI_API_KEY}")], ["Done."])
    await shop.say("Look.", model="openai:gpt-5", allow_env=["OPENAI_API_KEY"], allow=["run_command"])
    assert [message["content"][:16] for message in model.requests[-1]["messages"][-2:]] == [
        "Tests: 1 passed.",
        "0\nIt exited with",
    ]


@pytest.mark.parametrize("label", [{}, {"index": 0}, {"index": 0, "id": "call"}])
def test_calls_that_a_server_sends_whole_and_does_not_tell_apart_stay_apart(label):
    heard = []
    accumulator = StreamAccumulator("model", heard.append)
    for path in "ab":
        whole = {**label, "function": {"name": "read_file", "arguments": json.dumps({"path": path})}}
        accumulator.add({"choices": [{"delta": {"tool_calls": [whole]}}]})
    accumulator.add({"choices": [{"finish_reason": "stop"}]})
    first, second = accumulator.reply(Usage()).parts
    assert (first.arguments, second.arguments, first.id != second.id) == ({"path": "a"}, {"path": "b"}, True)
    assert list(filter(None, heard)) == [first, second]


async def test_a_call_goes_back_with_its_signature_and_a_name_that_is_taken(shop, model):
    signature = {"google": {"thought_signature": "c2lnbmVk"}}
    model.will([LOOK | {"beside": {"extra_content": signature}}, call("multi_tool_use.parallel")], ["Done."])
    assert (await shop.say("Look.", mode="ask", model="openai:gemini"))["summary"] == "Done."
    reply = model.requests[-1]["messages"][2]
    assert set(reply) == {"role", "content", "tool_calls"}
    assert [(each["function"]["name"], each.get("extra_content")) for each in reply["tool_calls"]] == [
        ("read_file", signature),
        ("multi_tool_use_parallel", None),
    ]


@pytest.mark.parametrize(
    ("name", "variable", "value"),
    [("claude-sonnet-5-5", "ANTHROPIC_BASE_URL", ""), ("openai:gpt-5", "OPENAI_API_KEY", "hunter2\nhunter2")],
)
async def test_a_variable_that_cannot_work_is_named_and_not_quoted(shop, model, monkeypatch, name, variable, value):
    monkeypatch.setenv(variable, value)
    error = str((await shop.say("Look.", mode="ask", model=name))["error"])
    assert (variable in error, "hunter2" in error, model.requests) == (True, False, [])


@pytest.mark.parametrize(
    ("models", "named"),
    [
        ({"model": "ollama:a", "summary_model": "llamacpp:b"}, None),
        ({"model": "none", "fallback_model": "openai:b"}, None),
        ({"model": "ollama:a", "fallback_model": "openai:b", "summary_model": "none"}, "openai:b"),
        ({"model": "claude-a", "summary_model": "openai:b"}, "claude-a and openai:b"),
    ],
)
def test_the_terms_name_every_paid_model_that_may_be_sent_code(models, named):
    payment = payment_for(Settings(**models))
    assert (payment and " and ".join(payment.models)) == named


@pytest.mark.parametrize(("name", "tag"), [("claude-sonnet-5-5", "Anthropic"), ("openai:gpt-5", "OpenAI")])
async def test_the_tag_that_stored_replies_depend_on_stays_as_released(model, name, tag):
    async with open_models(Settings(model=name)) as models:
        await models.main.ready()
        assert models.main.api_tag == tag


def test_every_provider_is_in_the_manual_with_its_variables():
    text = (Path(__file__).parents[2] / "docs/reference/providers.md").read_text("utf-8")
    rows = dict(re.findall(r"(?m)^\| `(\w+)` \| `[^|]+` \| (.*)", text))
    assert rows.keys() == PROVIDERS.keys()
    for name, provider in PROVIDERS.items():
        assert [v for v in (*provider.key_variables[:1], provider.address_variable) if v not in rows[name]] == []
