"""How far a run that left tests out has covered those that may reach a change."""

from dataclasses import dataclass

from proofmend.core.text import pluralize


@dataclass(frozen=True)
class ReachCounts:
    """Counts the tests that may reach a change. Those are all but the ones that an earlier run has shown not to."""

    ran: int
    """The number of tests that may reach it and ran, which leaves out the skipped."""
    unrun: int
    """The number of tests that may reach it and have no result."""
    unrun_others: int
    """The number of tests that have no result, and are known not to reach it."""
    has_unloaded_files: bool = False
    """Some test files were not loaded, so their tests are in none of these numbers."""

    @property
    def is_all(self) -> bool:
        """Whether every test that may reach the change has a result."""
        return not (self.unrun or self.has_unloaded_files)

    def describe(self, is_running: bool = False) -> str:
        """Return the counts in words. With `is_running`, the tests that have no result may still get one."""
        ran = f"{pluralize(self.ran, 'test')} that may reach this change ran"
        left = self.unrun + self.unrun_others
        verb = "did not" if not is_running else "has not" if left == 1 else "have not"
        rest = f"{pluralize(left, 'other')} {verb}"
        if self.is_all and not self.ran:
            return f"no test is known to reach this change; {pluralize(left, 'test')} {verb} run"
        if self.is_all:
            return f"{'all' if self.ran > 1 else 'the'} {ran}; {rest}"
        if self.has_unloaded_files:
            return f"{ran}, but more may be in the files that were not loaded"
        if self.unrun_others:
            return f"{ran}; {rest}, and {self.unrun:,} of those may reach it too"
        return f"{ran}; {rest}, and may reach it too"
