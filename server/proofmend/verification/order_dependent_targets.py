"""Checks that a target which failed only after certain other tests has been seen to pass after them."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from proofmend.core.text import format_list
from proofmend.core.verdict import Reason, ReasonCode
from proofmend.probe.records import TestId
from proofmend.verification.observations import Observations


def find_untried_orders(seen: Observations, fixed: Sequence[TestId]) -> Iterator[Reason]:
    """Yield a reason for the targets that may pass only because the order has changed, as when a test is moved."""
    for earlier, tests in _group_by_predecessors(seen, fixed).items():
        if untried := [test for test in tests if not _has_passed_in_order(seen, test)]:
            yield Reason(ReasonCode.TESTS_NOT_RUN, _describe(untried, "passed, but never", earlier))


def describe_orders(seen: Observations, fixed: Sequence[TestId]) -> Iterator[str]:
    for earlier, tests in _group_by_predecessors(seen, fixed).items():
        tried = [test for test in tests if _has_passed_in_order(seen, test)]
        if tried and all(map(seen.after.results.get, earlier)):
            yield _describe(tried, "ran", earlier)


def _describe(tests: Sequence[TestId], verb: str, earlier: tuple[str, ...]) -> str:
    who = "it" if len(tests) == 1 else "they"
    return f"{format_list(tests, 2)} {verb} after {format_list(earlier[::-1])}, the order in which {who} failed"


def _group_by_predecessors(seen: Observations, fixed: Sequence[TestId]) -> dict[tuple[str, ...], list[TestId]]:
    groups: dict[tuple[str, ...], list[TestId]] = {}
    for test in fixed:
        if (earlier := seen.predecessors.get(test)) and earlier.tests:
            groups.setdefault(earlier.tests, []).append(test)
    return groups


def _has_passed_in_order(seen: Observations, test: TestId) -> bool:
    """The runner puts a test's predecessors before its repeats too, unless they are slow."""
    earlier, after = seen.predecessors[test], seen.after
    if seen.in_other_orders.passed(test) or (not earlier.is_slow and "passed" in seen.repeats.get(test, ())):
        return True
    ran_before = set(takewhile(lambda other: other != test, after.results))
    return test not in after.in_parallel and ran_before.issuperset(earlier.tests)
