"""Uses the tests near a failure to tell apart the candidates that fix it, sooner than a verdict could.

Tests that pass must go on passing. Tests that fail may do so for reasons of their own, and so rule nothing out. But one
mistake often fails many tests, and a change that fixes more of them is more likely to be right.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from proofmend.analysis.discovery import is_test_file
from proofmend.analysis.imports import group_importers
from proofmend.core.cancel import run_in_thread
from proofmend.diagnosis.evidence import FailureGroup
from proofmend.probe.records import TestId
from proofmend.repair.candidates import Candidate
from proofmend.repair.screening import screen_candidates
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Draft

_RUNNING_SECONDS = 2
_SCREENING_SECONDS = 10
_MOST_FILES = 20
_MOST_FAILING = 30


class NearbyTests:
    """Compares candidates by what they do to tests that the user did not ask about."""

    def __init__(self, runner: TestRunner, group: FailureGroup, targets: Iterable[str]) -> None:
        self._runner = runner
        self._screen = partial(screen_candidates, runner, total=_SCREENING_SECONDS)
        self._group = group
        self._targets = set(targets)
        self._run: TestRun | None = None
        self._failing: list[str] = []
        self._fixed: dict[Candidate, list[str]] = {}
        self.add_failing(group.failing_near)

    def add_failing(self, failing: Iterable[str]) -> None:
        """Note more tests that fail on the snapshot."""
        others = (test for test in failing if TestId(test).name and test not in self._targets)
        if (kept := list(dict.fromkeys([*self._failing, *others]))[:_MOST_FAILING]) != self._failing:
            self._failing, self._fixed = kept, {}

    async def list_fixed(self, candidate: Candidate) -> list[str]:
        await self._find_fixed([candidate])
        return self._fixed.get(candidate, [])

    async def count_left_failing(self, candidate: Candidate) -> int:
        return len(self._failing) - len(await self.list_fixed(candidate))

    async def prefers(self, one: Candidate, other: Candidate) -> bool:
        """Return whether `one` leaves fewer nearby tests failing than `other` does."""
        return await self.count_left_failing(one) < await self.count_left_failing(other)

    async def keep_fixing_most(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        await self._find_fixed(candidates)
        most = max((len(self._fixed.get(candidate, ())) for candidate in candidates), default=0)
        return [each for each in candidates if each not in self._fixed or len(self._fixed[each]) == most]

    async def keep_breaking_none(self, candidates: list[Candidate]) -> list[Candidate]:
        if len(candidates) < 2:
            return candidates
        self._run = run = self._run or await self._run_near({candidate.file for candidate in candidates})
        self.add_failing(result.id for result in run.failed)
        tests = [*self._group.tests, *filter(run.passed, run.results)]
        each = 1 + 5 * max((result.seconds for result in run.results.values()), default=0)
        screened = await self._screen(candidates, tests, each=each)
        return [candidate for candidate in candidates if candidate in screened.passed or candidate in screened.untried]

    async def _run_near(self, changed: set[str]) -> TestRun:
        shadow = self._runner.environment.shadow
        direct, others = await run_in_thread(group_importers, changed, filter(is_test_file, shadow.paths), shadow.read)
        files = list(dict.fromkeys([TestId(self._group.test).file, *[*direct, *others][:_MOST_FILES]]))
        request = replace(request_for(files), budget=_RUNNING_SECONDS)
        return await self._runner.run(Draft(), request, warm=True)

    async def _find_fixed(self, candidates: Sequence[Candidate]) -> None:
        if self._failing and (new := [candidate for candidate in candidates if candidate not in self._fixed]):
            self._fixed |= (await self._screen(new, self._failing, each=2, run_all=True)).passes
