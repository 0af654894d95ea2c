"""The plain data that passes from running a draft's tests (`verifier`) to deciding its verdict (`decision`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from proofmend.probe.records import Failure, TestId
from proofmend.runners.run import Repeats, TestRun
from proofmend.workspace.draft import Draft


@dataclass(frozen=True)
class Reruns:
    """The further runs that tell whether the draft broke a test. Each is made only if those above it leave a doubt."""

    before_together: TestRun | None = None
    """All the tests of `after`, on the snapshot. This is made when a test fails in another way than it did before."""
    without_draft: Repeats = field(default_factory=dict)
    """Repeats, on their own, of the tests that passed on the snapshot and failed with the draft."""
    with_draft: Repeats = field(default_factory=dict)
    before_again: TestRun | None = None
    """All the tests of `after`, on the snapshot. This is made when the tests that failed pass on their own."""
    after_again: TestRun | None = None


@dataclass(frozen=True)
class FailedCheck:
    """How a check command failed with the draft."""

    ending: str
    """Words that follow "it", such as "exited with status 1"."""
    output: str
    passes_without_draft: bool


@dataclass(frozen=True)
class Observations:
    """Everything that the verdict on one draft depends on. A run that was not needed is None or empty."""

    draft: Draft
    targets: tuple[TestId, ...]
    failures: Mapping[str, Failure] = field(default_factory=dict)
    """How the targets failed without the draft."""
    user_changes: Draft = field(default_factory=Draft)
    """The user's uncommitted changes."""
    repeats: Repeats = field(default_factory=dict)
    """Repeats of the targets on their own, with the draft."""
    after: TestRun = field(default_factory=TestRun)
    """The suite's run with the draft. It includes the import traces, if they were needed."""
    only_targets_ran: bool = False
    """No target passed, so the suite was not run, and `after` holds only the targets."""
    before: TestRun = field(default_factory=TestRun)
    """The snapshot's test ids, and its results for at least the tests that did not pass in `after`."""
    essential_files: tuple[str, ...] = ()
    """The test files that had to finish, whatever the time budget."""
    reruns: Reruns = Reruns()
    collected_again: TestRun = field(default_factory=TestRun)
    """A second collection on the snapshot, which shows whether an id that has changed differs in every run."""
    new_test_repeats: Repeats = field(default_factory=dict)
    """Repeats of the tests that the draft adds."""
    new_tests_alone: TestRun | None = None
    """The added tests, with only the draft's test code. It is None if the draft has nothing but test code."""
    checks: Mapping[str, FailedCheck | None] = field(default_factory=dict)
    """The result of each check command. None means that it passed."""
    originals: Mapping[str, bytes | None] = field(default_factory=dict)
    """The snapshot's version of the draft's files, the fixed tests' files, and the `conftest.py` beside those."""
    confined: frozenset[TestId] = frozenset()
    """The tests in `after` whose failure looks like the doing of the sandbox, or of a missing service."""
    notes: tuple[str, ...] = ()
    """A note for each workspace member whose tests could not be run."""
