"""Chooses a draft's targets when the task names no failing test."""

import re
from collections.abc import Sequence

from proofmend.analysis.discovery import is_test_file
from proofmend.analysis.imports import importers
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Step
from proofmend.probe.records import RunRequest, TestId, covers, file_of
from proofmend.runners.changes import uncommitted_changes
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner, request_for
from proofmend.verification.verifier import Targets
from proofmend.workspace.draft import Draft

_MOST_RETRIED = 200


class InferredTargets:
    """Chooses as targets the failing tests that the user asked for, and any others that the draft makes pass.

    Without the second kind, a draft could cheat its way past a failing test and never be reviewed for it.
    """

    def __init__(self, runner: TestRunner, request: str, emit: Emit) -> None:
        self._runner = runner
        self._words = {word.rstrip(".") for word in re.findall(r"[\w./-]+", request)} | set(re.findall(r"\w+", request))
        self._emit = emit
        self._baseline: TestRun | None = None

    async def for_draft(self, draft: Draft, wanted: Sequence[str]) -> Targets:
        """Return the targets of this draft. `wanted` are the tests that an earlier turn set out to fix."""
        self._baseline = self._baseline or await self._run_baseline(draft, wanted)
        runner, failed = self._runner, self._baseline.failed
        asked = [r for r in failed if self._is_named(r.id) or any(covers(r.id, t) or covers(t, r.id) for t in wanted)]
        if others := [result for result in failed if result not in asked][:_MOST_RETRIED]:
            after = await runner.run(draft, request_for(result.id for result in others))
            asked += [r for r in others if (now := after.under(r.id)) and all(n.outcome == "passed" for n in now)]
        failures = {str(result.id): result.failure for result in asked if result.failure}
        files = frozenset(frame.file for failure in failures.values() for frame in failure.frames if frame.in_project)
        changes = await run_in_thread(uncommitted_changes, runner.environment.shadow)
        return Targets(tuple(failures), changes, failures, involved=files)

    def _is_named(self, test: TestId) -> bool:
        return not test.is_path and test.function.last_part in self._words

    async def _run_baseline(self, draft: Draft, wanted: Sequence[str]) -> TestRun:
        self._emit(Step("Running the tests without the draft"))
        shadow, settings = self._runner.environment.shadow, self._runner.environment.settings
        tests = list(filter(is_test_file, shadow.snapshot.paths))
        own = [*map(file_of, wanted), *(path for path in tests if path in self._words or path in draft)]
        near = await run_in_thread(importers, draft, tests, shadow.original)
        budget = None if settings.full else settings.regression_budget
        run = await self._runner.run(Draft(), RunRequest(first=[*own, *near], essential=own, budget=budget))
        if run.collected and run.ran == len(run.collected):
            self._runner.remember_baseline(run)
        return run
