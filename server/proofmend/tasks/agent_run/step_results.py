"""Adds to a tool's result what the user is shown of it: a few words, a small diff, or the end of its output."""

from dataclasses import replace

from proofmend.core.events import ToolReturned
from proofmend.core.secrets import Redactor
from proofmend.core.text import encodable, pluralize
from proofmend.tools.context import StepResult
from proofmend.workspace.diff import classify_lines, unified_diff
from proofmend.workspace.draft import Change, Draft

_DIFF_LINES = 24
_OUTPUT_LINES = 6
_LONGEST_LINE = 200
_MOST_BYTES_COMPARED = 1_000_000
"""The diff is made on the event loop, so a larger change is only counted in files."""


def add_step_result(
    event: ToolReturned, reported: StepResult | None, before: Draft, after: Draft, redact: Redactor
) -> ToolReturned:
    """`reported` is what the tool said for the user. `before` and `after` are the drafts around the call."""
    changed, diff = _describe_change(_between(before, after), redact)
    headline = ", ".join(filter(None, (reported.headline if reported else "", changed)))
    if not (headline or event.failed):
        lines = event.text.splitlines()
        headline = _shorten(lines[0]) if len(lines) == 1 else pluralize(len(lines), "line")
    output = redact(reported.output).rstrip().splitlines()[-_OUTPUT_LINES:] if reported else []
    return replace(event, headline=headline, diff=diff, output="\n".join(map(_shorten, output)))


def _between(before: Draft, after: Draft) -> Draft:
    """Return the changes that lead from one draft to the other."""
    undone = {path: Change(change.new, change.base) for path, change in before.items() if path not in after}
    made = {path: Change(before[path].new if path in before else c.base, c.new) for path, c in after.items()}
    return Draft(undone | made)


def _describe_change(step: Draft, redact: Redactor) -> tuple[str, str]:
    """Return the size of a change in words, and the start of its diff."""
    files = f"{pluralize(len(step), 'file')} changed"
    if not step:
        return "", ""
    if sum(len(change.base or b"") + len(change.new or b"") for change in step.values()) > _MOST_BYTES_COMPARED:
        return files, ""
    lines = _list_diff_lines(step, redact)
    kinds = [kind for kind, _ in lines]
    if any(path.endswith(".lock") for path in step):  # a lock file is counted, but its lines would hide the others
        readable = Draft({path: change for path, change in step.items() if not path.endswith(".lock")})
        lines = _list_diff_lines(readable, redact)
    counts = f"+{kinds.count('added')} -{kinds.count('removed')}"
    shown = [_shorten(line) for _, line in lines[:_DIFF_LINES]]
    if left := len(lines) - len(shown):
        shown.append(f"... and {pluralize(left, 'more line')}")
    return counts if len(step) == 1 else f"{files}, {counts}", "\n".join(shown)


def _list_diff_lines(step: Draft, redact: Redactor) -> list[tuple[str, str]]:
    """Return each line of the redacted diff, with its kind."""
    return list(classify_lines(encodable(redact(unified_diff(step))), {}))


def _shorten(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."
