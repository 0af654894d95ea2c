"""On generated projects, the verdict agrees with plain pytest. `make bench ARGS=agreement` tries many more."""

import pytest

from tests.verification.generated_projects import compare_with_pytest


@pytest.mark.parametrize("seed", range(10))
async def test_the_verdict_agrees_with_pytest_on_the_applied_patch(project, seed):
    assert (await compare_with_pytest(project, seed)).disagreements == []
