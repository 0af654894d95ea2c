"""Uses the behaviour diff to rule out a candidate that passes the tests, but does harm that they do not see.

How many inputs a candidate changes says little, since undoing a real mistake changes every input that it was wrong on.
What counts is a kind of change that no failing test asks for, such as new results where the failure was an exception.
The less likely the mistake, the fewer kinds are allowed.
"""

from collections.abc import Sequence

from proofmend.behaviour.compare import compare_behaviour
from proofmend.core.behaviour import RAISES, BehaviourDiff, Difference, DifferenceKind
from proofmend.core.events import Emit, Step
from proofmend.diagnosis.evidence import Evidence
from proofmend.probe.records import matcher
from proofmend.repair.candidates import Candidate
from proofmend.repair.screening import draft_of
from proofmend.repair.site import COMMON, RARE, Priority
from proofmend.runners.runner import TestRunner
from proofmend.verification.verifier import Targets

_CRASHES = ("AttributeError", "IndexError", "KeyError", "NameError", "RecursionError", "TypeError", "UnboundLocalError")
"""Code seldom raises these on purpose."""
_NEW_RESULTS = (DifferenceKind.OTHER_TYPE, DifferenceKind.OTHER_VALUE, DifferenceKind.OTHER_STATE)


def find_objection(behaviour: BehaviourDiff, priority: Priority, fixed: Sequence[str]) -> str:
    """Return why a candidate that has this behaviour diff and fixes these tests is not to be offered, or nothing."""
    if behaviour.remaining_failures:
        return f"it leaves the failure for other inputs: {behaviour.remaining_failures[0]}"
    is_fixed = matcher(fixed)
    harmful = (each for each in behaviour.unexpected if _is_harmful(each, priority, is_fixed(each.test)))
    return next((f"it changes more than the failure calls for: {difference}" for difference in harmful), "")


def _is_harmful(difference: Difference, priority: Priority, is_near_failure: bool) -> bool:
    """Return whether a difference that no failing test asks for is too much, for a mistake of this priority.

    A mistake often skips code that rejects odd inputs. So near a failing test's input, a true fix may bring an error.
    """
    if difference.kind != DifferenceKind.NOW_RAISES:
        return difference.kind == DifferenceKind.NOW_HANGS or (difference.kind in _NEW_RESULTS and priority >= COMMON)
    if is_near_failure:
        return priority == RARE and difference.after.removeprefix(RAISES).startswith(_CRASHES)
    return priority >= COMMON


class BehaviourCache:
    """Compares candidates with the snapshot and with each other, and remembers the first kind for the verdict."""

    def __init__(self, runner: TestRunner, evidence: Evidence, emit: Emit) -> None:
        self._runner = runner
        self._targets = Targets.of(evidence)
        self._emit = emit
        self._seconds = runner.environment.settings.compare_budget
        self._known: dict[Candidate, BehaviourDiff] = {}

    @property
    def is_on(self) -> bool:
        return bool(self._seconds)

    def recall(self, candidate: Candidate) -> BehaviourDiff | None:
        return self._known.get(candidate)

    async def compare(self, candidate: Candidate, fixed: Sequence[str]) -> BehaviourDiff:
        """Compare the candidate with the snapshot. `fixed` are the tests that it fixes, whether targets or not."""
        if candidate not in self._known:
            self._emit(Step("Comparing the old and the new behaviour"))
            self._known[candidate] = await compare_behaviour(
                self._runner,
                draft_of([candidate], self._runner.environment.shadow),
                seconds=self._seconds,
                expected_by=[*self._targets.tests, *fixed],
                failures=self._targets.failures,
            )
        return self._known[candidate]

    async def compare_rivals(self, first: Candidate, second: Candidate) -> BehaviourDiff:
        """Compare two candidates. In each difference, `before` is the first one's result and `after` the second's."""
        self._emit(Step("Comparing two changes that both pass"))
        old, new = (draft_of([each], self._runner.environment.shadow) for each in (first, second))
        tests = self._targets.tests
        return await compare_behaviour(self._runner, new, seconds=self._seconds, expected_by=tests, against=old)
