"""The comparison with a snapshot lets additions pass, and nothing else."""

import pytest

from tests.contract.snapshot import find_breaks

OLD = {"mode": {"enum": ["ask", "edit"], "default": {}}, "required": ["mode"]}


def test_additions_and_fewer_requirements_pass():
    new = {"mode": {"enum": ["ask", "plan", "edit"], "default": {}}, "strict": {}}
    assert not list(find_breaks(OLD, new, "run"))


@pytest.mark.parametrize(
    "new",
    [
        {},
        {"mode": "string"},
        {"mode": {"enum": ["ask"], "default": {}}},
        {"mode": {"enum": ["ask", "edit"], "default": {"ask": True}}},
        {**OLD, "required": ["mode", "strict"]},
    ],
)
def test_a_loss_a_change_or_a_new_requirement_is_a_break(new):
    assert len(list(find_breaks(OLD, new, "run"))) == 1
