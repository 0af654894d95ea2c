"""The behaviour diff: how the same calls came out with the code before a draft, and with the code after it."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum

from proofmend.core.text import format_list, pluralize

RAISES, LEAVES, HANGS = "raises ", "leaves ", "does not end"
"""How the text of a result begins when it is not a returned value."""


def name_subject(function: str) -> str:
    """Return the words that name a test of the function's behaviour, and its file, such as `cart_total_behaviour`."""
    return "_".join([*re.findall(r"[A-Z]*[a-z0-9]+|[A-Z]+", function), "behaviour"]).lower()


class DifferenceKind(StrEnum):
    """The ways in which a call can differ, from the most important to the least. The values are stored."""

    NOW_RAISES = "now-raises"
    NOW_HANGS = "now-hangs"
    OTHER_TYPE = "other-type"
    OTHER_VALUE = "other-value"
    OTHER_STATE = "other-state"
    """The result is the same, but an argument or `self` is left different."""
    OTHER_EXCEPTION = "other-exception"
    NOW_RETURNS = "now-returns"
    OTHER_MESSAGE = "other-message"

    @property
    def rank(self) -> int:
        return list(DifferenceKind).index(self)


@dataclass(frozen=True)
class Difference:
    """The smallest call that was found to show one kind of difference. It came out the same way on every repeat."""

    file: str
    function: str
    """The changed function, or the changed constant or class, that the difference is most likely due to."""
    call: str
    before: str
    after: str
    kind: DifferenceKind
    expected: bool = False
    """A target, or a test that the draft adds or changes, shows this kind of difference too."""
    lines: tuple[int, ...] = ()
    """The changed lines of `file` that the call ran, as they are numbered with the draft applied."""
    script: str | None = None
    """A program that prints the result. It has been run on both sides, and is None if the call cannot stand alone."""
    test_of_before: str | None = None
    """The source of a pytest test that pins the old result."""
    test_of_after: str | None = None
    """The source of a pytest test that pins the new result."""
    origin: str = ""
    """The test that the call was taken from and, if `call` does not show it, what was varied."""
    test: str = ""
    """The id of that test."""
    likewise: str = ""
    """For an expected difference, another call that no test makes and that differs in the same way, in words."""
    is_public: bool = True

    @property
    def change(self) -> str:
        """The two results in words, such as "was 3, now raises IndexError"."""
        for present, past in ((RAISES, "raised "), (LEAVES, "left ")):
            if self.before.startswith(present):
                returns = "returns " if self.kind == DifferenceKind.NOW_RETURNS else ""
                return f"{past}{self.before.removeprefix(present)}, now {returns}{self.after}"
        return f"was {self.before}, now {self.after}"

    @property
    def needs_origin(self) -> bool:
        """Whether the call alone tells too little: it cannot stand alone, or does not show what was varied."""
        return not self.script or self.origin != self.test

    @property
    def in_full(self) -> str:
        return f"{self}; likewise {self.likewise}" if self.likewise else str(self)

    def __str__(self) -> str:
        return f"{self.call} {self.change}"


@dataclass(frozen=True)
class RemainingFailure:
    """A call near a target's own that still raises the target's exception, at the same place, with the draft."""

    target: str
    file: str
    function: str
    line: int
    call: str
    error: str
    script: str | None = None

    def __str__(self) -> str:
        return f"{self.call} still {RAISES}{self.error} in {self.function}"


class GapCode(StrEnum):
    """The reasons why something was not compared. The values are stored."""

    NOT_REACHED = "not-reached"
    NEW_CODE = "new-code"
    NOT_COMPARABLE = "not-comparable"
    NOT_PYTHON = "not-python"
    UNLOADABLE = "unloadable"
    UNSTEADY = "unsteady"
    OUT_OF_TIME = "out-of-time"
    FAILED = "failed"
    ONLY_PRIVATE = "only-private"


@dataclass(frozen=True)
class Gap:
    """Something that was not compared. Code decides by `code`, and people read `text`."""

    code: GapCode
    text: str


@dataclass(frozen=True)
class BehaviourDiff:
    """What comparing the old and the new code showed. Having no differences does not mean that there are none."""

    compared: int = 0
    """The number of calls that ran a changed line, and whose results were compared."""
    differences: tuple[Difference, ...] = ()
    """One for each kind, with the most important first. The expected ones come last."""
    gaps: tuple[Gap, ...] = ()
    why_not_varied: str = ""
    """The reason why only the tests' own calls were compared. It is empty if their inputs were varied."""
    remaining_failures: tuple[RemainingFailure, ...] = ()

    @property
    def is_varied(self) -> bool:
        return not self.why_not_varied

    @property
    def unexpected(self) -> list[Difference]:
        return [difference for difference in self.differences if not difference.expected]

    @property
    def expected(self) -> list[Difference]:
        return [difference for difference in self.differences if difference.expected]

    @property
    def sections(self) -> list[tuple[str, list[Difference]]]:
        """The differences under their headings. A heading with none is left out."""
        both = (("Also changes", self.unexpected), ("Changes as the tests ask", self.expected))
        return [(title, differences) for title, differences in both if differences]

    @property
    def extent(self) -> str:
        """A sentence on how much was compared, or nothing if no call was."""
        if not self.compared:
            return ""
        calls = f"{pluralize(self.compared, 'call')} that ran a changed line"
        if self.unexpected:
            return f"Compared {calls}."
        what = "other kind of difference" if self.differences else "difference"
        return f"No {what} was seen in {calls}; other inputs may show one."

    @property
    def limits(self) -> list[str]:
        """A remark on each thing that was not compared."""
        only_own = f"only the tests' own calls were compared, and no input was varied: {self.why_not_varied}"
        return [*([only_own] if self.why_not_varied else []), *(gap.text for gap in self.gaps)]

    def without_private(self) -> "BehaviourDiff":
        """Return this with a gap in place of the differences that no public call shows."""
        if not (private := [each.function for each in self.differences if not each.is_public]):
            return self
        names = format_list(dict.fromkeys(private))
        text = f"private code gives other results ({names}), which no public call showed"
        public = tuple(each for each in self.differences if each.is_public)
        return replace(self, differences=public, gaps=(*self.gaps, Gap(GapCode.ONLY_PRIVATE, text)))

    def describe(self) -> str:
        """Return all of it as plain text."""
        lines = []
        for title, differences in self.sections:
            lines += [f"{title}:", *(f"- {difference.in_full}" for difference in differences)]
        return "\n".join(filter(None, (*lines, self.extent, *(f"- {limit}" for limit in self.limits))))
