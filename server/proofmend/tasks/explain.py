"""The tasks that only look: running tests, and gathering the evidence for a failure."""

from dataclasses import replace

from proofmend.core.cancel import run_in_thread
from proofmend.core.text import format_list
from proofmend.diagnosis.blockers import blocker, explain_by_sandbox
from proofmend.diagnosis.brief import write_brief
from proofmend.diagnosis.evidence import original_sources
from proofmend.diagnosis.investigation import complete_evidence
from proofmend.diagnosis.reproduce import reproduce, run_selected
from proofmend.runners.crashes import USAGE_ERROR
from proofmend.session_api.requests import Explain, RunTests
from proofmend.session_api.results import TaskResult
from proofmend.tasks.history import add_history
from proofmend.tasks.results import summarize_evidence, summarize_run
from proofmend.tasks.turn import Turn


async def run_tests(turn: Turn, request: RunTests) -> TaskResult:
    if not request.is_follow_up:
        turn.begin("test", request.tests)
    async with turn.runner(request.tests) as runner:
        return TaskResult(baseline=summarize_run(await run_selected(runner, request.tests, turn.emit)))


async def explain(turn: Turn, request: Explain) -> TaskResult:
    turn.begin("explain", request.tests, bisect=request.bisect)
    async with turn.runner(request.tests) as runner:
        found = await reproduce(runner, request.tests, turn.emit, is_deep=True)
        groups = found.evidence.groups
        blocked = await blocker(groups[0], found.evidence, runner) if groups else None
        if blocked and groups[0].failure.kind == USAGE_ERROR:
            raise blocked
        completed = found
        if not blocked:
            completed = await complete_evidence(
                found, runner, request.tests, turn.emit, only_explains=not request.bisect
            )
        flaky = f"{format_list(completed.flaky)} sometimes passes and sometimes fails." if completed.flaky else ""
        # A failure that is too rare to see again is still worth showing.
        found = completed if completed.evidence.groups else found
        if not (evidence := found.evidence).groups:
            advice = flaky or "Nothing fails."
            skipped = [result for result in found.run.results.values() if result.is_skipped]
            advice = " ".join([advice, *await explain_by_sandbox(skipped, runner.environment)])
            return TaskResult(baseline=summarize_run(found.run), advice=advice)
        evidence, bisection = await add_history(turn, runner, evidence)
        brief = await run_in_thread(write_brief, evidence, original_sources(runner.environment.shadow), turn.redact)
        result = summarize_evidence(found.run, evidence, brief.text)
        return replace(result, advice=str(blocked or flaky), bisection=bisection)
