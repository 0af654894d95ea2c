"""The small project that the Neovim tests work on. One of its two tests fails."""

from proofmend.core.events import Finished
from tests.support.fake_provider import edit
from tests.support.repository import emit_proposal, make_draft

FILES = """
--- pyproject.toml
--- fees.py
FREE_FROM = 50


def fee(total):
    if total > FREE_FROM:
        return 0
    return 5
--- test_fees.py
from fees import fee


def test_free():
    assert fee(50) == 0


def test_paid():
    assert fee(49) == 5
"""
RIGHT = edit("fees.py", "total > FREE_FROM", "total >= FREE_FROM")
HEADER = edit("fees.py", "FREE_FROM = 50", "# In euros.\nFREE_FROM = 50")
SETTINGS = {"model": "llamacpp:small", "ask": ["run_command"]}
FAILING = "test_fees.py::test_free"


def log_fix(project, other_changes=None):
    """Leave the fix waiting as a verified proposal, without running any test. Return its conversation's id."""
    (turn := project.turn()).begin("fix", [FAILING])
    changes = {"fees.py": (b"total > FREE_FROM", b"total >= FREE_FROM"), **(other_changes or {})}
    emit_proposal(turn, make_draft(project.root, changes), "Fifty is free.", (FAILING,))
    turn.emit(Finished())
    return turn.conversation.id
