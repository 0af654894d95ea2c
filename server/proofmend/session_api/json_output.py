"""The public JSON form of a task's result, which `--json`, LSP commands and MCP tools all give."""

from dataclasses import asdict, replace

from proofmend.core.behaviour import BehaviourDiff
from proofmend.core.coverage import ChangeCoverage
from proofmend.core.errors import ProofmendError
from proofmend.core.reach import ReachCounts
from proofmend.core.usage import Usage
from proofmend.core.verdict import TestCounts
from proofmend.git.history import Commit
from proofmend.session_api.results import Bisection, TaskResult, TurnStatus

_TEST_LISTS = ("fixed", "failing", "broken", "failed_before", "added", "fail_without", "undecided")
_TEST_NUMBERS = ("ran", "collected", "passed", "skipped", "uncollected_files")


def to_json(
    turn: TurnStatus | None, result: TaskResult, applied: bool = False, error: ProofmendError | None = None
) -> dict[str, object]:
    """Return the record. It has the same fields whatever the task, and however it ended."""
    verdict, proposal = result.verdict, result.proposal
    counts, usage = verdict.tests if verdict else TestCounts(), turn.usage if turn else Usage()
    if not verdict and (run := result.baseline):
        counts = replace(run.counts, failing=tuple(test.id for test in run.failed))
    coverage = (verdict and verdict.coverage) or ChangeCoverage()
    tests = {name: list(getattr(counts, name)) for name in _TEST_LISTS}
    record: dict[str, object] = {
        "id": turn.conversation if turn else None,
        "verdict": result.status.value if result.status else None,
        "reasons": list(verdict.reason_texts) if verdict else [],
        "notes": list(verdict.notes) if verdict else [],
        "notices": list(turn.notices) if turn else [],
        "summary": result.summary or (proposal.summary if proposal else ""),
        "halted": result.halted or None,
        "advice": result.advice,
        "diff": proposal.diff if proposal else "",
        "applied": applied,
        "tests": tests | {name: getattr(counts, name) for name in _TEST_NUMBERS},
        "reach": _reach_to_json(verdict.reach) if verdict and verdict.reach else None,
        "changed_lines": {"total": coverage.changed, "ran": coverage.ran, "exact": coverage.is_exact},
        "unrun": [{"file": each.file, "lines": list(each.lines)} for each in coverage.unrun],
        "behaviour": _behaviour_to_json(verdict.behaviour) if verdict and verdict.behaviour else None,
        "usage": {
            "calls": usage.calls,
            "input_tokens": usage.input_tokens,
            "cached_tokens": usage.cached_tokens,
            "output_tokens": usage.output_tokens,
            "cost": None if usage.estimated or usage.editor_calls else round(usage.dollars, 6),
            "estimated_cost": round(usage.dollars, 6),
        },
        "suspects": [
            {"file": s.file, "function": s.function, "line": s.line, "why": list(s.why), "calls": list(s.calls)}
            for s in result.suspects
        ],
        "bisect": _bisection_to_json(result.bisection) if result.bisection else None,
        "brief": result.brief,
    }
    if error:
        record["error"] = {"code": error.code, "message": str(error), "next_step": error.next_step}
    return record


def _reach_to_json(reach: ReachCounts) -> dict[str, object]:
    return {"all_ran": reach.is_all, "ran": reach.ran, "not_run": reach.unrun, "others_not_run": reach.unrun_others}


def _behaviour_to_json(behaviour: BehaviourDiff) -> dict[str, object]:
    return {
        "compared": behaviour.compared,
        "varied": behaviour.is_varied,
        "differences": [
            asdict(each) | {"kind": each.kind.value, "lines": list(each.lines)} for each in behaviour.differences
        ],
        "still_failing": [asdict(each) for each in behaviour.remaining_failures],
        "limits": behaviour.limits,
    }


def _bisection_to_json(found: Bisection) -> dict[str, object]:
    def describe(commit: Commit | None) -> dict[str, str] | None:
        if commit is None:
            return None
        return {"id": commit.id, "date": commit.date, "author": commit.author, "subject": commit.subject}

    return {
        "test": found.test,
        "result": found.result.value,
        "summary": found.summary,
        "commit": describe(found.commit),
        "candidates": [describe(commit) for commit in found.candidates],
        "last_good": describe(found.last_good),
        "runs": found.runs,
    }
