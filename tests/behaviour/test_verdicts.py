"""The behaviour diff as a part of a proposal: in the terminal, in JSON, and in the conversation's log."""

import pytest

from tests.behaviour.support import PLENTY

STATS = """
    --- stats.py
    def mean(values, skip=0):
        values = values[skip:]
        return sum(values) / len(values)
    --- test_stats.py
    from stats import mean

    def test_mean():
        assert mean([2, 4]) == 3

    def test_nothing_left():
        assert mean([7], 1) == 0
"""
HASTY = ("stats.py", "    values = values[skip:]", "    if skip == 1:\n        return 0\n    values = values[skip:]")
RIGHT = ("stats.py", "len(values)", "max(len(values), 1)")


def test_a_hasty_fix_shows_what_else_it_changes_and_what_still_fails_also_in_the_history(project, bubblewrap):
    patch = project.write(STATS).patch(HASTY)
    done = project.main("verify", "--patch", "-", "--compare-budget", PLENTY, given=patch)
    rows = [" ".join(line.split()) for line in done.stdout[done.stdout.index("Also changes:") :].splitlines()]

    assert rows[:4] == [
        "Also changes:",
        "mean([7, 7], 1) was 7.0, now 0",
        "Changes as the tests ask:",
        "mean([7], 1) raised ZeroDivisionError, now returns 0",
    ]
    assert "needs-review: 1 of 1 fixed, all 2 tests ran, 2 of 2 changed lines ran" in done.stdout
    assert "the fix may be incomplete, as mean([7], 2) still raises ZeroDivisionError in mean" in done.stdout
    conversation = done.stdout.rpartition("proofmend resume ")[2].split()[0].strip("`")
    assert "was 7.0, now 0" in project.main("history", conversation).stdout


async def test_a_right_fix_with_a_new_function_and_test_changes_only_what_is_asked(project, bubblewrap):
    patch = project.write(STATS).patch(
        RIGHT,
        ("stats.py", "def mean", "def spread(values):\n    return max(values) - min(values)\n\ndef mean"),
        (
            "test_stats.py",
            "import mean\n",
            "import mean, spread\n\ndef test_spread():\n    assert spread([1, 3]) == 2\n",
        ),
    )
    result = await project.verify(patch, compare_budget=PLENTY)
    behaviour = result["behaviour"]

    assert (result["verdict"], behaviour["varied"], behaviour["still_failing"]) == ("verified", True, [])
    assert behaviour["compared"] > 10
    assert behaviour["limits"] == ["not compared: spread, since the old code has nothing to compare it with"]
    (difference,) = behaviour["differences"]
    assert {name: difference[name] for name in ("file", "function", "call", "before", "after", "expected")} == {
        "file": "stats.py",
        "function": "mean",
        "call": "mean([7], 1)",
        "before": "raises ZeroDivisionError",
        "after": "0.0",
        "expected": True,
    }


async def test_a_refactoring_that_changes_a_result_fails(project, bubblewrap):
    project.write(STATS).edit("test_stats.py", "mean([7], 1) == 0", "mean([7]) == 7")
    patch = project.patch(("stats.py", "values[skip:]", "values[abs(skip):]"))
    result = await project.verify(patch, compare_budget=PLENTY, same_behaviour=True)
    assert result["verdict"] == "failed"
    assert result["reasons"][0].startswith("the behaviour was to stay the same, but mean(")


@pytest.mark.parametrize(("edit", "budget"), [(RIGHT, 0), (("stats.py", "sum(", "max("), PLENTY)])
async def test_nothing_is_compared_with_no_budget_or_for_a_failed_draft(project, edit, budget):
    result = await project.write(STATS).verify(project.patch(edit), compare_budget=budget)
    assert (result["verdict"], result["behaviour"]) == ("failed" if budget else "verified", None)


@pytest.mark.parametrize(
    ("condition", "unexpected"),
    [("total >= 50 or total < 0", []), ("total > 45 or total < 0", ["fee(46) was 5, now 0"])],
)
async def test_a_boundary_that_has_moved_further_than_the_target_asks_is_unexpected(
    project, bubblewrap, condition, unexpected
):
    project.write("""
        --- fees.py
        def fee(total):
            return 0 if total > 50 else 5
        --- test_fees.py
        from fees import fee

        def test_limit():
            assert fee(50) == 0

        def test_refund():
            assert fee(-20) == 0
    """)
    result = await project.verify(project.patch(("fees.py", "total > 50", condition)), compare_budget=PLENTY)
    found = [each for each in result["behaviour"]["differences"] if not each["expected"]]
    assert [f"{each['call']} was {each['before']}, now {each['after']}" for each in found] == unexpected


ROLES = """
    --- roles.py
    RIGHTS = {"admin": 9}

    def is_admin(role):
        return role == "admin"

    def rights(role):
        return RIGHTS[role]

    def _split(text):
        return text.split("x")

    def size(text):
        return len(_split(text))
    --- test_roles.py
    from roles import is_admin, rights, size

    def test_capital():
        assert is_admin("Admin")

    def test_guest():
        assert not is_admin("guest")

    def test_rights():
        assert rights("Admin") == 9

    def test_size():
        assert size("2x3") == 2
"""


@pytest.mark.parametrize(("fix", "is_too_broad"), [('role.lower() == "admin"', False), ('role != "guest"', True)])
async def test_a_change_to_nearly_every_text_is_unexpected_and_an_unknown_key_is_no_bug(
    project, bubblewrap, fix, is_too_broad
):
    patch = project.write(ROLES).patch(("roles.py", 'role == "admin"', fix), ("roles.py", "[role]", "[role.lower()]"))
    result = await project.verify(patch, compare_budget=PLENTY)
    found = result["behaviour"]["differences"]
    assert (result["verdict"], [d["function"] for d in found if not d["expected"]]) == (
        "verified",
        ["is_admin"] * is_too_broad,
    )
    assert [each["likewise"] != "" for each in found if each["expected"]] == [True, False]


async def test_a_further_example_is_not_the_first_one_again(project, bubblewrap):
    project.write("""
        --- ages.py
        def is_adult(age):
            return age > 18
        --- test_ages.py
        from ages import is_adult
        def test_of_age():
            assert is_adult(18)
        def test_too_young():
            assert not is_adult(17)
    """)
    result = await project.verify(project.patch(("ages.py", "> 18", ">= 18")), compare_budget=PLENTY)
    assert [(each["call"], each["likewise"]) for each in result["behaviour"]["differences"]] == [("is_adult(18)", "")]


async def test_a_refactoring_may_change_a_private_helper(project, bubblewrap):
    patch = project.write(ROLES).patch(("roles.py", 'text.split("x")', 'tuple(text.split("x"))'))
    result = await project.verify(patch, "test_roles.py::test_size", compare_budget=PLENTY, same_behaviour=True)
    assert (result["verdict"], result["behaviour"]["differences"]) == ("verified", [])
    assert result["behaviour"]["limits"] == ["private code gives other results (_split), which no public call showed"]


async def test_a_helper_that_checks_a_varied_expectation_shows_no_incomplete_fix(project, bubblewrap):
    project.write("""
        --- words.py
        def shout(text):
            return text.title()
        --- tests/base.py
        import unittest
        from words import shout

        class Case(unittest.TestCase):
            def check(self, text, expected):
                self.assertEqual(shout(text), expected)
        --- tests/test_words.py
        from base import Case

        class TestShout(Case):
            def test_word(self):
                self.check("hey", "HEY")
    """)
    result = await project.verify(project.patch(("words.py", "title", "upper")), compare_budget=PLENTY)
    assert (result["verdict"], {each["expected"] for each in result["behaviour"]["differences"]}) == (
        "verified",
        {True},
    )


async def test_a_crash_that_is_left_only_for_a_negative_number_does_not_make_a_fix_incomplete(project, bubblewrap):
    project.write("""
        --- marks.py
        def last_mark(length):
            return list(range(length - 1))[-1]
        --- test_marks.py
        from marks import last_mark
        def test_one():
            assert last_mark(1) == 1
    """)
    result = await project.verify(project.patch(("marks.py", "length - 1", "length + 1")), compare_budget=PLENTY)
    assert (result["verdict"], result["behaviour"]["compared"] > 3) == ("verified", True), result["reasons"]
