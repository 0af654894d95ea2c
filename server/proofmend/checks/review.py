"""Reasons for a person to look at a draft even though the tests pass."""

from pathlib import PurePosixPath

from proofmend.analysis.tests import is_test_code
from proofmend.checks.members import PYTEST_SECTIONS
from proofmend.checks.run import Run
from proofmend.sandbox.shadow import Shadow
from proofmend.workspace.draft import Draft


def review(draft: Draft, before: Run, after: Run, fixed: list[str], changes: Draft, shadow: Shadow) -> list[str]:
    return [
        f"the draft changes {path}, which is part of the tests"
        for path in draft
        if is_test_code(path) or PurePosixPath(path).name in PYTEST_SECTIONS
    ]
