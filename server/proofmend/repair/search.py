"""The search: for each cause, the one most natural slip whose undoing passes the tests, or nothing."""

from dataclasses import dataclass, field

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Step
from proofmend.core.text import format_list, pluralize
from proofmend.core.verdict import Verdict
from proofmend.diagnosis.evidence import Evidence, collect_evidence, original_sources
from proofmend.diagnosis.reproduce import Reproduction, drop_blocked_or_raise
from proofmend.probe.records import TestResult, file_of
from proofmend.repair.candidates import Candidate, candidates_for
from proofmend.repair.name_index import NameIndex
from proofmend.repair.refactoring.complete import CompletedRefactoring, complete_refactoring
from proofmend.repair.screening import draft_of, screen_candidates
from proofmend.repair.selection import SECONDS, AbstainError, CandidateSelector
from proofmend.repair.site import Priority
from proofmend.repair.verdict_cache import OnProvisionalRepair, VerdictCache, summary_of
from proofmend.runners.runner import TestRunner
from proofmend.verification.verifier import Targets, Verifier
from proofmend.workspace.draft import Draft

_MOST_CAUSES = 3


@dataclass(frozen=True)
class Repair:
    draft: Draft = field(default_factory=Draft)
    verdict: Verdict | None = None
    summary: str = ""
    why_not: tuple[str, ...] = ()


async def search(
    runner: TestRunner, evidence: Evidence, emit: Emit, early: OnProvisionalRepair | None = None
) -> Repair:
    followed = await _refactoring(runner, evidence, emit, early)
    if followed.draft:
        return followed
    mended = await _slips(runner, evidence, emit, early)
    return mended if mended.draft else Repair(why_not=(*followed.why_not, *mended.why_not))


async def _refactoring(runner: TestRunner, evidence: Evidence, emit: Emit, early: OnProvisionalRepair | None) -> Repair:
    if not (found := await complete_refactoring(runner, evidence, emit)):
        return Repair()
    if not found.draft:
        return Repair(why_not=_left_to_the_tests(found, [r for cause in evidence.causes for r in cause.results]))
    tell = (lambda verdict: early(found.draft, verdict, found.summary)) if early else None
    judged = await Verifier(runner, Targets.of(evidence), emit).verify(found.draft, tell)
    verdict, run = judged.verdict, judged.run
    if verdict.tests.fixed and not verdict.tests.broken:
        return Repair(found.draft, verdict, found.summary)
    failed = [result for target in evidence.targets for result in run.under(target) if result.failure]
    if not verdict.tests.fixed:  # the failed import may have hidden a fault in the set-up, and that is raised
        behind = await run_in_thread(
            collect_evidence, failed, run.modules, evidence.changes, original_sources(runner.environment.shadow)
        )
        await drop_blocked_or_raise(Reproduction(run, behind), runner, lambda event: None)
    tried = f"following your rename or move in {format_list(found.draft)} is not enough"
    return Repair(why_not=(": ".join([tried, *verdict.reason_texts[:1]]), *_left_to_the_tests(found, failed)))


def _left_to_the_tests(found: CompletedRefactoring, failed: list[TestResult]) -> tuple[str, ...]:
    files = {frame.file for result in failed if result.failure for frame in result.failure.frames}
    behind = format_list(file for file in found.lagging if file in files or any(file_of(r.id) == file for r in failed))
    return (f"{behind} must follow your rename or move: --update-test (Update this test) finishes it",) * bool(behind)


async def _slips(runner: TestRunner, evidence: Evidence, emit: Emit, early: OnProvisionalRepair | None) -> Repair:
    verdicts = VerdictCache(runner, evidence, emit, early)
    found, why_not = await _best_for_each_cause(runner, evidence, verdicts, emit)
    if len(found) > 1:
        # If one mends them all, the others only make up for the same slip, each at its own place.
        sifted = await screen_candidates(
            runner, found, evidence.targets, each=runner.environment.settings.test_timeout, total=SECONDS
        )
        found = sifted.passed[:1] or found
    if why_not:
        # The failures may share a deeper cause, of which an odd change mends a part by luck.
        found = [candidate for candidate in found if candidate.slip.priority <= Priority.INDICATED]
    if not found:
        return Repair(why_not=tuple(why_not[:1]))
    verdict = await verdicts.on(found, evidence.targets, is_last=True)
    if verdict.tests.broken or not verdict.tests.fixed:
        return Repair(why_not=("changes that each mend one failure do not work together",))
    return Repair(draft_of(found, runner.environment.shadow), verdict, summary_of(found))


async def _best_for_each_cause(
    runner: TestRunner, evidence: Evidence, verdicts: VerdictCache, emit: Emit
) -> tuple[list[Candidate], list[str]]:
    """Also gives the reason for each cause that has none."""
    sources = original_sources(runner.environment.shadow)
    files = sorted(
        (p for p in runner.environment.shadow.paths if p.endswith(".py")), key=lambda p: p not in evidence.modules
    )
    vocabulary = NameIndex(files, sources, evidence.changes)
    found: list[Candidate] = []
    why_not: list[str] = []
    for cause in evidence.causes[:_MOST_CAUSES]:
        if any(cause.test in verdicts.targets_of(candidate) for candidate in found):
            continue
        await runner.environment.shadow.set(Draft())
        await runner.prestart(warm=False)
        candidates = await run_in_thread(candidates_for, cause, sources, vocabulary)
        if why_not:
            candidates = [candidate for candidate in candidates if candidate.slip.priority <= Priority.INDICATED]
        emit(Step(f"Trying {pluralize(len(candidates), 'small change')}"))
        try:
            found.append(await CandidateSelector(runner, cause, evidence.targets, verdicts).best_of(candidates, emit))
        except AbstainError as reason:
            why_not.append(str(reason))
    return found, why_not
