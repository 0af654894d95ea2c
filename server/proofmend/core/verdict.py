"""The verdict on a draft: its status, the reasons for that, and which tests ran."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from proofmend.core.text import pluralize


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
    NO_FIX = "no-fix"
    FLAKY = "flaky"
    TESTS_NOT_RUN = "tests-not-run"
    CHANGE_NOT_RUN = "change-not-run"
    OTHER_COPY_IMPORTED = "other-copy-imported"
    UNLOADABLE = "unloadable"
    STILL_RUNNING = "still-running"
    CUT_SHORT = "cut-short"
    DIFFERS_FROM_TESTED = "differs-from-tested"
    SUSPICIOUS_EDIT = "suspicious-edit"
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
    collected: int = 0
    added: tuple[str, ...] = ()
    """The tests that the draft itself brings."""
    fail_without: tuple[str, ...] = ()
    """The added tests that were seen to fail without the rest of the draft."""

    def __str__(self) -> str:
        parts = []
        if targets := len(self.fixed) + len(self.failing):
            parts.append(f"{len(self.fixed):,} of {targets:,} fixed")
        if self.broken:
            parts.append(f"{len(self.broken)} broken")
        parts.append(f"ran {self.ran:,} of {pluralize(self.collected, 'test')}")
        if self.added:
            parts.append(pluralize(len(self.added), "new test"))
        if self.failed_before:
            parts.append(f"{len(self.failed_before)} could not judge (failed before too)")
        return ", ".join(parts)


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

    @property
    def is_good(self) -> bool:
        return self.status in (Status.VERIFIED, Status.PASSING)

    @property
    def label(self) -> str:
        return "still being checked" if self.is_provisional else self.status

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
        """Return what stays true of this provisional verdict if its test run never ends."""
        stopped = Reason(ReasonCode.CUT_SHORT, "only the nearest tests have been seen to pass")
        reasons = (stopped if reason.code == ReasonCode.STILL_RUNNING else reason for reason in self.reasons)
        return replace(self, reasons=tuple(reasons), is_provisional=False)

    def __str__(self) -> str:
        return f"{self.label}: {self.tests}"
