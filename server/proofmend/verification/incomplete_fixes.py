"""Finds the tests that were not asked about, still fail, and show that a fix has dealt with only a part of its bug."""

import ast
from collections.abc import Hashable, Iterator

from proofmend.analysis.discovery import is_test_code, locate_test
from proofmend.analysis.source import source_of
from proofmend.core.text import format_list
from proofmend.core.verdict import Reason, ReasonCode
from proofmend.probe.records import Failure, TestId
from proofmend.runners.changes import changed_lines
from proofmend.verification.comparison import RunComparison
from proofmend.verification.observations import Observations
from proofmend.verification.wording import without_values
from proofmend.workspace.draft import Draft

_MOST_NAMED = 5


def find_incomplete_fixes(seen: Observations, found: RunComparison) -> Iterator[Reason]:
    if not (found.fixed and found.failed_before):
        return
    functions, changed = {test.function for test in found.fixed}, _name_changed_functions(seen.draft)
    cases = [test for test in found.failed_before if test.function in functions]
    causes = {cause for test in found.fixed for cause in _find_causes(test, seen, changed)}
    alike = [t for t in found.failed_before if t not in cases and causes.intersection(_find_causes(t, seen, changed))]
    for tests, what in ((cases, "other cases of the same test"), (alike, "tests that seem to have the same cause")):
        if tests:
            text = f"the fix may be incomplete, as {what} still fail: {format_list(tests, _MOST_NAMED)}"
            yield Reason(ReasonCode.INCOMPLETE_FIX, text)


def _find_causes(test: TestId, seen: Observations, changed: set[str]) -> Iterator[Hashable]:
    """Yield values that are equal for tests that seem to fail for one reason without the draft."""
    earlier = seen.before.results.get(test)
    if not (failure := seen.failures.get(test) or (earlier and earlier.failure)):
        return
    frames = [frame for frame in failure.frames if frame.in_project]
    if frames and not is_test_code(frames[-1].file):
        yield without_values(failure.headline), frames[-1].file, frames[-1].line
    elif _is_wrong_result(failure):  # that has no place, so the changed function that the test calls stands for it
        yield from changed.intersection(_name_called_functions(test, seen))


def _is_wrong_result(failure: Failure) -> bool:
    return failure.phase == "call" and failure.kind in ("AssertionError", "Failed")


def _name_changed_functions(draft: Draft) -> set[str]:
    code = ((source_of(c.new), changed_lines(c)) for p, c in draft.items() if p.endswith(".py") and not is_test_code(p))
    return {found.node.name for source, lines in code for line in lines if (found := source.function_at(line))}


def _name_called_functions(test: TestId, seen: Observations) -> Iterator[str]:
    definition = locate_test(source_of(seen.originals.get(test.file)), test)
    for node in ast.walk(definition.node) if definition else ():
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
                yield name
