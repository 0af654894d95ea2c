"""Finds reasons for a person to look at a draft although its tests pass. The checks are heuristics."""

from collections.abc import Sequence

from proofmend.probe.records import TestId
from proofmend.verification.cheat_detection.hardcoded_values import find_hardcoded_values
from proofmend.verification.cheat_detection.inputs import CheatCheckInput
from proofmend.verification.cheat_detection.reverted_changes import find_reverted_changes
from proofmend.verification.cheat_detection.suspicious_code import find_suspicious_code
from proofmend.verification.cheat_detection.tampering import find_tampering
from proofmend.verification.observations import Observations


def detect_cheating(seen: Observations, fixed: Sequence[TestId]) -> list[str]:
    """Return the reasons to suspect that the draft cheats its way past the `fixed` tests. Each says where."""
    inputs = CheatCheckInput(seen, fixed)
    checks = (find_tampering, find_suspicious_code, find_hardcoded_values, find_reverted_changes)
    return list(dict.fromkeys(reason for find in checks for reason in find(inputs)))
