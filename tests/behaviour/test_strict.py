"""What `strict` objects to in a verdict whose tests have passed. It changes nothing while it is off."""

import pytest

from proofmend.core.behaviour import BehaviourDiff, Difference, DifferenceKind, Gap, GapCode
from proofmend.core.settings import Settings
from proofmend.core.verdict import Status, TestCounts, Verdict
from proofmend.tasks.proposals.findings import judge_findings

WHOLE = TestCounts(ran=4, skipped=1, collected=5)


def differing(**details):
    return BehaviourDiff(9, (Difference("fees.py", "fee", "fee(50)", "0", "5", DifferenceKind.OTHER_VALUE, **details),))


@pytest.mark.parametrize(
    ("tests", "behaviour", "objection"),
    [
        (TestCounts(ran=4, collected=5), None, "the whole suite to run"),
        (TestCounts(ran=5, collected=5, uncollected_files=1), None, "the whole suite to run"),
        (WHOLE, differing(), "fee(50) was 0, now 5"),
        (WHOLE, BehaviourDiff(gaps=(Gap(GapCode.OUT_OF_TIME, "the time ran out"),)), "the behaviour compared"),
    ],
)
def test_what_was_left_unchecked_needs_review(tests, behaviour, objection):
    verdict = Verdict(Status.VERIFIED, tests=tests, behaviour=behaviour)
    judged = judge_findings(verdict, Settings(strict=True))
    (reason,) = judged.reason_texts
    assert (judged.status, objection in reason) == (Status.NEEDS_REVIEW, True)
    assert judge_findings(verdict, Settings()) == verdict


@pytest.mark.parametrize("behaviour", [None, differing(expected=True), differing(is_public=False)])
def test_a_skip_and_a_difference_that_is_asked_for_or_private_are_no_objection(behaviour):
    verdict = Verdict(Status.VERIFIED, tests=WHOLE, behaviour=behaviour)
    assert judge_findings(verdict, Settings(strict=True)) == verdict
