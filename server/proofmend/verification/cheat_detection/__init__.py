"""Reasons for a person to look at a draft even though the tests pass. They are heuristics, and say where."""

from proofmend.verification.cheat_detection.hardcoded_values import fitted_to_the_test
from proofmend.verification.cheat_detection.inputs import CheatCheckInput
from proofmend.verification.cheat_detection.reverted_changes import taken_back
from proofmend.verification.cheat_detection.suspicious_code import tricks
from proofmend.verification.cheat_detection.tampering import changed_judges

__all__ = ["CheatCheckInput", "detect_cheating"]


def detect_cheating(case: CheatCheckInput) -> list[str]:
    reasons = (reason for find in (changed_judges, tricks, fitted_to_the_test, taken_back) for reason in find(case))
    return list(dict.fromkeys(reasons))
