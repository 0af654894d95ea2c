"""Tells whether a test is steady, by running it again and again."""

import re
import time
from collections.abc import Iterable
from dataclasses import replace

from proofmend.probe.records import ForkedRuns, Outcome
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Draft

_FORKS = 12
_FORK_SECONDS = 0.5
_FEWEST = 2
_HASH_SEEDS = 6
_PROCESS_SECONDS = 4
_USES_HASHES = re.compile(r"\b(frozenset|set|hash)\(|[=(,] ?\{[^:{}\n]+\}")


def may_depend_on_hashes(code: Iterable[str]) -> bool:
    """The order of a set of strings differs from process to process, but not from fork to fork."""
    return any(map(_USES_HASHES.search, code))


async def repeat(
    runner: TestRunner, draft: Draft, selectors: Iterable[str], *, should_pass: bool, hashes: bool = False
) -> dict[str, list[Outcome]]:
    """Return each test's outcomes, from many quick forks if those can be believed, or else from a few processes."""
    request, timeout = request_for(selectors), runner.environment.settings.test_timeout
    forked = replace(request, forked_runs=ForkedRuns([None] * _FORKS, timeout, _FORK_SECONDS))
    run = await runner.run(draft, forked, warm=runner.is_warm)
    if runner.is_warm and any(fork.failed if should_pass else fork.passed for fork in run.tried):
        run = await runner.run(draft, forked)  # a surprise must not be the warm runner's doing
    outcomes: dict[str, list[Outcome]] = {}
    for fork in run.tried:
        for test in (*fork.passed, *fork.failed):
            outcomes.setdefault(test, []).append("passed" if test in fork.passed else "failed")
    # Forks share their files and what was set up at import. A test that uses those up fails in all but the first.
    used_up = [test for test, seen in outcomes.items() if should_pass and "failed" in seen and "passed" not in seen[1:]]
    outcomes |= {test: [] for test in used_up}
    processes = max(_FEWEST if used_up else _FEWEST - len(run.tried), _HASH_SEEDS if hashes else 0)
    started = time.monotonic()
    for done in range(processes if run.selected else 0):
        if done >= _FEWEST and time.monotonic() - started > _PROCESS_SECONDS:
            break
        seed = {"PYTHONHASHSEED": str(done + 1)} if hashes and runner.environment.sandbox.chooses_hash_seed else None
        results = (await runner.run(draft, request, env=seed)).results.values()
        for result in results:
            outcomes.setdefault(result.id, []).append(result.outcome)
        if should_pass and done + 1 >= _FEWEST and all(result.failure for result in results):
            break
    return outcomes
