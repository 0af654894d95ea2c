"""The test request of `doctor` and `setup`, through the real clients: each fault is told in plain words."""

import datetime
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from proofmend.core.errors import ProofmendError
from proofmend.core.settings import Settings
from proofmend.model.factory import open_models
from proofmend.model.trial import try_model
from tests.support.cli import run_json
from tests.support.fake_provider import FakeProvider, Refusal, Reply, call

CLAUDE, CHAT, RESPONSES = "claude-sonnet-5-6", "openai:a", "responses:gpt-6.2-sol"
READY = [call("report", word="ready")]
PAGE = b"<!DOCTYPE html><title>Sign in</title>"
with_each_client = pytest.mark.parametrize("name", [CLAUDE, CHAT])


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def point_at(model, monkeypatch):
    def set_address(url):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("OPENAI_BASE_URL", url)

    return set_address


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


async def outcome_of(name, **settings):
    try:
        async with open_models(chosen := Settings(model=name, **settings)) as models:
            return await try_model(models.main, chosen)
    except ProofmendError as error:
        return str(error)


def test_the_doctor_sends_one_tiny_request_and_only_when_asked(project, model):
    def check_model(*options):
        report = run_json(project, "doctor", *options)
        return report["status"], next(check["message"] for check in report["checks"] if check["check"] == "model")

    project.write("--- test_a.py\ndef test_a(): pass\n")
    model.will(READY, Refusal(402))
    assert ("--test-model" in check_model()[1], model.requests) == (True, [])
    status, message = check_model("--test-model")
    assert (status, "called a tool. That cost about $0.00" in message, model.sizes[0] < 1000) == (0, True, True)
    assert check_model("--test-model") == (2, "The account has no credit or quota left (No).")
    assert len(model.requests) == 2


@pytest.mark.parametrize("name", [CLAUDE, CHAT, RESPONSES])
async def test_a_model_that_works_calls_the_tool(model, name):
    model.will(READY)
    assert "answered a test request" in await outcome_of(name)


@with_each_client
async def test_a_wrong_key_is_named_and_not_quoted(model, monkeypatch, name):
    monkeypatch.setattr(FakeProvider, "KEY", "another")
    assert (await outcome_of(name)).endswith(f"Check {'ANTHROPIC' if name == CLAUDE else 'OPENAI'}_API_KEY.")


async def test_a_wrong_key_is_named_by_the_variable_that_holds_it(model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "another")
    assert (await outcome_of(CLAUDE)).endswith("Check ANTHROPIC_AUTH_TOKEN.")


@pytest.mark.parametrize(
    ("name", "variable"), [(CLAUDE, "ANTHROPIC_API_KEY"), (CLAUDE, "ANTHROPIC_AUTH_TOKEN"), (CHAT, "OPENAI_API_KEY")]
)
async def test_a_badly_copied_key_is_trimmed_or_else_named_and_not_quoted(model, monkeypatch, name, variable):
    model.will(READY)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv(variable, f"{FakeProvider.KEY} \r")
    assert "answered a test request" in await outcome_of(name)
    for key in (f"{FakeProvider.KEY}\nmore", f"\u201c{FakeProvider.KEY}\u201d"):
        monkeypatch.setenv(variable, key)
        expected = f"The key has a line break or another character that no key has. Check {variable}."
        assert await outcome_of(name) == expected


@pytest.mark.parametrize(
    ("name", "reply", "words"),
    [
        (CLAUDE, Refusal(400, "Your credit balance is too low to access the Anthropic API."), "no credit"),
        (RESPONSES, Refusal(429, {"message": "Sorry.", "code": "insufficient_quota"}), "no credit"),
        (CHAT, Refusal(402, "Insufficient Balance"), "no credit"),
        (CHAT, Reply([], fault="error-event", error={"code": 402, "message": "Sorry."}), "no credit"),
        (CLAUDE, Refusal(404, f"model: {CLAUDE}"), f"does not know the model {CLAUDE}"),
        (CHAT, Refusal(400, "a is not a valid model ID"), "does not know the model a"),
        (CHAT, Refusal(404, b"<html>Not found</html>"), "does not know the API's path"),
        (CLAUDE, Refusal(403, "Request not allowed"), "may lack access to this model or region"),
        (CHAT, Refusal(403, {"message": "Flagged", "metadata": {"flagged_input": "x"}}), "declined the task"),
        (CHAT, Refusal(404, "No endpoints found that support tool use."), "cannot call tools"),
        (CHAT, Refusal(400, "registry/a does not support tools"), "cannot call tools"),
        (CHAT, Refusal(500, "tools param requires --jinja flag"), "cannot call tools"),
        (CHAT, ["ready"], "did not call the tool"),
        (CLAUDE, Refusal(200, PAGE), "not the provider's API (it sent a web page). Check ANTHROPIC_BASE_URL"),
        (CHAT, Refusal(200, PAGE), "not the provider's API (it sent a web page). Check OPENAI_BASE_URL"),
        (CHAT, Refusal(405, PAGE), "not the provider's API (status 405)"),
        (CHAT, Refusal(407, PAGE), "The proxy wants a name"),
        (CLAUDE, Refusal(529, "Overloaded"), "Overloaded. Try again later."),
    ],
)
async def test_each_refusal_is_told_after_one_request(model, name, reply, words):
    model.will(reply)
    assert words in await outcome_of(name)
    assert len(model.requests) == 1


async def test_a_silent_model_is_given_up(model):
    model.will(Reply([], fault="stall"))
    assert "did not answer within 0.1 s" in await outcome_of(CHAT, idle_timeout=0.1)


@with_each_client
async def test_a_server_that_is_not_running(point_at, closed_port, name):
    point_at(closed_port)
    assert "Is the server running there" in await outcome_of(name)


@with_each_client
async def test_a_host_that_does_not_exist(point_at, monkeypatch, name):
    def find_nothing(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", find_nothing)
    point_at("http://localhost:1")
    assert "no host of that name" in await outcome_of(name)


@with_each_client
async def test_a_proxy_that_is_down_or_refuses(model, point_at, closed_port, monkeypatch, name):
    monkeypatch.setenv("HTTP_PROXY", closed_port)
    assert "the proxy cannot be reached" in await outcome_of(name)
    point_at(closed_port.replace("http", "https"))
    monkeypatch.setenv("HTTPS_PROXY", model.url)
    assert "the proxy refused it (501" in await outcome_of(name)


@with_each_client
async def test_a_proxy_variable_that_cannot_work(model, closed_port, monkeypatch, name):
    monkeypatch.setenv("ALL_PROXY", closed_port.replace("http", "gopher"))
    assert "Check HTTPS_PROXY and ALL_PROXY" in await outcome_of(name)


@with_each_client
async def test_https_for_a_server_without_it(model, point_at, name):
    point_at(model.url.replace("http", "https"))
    assert "begin with http://" in await outcome_of(name, idle_timeout=20)


@with_each_client
async def test_a_certificate_that_is_not_trusted(point_at, tmp_path, name):
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    period = datetime.datetime(2020, 1, 1), datetime.datetime(2120, 1, 1)
    certificate = x509.CertificateBuilder(subject, subject, key.public_key(), 1, *period).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "own.pem").write_bytes(private + certificate.public_bytes(pem))
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "own.pem")
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        point_at(f"https://127.0.0.1:{server.server_port}")
        outcome = await outcome_of(name)
    assert ("certificate is not trusted" in outcome, "SSL_CERT_FILE" in outcome) == (True, True)
