"""The tests near a failure, which tell apart the candidates that mend it, sooner than a verdict could.

Those that pass must go on passing. Those that fail may do so for reasons of their own, and so rule nothing out. But one
slip often fails many tests, and a change that mends more of them is the likelier to have undone it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from proofmend.analysis.discovery import is_test_file
from proofmend.analysis.imports import importers
from proofmend.core.cancel import run_in_thread
from proofmend.diagnosis.evidence import FailureGroup
from proofmend.probe.records import file_of
from proofmend.repair.candidates import Candidate
from proofmend.repair.screening import screen_candidates
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Draft

_RUNNING_SECONDS = 2
_SIFTING_SECONDS = 10
_MOST_FILES = 20
_MOST_FAILING = 30


class NearbyTests:
    def __init__(self, runner: TestRunner, cause: FailureGroup, targets: Iterable[str]) -> None:
        self._runner = runner
        self._cause = cause
        self._targets = set(targets)
        self._run: TestRun | None = None
        self._failing: list[str] = []
        self._mended: dict[Candidate, int] = {}
        self.add_failing(cause.failing_near)

    def add_failing(self, failing: Iterable[str]) -> None:
        """Tests that fail on the snapshot."""
        others = dict.fromkeys([*self._failing, *(t for t in failing if "::" in t and t not in self._targets)])
        if (kept := list(others)[:_MOST_FAILING]) != self._failing:
            self._failing, self._mended = kept, {}

    async def left_failing(self, candidate: Candidate) -> int:
        await self._count([candidate])
        return len(self._failing) - self._mended.get(candidate, 0)

    async def prefers(self, one: Candidate, other: Candidate) -> bool:
        return await self.left_failing(one) < await self.left_failing(other)

    async def those_mending_most(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        await self._count(candidates)
        most = max((self._mended.get(candidate, 0) for candidate in candidates), default=0)
        return [candidate for candidate in candidates if self._mended.get(candidate, most) == most]

    async def those_breaking_none(self, candidates: list[Candidate]) -> list[Candidate]:
        if len(candidates) < 2:
            return candidates
        self._run = run = self._run or await self._run_near({candidate.file for candidate in candidates})
        self.add_failing(result.id for result in run.failed)
        tests = [*self._cause.tests, *filter(run.passed, run.results)]
        each = 1 + 5 * max((result.seconds for result in run.results.values()), default=0)
        sifted = await screen_candidates(self._runner, candidates, tests, each=each, total=_SIFTING_SECONDS)
        return [candidate for candidate in candidates if candidate in sifted.passed or candidate in sifted.untried]

    async def _run_near(self, changed: set[str]) -> TestRun:
        shadow = self._runner.environment.shadow
        near = await run_in_thread(importers, changed, filter(is_test_file, shadow.paths), shadow.read)
        files = list(dict.fromkeys([file_of(self._cause.test), *near[:_MOST_FILES]]))
        request = replace(request_for(files), first=files, budget=_RUNNING_SECONDS)
        return await self._runner.run(Draft(), request, warm=True)

    async def _count(self, candidates: Sequence[Candidate]) -> None:
        if self._failing and (new := [candidate for candidate in candidates if candidate not in self._mended]):
            sifted = await screen_candidates(
                self._runner, new, self._failing, each=2, total=_SIFTING_SECONDS, to_the_end=True
            )
            self._mended |= sifted.passes
