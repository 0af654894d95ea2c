"""The tool that runs tests, and the text that tells the model of a run."""

from proofmend.analysis.source import source_of
from proofmend.core.cancel import run_in_thread
from proofmend.core.text import cap_list, format_list, truncate_middle
from proofmend.diagnosis.failure_text import describe_failure
from proofmend.probe.records import RunRequest, TestId, TestResult
from proofmend.runners.id_lookup import IdLookup
from proofmend.runners.run import TestRun
from proofmend.runners.runner import request_for
from proofmend.runners.selectors import check_exists, check_found
from proofmend.shadow.shadow import Shadow
from proofmend.tools.context import ToolContext
from proofmend.workspace.listing import Listing

_MOST_DESCRIBED = 3
_RUNS_BEFORE_STEPPING_BACK = 3
_STEP_BACK = (
    "That is {} failing runs in a row. Step back: name a few causes that you have not ruled out, "
    "and find out which it is before you edit again."
)


async def run_tests(context: ToolContext, tests: list[str] | None = None) -> str:
    """Run pytest node ids or paths; by default, the tests to be fixed, or else all."""
    selectors = await run_in_thread(_make_lookup(context.shadow).find_all, tests or ())
    for selector in selectors:
        check_exists(context.shadow, selector)
    chosen = list(selectors) or context.targets
    request = request_for(chosen) if chosen else RunRequest(budget=context.environment.settings.regression_budget)
    run = await context.runner.run(context.working_copy.draft, request, warm=True)
    for selector in selectors:
        check_found(run, selector)
    said = describe_run(run, context.shadow, expected=() if selectors else tuple(context.targets))
    context.show_user(run.summary, "\n".join(cap_list([_in_a_line(result) for result in run.failed], _MOST_DESCRIBED)))
    context.failing_runs = context.failing_runs + 1 if run.failed else 0
    if context.failing_runs and context.failing_runs % _RUNS_BEFORE_STEPPING_BACK == 0:
        return f"{said}\n\n{_STEP_BACK.format(context.failing_runs)}"
    return said


def _in_a_line(result: TestResult) -> str:
    why = result.why.strip().partition("\n")[0]
    return f"{result.id}: {why}"


def selector_of(context: ToolContext, test: TestId) -> TestId:
    """Return the id of the test that the model means. Raise an error if there is no such file."""
    selector = _make_lookup(context.shadow).find(test)
    check_exists(context.shadow, selector)
    return selector


def _make_lookup(shadow: Shadow) -> IdLookup:
    return IdLookup(Listing(shadow.path, lambda: shadow.paths), shadow.resolve, shadow.read)


def describe_run(run: TestRun, shadow: Shadow, expected: tuple[str, ...] = ()) -> str:
    counts = [run.summary]
    if left := len(run.selected) - run.finished:
        counts.append(f"{left} not run")
    if missing := [test for test in expected if not run.under(test)]:
        counts.append(f"not found: {format_list(missing)}")
    return "\n".join(filter(None, [f"Tests: {', '.join(counts)}.", describe_failures(run.failed, shadow)]))


def describe_failures(failed: list[TestResult], shadow: Shadow) -> str:
    parts = []
    for result in failed[:_MOST_DESCRIBED]:
        if result.failure:
            description = describe_failure(result.failure, lambda path: source_of(shadow.read(path)))
            parts.append(f"Failing: {result.id}\n{truncate_middle(description, 2500)}")
    if others := failed[_MOST_DESCRIBED:]:
        parts.append(f"Also failing: {format_list((result.id for result in others), 10)}")
    return "\n".join(parts)
