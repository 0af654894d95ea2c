"""The verdict on a draft. Only per-test reports from fresh processes count."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from proofmend.analysis.discovery import is_test_file
from proofmend.analysis.imports import importers
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Step, VerdictReached
from proofmend.core.text import format_list, pluralize
from proofmend.core.verdict import Reason, ReasonCode, Status, TestCounts, Verdict, make_reasons
from proofmend.diagnosis.blockers.sandbox_denials import looks_confined
from proofmend.diagnosis.evidence import Evidence, original_sources
from proofmend.probe.records import Failure, Outcome, RunRequest, covers, file_of
from proofmend.runners.changes import line_hunks
from proofmend.runners.flakiness import is_flaky, may_depend_on_hashes, repeat
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner, request_for
from proofmend.verification.change_coverage import changed_code_ran, imported_elsewhere, lines_to_watch
from proofmend.verification.cheat_detection import CheatCheckInput, detect_cheating
from proofmend.verification.check_commands import with_checks
from proofmend.verification.new_tests import new_tests, with_new_tests_tried
from proofmend.verification.provisional import nearest_have_run, provisional_verdict
from proofmend.verification.regressions import Regressions, Suite, compare, match_renamed_tests, missing_tests
from proofmend.workspace.draft import Draft

_MOST_REASONS = 8
_MOST_REPEATED = 20
_MOST_FROM_UNLOADED = 5

OnProvisional = Callable[[Verdict], None]
"""Is given a provisional verdict, at most once, while a long suite runs on."""


@dataclass(frozen=True)
class Targets:
    """What a draft is judged against."""

    targets: tuple[str, ...]
    """They must pass."""
    changes: Draft
    """The user's uncommitted ones."""
    failures: Mapping[str, Failure] = field(default_factory=dict)
    named: tuple[str, ...] = ()
    """Further tests that must run, whatever the time budget."""
    involved: frozenset[str] = frozenset()
    """The files whose code the targets ran."""

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        failures = {r.id: r.failure for cause in evidence.causes for r in cause.results if r.failure}
        return cls(
            tuple(evidence.targets), evidence.changes, failures, involved=frozenset(s.file for s in evidence.suspects)
        )


@dataclass(frozen=True)
class VerificationResult:
    verdict: Verdict
    run: TestRun
    """With the draft."""
    check_output: str = ""
    """Of the check commands that the draft makes fail."""


@dataclass
class _TargetResults:
    passing: list[str] = field(default_factory=list)
    failing: dict[str, str] = field(default_factory=dict)
    """With how, such as "still fails"."""


class Verifier:
    def __init__(self, runner: TestRunner, goal: Targets, emit: Emit) -> None:
        self._runner = runner
        self._targets = goal
        self._emit = emit

    async def verify(self, draft: Draft, early: OnProvisional | None = None) -> VerificationResult:
        judgement = await self._verify(draft, early)
        if judgement.verdict.status != Status.FAILED:
            verdict = await with_new_tests_tried(self._runner, draft, judgement.verdict, self._emit)
            verdict, output = await with_checks(self._runner, draft, verdict, self._emit)
            judgement = VerificationResult(verdict, judgement.run, output)
        self._emit(VerdictReached(judgement.verdict))
        return judgement

    async def _verify(self, draft: Draft, early: OnProvisional | None) -> VerificationResult:
        self._emit(Step("Testing the draft"))
        await self._runner.prestart(warm=False)
        targets = self._targets.targets
        added = (line for change in draft.values() for hunk in line_hunks(change) for line in hunk.lines)
        hashes = may_depend_on_hashes(line.decode("latin-1") for line in added)
        sample = await self._sample(draft)
        repeats = await repeat(self._runner, draft, sample, should_pass=True, hashes=hashes) if targets else {}
        none_passed = targets and not any("passed" in outcomes for outcomes in repeats.values())
        if none_passed and (failed := await self._if_nothing_is_fixed(draft)):
            return failed
        is_steady = not any("failed" in outcomes for outcomes in repeats.values())
        return await self._with_the_suite(draft, repeats, early if is_steady else None)

    async def _sample(self, draft: Draft) -> list[str]:
        """A file or folder that could not be loaded may hold the whole suite, so a few of its tests stand for it."""
        sample = self._targets.targets[:_MOST_REPEATED]
        if not (wide := [target for target in sample if "::" not in target]):
            return list(sample)
        listing = await self._runner.run(draft, replace(request_for(wide), select=[]), warm=self._runner.is_warm)
        inside = {target: [test for test in listing.collected if covers(target, test)] for target in wide}
        share = max(1, _MOST_FROM_UNLOADED // len(wide))
        return [test for target in sample for test in inside.get(target, [])[:share] or [target]]

    async def _if_nothing_is_fixed(self, draft: Draft) -> VerificationResult | None:
        """Saves running the suite, unless a target may be there under another id."""
        targets = self._targets.targets
        if any(file_of(target) in draft for target in targets):
            return None
        alone = await self._runner.run(draft, request_for(targets))
        outcome = _sort_targets(targets, alone, {})
        if outcome.passing or any("[" in target and not alone.under(target) for target in targets):
            return None
        tally = TestCounts(failing=tuple(outcome.failing), ran=alone.ran, collected=len(alone.collected))
        reasons = (*_told(ReasonCode.TARGET_FAILS, outcome.failing), *imported_elsewhere(draft, alone.modules))
        return VerificationResult(Verdict(Status.FAILED, reasons, tally), alone)

    async def _with_the_suite(
        self, draft: Draft, repeats: Mapping[str, list[Outcome]], early: OnProvisional | None
    ) -> VerificationResult:
        self._emit(Step("Running the other tests"))
        runner, goal = self._runner, self._targets
        await runner.environment.shadow.set(draft)
        suite = Suite(runner, await run_in_thread(self._suite_request, draft, repeats))
        notes = await runner.environment.include([*draft, *suite.request.first])
        after = TestRun()
        telling = asyncio.create_task(self._tell_early(draft, suite.request, after, early)) if early else None
        try:
            await suite.run(draft, into=after)
        finally:
            if telling and not telling.cancel():
                telling.result()
        own = {result.id for target in goal.targets for result in after.under(target)}
        doubtful = [result for result in after.results.values() if result.outcome != "passed" and result.id not in own]
        before = await suite.baseline(doubtful, after)
        gone = match_renamed_tests(before, after, draft)
        outcome = _sort_targets(_under_lasting_ids(goal.targets, before, after), after, gone)
        comparison = await compare(suite, draft, before, after, doubtful)
        comparison.broken |= missing_tests(
            after, (t for t, successor in gone.items() if not successor and t not in outcome.failing)
        )

        flaky = [test for test in outcome.passing if is_flaky(["passed", *repeats.get(test, ())])]
        unsteady = [f"{test} does not pass every time, or not on its own" for test in flaky]
        unsteady += [f"{test} failed with the draft, but not every time" for test in comparison.unsteady]
        doubts = make_reasons(ReasonCode.FLAKY, unsteady)
        doubts += make_reasons(ReasonCode.TESTS_NOT_RUN, _unfinished(after, suite.request.essential))
        doubts += imported_elsewhere(draft, after.modules)
        if not doubts and not await changed_code_ran(runner, draft, after, outcome.passing):
            doubts.append(
                Reason(ReasonCode.CHANGE_NOT_RUN, f"no passing test ran the changed code in {format_list(draft)}")
            )

        case = CheatCheckInput(
            draft,
            before,
            after,
            outcome.passing,
            goal.failures,
            goal.changes,
            original_sources(runner.environment.shadow),
        )
        findings = await run_in_thread(detect_cheating, case) + await suite.replaced_cases(gone, draft)
        if confined := [test for test in comparison.failed_before if looks_confined(after.results[test].failure)]:
            notes.append(f"{format_list(confined)} could not judge, and the sandbox or a missing service may be why")
        verdict = _verdict(outcome, comparison, doubts, make_reasons(ReasonCode.SUSPICIOUS_EDIT, findings), after)
        added = new_tests(draft, before, after, taken=gone.values(), originals=case.originals)
        return VerificationResult(
            replace(verdict, tests=replace(verdict.tests, added=added), notes=(*verdict.notes, *notes)), after
        )

    async def _tell_early(self, draft: Draft, request: RunRequest, run: TestRun, early: OnProvisional) -> None:
        await nearest_have_run(run, request)
        goal, runner = self._targets, self._runner
        outcome = _sort_targets(goal.targets, run, {})
        so_far = replace(run, results=dict(run.results))
        case = CheatCheckInput(
            draft,
            so_far,
            so_far,
            outcome.passing,
            goal.failures,
            goal.changes,
            original_sources(runner.environment.shadow),
        )
        findings = await asyncio.to_thread(detect_cheating, case)
        failed_before = {result.id for result in runner.baseline.failed} if runner.baseline else set()
        if not outcome.failing and (verdict := provisional_verdict(run, draft, outcome.passing, failed_before)):
            early(verdict.downgrade(Status.NEEDS_REVIEW, make_reasons(ReasonCode.SUSPICIOUS_EDIT, findings)))

    def _suite_request(self, draft: Draft, repeated: Iterable[str]) -> RunRequest:
        """Nearest first: the targets' files and changed tests, then importers of what changed, then the rest."""
        shadow, settings = self._runner.environment.shadow, self._runner.environment.settings
        changed_tests = [path for path, change in draft.items() if is_test_file(path) and change.new is not None]
        files = dict.fromkeys(map(file_of, (*self._targets.targets, *self._targets.named)))
        own = [file for file in files if not (shadow.path / file).is_dir()]
        near = importers(draft, filter(is_test_file, shadow.paths), shadow.read)
        mends_a_folder = any((shadow.path / test).is_dir() for test in self._targets.failures if "::" not in test)
        traced = [target for target in self._targets.targets if not (shadow.path / file_of(target)).is_dir()]
        traced += [test for test in repeated if test not in traced]
        return RunRequest(
            first=[*own, *changed_tests, *near],
            essential=list(dict.fromkeys([*own, *changed_tests])),
            budget=None if settings.full or mends_a_folder else settings.regression_budget,
            trace=traced,
            watch=lines_to_watch(draft),
            trace_imports=not all(path.endswith(".py") for path in draft),  # to see who reads the data
        )


def _sort_targets(targets: Sequence[str], run: TestRun, successors: dict[str, str | None]) -> _TargetResults:
    outcome = _TargetResults()
    for target in targets:
        results = run.under(successors.get(target) or target)
        if not results:
            outcome.failing[target] = "did not run" if target in run.collected else "is gone"
        for result in results:
            test = target if result.id not in run.collected and covers(result.id, target) else result.id
            if result.outcome == "passed":
                outcome.passing.append(test)
            elif result.failure:
                outcome.failing[test] = f"still fails ({result.failure.headline[:200]})"
            elif all(other.outcome == "skipped" for other in results):
                outcome.failing[test] = "is now skipped"
    return outcome


def _under_lasting_ids(targets: Sequence[str], before: TestRun, after: TestRun) -> list[str]:
    """A case whose id differs in every run is in neither collection, and its whole function stands for it."""
    lasting = (t if after.under(t) or t in before.collected else t.partition("[")[0] for t in targets)
    return list(dict.fromkeys(lasting))


def _unfinished(after: TestRun, essential: Sequence[str]) -> list[str]:
    files = {file_of(test) for test in after.collected if test not in after.results}.intersection(essential)
    doubts = [f"the tests in {file} did not finish" for file in sorted(files)]
    return doubts + ["tests ended the process too often for the rest to be run"] * after.gave_up


def _verdict(
    outcome: _TargetResults, comparison: Regressions, doubts: list[Reason], findings: list[Reason], after: TestRun
) -> Verdict:
    """The first status that applies, with the reasons for it and then those for any later one."""
    failures = _told(ReasonCode.TARGET_FAILS, outcome.failing) + _told(ReasonCode.TEST_BROKEN, comparison.broken)
    applying = {Status.FAILED: failures, Status.INCONCLUSIVE: doubts, Status.NEEDS_REVIEW: findings}
    status = next((status for status, reasons in applying.items() if reasons), Status.VERIFIED)
    tally = TestCounts(
        tuple(outcome.passing),
        tuple(outcome.failing),
        tuple(comparison.broken),
        (*comparison.failed_before, *comparison.flaky_before),
        after.ran,
        len(after.collected),
    )
    notes = [f"{test} is flaky without the draft too" for test in comparison.flaky_before]
    if (left := tally.collected - tally.ran) and not after.gave_up:
        notes.append(
            f"{pluralize(left, 'test')} did not run within the time budget; --full (the full setting) runs them all"
        )
    return Verdict(status, (*failures, *doubts, *findings), tally, tuple(notes))


def _told(code: ReasonCode, tests: dict[str, str]) -> list[Reason]:
    reasons = [f"{test} {how}" for test, how in tests.items()]
    left = len(reasons) - _MOST_REASONS
    return make_reasons(code, [*reasons[:_MOST_REASONS], f"and {left} more"] if left > 0 else reasons)
