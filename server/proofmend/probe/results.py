"""Turns pytest's reports on one test into a `TestResult`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pytest

from .failures import shorten
from .project_files import ProjectFiles
from .records import Failure, Skip, TestId, TestResult

_OUTSIDE_SUBTESTS = ""


def result_of(
    test: TestId,
    item: pytest.Item,
    reports: Sequence[pytest.TestReport],
    failure: Failure | None,
    project: ProjectFiles,
) -> TestResult:
    """Return the result. `failure` describes the first exception that failed the test, if there was one."""
    own = [report for report in reports if not _is_subtest(report)]
    line = None if item.location[1] is None else item.location[1] + 1
    result = TestResult(test, "passed", sum(report.duration for report in own), line)
    if failed := next((report for report in reports if report.failed), None):
        failure = failure or Failure("call", "Failed", shorten(failed.longreprtext))
        failure = replace(failure, output=shorten("\n".join(text for _, text in failed.sections)))
        return replace(result, outcome="failed", failure=failure, subtests=_subtest_outcomes(reports))
    if any(report.when == "call" and report.passed for report in own):
        return result
    skipped = next((report for report in own if report.skipped), None)
    return replace(result, outcome="skipped", skip=skip_of(skipped, project) if skipped else Skip(""))


def skip_of(report: pytest.TestReport | pytest.CollectReport, project: ProjectFiles) -> Skip:
    if hasattr(report, "wasxfail") or not isinstance(report.longrepr, tuple):
        return Skip(shorten(str(getattr(report, "wasxfail", ""))), is_expected_failure=hasattr(report, "wasxfail"))
    file, line, reason = report.longrepr
    return Skip(shorten(reason.removeprefix("Skipped").lstrip(": ")), project.name(str(file)), line or 1)


def _is_subtest(report: pytest.TestReport) -> bool:
    return type(report).__name__.lower() == "subtestreport"  # of pytest 9, or of pytest-subtests


def _subtest_outcomes(reports: Sequence[pytest.TestReport]) -> dict[str, bool]:
    outcomes, seen = {}, Counter[str]()
    for report in filter(_is_subtest, reports):
        context = report.context
        parts = [str(context.msg)] if context.msg is not None else []
        parts += [f"{name}={value}" for name, value in context.kwargs.items()]
        name = re.sub(r" at 0x\w+", "", shorten(", ".join(parts))) or "subtest"
        seen[name] += 1
        outcomes[name if seen[name] == 1 else f"{name} #{seen[name]}"] = not report.failed
    if outcomes:  # pytest fails the test itself for its subtests, with a sentence in place of a traceback
        own = (report for report in reports if not _is_subtest(report))
        outcomes[_OUTSIDE_SUBTESTS] = not any(report.failed and not isinstance(report.longrepr, str) for report in own)
    return outcomes
