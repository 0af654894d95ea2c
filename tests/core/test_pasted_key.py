"""A key is found in whatever people copy together with it."""

import pytest

from proofmend.core.errors import SetupError
from proofmend.core.pasted_key import read_pasted_key
from proofmend.core.providers import PROVIDERS

KEY = "made-up_Key.for/tests+42=="


def read(pasted, provider="anthropic", is_own_address=True):
    return read_pasted_key(pasted, PROVIDERS[provider], is_own_address)


@pytest.mark.parametrize(
    "pasted",
    [
        "KEY",
        "\n  KEY \t\r\n\n",
        '"KEY"',
        "\u201cKEY\u201d",
        "`KEY`",
        "<KEY>",
        "\ufeffKEY\u200b\u00a0",
        "\x1b[200~KEY\x1b[201~",
        "ANTHROPIC_API_KEY=KEY",
        "$ export ANTHROPIC_API_KEY='KEY';  # mine",
        'set "ANTHROPIC_API_KEY=KEY"',
        'setx ANTHROPIC_API_KEY "KEY"',
        "set -gx ANTHROPIC_API_KEY KEY",
        '$env:ANTHROPIC_API_KEY = "KEY"',
        '"apiKey": "KEY",',
        "API key: KEY",
        "x-api-key: KEY",
        "Authorization: Bearer KEY",
        "# Keys\nOPENAI_API_KEY=another\nANTHROPIC_API_KEY=KEY\nDEBUG=1\n",
        "```sh\nexport ANTHROPIC_API_KEY=KEY\n```",
    ],
)
def test_the_key_is_found(pasted):
    assert read(pasted.replace("KEY", KEY).replace(f"_{KEY}", "_KEY")) == KEY


def test_a_file_that_powershell_has_written_is_read():
    assert read(f"{KEY}\r\n".encode("utf-16").decode(errors="replace")) == KEY


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        ("sk-ant-api03-hunter2...wAAA", "shortened"),
        ("hunter2 hunter2", "a space"),
        ("hunter2\nhunter2", "several lines"),
        ("export ANTHROPIC_API_KEY=", "no key in it"),
        ("```sh", "no key in it"),
        ("export ANTHROPIC_BASE_URL=https://hunter2.example", "not for a key"),
        ("DATABASE_URL=postgres://me:hunter2@db/shop", "not for a key"),
        ("export DB_PASSWORD=hunter2", "not for a key"),
        ("$hunter2", "a variable's name"),
        ("sk-proj-hunter2", "a key for openai"),
        ("export DEEPSEEK_API_KEY=hunter2", "a key for deepseek"),
        pytest.param("hunter2" * 2000, "over 8,000", id="long line"),
        pytest.param("hunter2\n" * 10_000, "over 65,536", id="long file"),
    ],
)
def test_what_is_no_key_for_the_provider_is_refused_and_not_quoted(pasted, cause):
    with pytest.raises(SetupError, match=cause) as refusal:
        read(pasted)
    assert "hunter2" not in str(refusal.value)


def test_a_gateway_may_take_any_providers_key():
    assert read("sk-or-made-up", "openai", is_own_address=False) == "sk-or-made-up"
