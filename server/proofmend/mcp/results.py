"""A tool's result: text for a model to read, and the command line's JSON for a program."""

from proofmend.core.errors import ProofmendError
from proofmend.core.text import encodable, escape_controls
from proofmend.mcp.tools import ToolInvocation
from proofmend.session_api.json_output import to_json
from proofmend.session_api.results import TaskResult


def as_text(tool: str, job: ToolInvocation | None, error: ProofmendError | None) -> str:
    notices = [f"Note: {notice}" for notice in job.session.turn.notices] if job else []
    if error or not job:
        return escape_controls("\n\n".join((str(error), *notices)))
    outcome, parts = job.outcome, []
    if verdict := outcome.verdict:
        parts.append("\n- ".join((str(verdict), *verdict.reason_texts, *verdict.notes)))
    if job.compared:
        parts.append(f"This judges {job.compared}.")
    parts += [outcome.halted, outcome.summary]
    if outcome.proposal and tool == "fix":
        parts += [outcome.proposal.summary, outcome.proposal.diff.removesuffix("\n")]
    return escape_controls("\n\n".join(filter(None, (*parts, outcome.advice, outcome.brief, *notices))))


def as_record(tool: str, job: ToolInvocation | None, error: ProofmendError | None) -> object:
    record = to_json(job.session.turn if job else None, job.outcome if job else TaskResult(), error=error)
    if tool == "verify":  # the caller has the diff, and would pay for it again
        record |= {"diff": "", "compared": job.compared if job else ""}
    return _encodable(record)


def _encodable(value: object) -> object:
    if isinstance(value, dict):
        return {key: _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_encodable, value))
    return encodable(value) if isinstance(value, str) else value
