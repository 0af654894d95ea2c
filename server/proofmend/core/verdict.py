"""The verdict on a draft: its status, the reasons for that, and which tests ran."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from proofmend.core.behaviour import BehaviourDiff, Gap, GapCode
from proofmend.core.coverage import ChangeCoverage
from proofmend.core.reach import ReachCounts
from proofmend.core.text import pluralize
from proofmend.probe.records import TestId


class Status(StrEnum):
    """The five verdict values. From `FAILED` on, each is better than the one before it."""

    PASSING = "passing"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    NEEDS_REVIEW = "needs-review"
    VERIFIED = "verified"

    @property
    def rank(self) -> int:
        return list(Status).index(self)


class ReasonCode(StrEnum):
    """The kinds of reason why a verdict is not `verified`. The values are stored, so they never change."""

    TARGET_FAILS = "target-fails"
    TEST_BROKEN = "test-broken"
    CHECK_FAILED = "check-failed"
    BUILD_FAILED = "build-failed"
    LAUNCH_BROKEN = "launch-broken"
    NO_FIX = "no-fix"
    FLAKY = "flaky"
    BAD_ENDING = "bad-ending"
    TESTS_NOT_RUN = "tests-not-run"
    CHANGE_NOT_RUN = "change-not-run"
    OTHER_COPY_IMPORTED = "other-copy-imported"
    UNLOADABLE = "unloadable"
    NO_BASELINE = "no-baseline"
    NEEDS_BUILD = "needs-build"
    NOTHING_FIXED = "nothing-fixed"
    STILL_RUNNING = "still-running"
    CUT_SHORT = "cut-short"
    DIFFERS_FROM_TESTED = "differs-from-tested"
    SUSPICIOUS_EDIT = "suspicious-edit"
    NOT_SOURCE = "not-source"
    BEHAVIOUR_CHANGED = "behaviour-changed"
    BROKEN_NAME = "broken-name"
    INCOMPLETE_FIX = "incomplete-fix"
    STRICT = "strict"
    UNKNOWN = "unknown"
    """The reason was stored by a version that kept only its text."""


@dataclass(frozen=True)
class Reason:
    """One reason why a verdict is not `verified`. Code decides by `code`, and people read `text`."""

    code: ReasonCode
    text: str


def make_reasons(code: ReasonCode, texts: Iterable[str]) -> list[Reason]:
    return [Reason(code, text) for text in texts]


@dataclass(frozen=True)
class TestCounts:
    """The tests behind a verdict. Targets are `fixed` or `failing`; others can be `broken`, or have `failed_before`."""

    fixed: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    failed_before: tuple[str, ...] = ()
    ran: int = 0
    """The number of tests that really ran, which leaves out the `skipped`."""
    collected: int = 0
    added: tuple[str, ...] = ()
    """The tests that the draft itself brings."""
    fail_without: tuple[str, ...] = ()
    """The added tests that were seen to fail without the rest of the draft."""
    undecided: tuple[str, ...] = ()
    """The tests that fail with the draft, where no run shows whether the draft is why."""
    passed: int = 0
    skipped: int = 0
    uncollected_files: int = 0
    """The number of test files that were not loaded. Their tests are not among the `collected`."""

    @property
    def is_complete(self) -> bool:
        """Whether pytest got to every test."""
        return self.ran + self.skipped >= self.collected and not self.uncollected_files

    @property
    def is_harmless_progress(self) -> bool:
        return bool(self.fixed and self.failing) and not (self.broken or self.undecided)

    def __str__(self) -> str:
        parts = []
        if targets := len(self.fixed) + len(self.failing):
            parts.append(f"{len(self.fixed):,} of {targets:,} fixed")
        if self.broken or self.is_harmless_progress:
            parts.append(f"{len(self.broken):,} broken" if self.broken else "nothing broken")
        parts.append(self._describe_extent())
        if self.skipped:
            parts.append(f"{self.skipped:,} skipped")
        if self.added:
            parts.append(pluralize(len(self.added), "new test"))
        if self.undecided:
            parts.append(f"{len(self.undecided):,} in doubt")
        if number := len(self.failed_before):
            noun = "other file" if all(TestId(test).is_path for test in self.failed_before) else "other test"
            parts.append(f"{pluralize(number, noun)} {'fails' if number == 1 else 'fail'} with or without this change")
        return ", ".join(parts)

    def _describe_extent(self) -> str:
        if not self.ran:
            return "no test ran"
        if not self.is_complete:
            return f"only {self.ran:,} of {self.collected:,}{'+' if self.uncollected_files else ''} tests ran"
        unloaded = any(TestId(t).is_path for t in (*self.failing, *self.broken, *self.failed_before, *self.undecided))
        is_all = self.ran > 1 and not (self.skipped or unloaded)
        return f"{'all ' if is_all else ''}{pluralize(self.ran, 'test')} ran"


@dataclass(frozen=True)
class Verdict:
    """What the test runs showed about one exact draft."""

    status: Status
    reasons: tuple[Reason, ...] = ()
    """Why it is not `verified`."""
    tests: TestCounts = field(default_factory=TestCounts)
    notes: tuple[str, ...] = ()
    """Remarks that are worth knowing, but have no bearing on the status."""
    is_provisional: bool = False
    """The nearest tests pass, and the rest are still running. Until they end, the status is `inconclusive`."""
    behaviour: BehaviourDiff | None = None
    """What else the draft changes. It is None if that was not compared."""
    coverage: ChangeCoverage | None = None
    """Which changed lines ran. It is None if there is no draft, or its tests were not run to the end."""
    is_comparing: bool = False
    """The tests have ended, and the behaviour diff is still to come."""
    reach: ReachCounts | None = None
    """How many of the tests that may reach the draft ran. It is None if all tests ran, or none had been seen before."""

    @property
    def is_final(self) -> bool:
        return not (self.is_provisional or self.is_comparing)

    @property
    def unrun_lines(self) -> dict[str, tuple[int, ...]]:
        """The changed lines that no test ran, by file."""
        return {each.file: each.lines for each in self.coverage.unrun_code} if self.coverage else {}

    @property
    def extent(self) -> str:
        """What follows the label in a headline: how the tests came out, and how many changed lines they ran."""
        extent = f"{self.tests}, {self.coverage}" if self.coverage and self.coverage.changed else str(self.tests)
        return f"{extent} ({self.reach.describe(self.is_provisional)})" if self.reach else extent

    @property
    def is_good(self) -> bool:
        return self.status in (Status.VERIFIED, Status.PASSING)

    @property
    def label(self) -> str:
        """The status as people read it. A draft that only leaves some targets failing has done no harm."""
        if self.is_provisional:
            return "still being checked"
        return "partly fixed" if self.is_partly_fixed else self.status

    @property
    def is_partly_fixed(self) -> bool:
        harm = {ReasonCode.CHECK_FAILED, ReasonCode.LAUNCH_BROKEN}.intersection(self.reason_codes)
        return self.status == Status.FAILED and self.tests.is_harmless_progress and not harm

    @property
    def reason_texts(self) -> list[str]:
        return [reason.text for reason in self.reasons]

    @property
    def reason_codes(self) -> list[ReasonCode]:
        return [reason.code for reason in self.reasons]

    def downgrade(self, status: Status, reasons: Iterable[Reason]) -> "Verdict":
        """Return this verdict with more reasons, and with a status no better than `status`. No reasons, no change."""
        if not (added := tuple(reasons)):
            return self
        if status.rank < self.status.rank:
            return replace(self, status=status, reasons=tuple(dict.fromkeys((*added, *self.reasons))))
        return replace(self, reasons=tuple(dict.fromkeys((*self.reasons, *added))))

    def with_notes(self, *notes: str) -> "Verdict":
        return replace(self, notes=(*self.notes, *notes))

    def cut_short(self) -> "Verdict":
        """Return what stays true of a verdict that is not final, if the work on it never ends."""
        if self.is_comparing:
            gap = Gap(GapCode.OUT_OF_TIME, "the comparison of the old and the new behaviour was stopped")
            return replace(self, is_comparing=False, behaviour=BehaviourDiff(gaps=(gap,)))
        stopped = Reason(ReasonCode.CUT_SHORT, "only the nearest tests have been seen to pass")
        reasons = (stopped if reason.code == ReasonCode.STILL_RUNNING else reason for reason in self.reasons)
        return replace(self, reasons=tuple(reasons), is_provisional=False)

    def __str__(self) -> str:
        return f"{self.label}: {self.extent}"
