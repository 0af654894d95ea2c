"""Failures that no edit can mend, recognised before any money is spent on them."""

from proofmend.checks.confinement import kept_out
from proofmend.checks.evidence import Cause, Evidence
from proofmend.checks.runner import Runner
from proofmend.checks.set_up import SetUp
from proofmend.core.cancel import off_loop
from proofmend.core.errors import SetupError


async def blocker(cause: Cause, evidence: Evidence, runner: Runner) -> SetupError | None:
    python = await runner.python(runner.member_for(cause.test))
    return await off_loop(SetUp(cause, evidence, runner, python).fault) or await kept_out(cause, evidence, runner)
