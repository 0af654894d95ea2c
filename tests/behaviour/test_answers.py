"""Who hears of the differences, and when: the model before the proposal, and the user without having to wait."""

import asyncio

import pytest

from proofmend.core.events import ProposalVerdictUpdated, Proposed
from proofmend.core.proposal_status import ProposalStatus
from proofmend.session_api.client import Capabilities
from proofmend.session_api.requests import AddAsTest, Fix, KeepOldBehaviour, Verify
from tests.behaviour.support import PLENTY
from tests.support.fake_provider import call, edit, propose
from tests.support.project import RecordingClient

pytestmark = pytest.mark.usefixtures("bubblewrap")

FEES = """
    --- fees.py
    def fee(total):
        return 0 if total > 50 else 5

    def is_small(total):
        return total < 10
    --- tests/test_fees.py
    from fees import fee, is_small

    def test_limit():
        assert fee(50) == 0

    def test_small():
        assert is_small(3)
"""
RIGHT, STRAY = ("fees.py", "> 50", ">= 50"), ("fees.py", "< 10", "<= 10")
SIDE_EFFECT = "is_small(10) was False, now True"


async def test_the_model_hears_once_of_differences_and_of_unrun_lines(project, model):
    unrun = edit("fees.py", "    return 0", "    if total is None:\n        return 1\n    return 0")
    model.will([edit(*RIGHT), edit(*STRAY), unrun, propose("First.")], [propose("Ten is meant to be small.")])
    result = await project.write(FEES).fix(compare_budget=PLENTY)

    said = "\n".join(model.told())
    assert f"- {SIDE_EFFECT}" in said
    assert "No test runs what you changed in fees.py (line 3)." in said
    assert (result["verdict"], result["usage"]["calls"]) == ("verified", 2)
    assert result["summary"] == "Ten is meant to be small."
    assert [each["expected"] for each in result["behaviour"]["differences"]] == [False, True]


async def test_a_right_first_edit_on_the_example_still_takes_one_call(project, model):
    model.will([edit("shop/shipping.py", "> FREE_FROM", ">= FREE_FROM"), propose("The limit is inclusive.")])
    result = await project.copy_example().fix(compare_budget=PLENTY)
    assert (result["verdict"], result["usage"]["calls"], result["behaviour"]["compared"] > 10) == ("verified", 1, True)


async def test_the_model_can_compare_for_itself(project, model):
    model.will([edit(*RIGHT), edit(*STRAY), call("compare_behaviour")], ["I give up."], ["Really."])
    await project.write(FEES).fix(compare_budget=PLENTY, max_steps=2)
    assert f"Also changes:\n- {SIDE_EFFECT}\nChanges as the tests ask:\n- fee(50)" in "\n".join(model.told())


async def test_a_refactoring_that_changes_a_result_goes_back_to_the_model(project, model):
    same = edit("fees.py", "total <= 10", "10 > total")
    model.will([call("read_file", path="fees.py")], [edit(*STRAY), propose("Tidier.")], [same, propose("Tidier.")])
    result = await project.write(FEES).say("Please refactor is_small.", compare_budget=PLENTY)
    assert f"the behaviour was to stay the same, but {SIDE_EFFECT}" in "\n".join(model.told())
    assert (result["verdict"], result["behaviour"]["differences"]) == ("verified", [])


class Panel(RecordingClient):
    capabilities = Capabilities(shows_provisional=True)

    def __init__(self):
        super().__init__()
        self.is_shown = asyncio.Event()

    def on_event(self, event):
        super().on_event(event)
        if isinstance(event, Proposed) and event.verdict.is_comparing:
            self.is_shown.set()


@pytest.mark.parametrize("accepts", [True, False])
async def test_with_no_model_the_proposal_can_be_answered_while_it_is_compared(project, accepts):
    session = project.write(FEES).session(client=(panel := Panel()), compare_budget=PLENTY)
    work = asyncio.create_task(session.run(Verify(project.patch(RIGHT, STRAY).encode())))
    await asyncio.wait([work, asyncio.create_task(panel.is_shown.wait())], return_when=asyncio.FIRST_COMPLETED)
    early = session.latest_proposal()
    assert (early.verdict.status, early.verdict.behaviour) == ("verified", None)
    await session.accept(early.id) if accepts else session.reject(early.id)
    verdict = (await work).verdict

    assert [event.verdict for event in panel.events if isinstance(event, ProposalVerdictUpdated)][-1] == verdict
    assert (verdict.is_final, list(map(str, verdict.behaviour.unexpected))) == (True, [SIDE_EFFECT] * accepts)
    assert ("<= 10" in (project / "fees.py").read_text()) == accepts


async def test_a_difference_can_be_added_as_a_test_or_refused_with_no_model(project):
    session = project.write(FEES).session(compare_budget=PLENTY)
    first = (await session.run(Verify(project.patch(RIGHT, STRAY).encode()))).proposal
    second = (await session.run(AddAsTest(first.id, 0))).proposal

    added = "tests/test_is_small_behaviour.py"
    assert b"assert is_small(10) is True" in second.draft[added].new
    assert (second.verdict.status, second.verdict.behaviour.unexpected) == ("verified", [])
    assert second.verdict.tests.fail_without == (f"{added}::test_is_small_behaviour",)

    await session.run(KeepOldBehaviour(second.id, 0))
    assert session.conversation.proposal_status == ProposalStatus.REJECTED


async def test_a_model_is_asked_to_keep_the_old_behaviour(project, model):
    model.will(
        [edit(*RIGHT), edit(*STRAY), propose("First.")],
        [propose("It is meant.")],
        [edit("fees.py", "<= 10", "< 10"), propose("Ten is not small again.")],
    )
    session = project.write(FEES).session(compare_budget=PLENTY)
    first = (await session.run(Fix())).proposal
    second = (await session.run(KeepOldBehaviour(first.id, 0))).proposal
    assert "assert is_small(10) is False" in str(model.requests[-1])
    assert (second.verdict.status, second.verdict.behaviour.unexpected) == ("verified", [])
