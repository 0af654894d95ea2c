"""What can be said of a draft while a long suite is still running on it."""

import asyncio
import re
from collections.abc import Collection, Sequence, Set
from contextlib import suppress

from proofmend.analysis.imports import module_parts
from proofmend.analysis.scopes import Scopes
from proofmend.analysis.source import source_of
from proofmend.core.text import format_list, pluralize
from proofmend.core.verdict import Reason, ReasonCode, Status, TestCounts, Verdict
from proofmend.probe.records import RunRequest, TestResult, file_of
from proofmend.runners.run import TestRun
from proofmend.workspace.draft import Draft

_TICK = 0.2
_IMPORTERS_SECONDS = 2
"""In a small package every test imports what has changed, so the nearest tests are those that fit in this time."""
_SHORT_SECONDS = 1


async def nearest_have_run(run: TestRun, request: RunRequest) -> None:
    """Returns, while `run` is being added to, once they have and the rest are not about to end."""
    await _ran(run, set(request.essential))
    with suppress(TimeoutError):
        async with asyncio.timeout(_IMPORTERS_SECONDS):
            await _ran(run, set(request.first))
    each = sum(result.seconds for result in run.results.values()) / max(run.ran, 1)
    if each * (len(run.selected) - run.ran) < _SHORT_SECONDS:
        await asyncio.sleep(_SHORT_SECONDS)


async def _ran(run: TestRun, files: Set[str]) -> None:
    def is_waiting() -> bool:
        return not run.selected or any(file_of(test) in files for test in run.selected if test not in run.results)

    while is_waiting():  # noqa: ASYNC110 (the report is itself read at intervals)
        await asyncio.sleep(_TICK)


def provisional_verdict(
    run: TestRun, draft: Draft, fixed: Sequence[str], failed_before: Collection[str]
) -> Verdict | None:
    """None if the draft may have made a test fail, or if none is left."""
    left = len(run.selected) - run.ran
    unknown = [result for result in run.failed if result.id not in failed_before]
    if not left or not all(_is_unloadable_anyway(result, draft) for result in unknown):
        return None
    known = tuple(result.id for result in run.failed if result.id in failed_before)
    reasons = [Reason(ReasonCode.STILL_RUNNING, f"the nearest tests pass, with {pluralize(left, 'test')} still to run")]
    if unknown:
        text = f"{format_list(result.id for result in unknown)} cannot be loaded, it seems for another reason"
        reasons.append(Reason(ReasonCode.UNLOADABLE, text))
    tally = TestCounts(tuple(fixed), (), (), known, run.ran, len(run.collected))
    return Verdict(Status.INCONCLUSIVE, tuple(reasons), tally, is_provisional=True)


def _is_unloadable_anyway(result: TestResult, draft: Draft) -> bool:
    """An import fails away from the draft, as is common in the middle of a change. The final verdict makes sure."""
    failure = result.failure
    if not (failure and failure.phase == "collect" and failure.kind in ("ImportError", "ModuleNotFoundError")):
        return False
    named = set(re.findall(r"\w+", failure.message.partition(" (")[0]))
    missing = re.match(r"cannot import name '(\w+)'", failure.message)
    return not any(frame.file in draft for frame in failure.frames) and all(
        missing and missing[1] not in Scopes(source_of(change.base).tree).module.bound
        for path, change in draft.items()
        if not named.isdisjoint(module_parts(path)[-1:])
    )
