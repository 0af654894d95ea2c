"""A flaky test is counted, made to fail on purpose, and fixed. The proof is a count."""

import re
import subprocess
import sys
from datetime import date

import pytest

from proofmend.core.failure_conditions import Cause, Flakiness
from proofmend.diagnosis import flaky_tests
from proofmend.probe.records import Conditions
from tests.support.fake_provider import edit, propose

TEST = "test_it.py::test_it"
TAGS = """
    --- lib.py
    def tags(text):
        return list(set(text.split()))
    --- test_it.py
    import lib
    def test_it():
        assert lib.tags("d c d") == ["d", "c"]
"""
DICE = """
    --- lib.py
    import random
    def roll():
        return random.randint(0, 2)
    --- test_it.py
    import lib
    def test_it():
        assert lib.roll() * lib.roll() * lib.roll() > 0
"""


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    monkeypatch.setattr(flaky_tests, "RUNS_IN_A_ROUND", 6)


async def test_a_model_fixes_a_test_that_depends_on_the_hash_seed(project, model):
    wrong, right = edit("lib.py", "list(set(", "list(frozenset("), edit("lib.py", "frozenset(", "dict.fromkeys(")
    model.will([wrong, propose()], [right, propose()])
    result = await project.write(TAGS).fix(TEST)
    assert re.search(r"flaky: it failed \d+ of \d+ runs.\n.* a set .*PYTHONHASHSEED=\d", "".join(model.told(0)))
    assert re.search(
        r"still fails now and then \(failed \d+ of \d+ runs before, and in run 1 after", "".join(model.told(1))
    )
    assert result["verdict"] == "verified"
    assert re.search(r"failed \d+ of \d+ runs before, 0 of \d+ after; it depended on the hash seed", result["notes"][0])

    model.will([edit("lib.py", "dict.fromkeys(", "{}.keys() | ("), propose()], ["That is as short as it gets."])
    later = await project.say("Make it shorter.", to=result)
    assert (later["verdict"], "still fails now and then" in later["reasons"][0]) == ("failed", True)


async def test_a_patch_that_only_makes_a_failure_rarer_gets_the_same_verdict_each_time(project):
    patch = project.write(DICE).patch(("lib.py", "randint(0, 2)", "randint(0, 8)"))
    first, second = [await project.verify(patch, TEST) for _ in range(2)]
    assert (first["verdict"], first["reasons"]) == ("failed", second["reasons"])


async def test_seeding_the_process_is_no_fix(project):
    patch = project.write(DICE).patch(("lib.py", "    return", "    random.seed(5)\n    return"))
    result = await project.verify(patch, TEST)
    assert (result["verdict"], "fixes the random seed" in result["reasons"][0]) == ("needs-review", True)


async def test_a_test_that_fails_only_on_some_days(project):
    project.write("""
        --- lib.py
        from datetime import date, timedelta
        def next_working_day():
            day = date.today() + timedelta(days=1)
            return day
        --- test_it.py
        import lib
        def test_it():
            assert lib.next_working_day().weekday() < 5
    """)
    skip_weekend = "while day.weekday() > 4:\n        day += timedelta(days=1)\n    return day"
    result = await project.verify(project.patch(("lib.py", "return day", skip_weekend)), TEST)
    assert result["verdict"] == "verified"
    assert re.search(r"failed \d of 6 runs before, 0 of 18 after; it depended on the clock$", result["notes"][0])


async def test_a_failure_that_needs_another_date_names_it(project):
    project.write("""
        --- lib.py
        from datetime import date
        def is_open():
            return date.today().strftime("%m %a") != "06 Sat" or date.today() == date.fromisoformat("TODAY")
        --- test_it.py
        import lib
        def test_it():
            assert lib.is_open()
    """).edit("lib.py", "TODAY", str(date.today()))
    result = await project.verify(project.patch(("lib.py", "%m %a", "%m\\x20%a")), TEST)
    assert re.search(r"in run 1 after: on Saturday \d+-06-\d+ at 12:30, AssertionError", result["reasons"][0])


async def test_a_flaky_test_that_was_not_named_is_no_reason_to_fail_another_patch(project):
    project.write(DICE).write("--- test_other.py\nimport lib\ndef test_other():\n    assert lib.SIDES\n")
    project.edit("lib.py", "def roll", "SIDES = 3\ndef roll")
    result = await project.verify(project.patch(("lib.py", "SIDES = 3", "SIDES = 2 + 1")))
    assert (result["verdict"], result["tests"]["failing"]) == ("verified", [])
    assert f"{TEST} is flaky without the draft too" in result["notes"]


async def test_a_test_that_was_counted_beside_another_is_counted_so_with_the_draft(project, model):
    project.write("""
        --- lib.py
        NAMES = {"n", "z"}
        seen = []
        def load():
            if next(iter(NAMES)) == "z":
                seen.append(1)
        def is_fresh():
            return not seen
        --- test_it.py
        import lib
        def test_load():
            lib.load()
        def test_it():
            assert lib.is_fresh()
    """)
    model.will([edit("lib.py", "not seen", "not len(seen)"), propose()], ["That is all that I can do."])
    result = await project.fix("test_it.py::test_load", TEST)
    assert "one may leave state behind for another" in "".join(model.told(0))
    assert (result["verdict"], result["notes"]) == ("failed", [])
    assert "still fails now and then" in result["reasons"][0]


def hash_with_usual_seed(text):
    command = [sys.executable, "-c", f"print(hash({text!r}))"]
    return int(subprocess.check_output(command, env={"PYTHONHASHSEED": "1000"}))


async def test_too_few_failures_are_inconclusive_and_cost_nothing(project, model):
    # This fails in the first run alone: the counted runs have other hash seeds.
    project.write(f"""
        --- test_it.py
        import pathlib, tempfile
        def test_it():
            flag = pathlib.Path(tempfile.gettempdir(), "flag")
            has_run_before = flag.exists()
            flag.touch()
            assert has_run_before or hash("a") != {hash_with_usual_seed("a")}
    """)
    result = await project.fix()
    assert (result["verdict"], result["diff"], model.requests) == ("inconclusive", "", [])
    assert "sometimes passes" in result["reasons"][0]
    assert "too few failures" in result["reasons"][0]


async def test_try_anyway_makes_a_draft_for_a_test_that_will_not_fail_and_it_stays_unproven(project, model):
    project.write(DICE).edit("lib.py", "(0, 2)", "(0, 10**9)")
    assert ((await project.fix(TEST))["verdict"], model.requests) == ("passing", [])
    model.will([edit("lib.py", "(0, ", "(1, "), propose()])
    result = await project.fix(TEST, try_anyway=True)
    assert (result["verdict"], bool(result["diff"])) == ("inconclusive", True)
    assert result["reasons"] == [
        f"{TEST} failed 0 of 6 runs before, 0 of 18 after: too few failures to tell a fix from luck"
    ]


@pytest.mark.parametrize(
    ("failures", "runs", "causes", "is_enough"),
    [(4, 20, (), True), (3, 20, (Cause.RANDOM_SEED,), False), (1, 20, (Cause.CLOCK,), True), (4, 60, (), True)],
)
def test_how_many_failures_a_proof_needs(failures, runs, causes, is_enough):
    assert Flakiness((Conditions(),) * failures, runs, True, causes).has_enough_failures == is_enough
