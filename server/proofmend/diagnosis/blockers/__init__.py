"""Recognises failures that no edit can fix, before any money is spent on them."""

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.diagnosis.blockers.environment import EnvironmentDiagnoser
from proofmend.diagnosis.blockers.sandbox_denials import find_denial, hidden_import
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.runners.runner import USAGE_ERROR, TestRunner


async def blocker(group: FailureGroup, evidence: Evidence, runner: TestRunner) -> SetupError | None:
    """Return the error to report if the environment or the sandbox causes this group's failure, or else None."""
    environment = runner.environment
    python = await environment.python(environment.member_for(group.test))
    if environment.settings.try_anyway and group.failure.kind != USAGE_ERROR:
        return None
    diagnoser = EnvironmentDiagnoser(group, evidence, runner, python)
    error = hidden_import(group, runner) or await run_in_thread(diagnoser.fault)
    error = error or await find_denial(group, evidence, runner)
    if error and error.code in ("missing-package", "stale-environment", "service-down"):
        return SetupError(error.code, error.message, f"{error.next_step} If an edit can mend it, pass --try-anyway.")
    return error
