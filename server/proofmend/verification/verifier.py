"""Makes the test runs that a draft's verdict needs. Only per-test reports from fresh processes count.

This module and `suite` choose what to run. What the results mean is for `decision` to say.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Self

from proofmend.analysis.discovery import is_test_code, is_test_file
from proofmend.analysis.imports import importers
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Step, VerdictReached
from proofmend.core.verdict import ReasonCode, Status, Verdict, make_reasons
from proofmend.diagnosis.blockers.sandbox_denials import looks_confined
from proofmend.diagnosis.evidence import Evidence
from proofmend.probe.records import Failure, RunRequest, TestId, covers, file_of
from proofmend.runners.changes import line_hunks
from proofmend.runners.flakiness import may_depend_on_hashes, repeat
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner, request_for
from proofmend.verification.change_coverage import lines_to_watch, needs_import_trace
from proofmend.verification.cheat_detection import detect_cheating
from proofmend.verification.check_commands import format_failed_checks, run_check_commands
from proofmend.verification.comparison import compare_runs, sort_targets
from proofmend.verification.decision import decide, decide_provisionally, find_doubts, find_new_tests
from proofmend.verification.observations import Observations
from proofmend.verification.suite import Suite, wait_for_nearest_tests
from proofmend.workspace.draft import Draft

_MOST_REPEATED = 20
_MOST_FROM_UNLOADED = 5

OnProvisional = Callable[[Verdict], None]
"""A function that is given a provisional verdict, at most once, while a long suite runs on."""


@dataclass(frozen=True)
class Targets:
    """The tests that a draft must make pass, and what was known before the draft."""

    tests: tuple[str, ...]
    changes: Draft
    """The user's uncommitted changes."""
    failures: Mapping[str, Failure] = field(default_factory=dict)
    named: tuple[str, ...] = ()
    """Further tests that must run, whatever the time budget."""
    involved: frozenset[str] = frozenset()
    """The files whose code the targets ran."""

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        failures = {str(r.id): r.failure for group in evidence.groups for r in group.results if r.failure}
        involved = frozenset(suspect.file for suspect in evidence.suspects)
        return cls(tuple(evidence.targets), evidence.changes, failures, involved=involved)


@dataclass(frozen=True)
class VerificationResult:
    """A draft's verdict, with the test run and the output that explain it."""

    verdict: Verdict
    run: TestRun
    """The run with the draft."""
    check_output: str = ""
    """The output of the check commands that fail with the draft."""


class Verifier:
    """Verifies drafts against one set of targets: it gathers `Observations`, and has `decide` give the verdict."""

    def __init__(self, runner: TestRunner, targets: Targets, emit: Emit) -> None:
        self._runner = runner
        self._shadow = runner.environment.shadow
        self._targets = targets
        self._emit = emit

    async def verify(self, draft: Draft, on_provisional: OnProvisional | None = None) -> VerificationResult:
        seen = await self.observe(draft, on_provisional)
        verdict = await run_in_thread(decide, seen)
        self._emit(VerdictReached(verdict))
        return VerificationResult(verdict, seen.after, format_failed_checks(seen.checks))

    async def observe(self, draft: Draft, on_provisional: OnProvisional | None = None) -> Observations:
        """Run the targets, the suite, the draft's new tests and the check commands, until the draft has failed."""
        self._emit(Step("Testing the draft"))
        await self._runner.prestart(warm=False)
        targets = self._targets
        seen = Observations(draft, tuple(map(TestId, targets.tests)), targets.failures, targets.changes)
        if seen.targets:
            seen = await self._run_targets(seen)
        if seen.only_targets_ran:
            return seen
        is_steady = not any("failed" in outcomes for outcomes in seen.repeats.values())
        seen = await self._run_suite(seen, on_provisional if is_steady else None)

        found = compare_runs(seen)
        if not find_doubts(seen, found) and needs_import_trace(draft, seen.after):
            request = replace(request_for(found.fixed), select=[], watch=lines_to_watch(draft), trace_imports=True)
            seen.after.import_traces += (await self._runner.run(draft, request)).import_traces
        if replaced := found.replaced_cases(draft):
            again = await self._runner.run(Draft(), replace(request_for(replaced), select=[]))
            seen = replace(seen, collected_again=again)
        confined = frozenset(test for test in found.failed_before if looks_confined(seen.after.results[test].failure))
        seen = replace(seen, confined=confined, originals=await run_in_thread(self._read_originals, draft, found.fixed))
        if found.failing or found.broken:
            return seen
        if added := find_new_tests(seen, found):
            seen = await self._run_new_tests(seen, added)
        return replace(seen, checks=await run_check_commands(self._runner.environment, draft, self._emit))

    async def _run_targets(self, seen: Observations) -> Observations:
        """Repeat the targets. If none passes, save running the suite, unless one may be there under another id."""
        draft, targets = seen.draft, seen.targets
        added = (line for change in draft.values() for hunk in line_hunks(change) for line in hunk.lines)
        hashes = may_depend_on_hashes(line.decode("latin-1") for line in added)
        sample = await self._choose_sample(draft, targets[:_MOST_REPEATED])
        seen = replace(seen, repeats=await repeat(self._runner, draft, sample, should_pass=True, hashes=hashes))
        if any("passed" in outcomes for outcomes in seen.repeats.values()) or any(t.file in draft for t in targets):
            return seen
        alone = await self._runner.run(draft, request_for(targets))
        if sort_targets(targets, alone).fixed or any(t.has_parameters and not alone.under(t) for t in targets):
            return seen
        return replace(seen, after=alone, only_targets_ran=True)

    async def _choose_sample(self, draft: Draft, targets: tuple[TestId, ...]) -> list[TestId]:
        """A file or folder that could not be loaded may hold the whole suite, so a few of its tests stand for it."""
        if not (paths := [target for target in targets if target.is_path]):
            return list(targets)
        listing = await self._runner.run(draft, replace(request_for(paths), select=[]), warm=self._runner.is_warm)
        inside = {path: [test for test in listing.collected if covers(path, test)] for path in paths}
        share = max(1, _MOST_FROM_UNLOADED // len(paths))
        return [test for target in targets for test in inside.get(target, [])[:share] or [target]]

    async def _run_suite(self, seen: Observations, on_provisional: OnProvisional | None) -> Observations:
        self._emit(Step("Running the other tests"))
        await self._shadow.set(seen.draft)
        request = await run_in_thread(self._suite_request, seen)
        notes = await self._runner.environment.add_members_of([*seen.draft, *request.first])
        seen = replace(seen, after=TestRun(), essential_files=tuple(request.essential), notes=tuple(notes))
        suite = Suite(self._runner, request)
        reporting = on_provisional and asyncio.create_task(self._report_provisional(seen, request, on_provisional))
        try:
            await suite.run(seen.draft, into=seen.after)
        finally:
            if reporting and not reporting.cancel():
                reporting.result()
        seen = replace(seen, before=await suite.run_baseline(seen.targets, seen.after))
        return replace(seen, reruns=await suite.rerun_doubtful(seen))

    def _suite_request(self, seen: Observations) -> RunRequest:
        """Put the nearest tests first: the targets' files and changed tests, then importers of what changed."""
        draft, shadow, settings = seen.draft, self._shadow, self._runner.environment.settings
        changed_tests = [path for path, change in draft.items() if is_test_file(path) and change.new is not None]
        files = dict.fromkeys(map(file_of, (*seen.targets, *self._targets.named)))
        own = [file for file in files if not (shadow.path / file).is_dir()]
        near = importers(draft, filter(is_test_file, shadow.paths), shadow.read)
        fixes_a_folder = any((shadow.path / test).is_dir() for test in map(TestId, seen.failures) if test.is_path)
        traced: list[str] = [target for target in seen.targets if not (shadow.path / target.file).is_dir()]
        traced += [test for test in seen.repeats if test not in traced]
        return RunRequest(
            first=[*own, *changed_tests, *near],
            essential=list(dict.fromkeys([*own, *changed_tests])),
            budget=None if settings.full or fixes_a_folder else settings.regression_budget,
            trace=traced,
            watch=lines_to_watch(draft),
            trace_imports=not all(path.endswith(".py") for path in draft),  # to see who reads the data
        )

    async def _report_provisional(self, seen: Observations, request: RunRequest, report: OnProvisional) -> None:
        """Report a provisional verdict, if there is one, while `seen.after` is still being added to."""
        draft, run = seen.draft, seen.after
        await wait_for_nearest_tests(run, request)
        found = sort_targets(seen.targets, run)
        so_far = replace(run, results=dict(run.results))
        originals = await asyncio.to_thread(self._read_originals, draft, found.fixed)
        seen = replace(seen, before=so_far, after=so_far, originals=originals)
        cheats = await asyncio.to_thread(detect_cheating, seen, found.fixed)
        failed_before = {result.id for result in (self._runner.baseline or TestRun()).failed}
        if not found.failing and (verdict := decide_provisionally(run, draft, found.fixed, failed_before)):
            report(verdict.downgrade(Status.NEEDS_REVIEW, make_reasons(ReasonCode.SUSPICIOUS_EDIT, cheats)))

    async def _run_new_tests(self, seen: Observations, added: tuple[TestId, ...]) -> Observations:
        self._emit(Step("Trying the new tests without the change"))
        repeats = await repeat(self._runner, seen.draft, added[:_MOST_REPEATED], should_pass=True)
        test_code = Draft({path: change for path, change in seen.draft.items() if is_test_code(path)})
        alone = None if test_code == seen.draft else await self._runner.run(test_code, request_for(added))
        return replace(seen, new_test_repeats=repeats, new_tests_alone=alone)

    def _read_originals(self, draft: Draft, fixed: Iterable[TestId]) -> dict[str, bytes | None]:
        files = {test.file for test in fixed}
        conftests = {str(PurePosixPath(file).with_name("conftest.py")) for file in files}
        return {path: self._shadow.original(path) for path in sorted({*draft, *files, *conftests})}
