"""Which of a draft's changed lines the tests ran."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from proofmend.core.text import format_list, pluralize

_MOST_RANGES = 8


@dataclass(frozen=True)
class UnrunLines:
    """The changed lines of one file that no test ran, as they are numbered with the draft applied."""

    file: str
    lines: tuple[int, ...] = ()
    """This is empty for a file that is not Python, and that no test was seen to read."""

    def __str__(self) -> str:
        if not self.lines:
            return self.file
        return f"{self.file} ({'line' if len(self.lines) == 1 else 'lines'} {_format_ranges(self.lines)})"


@dataclass(frozen=True)
class ChangeCoverage:
    """How much of a draft ran. Only code counts: not tests, comments, docstrings or deleted lines."""

    changed: int = 0
    """The number of changed lines that could run."""
    unrun: tuple[UnrunLines, ...] = ()
    is_exact: bool = True
    """False if an unrun line may have run unseen: in a child process, or in a test that there was no time to trace."""

    @property
    def ran(self) -> int:
        return self.changed - sum(len(each.lines) for each in self.unrun)

    @property
    def unrun_code(self) -> list[UnrunLines]:
        return [each for each in self.unrun if each.lines]

    def __str__(self) -> str:
        at_least = "" if self.is_exact or self.ran == self.changed else "at least "
        return f"{at_least}{self.ran:,} of {pluralize(self.changed, 'changed line')} ran"


def group_consecutive(lines: Sequence[int]) -> list[list[int]]:
    """Split ascending line numbers into runs with no gap."""
    return [[line for _, line in run] for _, run in groupby(enumerate(lines), lambda pair: pair[1] - pair[0])]


def _format_ranges(lines: Sequence[int]) -> str:
    ranges = (f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in group_consecutive(lines))
    return format_list(ranges, _MOST_RANGES)
