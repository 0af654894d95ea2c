"""The small project that the Neovim tests work on. One of its two tests fails."""

from tests.support.fake_provider import edit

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
