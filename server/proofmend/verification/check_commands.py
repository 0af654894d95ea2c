"""Runs the project's check commands, such as its linter or a suite that is not pytest."""

from collections.abc import Mapping

from proofmend.core.events import Emit, Step
from proofmend.core.text import truncate_middle
from proofmend.core.verdict import Verdict
from proofmend.runners.environment import TestEnvironment
from proofmend.runners.runner import TestRunner
from proofmend.sandbox.process import ProcessResult
from proofmend.verification.decision import apply_checks
from proofmend.verification.observations import FailedCheck
from proofmend.workspace.draft import Draft

SECONDS = 600


async def run_and_apply_checks(runner: TestRunner, draft: Draft, verdict: Verdict, emit: Emit) -> tuple[Verdict, str]:
    """Run the checks on a draft whose tests were not run. Return the new verdict, and the failed checks' output."""
    checks = await run_check_commands(runner.environment, draft, emit)
    return apply_checks(verdict, draft, checks), format_failed_checks(checks)


async def run_check_commands(environment: TestEnvironment, draft: Draft, emit: Emit) -> dict[str, FailedCheck | None]:
    """Run each check command with the draft. One that fails is run without the draft too."""

    async def find_failure(command: str, applied: Draft) -> ProcessResult | None:
        await environment.shadow.set(applied)
        result = await environment.sandbox.run_check(command, await environment.any_python(), ".", SECONDS)
        return result if result.status or result.stopped else None

    checks: dict[str, FailedCheck | None] = dict.fromkeys(environment.settings.checks)
    for command in checks:
        emit(Step(f"Running {command}"))
        if failure := await find_failure(command, draft):
            passes_without_draft = not await find_failure(command, Draft())
            checks[command] = FailedCheck(failure.ending, failure.output.strip(), passes_without_draft)
    return checks


def format_failed_checks(checks: Mapping[str, FailedCheck | None]) -> str:
    return "\n".join(f"$ {name}\n{truncate_middle(check.output, 4000)}" for name, check in checks.items() if check)
