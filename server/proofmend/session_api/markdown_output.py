"""How a task ended, in Markdown: for a CI job's summary, and for a pull request."""

import textwrap
from collections.abc import Sequence

from proofmend.core.behaviour import BehaviourDiff
from proofmend.core.errors import ProofmendError
from proofmend.core.markdown import block, span
from proofmend.core.text import cap_list, truncate_middle
from proofmend.core.verdict import Verdict
from proofmend.session_api.results import TaskResult, TurnStatus

# In characters and items. GitHub drops a job's summary of over 1 MiB, and a pull request's text of over 65,536.
_LONGEST_DIFF = 150_000
_LONGEST_TEXT = 20_000
_LONGEST_ITEM = 400
_MOST_ITEMS = 15
_WIDTH = 100


def to_markdown(
    turn: TurnStatus | None, result: TaskResult, applied: bool = False, error: ProofmendError | None = None
) -> str:
    verdict, proposal = result.verdict, result.proposal
    state = "stopped" if error else result.status or ("unfinished" if result.halted else "finished")
    parts = [f"## Proofmend: {state}"]
    parts += [prose(f"{error.message}\n{error.next_step}")] if error else []
    parts += [verdict_in_markdown(verdict)] if verdict and result.status else []
    parts += [f"The work is unfinished: {span(result.halted)}"] if result.halted else []
    if summary := result.summary or (proposal.summary if proposal else ""):
        parts.append(prose(summary))
    if proposal:
        whose = "Your changes" if proposal.is_users_own else f"The change, {'applied' if applied else 'not applied'}"
        parts += [f"### {whose}", _diff(proposal.diff)]
    parts += [prose(result.advice)] if result.advice else []
    if result.brief:
        evidence = block(truncate_middle(result.brief, _LONGEST_TEXT))
        parts.append(f"<details>\n<summary>The evidence</summary>\n\n{evidence}\n\n</details>")
    if turn:
        parts += _section("Notices", turn.notices)
        parts.append(f"Conversation {span(turn.conversation)}: {span(str(turn.usage))}")
    return "\n\n".join(parts) + "\n"


def verdict_in_markdown(verdict: Verdict) -> str:
    tests = verdict.tests
    why, fixed = _section("Why not verified", verdict.reason_texts), _section("Fixed", tests.fixed)
    added, notes = _section("New tests", tests.added), _section("Notes", verdict.notes)
    behaviour = _behaviour(verdict.behaviour) if verdict.behaviour else []
    return "\n\n".join((f"**{verdict.label}**: {verdict.extent}.", *why, *behaviour, *fixed, *added, *notes))


def _behaviour(behaviour: BehaviourDiff) -> list[str]:
    parts = [part for title, some in behaviour.sections for part in _section(title, [each.in_full for each in some])]
    return [*parts, *filter(None, [behaviour.extent]), *_section("Limits of the comparison", behaviour.limits)]


def prose(text: str, width: int = _WIDTH) -> str:
    """Return text as a code block. It is wrapped here, since code is not wrapped where it is shown."""
    return block(wrapped(truncate_middle(text.strip(), _LONGEST_TEXT), width))


def wrapped(text: str, width: int) -> str:
    lines = (textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in text.split("\n"))
    return "\n".join(lines)


def _section(title: str, items: Sequence[str]) -> list[str]:
    rows = cap_list([span(truncate_middle(item, _LONGEST_ITEM)) for item in items], _MOST_ITEMS)
    return [f"{title}:", "\n".join(f"- {row}" for row in rows)] if rows else []


def _diff(diff: str) -> str:
    shown, left = block(diff[:_LONGEST_DIFF], "diff"), len(diff) - _LONGEST_DIFF
    return f"{shown}\n\nThe last {left:,} characters are left out." if left > 0 else shown
