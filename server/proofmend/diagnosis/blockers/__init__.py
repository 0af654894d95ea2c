"""Recognises failures that no edit can fix, before any money is spent on them."""

from collections.abc import Sequence

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import BlockedError, SetupError
from proofmend.core.text import format_list, pluralize
from proofmend.diagnosis.blockers.environment import EnvironmentDiagnoser
from proofmend.diagnosis.blockers.hidden_needs import HiddenNeeds
from proofmend.diagnosis.blockers.sandbox_denials import find_denial, hidden_import, looks_confined
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.probe.records import HANG, TestResult
from proofmend.runners.crashes import USAGE_ERROR
from proofmend.runners.environment import TestEnvironment
from proofmend.runners.run import title_of
from proofmend.runners.runner import TestRunner

_MOST_EXPLAINED = 100


async def blocker(group: FailureGroup, evidence: Evidence, runner: TestRunner) -> SetupError | None:
    """Return the error to report if the environment or the sandbox causes this group's failure, or else None."""
    environment = runner.environment
    python = await environment.python(environment.member_for(group.test))
    if environment.settings.try_anyway and group.failure.kind != USAGE_ERROR:
        return None
    diagnoser = EnvironmentDiagnoser(group, evidence, runner, python)
    error = _load_timeout(group) or hidden_import(group, runner) or await run_in_thread(diagnoser.fault)
    error = error or await find_denial(group, evidence, runner)
    if error and error.code in ("missing-package", "stale-environment", "service-down", "load-timeout"):
        return SetupError(error.code, error.message, f"{error.next_step} If an edit can fix it, pass --try-anyway.")
    return error


def _load_timeout(group: FailureGroup) -> SetupError | None:
    if not group.results[0].is_load_timeout and (group.failure.kind, group.failure.phase) != (HANG, "collect"):
        return None
    frames = [frame for frame in group.failure.frames if frame.in_project]
    where = f", at {frames[-1].file}:{frames[-1].line}" if frames else ""
    message = f"No test has failed, but {title_of(group.test.file)} timed out while it was loading{where}."
    return SetupError("load-timeout", message, "Give it longer with --test-timeout (the testTimeout setting).")


async def find_hidden_needs(results: Sequence[TestResult], environment: TestEnvironment) -> dict[str, BlockedError]:
    """Return an error for each of these skipped or failed tests that probably lacks what only the sandbox hides."""
    if not results or environment.sandbox.backend.image:
        return {}
    python = await environment.python(environment.member_for(results[0].id))

    def find_all() -> dict[str, BlockedError]:
        needs, by_function = HiddenNeeds(environment, python), dict[str, BlockedError | None]()
        for result in results:
            if result.id.function not in by_function and len(by_function) < _MOST_EXPLAINED:
                by_function[result.id.function] = needs.find(result) if result.failure or result.is_skipped else None
        return {result.id: error for result in results if (error := by_function.get(result.id.function))}

    return await run_in_thread(find_all)


async def explain_by_sandbox(results: Sequence[TestResult], environment: TestEnvironment) -> list[str]:
    """Return a sentence for each thing that the sandbox probably keeps from these tests, with the setting for it."""
    found, by_need = await find_hidden_needs(results, environment), dict[str, list[BlockedError]]()
    for error in found.values():
        by_need.setdefault(error.next_step, []).append(error)
    texts = []
    for step, (first, *others) in by_need.items():
        also = f" The same goes for {pluralize(len(others), 'more test')}." if others else ""
        texts.append(f"{first.message}{also} {step}")
    unexplained = (result for result in results if result.id not in found)
    if confined := [result.id for result in unexplained if looks_confined(result.failure, environment.sandbox)]:
        texts.append(f"the sandbox or a missing service may be why these fail: {format_list(confined)}")
    return texts
