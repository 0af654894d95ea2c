"""At a terminal, the diff comes while a long suite runs on."""

import pytest

from tests.support.long_suite import LongSuite
from tests.support.terminal import in_a_terminal

QUESTION = "or wait for the verdict:"


@pytest.fixture
def suite(project):
    project.write("""
        --- pyproject.toml
        --- fees.py
        def fee(total):
            return totl // 10
        --- test_fees.py
        from fees import fee

        def test_a_tenth():
            assert fee(50) == 5
    """)
    return LongSuite(project, "fees.py", "total //")


def test_the_diff_is_shown_once_and_the_question_waits_for_nobody(project, suite):
    answers = {QUESTION: lambda: suite.passes() or b"", "Apply this change?": lambda: b"y\n"}
    status, screen = in_a_terminal(project, "fix", answers=answers)
    assert (status, screen.count("+    return total //")) == (0, 1)
    assert screen.index("total //") < screen.index("still being checked") < screen.index("verified")
    assert "total //" in (project / "fees.py").read_text()


def test_a_failure_after_an_early_accept_is_said_plainly(project, suite):
    answers = {QUESTION: lambda: b"y\n", "Applied to": lambda: suite.fails_without("more") or b""}
    status, screen = in_a_terminal(project, "fix", answers=answers)
    assert status == 1
    assert "test_the_rest now fails" in screen
    assert "It is applied, and is not verified." in screen
    assert "total //" in (project / "fees.py").read_text()
