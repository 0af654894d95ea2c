"""The plain data that passes from running a draft's tests (`verifier`) to deciding its verdict (`decision`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from proofmend.core.failure_conditions import Predecessors
from proofmend.probe.records import Failure, TestId, Trace
from proofmend.runners.run import Repeats, TestRun
from proofmend.verification.broken_names import BrokenName
from proofmend.verification.flaky_targets import FlakyCount
from proofmend.workspace.draft import Draft


@dataclass(frozen=True)
class Reruns:
    """The further runs that tell chance from the draft's doing. Each is made only if those above it leave a doubt."""

    without_draft: Repeats = field(default_factory=dict)
    """Repeats, on their own, of the tests that passed on the snapshot and failed with the draft."""
    with_draft: Repeats = field(default_factory=dict)
    after_again: TestRun = field(default_factory=TestRun)
    """The deciding run once more, as far as the last test whose result there differs from its repeats."""
    before_again: TestRun = field(default_factory=TestRun)


@dataclass(frozen=True)
class FailedCheck:
    """How a check command or a build command failed with the draft."""

    ending: str
    """Words that follow "it", such as "exited with status 1"."""
    output: str
    passes_without_draft: bool


@dataclass(frozen=True)
class ChangedFiles:
    """What is known of the draft's files, besides their content."""

    ignored: frozenset[str] = frozenset()
    made_into: Mapping[str, str] = field(default_factory=dict)
    """For the input of a generator or a compiler, the file that the tests import in its place."""
    built: frozenset[str] | None = None
    """The files that the `build` commands wrote for the draft. It is None if there are no such commands."""
    failed_build: Mapping[str, FailedCheck] = field(default_factory=dict)


@dataclass(frozen=True)
class AddedPackages:
    """How the packages that the tests ran with differ from those in the user's environment."""

    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    """Reasons why the user may come to have other packages than were tested."""
    installed_from: frozenset[str] = frozenset()
    """The draft's files that only the installer has changed. The tests ran with their effect, though none read them."""


@dataclass(frozen=True)
class RunPair:
    """The same tests without and with the draft, run in another way than the deciding run."""

    before: TestRun
    after: TestRun


@dataclass(frozen=True)
class Observations:
    """Everything that the verdict on one draft depends on. A run that was not needed is None or empty."""

    draft: Draft
    targets: tuple[TestId, ...]
    failures: Mapping[str, Failure] = field(default_factory=dict)
    """How the targets failed without the draft."""
    user_changes: Draft = field(default_factory=Draft)
    """The user's uncommitted changes."""
    named: tuple[str, ...] = ()
    """The tests, files and folders that the user asked about."""
    passing_alone: frozenset[str] = frozenset()
    """The named tests that passed without the draft, when they were run on their own."""
    files: ChangedFiles = ChangedFiles()
    packages: AddedPackages = AddedPackages()
    after: TestRun = field(default_factory=TestRun)
    """The deciding run: the suite with the draft, in its own order and untraced. No other run overrules its results."""
    before: TestRun = field(default_factory=TestRun)
    """The same run on the snapshot, as far as the last test that is in doubt. It has all the ids."""
    unrelated: frozenset[str] | None = None
    """The tests that earlier runs have shown not to reach the draft. It is None if the suite has no history."""
    members: tuple[str, ...] = (".",)
    left_out_files: int = 0
    """The number of test files in the members that were not run."""
    essential_files: tuple[str, ...] = ()
    """The test files that had to finish, whatever the time budget."""
    repeats: Repeats = field(default_factory=dict)
    """Repeats, on their own and with the draft, of the targets and of the tests that the draft adds."""
    flaky_counts: Mapping[str, FlakyCount] = field(default_factory=dict)
    """The runs of the targets that are known to be flaky, which take the place of their `repeats`."""
    predecessors: Mapping[str, Predecessors] = field(default_factory=dict)
    """What the order-dependent targets have to follow in order to fail."""
    in_other_orders: TestRun = field(default_factory=TestRun)
    """A fresh run of the targets after their predecessors, where the deciding run does not have them in that order."""
    reruns: Reruns = Reruns()
    traces: list[tuple[TestId, Trace]] = field(default_factory=list)
    """What tests did with the draft's files, in runs of their own. A test can have more than one trace."""
    import_traces: list[Trace] = field(default_factory=list)
    is_tracing_complete: bool = True
    """False if the time ran out before all tests had been traced, with some of the change still unreached."""
    broken_names: tuple[BrokenName, ...] = ()
    """The undefined names and broken imports that the draft brings into lines that no test ran."""
    plain_pytest: RunPair | None = None
    """Runs that were started as `pytest`, because the draft imports from the current folder."""
    other_seed: RunPair | None = None
    """Runs under a hash seed with which the draft's tests came out otherwise than in the deciding run."""
    collected_again: TestRun = field(default_factory=TestRun)
    """A second collection on each side, which shows whether an id that has changed differs in every run."""
    new_tests_alone: TestRun | None = None
    """The added tests, with only the draft's test code. It is None if the draft has nothing but test code."""
    checks: Mapping[str, FailedCheck | None] = field(default_factory=dict)
    """The result of each check command. None means that it passed."""
    originals: Mapping[str, bytes | None] = field(default_factory=dict)
    """The snapshot's version of the draft's files, those of fixed and failing tests, and their `conftest.py`."""
    notes: tuple[str, ...] = ()
    """Notes on members whose tests were not run, and on skips and failures that the sandbox may have caused."""
