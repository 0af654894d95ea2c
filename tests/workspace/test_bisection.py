"""Which commits a bisection tries. A history is written newest first, with a letter for each commit's outcome."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proofmend.git.bisection import Bisector, Outcome
from proofmend.runners.changes import map_lines

OUTCOMES = {"p": Outcome.PASSED, "F": Outcome.FAILED, "o": Outcome.FAILED_OTHERWISE, "?": Outcome.NOT_RUN}


def search(history):
    bisector = Bisector(len(history))
    while (number := bisector.choose()) is not None:
        assert number not in bisector.outcomes
        bisector.outcomes[number] = OUTCOMES[history[number]]
    return bisector.bad, bisector.good, len(bisector.outcomes) - 1


@given(st.integers(0, 1000), st.integers(1, 1000), st.integers(0, 1000))
def test_the_break_is_found_however_short_a_time_the_test_passed(failing, passing, missing):
    bad, good, runs = search("F" * failing + "p" * passing + "?" * missing)
    assert (bad, good) == (failing - 1, failing)
    assert runs <= 2 * failing.bit_length() + 1


@pytest.mark.parametrize(
    ("history", "ends"),
    [
        ("FFF???FFpp", (7, 8)),
        ("FFp??oopp", (1, 2)),
        ("FFoo??ppp", (1, 6)),
        ("?p", (-1, 1)),
        ("FFFFF", (4, None)),
        ("FFF" + "?" * 900, (2, None)),
        ("FFF" + "?" * 900 + "p" * 900, (2, 903)),
    ],
)
def test_commits_that_decide_nothing_are_passed_over_or_left_as_a_range(history, ends):
    *found, runs = search(history)
    assert (tuple(found), runs < 25) == (ends, True)


def test_lines_are_followed_through_an_edit():
    moved = map_lines(b"a\nb\nc\nd\ne\n", b"new\na\nB\nB\nc\r\ne")
    assert list(map(list, moved)) == [[2], [3, 4], [5], [], [6]]
