"""The entry point of the behaviour diff. It makes the runs, and the other modules say what they mean.

There are up to four runs of pytest: a search on the new code, its replay on the old and, if they differ, a second run
of the differences on the old code and then on the new. The scripts run last.
"""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from proofmend.behaviour.changed_code import ChangedCode
from proofmend.behaviour.collection import plan_collection
from proofmend.behaviour.confirmation import confirm, plan_confirmation, plan_replays, was_repeated_enough
from proofmend.behaviour.gaps import MORE_TIME, describe_gap, describe_unshown, find_uncompared, find_unreadable
from proofmend.behaviour.groups import Expectations, Group, group_differences, group_remaining_failures
from proofmend.behaviour.hints import find_hints, weigh_words
from proofmend.behaviour.presentation import Presentation, present
from proofmend.behaviour.report import choose_presentations, write_report
from proofmend.behaviour.scripts import CheckedScript, check_script, run_scripts, write_path_set_up, write_script
from proofmend.behaviour.sides import Sides
from proofmend.behaviour.trials import TrialComparison, Trials, compare_trials, index_trials
from proofmend.core.behaviour import BehaviourDiff, Gap, GapCode
from proofmend.core.cancel import run_in_thread
from proofmend.core.text import truncate_middle
from proofmend.probe.behaviour.records import Comparison, ComparisonFailed, Replay, SearchEnded, Trial
from proofmend.probe.records import Failure, RunRequest, matcher
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Draft

_NO_CHANGE = Draft()
_CONFIRMING_SHARE = 0.4
"""The most of the budget that one of the runs which confirm may take."""
_LAST_RESORT, _GRACE_SECONDS = 2, 3
"""Whatever is still running after this many budgets, and these seconds more, is stopped."""
_logger = logging.getLogger(__name__)


async def compare_behaviour(
    runner: TestRunner,
    draft: Draft,
    *,
    seconds: float,
    expected_by: Sequence[str] = (),
    failures: Mapping[str, Failure] = MappingProxyType({}),
    against: Draft = _NO_CHANGE,
) -> BehaviourDiff:
    """Compare what the code does with `draft` and with `against`, which by default is the snapshot.

    `expected_by` are the tests that ask for a change, such as the targets. Those that the draft adds or edits count
    too. `failures` are the targets' failures on the snapshot. This raises nothing but a cancel: whatever else goes
    wrong becomes a gap in the result.
    """
    comparer = _Comparer(runner, expected_by, failures, seconds)
    try:
        with runner.progress_to(lambda event: None):
            async with asyncio.timeout(_LAST_RESORT * seconds + _GRACE_SECONDS):
                await comparer.compare(draft, against)
    except TimeoutError:
        comparer.gaps.append(Gap(GapCode.OUT_OF_TIME, f"the comparison was stopped for lack of time ({MORE_TIME})"))
    except Exception as error:
        _logger.debug("The behaviour diff failed.", exc_info=True)
        comparer.add_fault(f"{type(error).__name__}: {error}")
    return runner.environment.sandbox.redact.within(replace(comparer.result, gaps=tuple(dict.fromkeys(comparer.gaps))))


class _Comparer:
    """Makes one comparison. `result` and `gaps` always hold what is known so far, in case it is stopped."""

    def __init__(
        self, runner: TestRunner, expected_by: Sequence[str], failures: Mapping[str, Failure], seconds: float
    ) -> None:
        self.result = BehaviourDiff()
        self.gaps: list[Gap] = []
        self._runner, self._environment = runner, runner.environment
        self._redact = runner.environment.sandbox.redact
        self._expected_by, self._failures, self._seconds = expected_by, failures, seconds
        self._deadline = time.monotonic() + seconds

    def add_fault(self, error: str) -> None:
        if all(gap.code != GapCode.FAILED for gap in self.gaps):
            last_line = truncate_middle(self._redact(error).strip().rpartition("\n")[2], 200)
            self.gaps.append(
                Gap(GapCode.FAILED, f"some calls were not compared, since the comparison failed ({last_line})")
            )

    async def compare(self, draft: Draft, against: Draft) -> None:
        if not (request := await run_in_thread(self._plan, draft, against)):
            return
        self.result = BehaviourDiff(why_not_varied=self._environment.sandbox.risk or "")
        search = await self._run(self._sides.new, request)
        ends = [record for record in search.comparison if isinstance(record, SearchEnded)]
        new, old = self._leave_out_secrets(index_trials(search.comparison)), Trials()
        if new:
            seconds = max(self._deadline - time.monotonic(), sum(end.seconds for end in ends), self._seconds / 10)
            old = await self._replay(plan_replays(new), seconds, is_new_side=False)
        compared = await run_in_thread(compare_trials, old, new, self._code.changed_points)
        has_seen_all = all(end.has_seen_all_tests for end in ends) and not (request.skip or search.uncollected)
        has_seen_all &= not any(result.is_load_timeout for result in search.failed)
        reached = (point for end in ends for point in end.reached)
        had_time, has_children = bool(ends) and has_seen_all, any(end.has_started_processes for end in ends)
        self.gaps += find_uncompared(self._code, compared, reached, had_time, has_children)
        self.result = replace(self.result, compared=compared.calls)
        if shown := await self._confirm(compared, new):
            self.result = write_report(self.result, shown, {}, self._code.points)
            if self.result.is_varied:  # a script runs without the test's mocks, so it too needs the sandbox
                scripts = await self._check_scripts(shown, [folder for end in ends for folder in end.import_folders])
                self.result = write_report(self.result, shown, scripts, self._code.points)

    def _plan(self, draft: Draft, against: Draft) -> RunRequest | None:
        """Read the change, and return the request for the search. Return None if no code has changed."""
        shadow = self._environment.shadow

        def read(path: str) -> bytes | None:
            return draft[path].new if path in draft else shadow.original(path)

        self._sides = Sides.of(draft, against)
        self.gaps += find_unreadable(self._sides.between)
        paths = sorted({*shadow.paths, *draft})
        self._code = code = ChangedCode(self._sides.between, paths, read)
        if not (code.new_functions or code.names):
            return None
        self._asking = first = list(dict.fromkeys([*self._expected_by, *self._sides.changed_tests]))
        words, may_vary = weigh_words(code.files, paths, read), self._environment.sandbox.risk is None
        request = plan_collection(paths, read, words, first, self._seconds)
        self._comparison = Comparison(
            code.new_functions, 0, may_vary, True, code.names, sorted(code.changed_points), code.ignored_attributes
        )
        seconds = self._deadline - time.monotonic()
        search = replace(
            self._comparison, seconds=seconds, first_tests=first, words=words, hints=find_hints(code.files)
        )
        return replace(request, comparison=search)

    async def _run(self, draft: Draft, request: RunRequest) -> TestRun:
        # One file that is slow to load must not take the whole budget. Outside a sandbox, a test should get to its end.
        limit = max(_CONFIRMING_SHARE * self._seconds if self._comparison.may_vary else self._seconds, 2)
        run = await self._runner.run(draft, replace(request, timeout=limit), warm=True)
        for record in run.comparison:
            if isinstance(record, ComparisonFailed):
                _logger.debug("The behaviour diff failed in %s:\n%s", record.test, self._redact(record.error))
                self.add_fault(record.error)
        return run

    async def _replay(
        self, replays: dict[str, list[Replay]], seconds: float, is_new_side: bool, is_confirming: bool = False
    ) -> Trials:
        functions = self._code.new_functions if is_new_side else self._code.old_functions
        comparison = replace(self._comparison, functions=functions, is_new_side=is_new_side, seconds=seconds)
        comparison = replace(comparison, replays=replays, is_confirming=is_confirming)
        draft = self._sides.new if is_new_side else self._sides.old
        run = await self._run(draft, replace(request_for(replays), comparison=comparison))
        if unloadable := [result.id for result in run.failed if result.id.is_path]:
            reason = f"that cannot be loaded with the {'new' if is_new_side else 'old'} code"
            self.gaps.append(describe_gap(GapCode.UNLOADABLE, (f"the calls in {path}" for path in unloadable), reason))
        records = run.comparison
        return index_trials(await run_in_thread(self._redact_details, records) if is_confirming else records)

    def _redact_details(self, records: Sequence[object]) -> list[object]:
        return [
            replace(record, detail=self._redact.within(record.detail)) if isinstance(record, Trial) else record
            for record in records
        ]

    def _leave_out_secrets(self, trials: Trials) -> Trials:
        """Drop the trials that vary a secret. With one character changed, it would no longer be recognised."""
        originals = {edit.was for trial in trials for edit in trial.edits}
        secrets = {original for original in originals if self._redact(original) != original}
        return {trial: runs for trial, runs in trials.items() if secrets.isdisjoint(edit.was for edit in trial.edits)}

    async def _confirm(self, compared: TrialComparison, searched: Trials) -> list[tuple[Group, list[Presentation]]]:
        """Run the best findings of each kind again, and return the ways to show those that repeat."""
        expectations = Expectations(compared.findings, matcher(self._asking), compared.trials)
        groups = group_differences(compared, self._code.points, expectations)
        if not (groups := groups + group_remaining_failures(compared.findings, searched, self._failures)):
            return []
        replays, seconds = plan_confirmation(groups), _CONFIRMING_SHARE * self._seconds
        old = await self._replay(replays, seconds, is_new_side=False, is_confirming=True)
        new = await self._replay(replays, seconds, is_new_side=True, is_confirming=True)
        shown, lost = [], dict[GapCode, list[tuple[str, str]]]()
        for group in groups:
            confirmed = confirm(group, old, new, self._code.changed_points, expectations)
            if ways := choose_presentations([present(each) for each in confirmed]):
                shown.append((group, ways))
            elif group.kind and not group.is_further:
                why = GapCode.UNSTEADY if was_repeated_enough(group, old, new) else GapCode.OUT_OF_TIME
                lost.setdefault(GapCode.NOT_COMPARABLE if confirmed else why, []).append((group.file, group.function))
        self.gaps += (describe_unshown(why, subjects) for why, subjects in lost.items())
        return shown

    async def _check_scripts(
        self, shown: Sequence[tuple[Group, list[Presentation]]], import_folders: Sequence[str]
    ) -> dict[Presentation, CheckedScript]:
        """Return the scripts that work."""
        changed = [file.path for file in self._code.files]
        member = self._environment.member_for(changed[0])
        set_up = write_path_set_up(import_folders, changed, await self._environment.python(member), self._runner)
        ways = [(way, group) for group, some in shown for way in some if way.example.is_complete]
        ways = [(way, group) for way, group in ways if not group.is_further]
        if not (scripts := [write_script(way, group.function, set_up) for way, group in ways]):
            return {}
        ignored, seconds = self._comparison.ignored_attributes, max(_CONFIRMING_SHARE * self._seconds, 2)
        new = await run_scripts(self._runner, self._sides.new, member, scripts, ignored, seconds)
        old = await run_scripts(self._runner, self._sides.old, member, scripts, ignored, seconds)
        checked = map(check_script, (way for way, _ in ways), scripts, old, new)
        return {way: script for (way, _), script in zip(ways, checked, strict=True) if script}
