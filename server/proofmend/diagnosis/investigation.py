"""Takes the tests that a user names from their first run to the evidence, for every task that is to fix them."""

from collections.abc import Sequence
from dataclasses import replace

from proofmend.core.events import Emit, Notice
from proofmend.core.text import format_list
from proofmend.diagnosis.reproduce import (
    Reproduction,
    add_deep_traces,
    drop_blocked_or_raise,
    reproduce,
    rerun_and_drop_flaky,
)
from proofmend.runners.runner import TestRunner


async def investigate(runner: TestRunner, selectors: Sequence[str], emit: Emit) -> Reproduction:
    """Reproduce the failures, and gather all the evidence for a brief. It has no groups if there is nothing to fix.

    This raises `SetupError` if a test does not exist, or if no edit can fix any of the failures.
    """
    found = await reproduce(runner, selectors, emit)
    found = await drop_blocked_or_raise(found, runner, emit)
    found = await rerun_and_drop_flaky(found, runner, emit)
    if not found.evidence.groups:
        return found
    if found.flaky:
        emit(Notice(f"Left out, as flaky: {format_list(found.flaky)}."))
    if skipped := [name for name in selectors if (own := found.run.under(name)) and all(r.is_skipped for r in own)]:
        emit(Notice(f"Left out, as skipped: {format_list(skipped)}."))
    return replace(found, evidence=await add_deep_traces(found.evidence, runner, emit))
