"""What it takes for a flaky or order-dependent test to fail. It is stored with a proposal, for later verdicts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from proofmend.probe.records import Conditions

RUNS_AFTER_FOR_EACH_BEFORE = 3
_MOST_LUCK = 0.005
"""A fix counts as shown if a draft that changed nothing would get so good a count no more often than this."""


class Cause(StrEnum):
    """What a flaky test's outcome can be found to depend on. Each value is a field of `Conditions`."""

    HASH_SEED = "hash_seed"
    RANDOM_SEED = "random_seed"
    CLOCK = "clock"

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"the {self.value.replace('_', ' ')}"


@dataclass(frozen=True)
class Flakiness:
    """How a test did in repeated runs without any draft, each in a fresh process."""

    failing: tuple[Conditions, ...]
    """The conditions of the runs that failed."""
    runs: int
    shifts_clock: bool
    causes: tuple[Cause, ...] = ()
    """What the outcome depends on. If there is any, the test fails every time under the first of `failing`."""
    passing: Conditions | None = None
    """The conditions of a run that passed."""
    counted_together: tuple[str, ...] = ()
    """All the tests that were run in each process, in order."""

    def list_tests_to_run(self, test: str) -> tuple[str, ...]:
        """Return what has to run for `test` to fail as it did. Only with a cause is it known to fail on its own."""
        return (test,) if self.causes else self.counted_together or (test,)

    def is_fix_shown_by(self, passing_runs: int) -> bool:
        """Return whether so many passing runs with a draft are more than luck, by Fisher's exact test.

        A failure that hangs on the clock alone involves no luck: it is enough to pass at the same times.
        """
        if self.causes == (Cause.CLOCK,):
            return passing_runs >= len(self.failing)
        failures = len(self.failing)
        return math.comb(self.runs, failures) / math.comb(self.runs + passing_runs, failures) <= _MOST_LUCK

    @property
    def runs_after(self) -> int:
        return RUNS_AFTER_FOR_EACH_BEFORE * self.runs

    @property
    def has_enough_failures(self) -> bool:
        return self.is_fix_shown_by(self.runs_after)

    def __str__(self) -> str:
        return f"failed {len(self.failing)} of {self.runs} run{'' if self.runs == 1 else 's'}"


@dataclass(frozen=True)
class Predecessors:
    """The tests that have to run before another for it to fail as it does in the suite."""

    tests: tuple[str, ...]
    files: tuple[str, ...] = ()
    """Further files that have to be collected, since importing one can be what matters."""
    is_usual_order: bool = True
    """They come before it in a run of the suite as Proofmend makes it, which is never shuffled by chance."""
    is_slow: bool = False
    """They take too long to run each time. The verdict's run of the suite has them all the same."""
    whole_order: tuple[str, ...] = ()
    """All the tests of the unusual order in which it failed, if there is time for them. Others may pollute it too."""


@dataclass(frozen=True)
class FailureConditions:
    """All that is known of the targets that do not simply fail on their own."""

    flaky: Mapping[str, Flakiness] = field(default_factory=dict)
    predecessors: Mapping[str, Predecessors] = field(default_factory=dict)

    @property
    def tests(self) -> list[str]:
        return [*self.flaky, *self.predecessors]
