"""The test runner's judgement of a draft."""

from dataclasses import dataclass, field
from enum import StrEnum

from proofmend.core.words import count


class Status(StrEnum):
    PASSING = "passing"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    NEEDS_REVIEW = "needs-review"
    VERIFIED = "verified"


@dataclass(frozen=True)
class Tally:
    """What ran. Targets are `fixed` or `failing`; other tests can be `broken`, or have `failed_before` too."""

    fixed: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    failed_before: tuple[str, ...] = ()
    ran: int = 0
    collected: int = 0

    def __str__(self) -> str:
        parts = []
        if targets := len(self.fixed) + len(self.failing):
            parts.append(f"{len(self.fixed)} of {targets} fixed")
        if self.broken:
            parts.append(f"{len(self.broken)} broken")
        parts.append(f"ran {self.ran} of {count(self.collected, 'test')}")
        if self.failed_before:
            parts.append(f"{len(self.failed_before)} could not judge (failed before too)")
        return ", ".join(parts)


@dataclass(frozen=True)
class Verdict:
    status: Status
    reasons: tuple[str, ...] = ()
    """Why it is not `verified`."""
    tests: Tally = field(default_factory=Tally)
    notes: tuple[str, ...] = ()
    """Worth knowing, but with no bearing on the status."""

    @property
    def is_good(self) -> bool:
        return self.status in (Status.VERIFIED, Status.PASSING)

    def __str__(self) -> str:
        return f"{self.status}: {self.tests}"
