"""Turning what a task has found into the values that front ends are given."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from proofmend.core.events import Finished
from proofmend.runners.run import TestRun
from proofmend.session_api.results import FailureSummary, RunSummary, SuspectSummary, TaskResult
from proofmend.tasks.turn import Turn

if TYPE_CHECKING:
    from proofmend.diagnosis.evidence import Evidence
    from proofmend.diagnosis.suspects import Suspect


def emit_finished(turn: Turn, result: TaskResult) -> TaskResult:
    verdict = None if result.proposal else result.verdict
    brief = "" if turn.state.request_sent else result.brief
    turn.emit(Finished(result.summary, result.halt, verdict, result.advice, brief))
    return result


def summarize_run(run: TestRun) -> RunSummary:
    results = tuple(replace(result, trace=None) for result in run.results.values())
    return RunSummary(results, run.count(of_selected=True), run.summary)


def summarize_evidence(run: TestRun, evidence: "Evidence", brief: str) -> TaskResult:
    failures = tuple(FailureSummary(tuple(group.tests), _summarize(group.suspects)) for group in evidence.groups)
    suspects = _summarize(evidence.suspects)
    return TaskResult(baseline=summarize_run(run), failures=failures, suspects=suspects, brief=brief)


def _summarize(suspects: Iterable["Suspect"]) -> tuple[SuspectSummary, ...]:
    return tuple(SuspectSummary(s.file, s.function, s.line, s.why, s.calls) for s in suspects)
