"""Trust, and the questions that only the user can answer."""

import os
import socket

import pytest

from proofmend.core.configuration import Configuration, user_file
from proofmend.core.errors import SetupError
from proofmend.core.settings import Settings
from tests.sandbox.test_access import greet, needing
from tests.support.cli import run_json
from tests.support.fake_provider import call, edit, propose
from tests.support.terminal import in_a_terminal

RIGHT = [edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM"), propose()]
TABLE = """
    --- pyproject.toml
    [tool.proofmend]
    pytestArgs = ["-q"]
    maxSteps = 5
    maxCost = 500
    sandbox = "none"
    model = "claude-opus-5-6"
    python = "/bin/sh"
    allowNetwork = ["*"]
    allowEnv = ["AWS_SECRET_ACCESS_KEY"]
    allowFolders = ["~/.ssh"]
    envFile = "~/.aws/credentials"
"""


def settings_of(project, **given):
    notices = []
    return Configuration(project.root, Settings(**given), notices.append).settings(), notices


def test_an_untrusted_table_can_only_choose_pytest_arguments_and_tighten_limits(project):
    settings, (notice,) = settings_of(project.write(TABLE))
    assert settings.chosen == {"pytest_args": ("-q",), "max_steps": 5, "compare_budget": 0}
    assert "allowEnv, allowFolders, allowNetwork, envFile, maxCost, model, python, sandbox" in notice.text
    assert "proofmend trust" in notice.text


def test_trust_is_given_and_taken_back(project):
    assert run_json(project.write(TABLE), "trust")["trusted"]
    settings, notices = settings_of(project)
    assert (settings.sandbox, settings.allow_network, notices) == ("none", ("*",), [])
    project.main("trust", "--revoke")
    assert settings_of(project)[0].sandbox == "auto"


def test_the_call_overrides_the_table_which_overrides_the_users_file(project):
    own = user_file()
    own.write_text('maxSteps = 9\nmaxCost = 1\ntestTimeout = 7\npytestArgs = ["-v"]\n')
    settings, _ = settings_of(project.write(TABLE), test_timeout=8, pytest_args=["-x"])
    assert (settings.max_steps, settings.max_cost, settings.test_timeout) == (5, 1, 8)
    assert settings.pytest_args == ("-v", "-q", "-x")


@pytest.mark.parametrize(
    ("line", "said"),
    [("maxStep = 1", "Did you mean maxSteps"), ("allowNetwork = ['db']", "HOST:PORT"), ("x", "line 2")],
)
def test_a_wrong_table_is_an_error_that_names_the_file(project, line, said):
    with pytest.raises(SetupError, match=f"pyproject.toml.*{said}"):
        settings_of(project.write(f"--- pyproject.toml\n[tool.proofmend]\n{line}\n"))


def test_a_projects_dotenv_does_not_choose_the_endpoint(project, model):
    model.will([call("run_tests")], ["One fails."])
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        project.copy_example().write(f"--- .env\nANTHROPIC_BASE_URL=http://127.0.0.1:{unused.getsockname()[1]}\n")
        result = run_json(project, "run", "Do they pass?", "--mode", "ask", "--env-file", ".env")
    assert (result["summary"], "1 failed" in model.told()[0]) == ("One fails.", True)


def test_the_setting_that_would_allow_a_service_is_offered_and_remembered(project, bubblewrap):
    with greet(socket.create_server(("127.0.0.1", 0))) as server:
        needing(project, server.getsockname())
        for typed, afterwards in ((b"o\n", None), (b"a\n", "passing")):
            status, shown = in_a_terminal(project, "fix", answers={"[n]o": lambda typed=typed: typed})
            assert (status, "Let the tests use localhost:" in shown) == (0, True)
            assert run_json(project, "fix")["verdict"] == afterwards


@pytest.fixture
def no_bubblewrap(monkeypatch, tmp_path):
    user_file().write_text("compareBudget = 0\n")
    (tmp_path / "bwrap").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


def test_without_a_sandbox_the_user_agrees_once_to_a_models_drafts(project, model, no_bubblewrap):
    model.will(RIGHT)
    result = run_json(project.copy_example(), "fix")
    assert (result["status"], result["error"]["code"], model.requests) == (2, "needs-consent", [])
    assert "--sandbox none" in result["error"]["message"]
    assert in_a_terminal(project, "fix", "--dry-run", answers={"[n]o": lambda: b"a\n"})[0] == 0
    model.will(["Nothing needs doing."])
    assert run_json(project, "run", "Look.")["summary"] == "Nothing needs doing."


@pytest.mark.parametrize(("typed", "runs"), [(b"y\n", True), (b"\n", False)])
def test_without_a_sandbox_each_command_needs_approval(project, model, tmp_path, typed, runs):
    model.will([call("run_command", command=f"touch {tmp_path}/ran")], ["Done."])
    arguments = ("run", "Leave a mark.", "--sandbox", "none")
    status, shown = in_a_terminal(project.copy_example(), *arguments, answers={"[n]o": lambda: typed})
    assert (status, "there is no sandbox" in shown, (tmp_path / "ran").exists()) == (0, True, runs)
