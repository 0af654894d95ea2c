"""Runs one failing test at earlier commits in the shadow, and says whether it fails there in the same way."""

import re
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import source_of
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Step
from proofmend.core.text import truncate_middle
from proofmend.git.bisection import Outcome
from proofmend.git.history import Commit
from proofmend.probe.records import Failure, TestId
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner, request_for, with_predecessors
from proofmend.shadow.revisions import Checkout, Revisions
from proofmend.workspace.draft import Draft

_LONGEST_HEADLINE = 160


@dataclass(frozen=True)
class Trial:
    """What the test did at one commit."""

    outcome: Outcome
    detail: str = ""
    """The other failure, or why the test did not run."""
    checkout: Checkout | None = None
    lacks_test: bool = False

    @property
    def is_decisive(self) -> bool:
        return self.outcome in (Outcome.PASSED, Outcome.FAILED)


_NO_TEST = Trial(Outcome.NOT_RUN, "the test is not there", lacks_test=True)


@dataclass(frozen=True)
class _Symptom:
    """What is left of a failure without what differs from one commit to the next, such as line numbers."""

    headline: str
    kind: tuple[str, str]
    statement: tuple[str, ...]
    """The words of the line at which it failed in the test's own file."""

    @classmethod
    def of(cls, failure: Failure, test: TestId, content: bytes | None) -> "_Symptom":
        lines = [frame.line for frame in failure.frames if frame.file == test.file]
        words = re.findall(r"\w+", source_of(content).line(lines[-1])) if lines else []
        headline = re.sub(r"0x\w+|pytest-\d+|line \d+|\(\S*/\S*\)", "", failure.headline)
        # An assertion may fail with any values. An error's message says which error it is.
        values = r"'[^']*'|\"[^\"]*\"|\d+" if failure.phase != "collect" else r"\d+"
        wording = "" if failure.kind == "AssertionError" else re.sub(values, "", headline)
        return cls(headline, (failure.phase, wording), tuple(words))

    def is_like(self, other: "_Symptom") -> bool:
        return self.kind == other.kind and (self.statement == other.statement or self.headline == other.headline)


class Trials:
    """Runs the test at commits, each at most once. The caller must end with `Shadow.leave_checkout`."""

    def __init__(self, runner: TestRunner, revisions: Revisions, test: TestId) -> None:
        self.test = test
        self.runs = 0
        self._runner, self._revisions = runner, revisions
        self._shadow = runner.environment.shadow
        self._symptom: _Symptom | None = None
        self._known: dict[tuple[str, frozenset[str]], Trial] = {}

    async def run_now(self) -> bool:
        """Run the test on the snapshot, to learn the failure to look for. Return whether there is one."""
        run = await self._run(Draft())
        if failure := next((result.failure for result in run.under(self.test) if result.failure), None):
            self._symptom = _Symptom.of(failure, self.test, self._shadow.original(self.test.file))
        return failure is not None

    async def run_at(self, commit: Commit, with_current_test: bool = False, with_untracked: bool = True) -> Trial:
        """Run the commit's own version of the test, or else the current one on the commit's code.

        The current test may need the current fixtures and data too, so it gets those if it cannot do without.
        """
        if not (checkout := await run_in_thread(self._revisions.read, commit.id, with_untracked)):
            return Trial(Outcome.NOT_RUN, "its files are not in this clone, or differ too much from the current ones")
        if not with_current_test:
            return await self._try(commit, checkout)
        first = await self._try(commit, checkout.without(lambda path: path == self.test.file))
        if first.is_decisive:
            return first
        second = await self._try(commit, checkout.without(lambda path: path == self.test.file or is_test_code(path)))
        return second if second.is_decisive else first

    async def repeats(self, commit: Commit, trial: Trial) -> bool:
        """Return whether a second run at a commit has the same outcome."""
        assert trial.checkout
        self._runner.emit(Step(f"Running the test again at {commit.short_id}"))
        return (await self._judge(trial.checkout)).outcome == trial.outcome

    async def _try(self, commit: Commit, checkout: Checkout) -> Trial:
        if not checkout.paths:
            return Trial(Outcome.FAILED, checkout=checkout)
        if self.test.file in checkout.draft and checkout.draft[self.test.file].new is None:
            return _NO_TEST
        if (key := (commit.id, checkout.paths)) not in self._known:
            self._runner.emit(Step(f"Running the test at {commit.short_id} of {commit.date} (run {self.runs + 1})"))
            self._known[key] = await self._judge(checkout)
        return replace(self._known[key], checkout=checkout)

    async def _judge(self, checkout: Checkout) -> Trial:
        assert self._symptom
        await self._shadow.check_out(checkout.draft, checkout.links)
        run, content = await self._run(checkout.draft), self._shadow.read(self.test.file)
        results = run.under(self.test)
        failures = [result.failure for result in results if result.failure]
        if any(_Symptom.of(failure, self.test, content).is_like(self._symptom) for failure in failures):
            return Trial(Outcome.FAILED)
        if failures:
            outcome = Outcome.FAILED_OTHERWISE if failures[0].phase in ("call", "teardown") else Outcome.NOT_RUN
            return Trial(outcome, truncate_middle(failures[0].headline, _LONGEST_HEADLINE))
        if run.passed(self.test) or (self.test.is_path and run.collected):
            return Trial(Outcome.PASSED)
        return Trial(Outcome.NOT_RUN, "the test is skipped") if results else _NO_TEST

    async def _run(self, draft: Draft) -> TestRun:
        """Run the test. A file stands for its own failure to load, so its tests are only collected."""
        request = request_for([self.test])
        if needed := self._runner.predecessors.get(self.test):  # the runner itself leaves out those that are slow
            request = with_predecessors(request, {self.test: needed})
        self.runs += 1
        with self._runner.progress_to(lambda event: None):
            return await self._runner.run(
                draft, replace(request, select=[]) if self.test.is_path else request, warm=True
            )
