"""Chooses a draft's targets when the task names no failing test."""

import re
from collections.abc import Callable, Sequence

from proofmend.analysis.discovery import is_test_file
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Step
from proofmend.core.pasted import COLOUR_CODE
from proofmend.diagnosis.evidence import Evidence
from proofmend.probe.records import TestId, covers
from proofmend.runners.changes import uncommitted_changes
from proofmend.runners.planning import plan_suite
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner
from proofmend.verification.first_run import run_first_before_baseline
from proofmend.verification.verifier import Targets
from proofmend.workspace.draft import Draft


class InferredTargets:
    """Chooses as targets the failing tests that the user asked for. The verifier adds any others that a draft fixes."""

    def __init__(
        self, runner: TestRunner, request: Callable[[], str], emit: Emit, evidence: Evidence | None = None
    ) -> None:
        """`request` returns the user's words so far, to which they may add while the model works.

        `evidence` is about failures that are known to be asked for, such as those of a pasted log.
        """
        self._runner = runner
        self._known = Targets.of(evidence) if evidence else Targets((), Draft())
        self._request = request
        self._words: set[str] = set()
        self._emit = emit
        self._baselines: dict[str, TestRun] = {}

    async def for_draft(self, draft: Draft, wanted: Sequence[str]) -> Targets:
        """Return the targets of this draft. `wanted` are the tests that an earlier turn set out to fix."""
        environment, known = self._runner.environment, self._known
        wanted = [*wanted, *known.tests]
        request = re.sub(COLOUR_CODE, "", self._request())  # a log may have been pasted in an earlier message
        self._words = {word.rstrip(".") for word in re.findall(r"[\w./-]+", request)} | set(re.findall(r"\w+", request))
        if (fingerprint := await environment.refresh()) not in self._baselines:
            self._baselines[fingerprint] = await self._run_baseline(draft, wanted)
        failed = {result.id: result.failure for result in self._baselines[fingerprint].failed if result.failure}
        asked = {t for t in failed if self._is_named(t) or any(covers(t, w) or covers(w, t) for w in wanted)}
        # A known failure may not show in one run of the suite, if it is flaky or depends on the order.
        others = (test for test in failed if test in asked and not any(covers(test, each) for each in known.tests))
        failures = {**known.failures, **{str(test): failed[test] for test in others}}
        unasked = {str(test): failure for test, failure in failed.items() if test not in asked}
        files = frozenset(frame.file for failure in failures.values() for frame in failure.frames if frame.in_project)
        changes = await run_in_thread(uncommitted_changes, environment.shadow)
        tests = dict.fromkeys([*failures, *(test for test in self._runner.failure_conditions.tests if test in wanted)])
        return Targets(tuple(tests), changes, failures, involved=files | known.involved, unasked=unasked)

    def _is_named(self, test: TestId) -> bool:
        return not test.is_path and test.function.last_part in self._words

    async def _run_baseline(self, draft: Draft, wanted: Sequence[str]) -> TestRun:
        await run_first_before_baseline(self._runner, draft)
        self._emit(Step("Running the tests without the draft"))
        environment = self._runner.environment
        mentioned = [path for path in environment.shadow.snapshot.paths if is_test_file(path) and path in self._words]
        run = await self._runner.run(
            Draft(), await run_in_thread(plan_suite, environment, draft, [*wanted, *mentioned])
        )
        if run.is_complete:
            self._runner.remember_baseline(run)
        return run
