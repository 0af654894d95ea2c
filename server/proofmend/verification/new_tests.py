"""The tests that a draft brings with it. They prove little unless they fail without the rest of it."""

from collections.abc import Iterable
from dataclasses import replace

from proofmend.analysis.discovery import is_test_code, locate_test
from proofmend.analysis.source import Sources
from proofmend.core.events import Emit, Step
from proofmend.core.text import format_list
from proofmend.core.verdict import ReasonCode, Status, Verdict, make_reasons
from proofmend.probe.records import file_of
from proofmend.runners.flakiness import repeat
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Draft

_MOST_REPEATED = 20


def new_tests(
    draft: Draft, before: TestRun, after: TestRun, taken: Iterable[str | None], originals: Sources
) -> tuple[str, ...]:
    """`taken` are old tests under new names."""
    renamed = set(taken)

    def is_new(test: str) -> bool:
        if test in before.collected or test in renamed or file_of(test) not in draft:
            return False
        # A file that could not be collected before had tests all the same.
        found = locate_test(originals(file_of(test)), test) if before.under(test) else None
        return not (found and found.is_function)

    return tuple(filter(is_new, after.collected))


async def with_new_tests_tried(runner: TestRunner, draft: Draft, verdict: Verdict, emit: Emit) -> Verdict:
    if not (added := verdict.tests.added):
        return verdict
    emit(Step("Trying the new tests without the change"))
    outcomes = await repeat(runner, draft, added[:_MOST_REPEATED], should_pass=True)
    unsteady = [
        f"{test} does not pass every time, or not on its own" for test, seen in outcomes.items() if "failed" in seen
    ]
    verdict = verdict.downgrade(Status.INCONCLUSIVE, make_reasons(ReasonCode.FLAKY, unsteady))
    tests_alone = Draft({path: change for path, change in draft.items() if is_test_code(path)})
    if tests_alone == draft:
        return verdict.with_notes(f"written for this proposal: {format_list(added)}")
    without = await runner.run(tests_alone, request_for(added))
    failing = [test for test in added if any(result.failure for result in without.under(test))]
    others = [test for test in added if test not in failing]
    notes = {"fails without the change": failing, "does not fail without the change": others}
    verdict = verdict.with_notes(
        *(f"written for this proposal, and {how}: {format_list(t)}" for how, t in notes.items() if t)
    )
    return replace(verdict, tests=replace(verdict.tests, fail_without=tuple(failing)))
