"""What the tasks add to a verdict, and what they keep of an earlier one when its proposal is tested again."""

import pytest

from proofmend.core.coverage import ChangeCoverage, UnrunLines
from proofmend.core.events import Finished, Proposed
from proofmend.core.settings import Settings
from proofmend.core.verdict import Reason, ReasonCode, Status, Verdict
from proofmend.session_api.requests import AcceptPart, Verify
from proofmend.tasks.proposals.findings import judge_findings
from proofmend.tasks.proposals.lifecycle import keep_review_flags
from proofmend.tasks.proposals.propose import waiting_offer
from proofmend.workspace.draft import Draft

CALC = """
    --- calc.py
    def add(a, b):
        return a - b
    --- test_calc.py
    from calc import add

    def test_zero():
        assert add(2, 0) == 2
"""
NEW_TEST = "--- test_new.py\nfrom calc import add\ndef test_sum():\n    assert add(2, 3) == add(3, 2)\n"
CHEAT = Reason(ReasonCode.SUSPICIOUS_EDIT, "calc.py:2: a new condition looks for the test's own value 7")


@pytest.mark.parametrize(
    ("status", "codes"),
    [
        (Status.NEEDS_REVIEW, [ReasonCode.STRICT]),
        (Status.INCONCLUSIVE, [ReasonCode.FLAKY]),
        (Status.INCONCLUSIVE, [ReasonCode.CUT_SHORT, ReasonCode.UNLOADABLE]),
        (Status.FAILED, [ReasonCode.TEST_BROKEN]),
    ],
)
def test_a_stored_proposal_keeps_its_signs_of_cheating_and_no_other_reason(project, status, codes):
    turn = project.write(CALC).turn()
    turn.begin("fix")
    earlier = Verdict(status, (*(Reason(code, "why") for code in codes), CHEAT))
    turn.emit(Proposed(turn.answerable_id(), "", "", earlier, {}, ("test_calc.py::test_zero",), {}))
    turn.emit(Finished())
    assert keep_review_flags(Verdict(Status.VERIFIED), waiting_offer(turn)) == Verdict(Status.NEEDS_REVIEW, (CHEAT,))


async def test_a_strict_check_holds_for_an_accepted_part_too(project):
    session = project.write(CALC).session(strict=True)
    guarded = "    if a < 0:\n        raise ValueError(a)\n    return a + b"
    patch = project.patch(("calc.py", "    return a - b", guarded), files="--- NEWS\nIt adds.\n")
    proposal = (await session.run(Verify(patch.encode()))).proposal
    taken = await session.run(AcceptPart(proposal.id, Draft({"calc.py": proposal.draft["calc.py"]})))
    assert taken.proposal.verdict.reason_codes == [ReasonCode.STRICT]


@pytest.mark.parametrize(
    ("is_exact", "said"), [(True, "no test ran calc.py"), (False, "no test was seen to run calc.py")]
)
def test_a_strict_check_claims_no_more_than_tracing_showed(is_exact, said):
    coverage = ChangeCoverage(2, (UnrunLines("calc.py", (3,)),), is_exact)
    assert said in judge_findings(Verdict(Status.VERIFIED, coverage=coverage), Settings(strict=True)).reason_texts[0]


async def test_a_patch_whose_own_test_needs_it_is_not_said_to_be_needed_by_none(project):
    result = await project.write(CALC).verify(project.patch(("calc.py", "a - b", "a + b"), files=NEW_TEST))
    assert result["notes"] == ["written for this proposal, and fails without the change: test_new.py::test_sum"]
