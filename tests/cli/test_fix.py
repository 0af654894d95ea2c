"""The main job, from a terminal."""

import json
import os
import re
import secrets
import signal
import subprocess
from pathlib import Path

import pytest

from proofmend.session_api.results import TaskResult
from proofmend.tasks.proposals.propose import waiting_proposal
from proofmend.tasks.results import emit_finished
from tests.support.cli import run_json
from tests.support.processes import running_with, wait_until
from tests.support.project import Project, changed_lines
from tests.support.repository import emit_proposal, make_draft
from tests.support.terminal import in_a_terminal

TARGET = "tests/test_cart.py::test_free_shipping_starts_at_fifty"
THE_FIX = ["-    if subtotal > FREE_FROM:", "+    if subtotal >= FREE_FROM:"]


@pytest.fixture
def shop(project):
    return project.copy_example()


@pytest.fixture
def found_at_once(monkeypatch):
    """`fix` proposes the right change without looking for it, for the tests of what the terminal then does."""

    async def fix(turn, request):
        turn.begin("fix")
        draft = make_draft(turn.root, {"shop/shipping.py": (b"subtotal > FREE", b"subtotal >= FREE")})
        emit_proposal(turn, draft, "Fifty is free.", (TARGET,))
        proposal = waiting_proposal(turn)
        return emit_finished(turn, TaskResult(proposal.verdict, proposal))

    monkeypatch.setattr("proofmend.tasks.fix.fix", fix)


def test_the_example_is_fixed_with_no_key_and_no_file_changes(shop, sandbox):
    before = shop.contents()
    result = shop.json("fix", "--sandbox", sandbox)
    assert (result["status"], result["verdict"], result["reasons"], result["applied"]) == (0, "verified", [], False)
    assert changed_lines(result["diff"]) == THE_FIX
    assert result["tests"] == {
        "fixed": [TARGET],
        "failing": [],
        "broken": [],
        "undecided": [],
        "passed": 5,
        "skipped": 0,
        "uncollected_files": 0,
        "failed_before": [],
        "added": [],
        "fail_without": [],
        "ran": 5,
        "collected": 5,
    }
    assert result["usage"]["calls"] == 0
    assert "without a model" in result["summary"]
    assert shop.contents() == before


def test_apply_changes_only_the_fixed_bytes_and_is_logged_for_the_user_alone(shop):
    file = shop / "shop/shipping.py"
    original = b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n").rstrip()
    file.write_bytes(original)
    file.chmod(0o750)
    result = run_json(shop, "fix", TARGET, "--apply")
    assert result["applied"]
    assert file.read_bytes() == original.replace(b"subtotal > FREE", b"subtotal >= FREE")
    assert file.stat().st_mode & 0o777 == 0o750
    assert run_json(shop, "fix")["verdict"] == "passing"

    log = Path(os.environ["XDG_STATE_HOME"], "proofmend/conversations", result["id"] + ".jsonl")
    header, *events = map(json.loads, log.read_text().splitlines())
    assert header == {"format": 1}
    assert [event["type"] for event in (events[0], *events[-3:])] == ["Started", "Proposed", "Finished", "Answered"]
    assert log.stat().st_mode & 0o077 == 0


def test_a_project_whose_path_has_spaces_accents_and_percent_signs(tmp_path, sandbox):
    shop = Project(tmp_path / "mon café 100%20").copy_example().commit()
    assert run_json(shop, "fix", "--repo", shop.root, "--sandbox", sandbox, cwd="..")["verdict"] == "verified"


def test_a_test_is_found_from_the_folder_that_the_user_is_in(shop):
    assert run_json(shop, "explain", "test_cart.py", cwd="tests")["tests"]["failing"] == [TARGET]


def test_people_see_the_command_the_diff_and_the_verdict(shop):
    done = shop.main("fix", "--pytest-arg=-q", TARGET)
    assert "-m pytest -q tests/test_cart.py" in done.stderr
    assert "its tests run in Proofmend's own" in done.stderr
    assert THE_FIX[1] in done.stdout
    assert "verified: 1 of 1 fixed, all 5 tests ran" in done.stdout
    assert "Not applied" in done.stdout


def test_with_nothing_to_offer_it_shows_the_evidence_and_how_to_get_a_model(shop):
    shop.edit("shop/shipping.py", "> FREE_FROM", ">= FREE_FROM").edit("shop/shipping.py", "4.90", "3.75")
    done = shop.main("fix", "--quiet")
    assert done.returncode == 1
    assert "shop/shipping.py:7 shipping_cost" in done.stdout
    assert "ANTHROPIC_API_KEY" in done.stdout
    assert "Running" not in done.stderr


@pytest.mark.parametrize(("typed", "applied"), [(b"y\n", True), (b"\n", False), (b"\x04", False)])
def test_on_a_terminal_it_asks_before_applying(shop, found_at_once, typed, applied):
    status, shown = in_a_terminal(shop, "fix", answers={"[y/N]": lambda: typed})
    assert status == 0
    assert "Apply this change?" in shown
    assert (">= FREE_FROM" in (shop / "shop/shipping.py").read_text()) is applied


def test_what_the_user_saves_during_the_question_is_kept(shop, found_at_once):
    def save_and_agree():
        shop.edit("shop/shipping.py", "from decimal", "# Mine.\nfrom decimal")
        return b"y\n"

    status, shown = in_a_terminal(shop, "fix", answers={"[y/N]": save_and_agree})
    assert (status, "tested again" in shown) == (0, True)
    assert (shop / "shop/shipping.py").read_text().startswith("# Mine.\n")
    assert ">= FREE_FROM" in (shop / "shop/shipping.py").read_text()


@pytest.mark.parametrize(("old", "new"), [("> FREE_FROM:", "> FREE_FROM:  # mine"), ('"50.00"', '"60.00"')])
def test_a_save_that_conflicts_or_breaks_the_tests_is_not_applied_over(shop, found_at_once, old, new):
    def save_and_agree():
        shop.edit("shop/shipping.py", old, new)
        return b"y\n"

    status, shown = in_a_terminal(shop, "fix", answers={"[y/N]": save_and_agree})
    assert (status, "othing was applied" in shown) == (2, True)
    assert ">=" not in (shop / "shop/shipping.py").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_everything(project, sandbox, number):
    mark = secrets.token_hex(8)
    project.write(f"""
        --- test_slow.py
        import subprocess, sys

        def test_slow():
            subprocess.run([sys.executable, "-c", "import time; time.sleep(300)", "{mark}"], start_new_session=True)
    """)
    command = project.command("fix", "--json", "--sandbox", sandbox)
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE) as process:
        wait_until(lambda: running_with(mark))
        process.send_signal(number)
        assert json.loads(process.communicate(timeout=30)[0])["error"]["code"] == "cancelled"
    assert process.returncode == 130
    wait_until(lambda: not running_with(mark), 5)


def test_escapes_in_a_failure_do_not_reach_the_terminal(project):
    project.write("""
        --- test_loud.py
        def test_loud():
            raise ValueError("\\x1b]0;title\\x07 [bold]as typed[/bold] \\udcff")
    """)
    shown = project.main("explain").stdout
    assert "\x1b" not in shown
    assert r"ValueError: \x1b]0;title\x07 [bold]as typed[/bold] \udcff" in shown


def test_a_fix_without_a_model_loads_no_tool_and_no_provider(project):
    python, *arguments = project.copy_example().command("fix")
    done = subprocess.run([python, "-v", *arguments], cwd=project.root, capture_output=True, text=True, check=True)
    loaded = re.findall(r"(?m)^import '([\w.]+)'", done.stderr)
    assert "proofmend.repair.search" in loaded
    unneeded = ("proofmend.tools", "proofmend.tasks.agent_run", "proofmend.model.anthropic", "anthropic", "tomlkit")
    assert not [name for name in loaded if name.startswith(unneeded)]
