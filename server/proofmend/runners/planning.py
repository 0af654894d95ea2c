"""Plans a run of the project's suite: in its own order, and with time kept for the tests nearest to a change."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from proofmend.analysis.discovery import is_test_file
from proofmend.analysis.imports import group_importers
from proofmend.probe.records import RunRequest, covers, file_of
from proofmend.runners.environment import TestEnvironment
from proofmend.runners.reach import Forecast
from proofmend.workspace.draft import Draft


def plan_suite(environment: TestEnvironment, draft: Draft, tests: Iterable[str] = ()) -> RunRequest:
    """Return the request. The files of `tests`, and the test files that the draft changes, run whatever the budget."""
    shadow, settings = environment.shadow, environment.settings
    files = [path for path in shadow.paths if is_test_file(path)]
    named = list(dict.fromkeys(map(file_of, tests)))
    folders = [path for path in named if (shadow.path / path).is_dir()]
    changed = [path for path, change in draft.items() if is_test_file(path) and change.new is not None]
    direct, near = group_importers(draft, files, shadow.read)
    nearest = [*direct, *_within(folders, files)]
    groups = (list(dict.fromkeys(nearest)), sorted(set(near).difference(nearest)))
    return RunRequest(
        essential=list(dict.fromkeys([*(path for path in named if path not in folders), *changed])),
        nearest=[group for group in groups if group],
        budget=None if settings.full else settings.regression_budget,
        limits_collection=True,
        records_reach=True,
    )


def prefer_reaching(suite: RunRequest, forecast: Forecast | None) -> RunRequest:
    """Return the request with time kept for the tests that have reached the change before."""
    return replace(suite, reaching=dict(forecast.reaching), unrelated=list(forecast.unrelated)) if forecast else suite


def allow_xdist(suite: RunRequest, environment: TestEnvironment) -> RunRequest:
    """Let the run leave tests for pytest-xdist, unless its workers might trip over each other in a shared database."""
    return replace(suite, may_switch_to_xdist=not environment.settings.allow_network)


def without_essentials(suite: RunRequest, seconds: float) -> RunRequest:
    """Return the request for a further run within `seconds`. The essential files only come first in line for that."""
    nearest = [group for group in (suite.essential, *suite.nearest) if group]
    return replace(suite, essential=[], targets=[], nearest=nearest, budget=seconds, records_reach=False)


def _within(folders: Sequence[str], files: Iterable[str]) -> list[str]:
    """Return the files in these folders. The project's root narrows nothing down."""
    return [file for file in files if any(covers(folder, file) for folder in folders if folder != ".")]
