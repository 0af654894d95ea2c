"""Which suspects come first, how failures are grouped, and what the brief says of them."""

import pytest

from proofmend.analysis.source import Source
from proofmend.diagnosis.brief import BUDGET, describe_failure
from proofmend.probe.records import Failure
from proofmend.workspace.draft import Change, Draft
from tests.diagnosis.in_process import brief_of, gather_evidence


async def test_the_brief_has_the_failure_its_values_and_the_lines_that_ran(project):
    project.write("""
        --- bank.py
        FEE = 2

        class Account:
            def __init__(self, owner):
                self.owner, self.history = owner, []

            def average(self, days):
                if days < 0:
                    return None
                return sum(self.history) / len(self.history) - FEE

        def never_called():
            pass
        --- test_bank.py
        from bank import Account

        def test_average():
            assert Account("Ada").average(30) == 0
    """)
    result = await project.explain("test_bank.py::test_average")
    first, *others = ((s["file"], s["function"], s["line"]) for s in result["suspects"])
    assert first == ("bank.py", "Account.average", 10)
    assert set(others) == {("bank.py", "Account.__init__", 4), ("bank.py", "<module>", 1)}
    for expected in (
        "ZeroDivisionError",
        "self=Account(owner='Ada', history=[]), days=30",
        "8>  ",
        "9|  ",
        "1|FEE = 2",
    ):
        assert expected in result["brief"]


@pytest.mark.parametrize("changed", ["one", "two", "three"])
def test_what_the_user_has_just_changed_is_the_first_suspect(project, changed):
    functions = "".join(f"def {name}(x):\n    return x + 1  # {name}\n" for name in ("one", "two", "three"))
    project.write(f"--- lib.py\n{functions}def run():\n    return one(two(three(0)))\n")
    project.write("--- test_it.py\nimport lib\ndef test_run():\n    assert lib.run() == 3\n")
    before = (project / "lib.py").read_bytes()
    after = (project.edit("lib.py", f"1  # {changed}", f"5  # {changed}") / "lib.py").read_bytes()
    evidence = gather_evidence(project, changes=Draft({"lib.py": Change(before, after)}))
    assert evidence.suspects[0].function == changed
    assert f"+    return x + 5  # {changed}" in brief_of(project, evidence)


async def test_reading_the_changes_runs_nothing_that_the_repository_configures(project, tmp_path):
    project.copy_example().write("--- .gitattributes\n* filter=x diff=x\n").commit()
    for key in ("core.fsmonitor", "filter.x.clean", "diff.x.textconv", "diff.external"):
        project.git("config", key, f"touch {tmp_path}/ran; cat")
    assert "+class Row:" in (await project.edit("shop/cart.py", "class Line:", "class Row:").explain())["brief"]
    assert not (tmp_path / "ran").exists()


def test_the_brief_keeps_to_its_budget(project):
    body = "".join(f"    v{n} = x + {n}  # {'long ' * 12}\n" for n in range(60))
    functions = "".join(f"def f{n}(x):\n{body}    return x\n" for n in range(40))
    calls = " + ".join(f"lib.f{n}(1)" for n in range(40))
    project.write(f"--- lib.py\n{functions}--- test_it.py\nimport lib\ndef test_it():\n    assert {calls} == 0\n")
    brief = brief_of(project, evidence := gather_evidence(project))
    assert BUDGET * 0.7 < len(brief) <= BUDGET
    assert f"def {evidence.suspects[0].function}(x):" in brief


def test_forty_failures_are_two_groups(project):
    tests = "".join(
        f"def test_a{n}():\n    assert lib.total({n}) == {n}\ndef test_b{n}():\n    assert lib.old_name({n})\n"
        for n in range(20)
    )
    project.write(f"--- lib.py\ndef total(x):\n    return str(x)\n--- test_it.py\nimport lib\n{tests}")
    brief = brief_of(project, gather_evidence(project))
    assert (brief.count("# Failing:"), brief.count("19 more tests appear to share the cause")) == (2, 2)


def test_a_call_in_an_assertion_is_shown_by_name():
    message = (
        "assert 7 == 10\n +  where 7 = <function ask at 0x7f80>(5)\n +    where <function ask at 0x7f80> = lib.ask"
    )
    text = describe_failure(Failure("call", "AssertionError", message), lambda path: Source(""))
    assert text == "AssertionError: assert 7 == 10\n +  where 7 = ask(5)"
