"""Failures that no edit can mend, recognised before any money is spent on them."""

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.diagnosis.blockers.environment import EnvironmentDiagnoser
from proofmend.diagnosis.blockers.sandbox_denials import find_denial, hidden_import
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.runners.runner import USAGE_ERROR, TestRunner


async def blocker(cause: FailureGroup, evidence: Evidence, runner: TestRunner) -> SetupError | None:
    python = await runner.environment.python(runner.environment.member_for(cause.test))
    if runner.environment.settings.try_anyway and cause.failure.kind != USAGE_ERROR:
        return None
    error = hidden_import(cause, runner) or await run_in_thread(
        EnvironmentDiagnoser(cause, evidence, runner, python).fault
    )
    error = error or await find_denial(cause, evidence, runner)
    if error and error.code in ("missing-package", "stale-environment", "service-down"):
        return SetupError(error.code, error.message, f"{error.next_step} If an edit can mend it, pass --try-anyway.")
    return error
