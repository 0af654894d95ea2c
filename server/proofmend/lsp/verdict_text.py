"""Puts verdicts into words, for the messages and documents that any editor can show."""

from proofmend.core.text import pluralize, truncate_middle
from proofmend.core.usage import Usage
from proofmend.core.verdict import Status, Verdict
from proofmend.lsp.wording import reword
from proofmend.session_api.results import Proposal

_MOST_DIFFERENCES = 2
_LONGEST_DIFFERENCE = 160


def headline(verdict: Verdict, usage: Usage) -> str:
    """Return the verdict, its first reasons and any cost, in one line."""
    return "; ".join([str(verdict), *verdict.reason_texts[:2], *([str(usage)] if usage.calls else [])])


def also_changes(verdict: Verdict) -> str:
    """Return a sentence on the first unexpected differences, with a space before it, or nothing if there are none."""
    if not (unexpected := verdict.behaviour.unexpected if verdict.behaviour else []):
        return ""
    texts = [truncate_middle(str(each), _LONGEST_DIFFERENCE) for each in unexpected[:_MOST_DIFFERENCES]]
    if others := len(unexpected) - len(texts):
        texts.append(f"and {pluralize(others, 'more difference')}")
    return f" Also changes: {'; '.join(texts)}."


def needs_attention(verdict: Verdict) -> bool:
    return verdict.status != Status.VERIFIED or bool(also_changes(verdict))


def describe_in_full(verdict: Verdict) -> str:
    """Return the verdict with all of its reasons and notes, and its behaviour diff."""
    lines = [str(verdict), *(f"- {reword(remark)}" for remark in (*verdict.reason_texts, *verdict.notes))]
    return "\n".join([*lines, verdict.behaviour.describe() if verdict.behaviour else ""]).rstrip()


def describe_check(proposal: Proposal, usage: Usage) -> str:
    """Return the message on a check of the user's own changes."""
    if proposal.has_nothing_to_judge:
        return f"Your changes touch no code, so there is nothing to judge ({proposal.verdict.tests})."
    return f"Your changes: {headline(proposal.verdict, usage)}.{also_changes(proposal.verdict)}"


def describe_late_verdict(verdict: Verdict, accepted_with: Verdict | None) -> str:
    """Return the message on a verdict that came after the user accepted, or nothing if it holds no news."""
    if accepted_with and not accepted_with.is_provisional:
        is_same = (verdict.status, also_changes(verdict)) == (accepted_with.status, also_changes(accepted_with))
        if is_same:
            return ""
    if verdict.status == Status.VERIFIED:
        differences = also_changes(verdict)
        return f"What you accepted is {verdict}.{differences}{' It can be undone.' if differences else ''}"
    how = "has failed" if verdict.status == Status.FAILED else "is not verified"
    reasons = "; ".join(verdict.reason_texts[:2])
    return f"What you accepted {how}, and can be undone: {reasons} ({verdict}).{also_changes(verdict)}"
