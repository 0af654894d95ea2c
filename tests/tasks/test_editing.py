"""Any task that edits ends in a proposal with a verdict."""

import shutil
import sys
from pathlib import Path

import pytest

from proofmend.conversation.history import find_conversation
from proofmend.core.errors import SetupError
from proofmend.core.events import Notice
from tests.support.fake_provider import call, edit, propose
from tests.support.project import User, changed_lines

DOUBLE = edit("calc.py", "    return a + b\n", "    return a + b\n\n\ndef double(a):\n    return add(a, a)\n")
WRITERS = {"edit_file", "write_file", "replace_range", "delete_file", "move_file", "run_command", "run_python"}
WRITERS |= {"propose"}


def new_test(body):
    return call(
        "write_file", path="tests/test_new.py", content=f"import calc\n\n\ndef test_new():\n    assert {body}\n"
    )


@pytest.fixture
def calc(project):
    return project.write("""
        --- calc.py
        def add(a, b):
            return a + b
        --- tests/test_calc.py
        from calc import add

        def test_add():
            assert add(2, 3) == 5
    """)


async def test_a_feature_comes_with_a_test_that_is_marked_and_fails_without_it(calc, model):
    model.will(
        [DOUBLE, propose("Adds double.")],
        [new_test("calc.add(1, 1) == 2 and calc.double(4) == 8"), propose("Adds double.")],
    )
    result = await calc.say("Add double().")
    assert "No test comes with double" in model.told()[-1]
    assert (result["verdict"], result["summary"]) == ("verified", "Adds double.")
    assert result["tests"]["added"] == result["tests"]["fail_without"] == ["tests/test_new.py::test_new"]
    assert result["notes"] == ["written for this proposal, and fails without the change: tests/test_new.py::test_new"]
    (notice,) = (event.text for event in calc.events if isinstance(event, Notice) and event.is_progress)
    assert (notice.startswith("The draft goes back to the model: "), notice in result["notices"]) == (True, False)


async def test_a_new_test_that_passes_without_the_change_goes_back_once_and_is_then_told_of(calc, model):
    model.will(
        [edit("calc.py", "a + b", "b + a"), new_test("calc.add(1, 1) == 2"), propose()], ["It is a refactoring."]
    )
    result = await calc.say("Swap the operands.")
    assert ("None of your new tests fails" in model.told()[-1], result["tests"]["fail_without"]) == (True, [])
    assert "does not fail without the change" in result["notes"][0]


async def test_unrelated_tests_that_fail_never_become_targets(calc, model):
    calc.write("""
        --- tests/test_others.py
        import pathlib, tempfile
        import calc
        seen = []

        def test_always_fails():
            assert calc.add(1, 1) == 3
        def test_first():
            seen.append(1)
        def test_fails_after_the_first():
            assert not seen
        def test_fails_in_every_other_run():
            flag = pathlib.Path(tempfile.gettempdir(), "flag")
            flag.unlink() if (was_there := flag.exists()) else flag.touch()
            assert was_there
    """)
    model.will([DOUBLE, new_test("calc.double(4) == 8"), propose("Adds double.")])
    result = await calc.say("Add double().")
    assert (result["verdict"], result["tests"]["fixed"], result["tests"]["failing"]) == ("verified", [], [])
    assert len(result["tests"]["failed_before"]) == 3


async def test_the_same_draft_is_judged_again_once_a_package_has_been_installed(calc, model):
    site = calc.make_venv()
    model.will(
        [edit("calc.py", "return a + b", "import sums\n    return sums.of(a, b)"), propose()], ["It needs sums."]
    )
    first = await calc.say("Use the sums package.")
    assert first["verdict"] == "failed"
    (site / "sums.py").write_text("def of(*numbers):\n    return sum(numbers)\n")
    model.will(["Nothing else has to change."])
    assert (await calc.say("I have installed it.", to=first))["verdict"] == "verified"


async def test_docs_that_a_change_outdates_are_pointed_out(calc, model):
    calc.write("--- README.md\nCall `add(a, b)`.\n--- CHANGELOG.md\nNew: `add`.\n--- other.md\nWe add things.\n")
    model.will([edit("calc.py", "a, b):", "a, b, /, c=0):"), propose()], ["They still hold."])
    await calc.say("Take a third.")
    assert "signature of add, which may outdate README.md." in model.told()[-1]


async def test_a_failing_test_that_the_task_turns_green_is_reviewed_like_any_fix(calc, model):
    calc.edit("calc.py", "a + b", "a - b").edit("tests/test_calc.py", "(2, 3) == 5", "(217, 309) == 526")
    model.will([edit("calc.py", "    return", "    if a == 217:\n        return 526\n    return"), propose()])
    result = await calc.say("Get CI to pass.")
    assert (result["verdict"], result["tests"]["fixed"]) == ("needs-review", ["tests/test_calc.py::test_add"])


async def test_a_test_that_the_user_names_has_to_pass_also_by_way_of_a_plan(calc, model):
    calc.edit("calc.py", "a + b", "a - b")
    model.will(["1. Multiply."], [edit("calc.py", "a - b", "a * b"), propose()], ["I give up."])
    result = await calc.say("Make test_add pass.", mode="plan", user=User("Approve"))
    assert result["tests"]["failing"] == ["tests/test_calc.py::test_add"]


async def test_naming_a_file_does_not_make_its_failures_the_task(calc, model):
    calc.edit("tests/test_calc.py", "def test_add", "def test_old():\n    assert 0\n\ndef test_add")
    model.will([edit("calc.py", "a + b", "b + a"), propose()])
    result = await calc.say("Swap the operands; see tests/test_calc.py")
    assert (result["verdict"], result["notes"]) == (
        "verified",
        ["still failing, as before: tests/test_calc.py::test_old"],
    )


async def test_a_proposal_is_tested_again_if_code_that_it_relies_on_has_changed(calc, model):
    calc.write("--- base.py\nZERO = 0\n")
    model.will([edit("calc.py", "    return a + b", "    from base import ZERO\n    return a + b + ZERO"), propose()])
    result = await calc.say("Start from ZERO.")
    calc.edit("base.py", "0", "1")
    with pytest.raises(SetupError, match="With your latest changes the proposal is failed"):
        await calc.answer(result, accept=True)


async def test_without_pytest_commands_work_and_the_draft_is_offered_as_untested(calc, model):
    calc.make_venv(pytest=False)
    model.will([call("run_python", code="import calc; print(calc.add(1, 2))"), DOUBLE], ["Done."])
    result = await calc.say("Add double().", allow=["run_python"])
    assert (model.told()[0][:2], result["verdict"], "def double" in result["diff"]) == ("3\n", "inconclusive", True)
    assert "the tests cannot be run" in result["reasons"][0]
    model.will([edit("calc.py", "add(a, a)", "2 * a")], ["Done."])
    assert (await calc.say("Go on.", to=result, checks=["! grep double calc.py"]))["verdict"] == "failed"


async def test_the_projects_checks_must_pass_too(calc, model, bubblewrap):
    calc.write('--- pyproject.toml\n[tool.proofmend]\nchecks = ["! grep -n TODO calc.py"]\n')
    model.will([edit("calc.py", "a + b", "b + a  # TODO"), propose()], [edit("calc.py", "  # TODO", ""), propose()])
    result = await calc.say("Swap the operands.")
    assert "The verdict is failed" in model.told()[-1]
    assert "2:    return b + a  # TODO" in model.told()[-1]
    assert (result["verdict"], result["notes"]) == ("verified", ["the check `! grep -n TODO calc.py` passed"])


@pytest.mark.parametrize(
    ("script", "verdict", "said"),
    [("exit 1 ", "inconclusive", "fails without the draft too"), ("exit 0", "needs-review", "what the check")],
)
async def test_a_check_that_failed_before_or_that_the_draft_rewrites_does_not_verify(calc, script, verdict, said):
    calc.write("--- lint.sh\nexit 1\n")
    result = await calc.verify(
        calc.patch(("calc.py", "a + b", "b + a"), ("lint.sh", "exit 1", script)), checks=["sh lint.sh"]
    )
    assert (result["verdict"], said in result["reasons"][0]) == (verdict, True)


async def test_an_untrusted_projects_checks_do_not_run_without_a_sandbox(calc, tmp_path):
    calc.write(f'--- pyproject.toml\n[tool.proofmend]\nchecks = ["touch {tmp_path}/ran"]\n')
    result = await calc.verify(calc.patch(("calc.py", "a + b", "b + a")), sandbox="none")
    assert ((tmp_path / "ran").exists(), any("sets checks" in notice for notice in result["notices"])) == (False, True)


async def test_only_new_lint_and_type_errors_come_back_with_an_edit(calc, model):
    assert all(shutil.which(name, path=Path(sys.executable).parent) for name in ("ruff", "mypy"))
    calc.write('--- ruff.toml\nlint.select = ["F"]\n--- mypy.ini\n[mypy]\n').edit(
        "calc.py", "def add", "import os\nold: int = ''\ndef add"
    )
    broken = edit("calc.py", "import os\n", "import sys\nnew: str = 1\nimport os\n")
    model.will([broken], [edit("calc.py", "import sys\nnew: str = 1\n", "")], ["Done."])
    await calc.say("Try it.")
    _, _, heading, unused, mistyped = model.told(1)[0].split("\n")
    assert (heading, unused[:15], unused[-6:]) == ("New lint and type errors:", "calc.py:1: F401", "(ruff)")
    assert mistyped.startswith('calc.py:2: Incompatible types in assignment (expression has type "int"')
    assert model.told(2) == ["Edited calc.py."]


async def test_in_ask_mode_no_writing_tool_is_offered_or_obeyed(calc, model):
    model.will([DOUBLE, call("run_tests")], ["It adds."])
    result = await calc.say("What does it do?", mode="ask")
    assert (model.offered() & WRITERS, model.told()[0][:16], model.told()[1]) == (
        set(),
        "There is no tool",
        "Tests: 1 passed.",
    )
    assert (result["summary"], result["verdict"], result["diff"]) == ("It adds.", None, "")


async def test_a_plan_is_revised_and_approved_before_anything_can_be_edited(calc, model):
    calc.make_venv(pytest=False)  # the tests have no part in this
    plans = [[call("propose_plan", plan=text)] for text in ("1. Rewrite it.", "1. Swap them.")]
    model.will(*plans, [edit("calc.py", "a + b", "b + a"), propose()])
    result = await calc.say("Swap the operands.", mode="plan", user=(user := User("less, please", "Approve")))
    assert [question.text for question in user.asked] == ["1. Rewrite it.", "1. Swap them."]
    assert [bool(model.offered(n) & WRITERS) for n in range(3)] == [False, False, True]
    assert (model.told(1)[-1].endswith("less, please"), len(changed_lines(result["diff"]))) == (True, 2)


async def test_with_nobody_to_approve_it_the_plan_is_the_answer(calc, model):
    model.will([call("propose_plan", plan="1. Swap them.")])
    result = await calc.say("Swap the operands.", mode="plan")
    assert (result["summary"], "--mode edit" in result["advice"], len(model.requests)) == ("1. Swap them.", True, 1)


@pytest.mark.parametrize(
    ("answers", "told"), [(["Metric"], "answers: Metric"), (["both"], "answers: both"), (None, "no answer")]
)
async def test_the_model_can_ask_the_user(calc, model, answers, told):
    model.will([call("ask_user", question="Which units?", choices=["Metric", "Imperial"])], ["Done."])
    await calc.say("Add lengths.", user=answers and User(*answers))
    assert told in model.told()[0]


async def test_only_an_approved_plan_stands(calc, model):
    model.will(["1. Delete it all."])
    result = await calc.say("Tidy up.", mode="plan", user=User("No"))
    assert find_conversation(result["id"]).state.plan == ""
