"""Trying candidates quickly. Nothing here is a verdict: it only thins out what will be judged."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from proofmend.core.events import Progress
from proofmend.probe.records import ForkedRuns
from proofmend.repair.candidates import Candidate, edited
from proofmend.repair.site import Edit
from proofmend.runners.runner import TestRunner, request_for
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.text import Text

_FEWEST_COLD = 3


@dataclass
class ScreeningResult:
    passed: list[Candidate] = field(default_factory=list)
    untried: list[Candidate] = field(default_factory=list)
    passes: dict[Candidate, int] = field(default_factory=dict)
    """How many of the tests each has passed."""


def draft_of(candidates: Iterable[Candidate], shadow: Shadow) -> Draft:
    edits: dict[str, set[Edit]] = {}
    for candidate in candidates:
        edits.setdefault(candidate.file, set()).update(candidate.slip.edits)
    return draft_with(edits, shadow)


def draft_with(edits: dict[str, set[Edit]], shadow: Shadow) -> Draft:
    changes = {}
    for file, own in edits.items():
        text = Text.decode(base := shadow.original(file) or b"", file)
        changes[file] = Change(base, text.encode(edited(text.content, own), file))
    return Draft(changes)


async def screen_candidates(
    runner: TestRunner,
    candidates: Sequence[Candidate],
    tests: Sequence[str],
    *,
    each: float,
    total: float,
    to_the_end: bool = False,
    tell: Callable[[int], None] = lambda tried: None,
) -> ScreeningResult:
    """Which candidates pass all of `tests`, given `each` seconds a test and about `total` in all.

    Unless it is to run `to_the_end`, a candidate stops at its first failure.

    A function is swapped in a fork of a process that has collected the tests. Anything else, and
    everything where there is no fork, takes a process of its own.
    """
    request, outcomes, passes = request_for(tests), {}, {}
    hot = [candidate for candidate in candidates if candidate.swap]
    cold = [candidate for candidate in candidates if not candidate.swap]
    if hot:
        trials = ForkedRuns([candidate.swap for candidate in hot], each, total, stop_at_failure=not to_the_end)
        with runner.progress_to(lambda event: tell(event.done) if isinstance(event, Progress) else None):
            run = await runner.run(Draft(), replace(request, forked_runs=trials), warm=True)
        for tried in run.tried:
            if tried.swapped:
                outcomes[hot[tried.index]] = len(tried.passed) == len(run.selected) > 0
                passes[hot[tried.index]] = len(tried.passed)
            else:
                cold.append(hot[tried.index])
        if not run.tried or not run.selected:
            outcomes, cold = {}, list(candidates)
    deadline = time.monotonic() + total / 2
    for done, candidate in enumerate(sorted(cold, key=candidates.index)):
        if done >= _FEWEST_COLD and time.monotonic() > deadline:
            break
        draft = draft_of([candidate], runner.environment.shadow)
        tell(len(outcomes))
        with runner.progress_to(lambda event: None):
            run = await runner.run(draft, replace(request, timeout=max(each, 5)), warm=True)
        outcomes[candidate] = run.ran > 0 and not any(r.failure for test in tests for r in run.under(test))
        passes[candidate] = sum(map(run.passed, run.results))
    return ScreeningResult(
        [c for c in candidates if outcomes.get(c)], [c for c in candidates if c not in outcomes], passes
    )
