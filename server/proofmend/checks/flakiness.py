"""Telling a flaky test from its outcomes over repeated runs."""

from collections.abc import Sequence

from proofmend.probe.records import Outcome

_CONVINCING_STREAK = 8


def is_flaky(outcomes: Sequence[Outcome]) -> bool:
    """`outcomes` holds a run in a process of its own, and then the repeats.

    Forked repeats share their files. A test that trips over what it left behind passes the first
    and fails all the others, which is untidy but not flaky.
    """
    if (
        list(outcomes[:2]) == ["passed", "passed"]
        and outcomes[2:].count("failed") == len(outcomes) - 2 >= _CONVINCING_STREAK
    ):
        return False
    return "passed" in outcomes and "failed" in outcomes
