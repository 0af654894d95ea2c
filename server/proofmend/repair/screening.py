"""Tries candidates quickly against a few tests. This gives no verdict: it only thins out what will be verified."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from proofmend.core.events import Progress
from proofmend.probe.records import ForkedRuns
from proofmend.repair.candidates import Candidate
from proofmend.repair.edits import by_file, draft_with
from proofmend.runners.runner import TestRunner, request_for
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Draft

_FEWEST_PROCESSES = 3


@dataclass
class ScreeningResult:
    """Which candidates passed all the tests, and which there was no time to try."""

    passed: list[Candidate]
    untried: list[Candidate]
    passes: dict[Candidate, list[str]]
    """The tests that each candidate passed."""


def draft_of(candidates: Iterable[Candidate], shadow: Shadow) -> Draft:
    """Return the draft that makes all these candidates' changes to the snapshot."""
    return draft_with(by_file((each.file, edit) for each in candidates for edit in each.mutation.edits), shadow)


async def screen_candidates(
    runner: TestRunner,
    candidates: Sequence[Candidate],
    tests: Sequence[str],
    *,
    each: float,
    total: float,
    run_all: bool = False,
    on_progress: Callable[[int], None] = lambda tried: None,
) -> ScreeningResult:
    """Find which candidates pass all of `tests`, given `each` seconds a test and about `total` in all.

    Unless `run_all` is set, a candidate stops at its first failure.

    A function is patched in a fork of a process that has collected the tests. Anything else, and
    everything where there is no fork, takes a process of its own.
    """
    request, outcomes, passes = request_for(tests), {}, {}
    patchable = [candidate for candidate in candidates if candidate.swap]
    unpatchable = [candidate for candidate in candidates if not candidate.swap]
    if patchable:
        forks = ForkedRuns([candidate.swap for candidate in patchable], each, total, stop_at_failure=not run_all)
        with runner.progress_to(lambda event: on_progress(event.done) if isinstance(event, Progress) else None):
            run = await runner.run(Draft(), replace(request, forked_runs=forks), warm=True)
        for tried in run.tried:
            if tried.swapped:
                outcomes[patchable[tried.index]] = len(tried.passed) == len(run.selected) > 0
                passes[patchable[tried.index]] = list(tried.passed)
            else:
                unpatchable.append(patchable[tried.index])
        if not run.tried or not run.selected:
            outcomes, unpatchable = {}, list(candidates)
    deadline = time.monotonic() + total / 2
    for done, candidate in enumerate(sorted(unpatchable, key=candidates.index)):
        if done >= _FEWEST_PROCESSES and time.monotonic() > deadline:
            break
        draft = draft_of([candidate], runner.environment.shadow)
        on_progress(len(outcomes))
        with runner.progress_to(lambda event: None):
            run = await runner.run(draft, replace(request, timeout=max(each, 5)), warm=True)
        outcomes[candidate] = run.finished > 0 and not any(r.failure for test in tests for r in run.under(test))
        passes[candidate] = list(filter(run.passed, run.results))
    passed = [candidate for candidate in candidates if outcomes.get(candidate)]
    return ScreeningResult(passed, [candidate for candidate in candidates if candidate not in outcomes], passes)
