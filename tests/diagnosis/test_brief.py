"""Which suspects come first, how failures are grouped, and what the brief says of them."""

import re

import pytest

from proofmend.analysis.source import Source
from proofmend.core.events import Notice
from proofmend.diagnosis.brief import BUDGET
from proofmend.diagnosis.failure_text import describe_failure
from proofmend.diagnosis.reproduce import reproduce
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


def test_the_brief_holds_what_a_reader_would_look_up_next(project):
    padding = "".join(f"def unrelated_{n}():\n    return {n}  # {'padding ' * 8}\n" for n in range(30))
    project.write(f"""--- money.py\n{padding}class Price:\n    amount = 0\ndef rounded(x):\n    return round(x, 2)
--- cart.py
import math
from money import Price, rounded
{padding}
class Cart:
    def empty(self):
        self.prices = []

    def total(self, price):
        if price is None:
            return rounded(0)
        return math.fsum(
            [price.value, 1]
        )
--- test_it.py
from cart import Cart, Price
def test_total():
    Cart().total(Price())
""")
    brief = brief_of(project, gather_evidence(project))
    shown = {line.partition("|")[2].strip() for line in brief.splitlines()}
    assert {"amount = 0", "self.prices = []", "return round(x, 2)", "import math"} <= shown
    assert re.search(r"call: total\(.*\) raised AttributeError", brief)
    assert "unrelated" not in brief


def test_a_long_test_keeps_its_end_and_every_cut_is_marked(project):
    steps = "".join(f"    step_{n} = {n}\n" for n in range(60))
    table = "".join(f"    {n}: {n},\n" for n in range(220))
    project.write(f"""--- lib.py\nTABLE = {{\n{table}}}\ndef get(n):\n    return TABLE[n]
--- test_it.py\nimport lib\ndef test_it():\n{steps}    assert lib.get(3) == 4\n{steps}    assert "the end"\n""")
    brief = brief_of(project, gather_evidence(project))
    assert 'assert "the end"' in brief
    assert "10|    8: 8,\n... [211 lines cut]\n222|}" in brief
    assert "6|    step_3 = 3\n... [36 lines cut]\n43|" in brief


def test_a_call_over_several_lines_is_shown_whole_in_the_traceback(project):
    project.write("""
        --- lib.py
        def parse(text):
            return int(
                text,
                base=2,
            )
        --- test_it.py
        import lib
        def test_parse():
            lib.parse("3")
    """)
    assert "in parse: return int( text, base=2, )" in brief_of(project, gather_evidence(project))


def test_a_long_value_is_written_once(project):
    methods = "".join(f"    def step_{n}(self):\n        return self.step_{n + 1}()\n" for n in range(5))
    project.write(f"""--- lib.py
class Job:
    def __init__(self):
        self.title = "a title that is too long to read a dozen times"
{methods}--- test_it.py\nimport lib\ndef test_it():\n    lib.Job().step_0()\n""")
    evidence = brief_of(project, gather_evidence(project)).partition("# Source")[0]
    assert (evidence.count("too long to read"), evidence.count("self=<Job as above>") > 5) == (1, True)


def test_suspects_that_are_alike_are_not_said_to_be_in_order_and_the_rest_are_counted(project):
    functions = "".join(f"def f{n}():\n    x = {n}\n    return x\n" for n in range(400))
    calls = ", ".join(f"lib.f{n}()" for n in range(400))
    project.write(f"--- lib.py\n{functions}--- test_it.py\nimport lib\ndef test_it():\n    assert not [{calls}]\n")
    brief = brief_of(project, gather_evidence(project))
    assert "# Suspects (little tells them apart)" in brief
    assert "... and 370 more, ranked lower" in brief


async def test_the_brief_names_the_other_tests_that_fail_now(project):
    project.write("""
        --- lib.py
        def double(x):
            return x + 2
        --- test_it.py
        import lib
        def test_two(): assert lib.double(2) == 4
        def test_three(): assert lib.double(3) == 6
        def test_four(): assert lib.double(4) == 8
    """)
    brief = (await project.explain("test_it.py::test_three"))["brief"]
    assert "fail now too, and may share the cause: test_it.py::test_four\n" in brief


async def test_a_failure_that_there_is_no_time_to_trace_is_named(project):
    project.write("""
        --- test_it.py
        import time
        def test_slow():
            assert time.sleep(0.1)
        def test_late():
            assert False
    """)
    events = []
    async with project.runner(regression_budget=0.01) as runner:
        found = await reproduce(runner, [], events.append)
    assert sorted(found.evidence.targets) == ["test_it.py::test_late", "test_it.py::test_slow"]
    (notice,) = (event for event in events if isinstance(event, Notice))
    assert notice.text.startswith("There was no time to trace test_it.py::test_late, so only the traceback is known.")
