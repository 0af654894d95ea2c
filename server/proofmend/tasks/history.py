"""The step of a fix or an explanation that adds the repository's history to the evidence."""

from dataclasses import replace

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Notice
from proofmend.diagnosis.evidence import Evidence
from proofmend.diagnosis.history.bisect import bisect
from proofmend.diagnosis.history.breaking_change import add_breaking_change
from proofmend.diagnosis.history.recent import describe_recent_commits
from proofmend.runners.runner import TestRunner
from proofmend.session_api.results import Bisection
from proofmend.tasks.turn import Turn


async def add_history(turn: Turn, runner: TestRunner, evidence: Evidence) -> tuple[Evidence, Bisection | None]:
    """Add the recent commits on the suspects, or if the request asks for it, the commit that broke the first test."""
    shadow, request, found = runner.environment.shadow, turn.state.latest, None
    # When a fix is resumed, the model has had the result already.
    if request and request.bisect and not turn.state.request_sent:
        found = await bisect(runner, evidence.groups[0].test)
        others = " The other failures were not bisected: name a test for that." if evidence.groups[1:] else ""
        found = turn.redact.within(replace(found, summary=found.summary + others))
        turn.emit(Notice(found.summary))
        evidence = await run_in_thread(add_breaking_change, evidence, found, shadow)
        if found.last_good:
            return evidence, found
    recent = await run_in_thread(describe_recent_commits, shadow, evidence.suspects)
    return replace(evidence, history="\n\n".join(filter(None, (evidence.history, recent)))), found
