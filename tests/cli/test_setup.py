"""`proofmend setup`, and what becomes of the key that it stores."""

import asyncio
import json
import os
import stat
from pathlib import Path

import pytest

from proofmend.core import logins, system_keyring
from proofmend.core.configuration import read_user_settings, user_file
from proofmend.core.errors import SetupError
from proofmend.core.folders import state_folder
from proofmend.core.logins import load_logins, logins_file
from proofmend.core.providers import PROVIDERS
from proofmend.core.settings import Settings
from proofmend.lsp.protocol import VERSION
from proofmend.model.access import find_access
from proofmend.model.catalog import list_models
from proofmend.model.factory import open_models
from proofmend.model.setup import GUIDES
from tests.acp.editor import Editor
from tests.support.cli import run_json
from tests.support.editor import Panel
from tests.support.fake_provider import FakeProvider, Refusal, call, run, sign_in_on_disk
from tests.support.terminal import Keyboard

KEY = "Made.up.4.tests.with.no.known.shape"
READY = [call("report", word="ready")]


@pytest.fixture(autouse=True)
def empty_home(monkeypatch, tmp_path_factory):
    """Anthropic's SDK and the clouds' libraries look there for a sign-in."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def server(model, monkeypatch):
    """The stand-in, of which the environment says nothing. Only its being stored makes its key a secret."""
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name)
    monkeypatch.setattr(FakeProvider, "KEY", KEY)
    model.will(["Done."])
    return model


@pytest.fixture
def shop(project):
    return project.write("--- test_a.py\ndef test_a(): pass\n")


@pytest.fixture
def keyring(tmp_path, monkeypatch):
    """A function that returns what is in a keyring of the test's own."""
    (file := tmp_path / "keyring.json").write_text("{}")
    monkeypatch.setenv("FAKE_KEYRING", str(file))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "tests.support.fake_keyring.Keyring")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    logins._read_from_keyring.cache_clear()
    return lambda: json.loads(file.read_text())


def set_up(shop, server, name="anthropic", *options, key=KEY, store="file"):
    return run_json(
        shop, "setup", name, "--address", server.url, *(["--store", store] * bool(store)), *options, given=key
    )


def files_with_the_key():
    files = (path for path in state_folder().parents[1].rglob("*") if path.is_file())
    return [path for path in files if KEY.encode() in path.read_bytes()]


def test_a_new_user_is_guided_past_their_mistakes_to_a_working_model(shop, server):
    server.will(READY, ["Done."])
    with Keyboard(shop, "setup") as user:
        user.answer("Provider [anthropic]:", "opnai\n")
        user.wait_for("Did you mean openai?")
        user.answer("Provider [anthropic]:", "2\n")
        user.answer("Address [https://api.openai.com/v1]:", f"{server.url}/v1/chat/completions\n")
        user.answer("It is not shown", "sk-...abcd\n")
        user.wait_for("shortened")
        server.models = ["large", "small"]
        user.answer("It is not shown", f' export OPENAI_API_KEY="{KEY}" \n')
        assert KEY not in user.answer("Model [large]:", "2\n")
        user.answer("[Y/n]", "\n")
        user.wait_for("small answered a test request")
        user.wait_for("which only you can read")
        user.wait_for("spends up to $2")
    assert (user.status, read_user_settings().model) == (0, "openai:small")
    assert run_json(shop, "run", "--mode", "ask", "Hello.")["summary"] == "Done."
    assert server.keys == [KEY, KEY]


def test_enter_in_place_of_a_key_uses_the_sign_in_on_disk(shop, server, monkeypatch, tmp_path):
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(sign_in_on_disk(tmp_path)))
    with Keyboard(shop, "setup", "anthropic:sonnet") as user:
        user.answer("(Enter uses `ant auth login`):", "\n")
        user.answer("[Y/n]", "n\n")  # the request would go to Anthropic itself
        user.wait_for("The model is now claude-sonnet-5-6")
    assert (user.status, load_logins()) == (0, {})
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    assert (run_json(shop, "run", "--mode", "ask", "Hello.")["summary"], server.keys) == ("Done.", [KEY])


async def test_a_gateway_whose_key_is_gone_is_not_replaced_by_anthropic_itself(monkeypatch):
    logins.save_login("anthropic", logins.Login(address="http://127.0.0.1:1"))
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-key-for-anthropic-itself")
    async with open_models(Settings()) as models:
        with pytest.raises(SetupError, match="There is no key"):
            await models.main.ready()


@pytest.mark.parametrize("name", ["anthropic", "responses", "azure:our-deployment", "openrouter", "gemini", "deepseek"])
def test_a_piped_key_is_kept_in_a_private_file_and_used(shop, server, name):
    assert set_up(shop, server, name, key=f"'{KEY}'\n")["store"] == "file"
    assert run_json(shop, "run", "--mode", "ask", "Hello.")["summary"] == "Done."
    assert (server.keys, files_with_the_key(), KEY in str(os.environ)) == ([KEY], [logins_file()], False)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (logins_file(), logins_file().parent)] == [0o600, 0o700]


def test_the_keyring_is_preferred_and_emptied_again(shop, server, keyring):
    assert set_up(shop, server, store=None)["store"] == "keyring"
    assert (keyring(), files_with_the_key()) == ({"proofmend anthropic": KEY}, [])
    assert run_json(shop, "run", "--mode", "ask", "Hello.")["summary"] == "Done."
    assert run_json(shop, "setup", "--remove", "anthropic")["status"] == 0
    assert (keyring(), load_logins(), user_file().read_text().startswith("compareBudget")) == ({}, {}, True)
    assert "proofmend setup" in run_json(shop, "run", "Hello.")["error"]["message"]


def test_a_stored_key_can_be_moved_out_of_the_keyring(shop, server, keyring):
    set_up(shop, server, store="keyring")
    assert set_up(shop, server, key="")["store"] == "file"
    assert (keyring(), files_with_the_key()) == ({}, [logins_file()])


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring", "none is running"),
        ("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring", "did not keep the key"),
        ("FAKE_KEYRING_FAULT", "silent", "did not answer"),
    ],
)
def test_without_a_working_keyring_the_file_is_used(shop, server, keyring, monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    if value == "silent":
        monkeypatch.setattr(system_keyring, "SECONDS_TO_ANSWER", 0.5)
    result = set_up(shop, server, store=None)
    assert (result["store"], reason in result["notes"][0]) == ("file", True)


def test_a_keyring_that_was_asked_for_is_not_replaced_by_a_file(shop, server):
    result = set_up(shop, server, store="keyring")
    assert (result["error"]["code"], load_logins(), read_user_settings().model) == ("no-keyring", {}, None)


def test_a_keyring_that_is_locked_or_holds_another_key_is_named(shop, server, keyring, monkeypatch):
    set_up(shop, server, store="keyring")
    monkeypatch.setenv("FAKE_KEYRING_FAULT", "locked")
    assert "it is locked" in run_json(shop, "run", "--mode", "ask", "Hello.")["error"]["message"]
    monkeypatch.delenv("FAKE_KEYRING_FAULT")
    Path(os.environ["FAKE_KEYRING"]).write_text('{"proofmend anthropic": "for another address"}')
    assert "no longer holds" in run_json(shop, "run", "--mode", "ask", "Hello.")["error"]["message"]
    assert server.keys == []


def test_the_environments_key_wins(shop, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    assert "that one is used" in str(set_up(shop, server, key="another-key")["notes"])
    run_json(shop, "run", "--mode", "ask", "Hello.")
    assert server.keys == [KEY]


@pytest.mark.parametrize("name", ["anthropic", "openai:a"])
def test_a_stored_key_does_not_follow_a_variable_to_another_address(shop, server, monkeypatch, name):
    set_up(shop, server, name)
    with FakeProvider() as other:
        monkeypatch.setenv(PROVIDERS[name.partition(":")[0]].address_variable, other.url)
        error = run_json(shop, "run", "--mode", "ask", "Hello.")["error"]
        list_models(read_user_settings())
    assert (any(other.keys), server.keys) == (False, [])
    assert f"The stored key is only for {server.url}" in error["message"]


def test_the_environments_key_does_not_go_to_a_stored_address(shop, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key-for-openai-itself")
    server.is_open = True
    set_up(shop, server, "openai:a", key="")
    assert (run_json(shop, "run", "--mode", "ask", "Hello.")["summary"], server.keys) == ("Done.", [""])


def test_the_environments_headers_go_only_to_the_environments_address(shop, server, monkeypatch):
    set_up(shop, server)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Api-Key: the-key-of-a-gateway")
    run_json(shop, "run", "--mode", "ask", "Hello.")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    run_json(shop, "run", "--mode", "ask", "Hello.")
    assert server.keys == [KEY, "the-key-of-a-gateway"]


def test_a_new_key_is_not_stored_for_an_address_that_a_variable_names(shop, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    result = run_json(shop, "setup", "openai", "--store", "file", given=KEY)
    assert load_logins()["openai"].address == "https://api.openai.com/v1"
    assert "OPENAI_BASE_URL names another address" in str(result["notes"])


def test_after_a_gateway_the_user_must_say_where_a_new_key_goes(shop, server):
    set_up(shop, server, "openai:a")
    assert "Give --address" in run_json(shop, "setup", "openai", given="another-key")["error"]["message"]


@pytest.mark.parametrize("store", ["file", "keyring"])
def test_a_stored_key_is_redacted_without_opening_the_keyring(shop, server, keyring, monkeypatch, store):
    set_up(shop, server, store=store)
    monkeypatch.setenv("FAKE_KEYRING_FAULT", "locked")
    shop.write(
        f"--- test_a.py\nimport os\ndef test_a():\n    raise OSError({KEY[::-1]!r}[::-1], 'COPY' in os.environ)\n"
    )
    (shop / "ci.vars").write_text(f"COPY={KEY}\n")
    output = shop.main("explain", "--env-file", "ci.vars").stdout
    assert ("[Errno [redacted]] False" in output, KEY in output) == (True, False)
    assert [path for path in files_with_the_key() if path.is_relative_to(state_folder("conversations"))] == []


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_command_cannot_read_the_file_even_from_an_allowed_folder(shop, server, bubblewrap, tmp_path, is_linked):
    set_up(shop, server)
    home = state_folder().parents[1]
    if is_linked:
        (tmp_path / "link").symlink_to(home)
    shown = tmp_path / "link" if is_linked else home
    files = [shown / path.relative_to(home) for path in (user_file(), logins_file())]
    server.will([run(f"for f in {files[0]} {files[1]}; do test -s $f && echo seen || echo absent; done")], ["Done."])
    run_json(shop, "run", "Look.", "--allow", "run_command", "--allow-folder", shown)
    assert server.told()[0].split()[:2] == ["seen", "absent"]


def test_a_local_server_needs_no_key(shop, server):
    server.is_open = True
    server.will(READY)
    result = set_up(shop, server, "ollama:qwen3:8b", "--test-model", key="")
    assert (result["model"], result["store"], server.keys) == ("ollama:qwen3:8b", None, [""])
    assert find_access(PROVIDERS["ollama"]).url() == f"{server.url}/v1"


async def test_a_cloud_keeps_its_region_and_no_key(shop):
    result = await asyncio.to_thread(run_json, shop, "setup", "bedrock", "--address", "eu-west-1", given=KEY)
    assert (result["model"], result["store"]) == ("bedrock:global.anthropic.claude-sonnet-5-6", None)
    async with open_models(read_user_settings()) as models:
        await models.main.ready()
        assert (models.main._client.aws_region, files_with_the_key()) == ("eu-west-1", [])


def test_a_key_for_the_fallback_leaves_the_model_as_it_is(shop, server):
    set_up(shop, server)
    set_up(shop, server, "openai:a", "--keep-model")
    assert (read_user_settings().model, set(load_logins())) == ("claude-sonnet-5-6", {"anthropic", "openai"})
    server.models = ["b"]
    assert "openai:b" in [choice.name for choice in list_models(Settings())]


@pytest.mark.parametrize(("key", "reply", "cause"), [("wrong", READY, "rejected"), (KEY, Refusal(402), "no credit")])
def test_what_fails_its_test_replaces_nothing(shop, server, key, reply, cause):
    set_up(shop, server, key="the-earlier-key")
    before = logins_file().read_bytes(), user_file().read_bytes()
    server.will(reply)
    error = set_up(shop, server, "anthropic:opus", "--test-model", key=key)["error"]
    assert (cause in error["message"], server.keys) == (True, [key])
    assert (logins_file().read_bytes(), user_file().read_bytes()) == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "No provider is named"),
        (["vscode:a"], "no provider that can be set up"),
        (["sk-ant-" + "hunter2" * 4], "looks like a key"),
        (["openai"], "needs a key"),
        (["anthropic"], "no key for Anthropic"),
        (["ollama"], "ollama:NAME"),
        (["azure:a"], "needs the address"),
        (["llamacpp:a", "--address", "ftp://127.0.0.1"], "needs the address"),
        (["llamacpp:a", "--address", "http://me:hunter2@127.0.0.1"], "password"),
        (["vertex", "--address", "https://127.0.0.1"], "not a region"),
    ],
)
def test_a_wrong_call_is_explained_and_changes_nothing(shop, arguments, cause):
    result = run_json(shop, "setup", *arguments)
    assert (result["status"], cause in result["error"]["message"], "hunter2" in str(result)) == (2, True, False)
    assert (load_logins(), read_user_settings().model) == ({}, None)


def test_a_damaged_file_is_named_and_never_overwritten(shop, server):
    set_up(shop, server)
    logins_file().write_text(damaged := logins_file().read_text()[:-9])
    for result in (set_up(shop, server), run_json(shop, "run", "Hello.")):
        assert (str(logins_file()) in result["error"]["message"], KEY in str(result)) == (True, False)
    assert logins_file().read_text() == damaged


def test_every_provider_but_the_editors_is_offered():
    assert set(GUIDES) == set(PROVIDERS) - {"vscode"}


async def test_every_front_end_finds_the_stored_key(shop, server):
    from mcp import Client

    from proofmend.mcp.server import McpFrontend

    await asyncio.to_thread(set_up, shop, server, "llamacpp:a")
    async with Panel(shop.root).running() as panel:
        await panel.request("handshake", protocol=VERSION)
        await panel.request("send", text="Hello.")
        await panel.next("TurnEnded")
    assert server.keys == [KEY]
    async with (editor := Editor(shop.root)).chatting():
        await editor.send("Hello.")
    assert server.keys == [KEY, KEY]
    shop.write("--- a.py\ndef a(): return 1\n--- test_a.py\nimport a\ndef test_a(): assert a.a() == 'one'\n")
    async with Client(McpFrontend(shop.root, Settings(max_steps=1)).server) as agent:
        await agent.call_tool("fix", {})
    assert server.keys == [KEY, KEY, KEY]
