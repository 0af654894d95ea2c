"""Gives a provisional verdict from the tests nearest to a draft, so that the user need not wait for a long suite."""

import asyncio
import re
from collections.abc import Sequence, Set
from dataclasses import replace

from proofmend.analysis.imports import module_parts
from proofmend.analysis.scopes import Scopes
from proofmend.analysis.source import source_of
from proofmend.core.text import format_list, pluralize
from proofmend.core.verdict import Reason, ReasonCode, Status, Verdict
from proofmend.probe.records import RunRequest, TestResult
from proofmend.runners.planning import without_essentials
from proofmend.runners.run import TestRun
from proofmend.workspace.draft import Draft

_NEAREST_SECONDS = 2
"""In a small package every test imports what has changed, so the nearest tests are those that fit in this time."""
_MOST_NEAREST_FILES = 20
_SHORT_SECONDS = 1
_TICK = 0.1


def plan_nearest(suite: RunRequest, targets: Sequence[str]) -> RunRequest:
    """Return a request for the targets, and for as many of the nearest tests as take a moment."""
    files = [*suite.essential, *(file for group in suite.nearest for file in group)]
    collect = list(dict.fromkeys(files))[: max(_MOST_NEAREST_FILES, len(suite.essential))]
    return replace(without_essentials(suite, _NEAREST_SECONDS), collect=collect, essential=list(targets))


async def wait_until_suite_is_long(run: TestRun) -> None:
    """Wait for `run`, which is being added to, to have gone on for a moment after its collection."""
    for _ in range(round(_NEAREST_SECONDS / _TICK)):
        if run.selected:
            break
        await asyncio.sleep(_TICK)
    await asyncio.sleep(_SHORT_SECONDS)


async def wait_for_results(run: TestRun, tests: Sequence[str]) -> None:
    """Wait for `run`, which is being added to, to have a result for each of these tests."""
    while not all(map(run.under, tests)):  # noqa: ASYNC110 (results are read from a file, at intervals too)
        await asyncio.sleep(_TICK)


def decide_provisionally(run: TestRun, draft: Draft, fixed: Sequence[str], failed_before: Set[str]) -> Verdict | None:
    """Return the verdict so far, or None if the draft may have made a test fail."""
    unknown = [result for result in run.failed if result.id not in failed_before]
    if not run.passing or not all(_is_unloadable_anyway(result, draft) for result in unknown):
        return None
    left = f"{'at least ' if run.uncollected else ''}{pluralize(len(run.unrun), 'test')}"
    rest = f"with {left} still to run" if run.unrun else "but the run that decides has not ended"
    reasons = [Reason(ReasonCode.STILL_RUNNING, f"the nearest tests pass, {rest}")]
    if unknown:
        text = f"{format_list(result.id for result in unknown)} cannot be loaded, it seems for another reason"
        reasons.append(Reason(ReasonCode.UNLOADABLE, text))
    known = tuple(result.id for result in run.failed if result.id in failed_before)
    counts = replace(run.count(), fixed=tuple(fixed), failed_before=known)
    return Verdict(Status.INCONCLUSIVE, tuple(reasons), counts, is_provisional=True)


def _is_unloadable_anyway(result: TestResult, draft: Draft) -> bool:
    """Return whether an import fails away from the draft, as is common mid-change. The final verdict makes sure."""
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
