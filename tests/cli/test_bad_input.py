"""Each wrong call gets a message that names the cause, status 2, and no changed file."""

import json

import pytest

from proofmend.cli.arguments import parse
from proofmend.session import queries
from tests.support.cli import run_json
from tests.support.fake_provider import propose
from tests.support.repository import accept

ELSEWHERE = "--- a/shop/shipping.py\n+++ b/shop/shipping.py\n@@ -1,1 +1,1 @@\n-import money\n+import cash\n"
OUTSIDE = "--- /dev/null\n+++ b/../outside.py\n@@ -0,0 +1 @@\n+x = 1\n"


@pytest.mark.parametrize(
    ("arguments", "given", "code", "said"),
    [
        (["fix", "tests/test_cart.py::test_free_shiping"], "", "unknown-test", "test_free_shipping_starts_at_fifty"),
        (["fix", "tests/test_crat.py"], "", "unknown-test", "Did you mean tests/test_cart.py?"),
        (["explain", "test_an_empty_cart"], "", "unknown-test", "tests/test_cart.py::test_an_empty_cart_costs_nothing"),
        (["fix", "shop"], "", "no-tests", "no tests in shop"),
        (["fix", "../test_other.py"], "", "bad-path", "outside the project"),
        (["fix", "--python", "no/python"], "", "no-interpreter", "no/python"),
        (["fix", "--python", "/bin/false"], "", "bad-interpreter", "exited with status 1"),
        (["fix", "--repo", "nowhere"], "", "bad-project", "nowhere is not a folder"),
        (["fix", "--pytest-arg=--no-such-flag"], "", "pytest-usage", "--no-such-flag"),
        (["fix", "--pytest-arg", "-x"], "", "bad-arguments", "--pytest-arg=ARG"),
        (["fix", "--pytest-arg=-k unheard_of", "tests/test_cart.py"], "", "deselected", "--pytest-arg"),
        (["fix", "--max-steps", "0"], "", "bad-setting", "maxSteps"),
        (["fix", "--sandbox", "box"], "", "bad-setting", "bubblewrap"),
        (["fix", "--model", "acme:large"], "", "bad-model", "anthropic"),
        (["fix", "--model", "claude-haiku-5-5"], "", "no-key", "ANTHROPIC_API_KEY"),
        (["fix", "--apply", "--dry-run"], "", "bad-arguments", "--apply"),
        (["fix", "--frobnicate"], "", "bad-arguments", "--frobnicate"),
        (["verify"], "", "unknown-commit", "verify a patch"),
        (["verify", "--patch", "missing.diff"], "", "bad-patch", "missing.diff"),
        (["verify", "--patch", "-"], "Looks good to me!", "bad-patch", "no unified diff"),
        (["verify", "--patch", "-"], ELSEWHERE, "bad-patch", "shop/shipping.py does not have the lines"),
        (["verify", "--patch", "-"], OUTSIDE, "bad-path", "outside the project"),
        (["verify", "--patch", "-"], OUTSIDE.replace("../outside.py", "shop"), "bad-path", "shop is a folder"),
        (["verify", "--patch", "-"], OUTSIDE.replace("..", "shop/cart.py"), "bad-path", "not a folder"),
        (["fix", "x" * 300], "", "bad-path", "too long"),
        (["fix", "--env-file", "absent.env"], "", "bad-setting", "absent.env"),
    ],
)
def test_a_wrong_call(project, arguments, given, code, said):
    before = project.copy_example().contents()
    done = project.main(*arguments, "--json", given=given)
    result = json.loads(done.stdout)
    assert (done.returncode, result["error"]["code"], result["verdict"]) == (2, code, None)
    assert said in result["error"]["message"]
    assert said in done.stderr
    assert project.contents() == before


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (["run", "a", "--json", "b", "--quiet", "c"], ["a", "b", "c"]),
        (["run", "a", "--json", "--", "--apply", "--", "-b"], ["a", "--apply", "--", "-b"]),
        (["resume", "6f68", "--json", "-"], ["6f68", "-"]),
        (["resume", "6f68", "--json", "-1 is wrong"], ["6f68", "-1 is wrong"]),
    ],
)
def test_words_can_stand_between_options(line, words):
    arguments = parse(line)
    assert (arguments.words, arguments.json, arguments.apply) == (words, True, False)


@pytest.mark.parametrize(
    ("raised", "status", "code"), [(KeyError("x"), 3, "internal"), (KeyboardInterrupt(), 130, "cancelled")]
)
def test_a_fault_or_ctrl_c_outside_a_turn_has_its_status_and_its_json(project, monkeypatch, raised, status, code):
    def fail(root):
        raise raised

    monkeypatch.setattr(queries, "conversations_in", fail)
    done = project.main("history", "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (status, code)


def test_a_missing_browser_leaves_one_object_on_stdout(project, monkeypatch):
    accept(project.write("--- a\nold\n").root, {"a": (b"old", b"new")})
    monkeypatch.setattr("webbrowser.open", lambda address: False)
    assert json.loads(project.main("report", "--open", "--json").stdout)["error"]["code"] == "no-browser"


def test_an_environment_without_pytest(project):
    project.copy_example().make_venv(pytest=False)
    result = run_json(project, "fix")
    assert (result["status"], result["error"]["code"]) == (2, "no-pytest")
    assert "pip install --python .venv/bin/python pytest" in result["error"]["message"]


def test_a_rejected_key(project, model, monkeypatch):
    model.will([propose()])
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-wrong")
    result = run_json(project.copy_example(), "fix")
    assert (result["status"], result["error"]["code"], len(model.requests)) == (2, "rejected-key", 1)
    assert "ANTHROPIC_API_KEY" in result["error"]["message"]


def test_the_home_folder_is_not_a_project(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))
    assert run_json(project, "fix")["error"]["code"] == "bad-project"
