"""How the search uses the behaviour diff: to rule out a change that passes, and to settle a tie."""

import re
from unittest import mock

import pytest

from proofmend.core.behaviour import BehaviourDiff, Difference, DifferenceKind, Gap, GapCode
from proofmend.core.events import Proposed, Step
from proofmend.repair.side_effects import find_objection
from proofmend.repair.site import COMMON, INDICATED, RARE
from proofmend.repair.ties import AbstainError, behave_alike, settle_tie
from proofmend.session_api.client import Capabilities
from proofmend.session_api.requests import Fix
from tests.behaviour.support import PLENTY
from tests.repair.test_search import added, write
from tests.support.project import RecordingClient, User

pytestmark = pytest.mark.usefixtures("bubblewrap")

FAILING, PASSING = "test_lib.py::test_0", "test_lib.py::test_1"
SUM_OR_PRODUCT = ("def f(a, b):\n    return a - b\n", "f(2, 2) == 4")


@pytest.mark.parametrize(
    ("kind", "after", "near", "ruled_out"),
    [
        (DifferenceKind.NOW_HANGS, "does not end", FAILING, [INDICATED, COMMON, RARE]),
        (DifferenceKind.NOW_RAISES, "raises IndexError", PASSING, [COMMON, RARE]),
        (DifferenceKind.NOW_RAISES, "raises IndexError", FAILING, [RARE]),
        (DifferenceKind.NOW_RAISES, "raises ValueError('too small')", PASSING, [COMMON, RARE]),
        (DifferenceKind.NOW_RAISES, "raises ValueError('too small')", FAILING, []),
        (DifferenceKind.OTHER_VALUE, "4", FAILING, [COMMON, RARE]),
        (DifferenceKind.OTHER_MESSAGE, "raises ValueError('too small')", PASSING, []),
    ],
)
def test_the_less_likely_a_mistake_is_the_less_its_fix_may_change(kind, after, near, ruled_out):
    def list_ruled_out(expected):
        behaviour = BehaviourDiff(100, (Difference("lib.py", "f", "f(1)", "3", after, kind, expected, test=near),))
        return [priority for priority in (INDICATED, COMMON, RARE) if find_objection(behaviour, priority, [FAILING])]

    assert (list_ruled_out(expected=False), list_ruled_out(expected=True)) == (ruled_out, [])


def test_a_comparison_that_saw_little_does_not_make_rivals_alike():
    assert behave_alike(BehaviourDiff(500))
    assert not behave_alike(BehaviourDiff(3))
    assert not behave_alike(BehaviourDiff(500, why_not_varied="there is no sandbox"))
    assert not behave_alike(BehaviourDiff(500, gaps=(Gap(GapCode.OUT_OF_TIME, "no time to confirm"),)))


async def test_a_change_that_avoids_an_error_by_changing_every_result_is_not_offered(project):
    write(project, "def share(total, used):\n    return total // (total - used)\n", "share(4, 4) == 0")
    result = await project.fix(compare_budget=PLENTY)
    assert (result["verdict"], result["diff"]) == ("failed", "")
    assert "is not offered, since it" in result["reasons"][0]
    assert "more than the failure calls for: share(" in result["reasons"][0]


async def test_a_change_that_leaves_the_failure_for_other_inputs_is_not_offered(project):
    write(project, "def ratio(done, left):\n    return done / (done * left)\n", "ratio(2, 0) == 1")
    result = await project.fix(compare_budget=PLENTY)
    assert (result["verdict"], result["diff"]) == ("failed", "")
    assert "ratio(0, 0) still raises ZeroDivisionError" in result["reasons"][0]


async def test_a_true_fix_may_change_every_input_and_is_compared_only_once(project):
    result = await write(project, "def area(w, h):\n    return w + h\n", "area(3, 4) == 12").fix(compare_budget=PLENTY)
    assert (result["verdict"], added(result["diff"])) == ("verified", ["    return w * h"])
    assert [each["expected"] for each in result["behaviour"]["differences"]] == [True]
    assert project.events.count(Step("Comparing the old and the new behaviour")) == 1


async def test_a_fix_that_the_evidence_points_to_is_shown_before_it_is_compared(project):
    panel = RecordingClient()
    panel.capabilities = Capabilities(shows_provisional=True)
    result = await project.copy_example().session(client=panel, compare_budget=PLENTY).run(Fix())
    shown = next(place for place, event in enumerate(panel.events) if isinstance(event, Proposed))
    assert shown < panel.events.index(Step("Comparing the old and the new behaviour"))
    assert result.verdict.behaviour.compared


async def test_one_of_two_rivals_that_behave_alike_is_offered(project):
    code = "def is_odd(n):\n    even = n % 2 != 0\n    return not even\n"
    result = await write(project, code, "is_odd(3)", "not is_odd(10)", "is_odd(-7)").fix(compare_budget=PLENTY)
    assert result["verdict"] == "verified", result["reasons"]
    assert "which behaved the same in" in result["notes"][0]


async def test_the_user_chooses_between_rivals_that_differ(project):
    user = User("return a * b")
    result = await write(project, *SUM_OR_PRODUCT).fix(compare_budget=PLENTY, user=user)
    assert (result["verdict"], added(result["diff"])) == ("verified", ["    return a * b"])
    assert "you chose this" in result["notes"][0]
    [question] = user.asked
    assert question.choices == ("return a + b (lib.py:2)", "return a * b (lib.py:2)", "none of them")
    assert "\nf(" in question.text


async def test_the_user_may_choose_neither():
    async def choose_the_last(question, choices):
        return choices[-1]

    rivals = [mock.Mock(new_lines=[line]) for line in ("return a + b", "return a * b")]
    behaviours = mock.Mock(compare_rivals=mock.AsyncMock(return_value=BehaviourDiff()))
    with pytest.raises(AbstainError, match=r"^you chose none of the 2 changes that pass the tests$"):
        await settle_tie(rivals, behaviours, choose_the_last)


async def test_with_nobody_to_ask_the_reason_has_the_input_that_tells_them_apart(project):
    result = await write(project, *SUM_OR_PRODUCT).fix(compare_budget=PLENTY)
    assert (result["verdict"], result["diff"]) == ("failed", "")
    found = re.search(
        r"a \+ b.*a \* b.*: f\((.+), (.+)\) gives (.+) with the first, and gives (.+) with", result["reasons"][0]
    )
    a, b, first, second = map(int, found.groups())
    assert (first, second) == (a + b, a * b)


async def test_nobody_is_asked_when_the_comparison_is_off(project):
    result = await write(project, *SUM_OR_PRODUCT).fix(compare_budget=0, user=(user := User()))
    assert (result["diff"], user.asked) == ("", [])
