"""Runs the tests that may reach a draft ahead of a long suite, so that their results come early.

This first run leaves tests out, so a test in it can fail for the lack of an earlier one, or pass for it. It therefore
decides nothing where the whole suite fits the budget. `plan_deciding_run` says when it can.
"""

import math
import time
from collections.abc import Hashable
from dataclasses import replace

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Notice, Step
from proofmend.core.text import format_list
from proofmend.probe.records import RunRequest, matcher
from proofmend.runners.planning import allow_xdist, plan_suite, prefer_reaching
from proofmend.runners.reach import FirstRun, Forecast, describe_start, forecast_reach, remember_reach
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner
from proofmend.workspace.draft import Draft

_SOON_SECONDS = 30
_LARGEST_SHARE = 0.5
"""Tests that take more than this share of the suite's time are not worth running twice."""
_LEAST_TIME_LEFT = 1.5
"""A further run repeats the first, so it gains little unless the budget has this many times as long left for it."""


async def make_forecast(runner: TestRunner, draft: Draft) -> Forecast | None:
    """Return what the suite's history says of a draft. If that lacks what runs at import, trace a collection first.

    There is none for a suite that will soon be over anyway, since each run ahead of it has to collect the tests again.
    """
    environment, settings = runner.environment, runner.environment.settings
    if not (forecast := await forecast_reach(environment, draft)):
        return None
    is_soon_over = forecast.seconds < min(_SOON_SECONDS, settings.regression_budget / 2)
    if is_soon_over and _describe_inputs(runner, draft) not in runner.early_runs:
        return None
    if not forecast.needs_start:
        return forecast
    listing = RunRequest(select=[], trace_imports=True, budget=settings.regression_budget)
    run = await runner.run(draft, replace(listing, limits_collection=True), warm=runner.is_warm)
    run.reaches.append(await run_in_thread(describe_start, run, environment.shadow.read))
    await remember_reach(environment, draft, run)
    return await forecast_reach(environment, draft)


def plan_first_run(suite: RunRequest, forecast: Forecast) -> RunRequest | None:
    """Return the request for a first run, or None if the suite is better run in one go."""
    is_essential, most = matcher(suite.essential), _LARGEST_SHARE * forecast.seconds
    others = {**forecast.unlikely, **forecast.unrelated}
    skip = [test for test in others if not is_essential(test)]
    if not skip:
        return None
    if forecast.seconds - sum(others[test] for test in skip) <= most:
        return replace(suite, skip=skip, leaves_rest=True)
    # Too little is known of too many tests, so the first run takes only those that are known to reach the draft.
    if forecast.reaching and sum(forecast.reaching.values()) <= most:
        return replace(suite, select=[*suite.essential, *forecast.reaching], leaves_rest=True)
    return None


async def run_first(
    runner: TestRunner, draft: Draft, suite: RunRequest, forecast: Forecast, into: TestRun
) -> FirstRun | None:
    """Make the first run if it is worthwhile, and say how it went."""
    if made := runner.early_runs.pop(_describe_inputs(runner, draft), None):
        into.take(made.run)
        return made
    if not (request := plan_first_run(suite, forecast)):
        return None
    runner.emit(Step("Running the tests that may reach the change"))
    started = time.monotonic()
    await runner.run(draft, allow_xdist(request, runner.environment), into)
    news = f"So far, {into.count_reach(forecast.unrelated).describe(is_running=True)}."
    if failed := [result.id for result in into.failed]:
        news += f" It is not yet known whether the change is why these failed: {format_list(failed)}."
    runner.emit(Notice(news, is_progress=True))
    return FirstRun(forecast, into, time.monotonic() - started)


def plan_deciding_run(suite: RunRequest, first: FirstRun) -> RunRequest | None:
    """Return the request for the deciding run, or None if the first run is as good as any that the budget allows."""
    run, budget = first.run, suite.budget or math.inf
    seconds = {test: result.seconds for test, result in run.results.items()}
    request = replace(suite, reaching={**suite.reaching, **seconds})
    has_run_essentials = run.files.issuperset(suite.essential) and not any(map(matcher(suite.essential), run.unrun))
    if run.is_complete and has_run_essentials:
        return None
    if run.failed or run.gave_up or not has_run_essentials:
        return _plan_rerun_of_failures(request, run)

    # From here on, no test in the first run has failed.
    if run.handed_over == "as-asked":  # the user runs the tests in parallel, so they have no order to keep
        return None
    if first.seconds + first.forecast.seconds_of(run.unrun) <= budget:  # the whole suite fits
        return request
    if run.handed_over:  # the rest can run in parallel, which gets further than to start again
        return None
    if not run.results.keys() >= run.selected.keys():  # the first run has used the budget up
        return None
    if not run.count_reach(first.forecast.unrelated).is_all:  # tests that may reach the draft have yet to run
        return request
    has_time_left = budget - first.seconds > _LEAST_TIME_LEFT * first.seconds
    return replace(request, spent=first.seconds) if has_time_left else None


def _plan_rerun_of_failures(request: RunRequest, run: TestRun) -> RunRequest:
    """A test may have failed for the lack of an earlier one, so it runs again, with its file if there is time."""
    failed = [result.id for result in run.failed if not result.id.is_path]
    nearest = [group for group in (sorted({test.file for test in failed}), *request.nearest) if group]
    return replace(request, essential=[*request.essential, *failed], nearest=nearest)


async def run_first_before_baseline(runner: TestRunner, draft: Draft) -> None:
    """Make the first run now, in a task that is about to run the whole suite without the draft."""
    if forecast := await make_forecast(runner, draft):
        suite = prefer_reaching(await run_in_thread(plan_suite, runner.environment, draft), forecast)
        if made := await run_first(runner, draft, suite, forecast, TestRun()):
            runner.early_runs[_describe_inputs(runner, draft)] = made


def _describe_inputs(runner: TestRunner, draft: Draft) -> Hashable:
    return frozenset(draft.items()), runner.environment.fingerprint, tuple(runner.environment.members)
