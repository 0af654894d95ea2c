"""The entry point of the search for a fix without a model.

It first tries to finish a rename or move, and then to apply the replacements that the errors name. After that, for each
group of failures, it looks for the one most likely small change that passes the tests. If in doubt, it offers nothing.
"""

from dataclasses import dataclass, field, replace

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit
from proofmend.core.text import format_list
from proofmend.core.verdict import ReasonCode, Status, Verdict, make_reasons
from proofmend.diagnosis.evidence import Evidence, collect_evidence, original_sources
from proofmend.diagnosis.reproduce import Reproduction, drop_blocked_or_raise
from proofmend.probe.records import TestId, TestResult
from proofmend.repair.candidates import candidates_for
from proofmend.repair.name_index import NameIndex
from proofmend.repair.refactoring.complete import CompletedRefactoring, complete_refactoring
from proofmend.repair.scheduler import SEARCH_SECONDS
from proofmend.repair.screening import draft_of, screen_candidates
from proofmend.repair.selection import CandidateSelector
from proofmend.repair.side_effects import BehaviourCache
from proofmend.repair.site import Priority
from proofmend.repair.ties import AbstainError, AskUser, Selected
from proofmend.repair.upgrades.summary import describe_doubts, explain_no_upgrade, list_replacements, summarize
from proofmend.repair.upgrades.upgrader import Upgrader
from proofmend.repair.verdicts import OnProvisionalRepair, VerdictCache, summary_of
from proofmend.runners.runner import TestRunner
from proofmend.workspace.draft import Draft

_MOST_GROUPS = 3


@dataclass(frozen=True)
class Repair:
    """The result of a search: a verified draft, or an empty one with the reasons in `why_not`."""

    draft: Draft = field(default_factory=Draft)
    verdict: Verdict | None = None
    summary: str = ""
    why_not: tuple[str, ...] = ()


async def search(
    runner: TestRunner, evidence: Evidence, emit: Emit, ask: AskUser, show: OnProvisionalRepair | None = None
) -> Repair:
    """Search for a fix. `show` is called with a provisional result, if there is one before the suite has ended."""
    verdicts = VerdictCache(runner, evidence, emit, show)
    refactored = await _try_refactoring(runner, evidence, verdicts, emit)
    if refactored.draft:
        return refactored
    upgraded = await _try_upgrades(runner, evidence, verdicts, emit)
    if upgraded.draft:
        return upgraded
    mutated = await _try_mutations(runner, evidence, verdicts, emit, ask)
    return mutated if mutated.draft else Repair(why_not=(*refactored.why_not, *upgraded.why_not, *mutated.why_not))


async def _try_refactoring(runner: TestRunner, evidence: Evidence, verdicts: VerdictCache, emit: Emit) -> Repair:
    if not (found := await complete_refactoring(runner, evidence, emit)):
        return Repair()
    if not found.draft:
        return Repair(why_not=_advice_on_tests(found, [r for group in evidence.groups for r in group.results]))
    verified = await verdicts.verify_draft(found.draft, found.summary, evidence.targets, is_last=True)
    verdict, run = verified.verdict, verified.run
    if verdict.tests.fixed and not verdict.tests.broken:
        return Repair(found.draft, verdict, found.summary)
    failed = [result for target in evidence.targets for result in run.under(target) if result.failure]
    if not verdict.tests.fixed:  # the failed import may have hidden a fault in the set-up, and that is raised
        sources = original_sources(runner.environment.shadow)
        behind = await run_in_thread(collect_evidence, failed, run.modules, evidence.changes, sources)
        await drop_blocked_or_raise(Reproduction(run, behind), runner, lambda event: None)
    tried = f"following your rename or move in {format_list(found.draft)} is not enough"
    return Repair(why_not=(": ".join([tried, *verdict.reason_texts[:1]]), *_advice_on_tests(found, failed)))


def _advice_on_tests(found: CompletedRefactoring, failed: list[TestResult]) -> tuple[str, ...]:
    """Return the advice to update the failed tests that still use an old name, if there are any."""
    files = {frame.file for result in failed if result.failure for frame in result.failure.frames}
    files |= {TestId(result.id).file for result in failed}
    if behind := format_list(file for file in found.lagging if file in files):
        return (f"{behind} must follow your rename or move: --update-test (Update this test) finishes it",)
    return ()


async def _try_upgrades(runner: TestRunner, evidence: Evidence, verdicts: VerdictCache, emit: Emit) -> Repair:
    upgrader = Upgrader(runner, evidence, emit)
    if not (done := await upgrader.upgrade()) or done.is_one_typo:
        return Repair()
    if not done.passing:
        return Repair(why_not=explain_no_upgrade(done))
    member = runner.environment.member_for(evidence.targets[0])
    summary = await summarize(done, runner.environment, upgrader.libraries(member), member)
    is_guessed = any(upgrade.option.guess for upgrade in done.upgrades)
    verdict = (await verdicts.verify_draft(done.draft, summary, evidence.targets, is_last=not is_guessed)).verdict
    tried = f"replacing {list_replacements(done.upgrades)}"
    if verdict.tests.broken or not verdict.tests.fixed:
        return Repair(why_not=(": ".join([f"{tried} is not enough", *verdict.reason_texts[:1]]),))
    untested = await run_in_thread(done.list_untested_guesses, verdict.unrun_lines)
    texts = [f"replacing {upgrade.option} is a guess from the spelling, and no test uses it" for upgrade in untested]
    texts += describe_doubts(done.upgrades)
    verdict = verdict.downgrade(Status.NEEDS_REVIEW, make_reasons(ReasonCode.SUSPICIOUS_EDIT, texts))
    return Repair(done.draft, verdict, summary)


async def _try_mutations(
    runner: TestRunner, evidence: Evidence, verdicts: VerdictCache, emit: Emit, ask: AskUser
) -> Repair:
    behaviours = BehaviourCache(runner, evidence, emit)
    selected, why_not = await _select_for_each_group(runner, evidence, verdicts, behaviours, emit, ask)
    found = [each.candidate for each in selected]
    if len(found) > 1:
        # If one fixes them all, the others only make up for the same mistake, each at its own place.
        timeout = runner.environment.settings.test_timeout
        screened = await screen_candidates(runner, found, evidence.targets, each=timeout, total=SEARCH_SECONDS)
        found = screened.passed[:1] or found
    if why_not:
        # The failures may share a deeper cause, of which an unlikely change fixes a part by luck.
        chosen = [each.candidate for each in selected if each.is_users_choice]
        found = [candidate for candidate in found if candidate.priority <= Priority.INDICATED or candidate in chosen]
    if not found:
        return Repair(why_not=tuple(why_not[:1]))
    verdict = await verdicts.verify(found, evidence.targets, is_last=True)
    if verdict.tests.broken or not verdict.tests.fixed:
        return Repair(why_not=("changes that each fix one failure do not work together",))
    verdict = verdict.with_notes(*(each.note for each in selected if each.note and each.candidate in found))
    if len(found) == 1:
        verdict = replace(verdict, behaviour=behaviours.recall(found[0]))
    return Repair(draft_of(found, runner.environment.shadow), verdict, summary_of(found))


async def _select_for_each_group(
    runner: TestRunner, evidence: Evidence, verdicts: VerdictCache, behaviours: BehaviourCache, emit: Emit, ask: AskUser
) -> tuple[list[Selected], list[str]]:
    """Return the best candidate of each group of failures, and the reason for each group that has none."""
    sources = original_sources(shadow := runner.environment.shadow)
    files = sorted((path for path in shadow.paths if path.endswith(".py")), key=lambda p: p not in evidence.modules)
    names = NameIndex(files, sources, evidence.changes)
    found: list[Selected] = []
    why_not: list[str] = []
    for group in evidence.groups[:_MOST_GROUPS]:
        if any(group.test in verdicts.targets_of(each.candidate) for each in found):
            continue
        await shadow.set(Draft())
        await runner.prestart(warm=False)
        candidates = await run_in_thread(candidates_for, group, sources, names)
        if why_not:
            candidates = [candidate for candidate in candidates if candidate.priority <= Priority.INDICATED]
        selector = CandidateSelector(runner, group, evidence.targets, verdicts, behaviours)
        try:
            found.append(await selector.select(candidates, emit, ask))
        except AbstainError as reason:
            why_not.append(str(reason))
    return found, why_not
