"""Writes the brief: the evidence as text within a budget, which the model is sent first and `explain` shows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from proofmend.analysis.source import MODULE, Sources
from proofmend.core.secrets import Redactor
from proofmend.core.text import format_list, pluralize, truncate_middle
from proofmend.diagnosis.brief_source import SourceChooser
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.diagnosis.failure_text import ValueWriter, describe_failure
from proofmend.diagnosis.suspect_calls import format_call
from proofmend.diagnosis.suspects import Suspect
from proofmend.runners.run import title_of
from proofmend.session_api.results import BriefHeading
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft

BUDGET = 5900 * 4
"""The brief's greatest length in characters, at about four to a token."""
_MOST_GROUPS = 5
_MOST_OTHER_TESTS = 10
_FEWEST_SUSPECTS, _MOST_SUSPECTS = 6, 30
_ENOUGH_LIKELIHOOD = 0.95
"""Suspects are listed until they have this share of the likelihood of all."""
_CALLS_BY_RANK = (3, 2, 2, 1, 1, 1)
_SUSPECTS_COMPARED = 3
_CLEAR_LEAD = 1.5
"""The order says something only if the first suspect is this many times as likely as the last that is listed."""
_HEADINGS_AND_NOTES = 400


@dataclass(frozen=True)
class Brief:
    """The text that describes the failures, the user's changes, the suspects and their source."""

    text: str
    files: frozenset[str]
    """The files whose source the text shows."""


def write_brief(evidence: Evidence, sources: Sources, redact: Redactor) -> Brief:
    groups, write_value = evidence.groups[:_MOST_GROUPS], ValueWriter()
    each = BUDGET // 3 // len(groups)
    parts = [_describe_group(group, sources, write_value, each) for group in groups]
    if others := _describe_other_failures(evidence):
        parts.append(f"# Other failures\n{truncate_middle(others, BUDGET // 16)}")
    if changes := _describe_changes(evidence, redact):
        heading = f"{BriefHeading.CHANGES} changes (often the cause, though probably made on purpose)"
        parts.append(f"{heading}\n{truncate_middle(changes, BUDGET // 6)}")
    if evidence.history:
        parts.append(truncate_middle(evidence.history, BUDGET // 5))
    if suspects := _choose_suspects(ranked := evidence.suspects):
        parts.append(truncate_middle(_describe_suspects(suspects, len(ranked), write_value), BUDGET // 4))
    chooser = SourceChooser(evidence, sources, BUDGET - sum(map(len, parts)) - _HEADINGS_AND_NOTES)
    left_out = chooser.choose(groups, suspects)
    source = [f"{BriefHeading.SOURCE} (`>` marks a line that the test ran, and `...` lines that are left out)"]
    if left_out:
        names = format_list(f"{s.file}:{s.line}" if s.is_data else s.function for s in left_out)
        source.append(f"There is no room for the source of {truncate_middle(names, 200)}.")
    parts.append("\n".join([*source, str(chooser.excerpts)]))
    return Brief(redact("\n\n".join(parts)), frozenset(chooser.excerpts.files))


def _describe_group(group: FailureGroup, sources: Sources, write_value: ValueWriter, size: int) -> str:
    """Return a group as text of about `size` characters. The traceback gives way to what is said after it."""
    after = list(group.circumstances)
    if others := group.tests[1:]:
        verb = "appears" if len(others) == 1 else "appear"
        after.append(f"{pluralize(len(others), 'more test')} {verb} to share the cause: {format_list(others)}")
    ending = truncate_middle("".join(f"\n{sentence}" for sentence in after), size // 2)
    text = f"{BriefHeading.FAILING}: {title_of(group.test)}\n{describe_failure(group.failure, sources, write_value)}"
    return truncate_middle(text, size - len(ending)) + ending


def _describe_other_failures(evidence: Evidence) -> str:
    """Return the names of the failures that are not described, and of those that the user did not ask about."""
    lines, targets = [], set(evidence.targets)
    if rest := [test for group in evidence.groups[_MOST_GROUPS:] for test in group.tests]:
        lines.append(f"These are to be fixed too: {format_list(rest, _MOST_OTHER_TESTS)}")
    if near := sorted({test for group in evidence.groups for test in group.failing_near} - targets):
        names = format_list(near, _MOST_OTHER_TESTS)
        lines.append(f"Of the nearby tests that were run, these fail now too, and may share the cause: {names}")
    return "\n".join(lines)


def _choose_suspects(ranked: Sequence[Suspect]) -> list[Suspect]:
    """Return the suspects to list: a few where some stand out, and many where none does."""
    chosen: list[Suspect] = []
    lacking = _ENOUGH_LIKELIHOOD * sum(suspect.likelihood for suspect in ranked)
    for suspect in ranked[:_MOST_SUSPECTS]:
        is_needless = lacking <= 0 and (len(chosen) >= _FEWEST_SUSPECTS or suspect.function == MODULE)
        if not is_needless:
            chosen.append(suspect)
        lacking -= suspect.likelihood
    return chosen


def _describe_suspects(suspects: Sequence[Suspect], total: int, write_value: ValueWriter) -> str:
    is_ordered = total == 1 or suspects[0].likelihood >= _CLEAR_LEAD * suspects[-1].likelihood or len(suspects) == 1
    lines = ["# Suspects, likeliest first" if is_ordered else "# Suspects (little tells them apart)"]
    for rank, suspect in enumerate(suspects):
        lines += _describe_suspect(suspect, rank, write_value)
    if total > len(suspects):
        lines.append(f"... and {total - len(suspects):,} more, ranked lower")
    return "\n".join(lines)


def _describe_suspect(suspect: Suspect, rank: int, write_value: ValueWriter) -> Iterator[str]:
    """Yield the lines about one suspect. A higher rank gets more detail, but a call that raised is always shown."""
    is_detailed = rank < len(_CALLS_BY_RANK)
    why = f" ({'; '.join(suspect.why)})" if is_detailed or suspect.changed or suspect.has_raised else ""
    yield f"{suspect.file}:{suspect.line} {suspect.function}{why}"
    calls = suspect.traced_calls[: _CALLS_BY_RANK[rank] if is_detailed else int(suspect.has_raised)]
    for call in calls:
        more = " (and other calls)" if call is calls[-1] and len(calls) < len(suspect.traced_calls) else ""
        yield f"  call: {format_call(call, write_value)}{more}"
    if rank < _SUSPECTS_COMPARED and (contrast := suspect.contrast):
        yield f"  compare: {contrast.text}" + (f": {format_call(contrast.call, write_value)}" if contrast.call else "")


def _describe_changes(evidence: Evidence, redact: Redactor) -> str:
    """Return the user's changes as text, Python files first.

    A Python file's diff is shown if the file was imported or bears on an error. Other changes are only named.
    """
    named = evidence.modules | {frame.file for group in evidence.groups for frame in group.failure.frames}
    quoted = {name for group in evidence.groups for name in re.findall(r"'(\w+)'", group.failure.message)}
    named |= {path for path, change in evidence.changes.items() if quoted & _added_or_removed_names(change)}
    shown, unshown = [], []
    for path, change in sorted(evidence.changes.items(), key=lambda item: (not item[0].endswith(".py"), item[0])):
        if change.base is None or change.new is None:
            shown.append(f"{'deleted' if change.new is None else 'new'}: {path}\n")
        elif (path in named or not path.endswith(".py")) and b"\0" not in change.base + change.new:
            shown.append(truncate_middle(redact(unified_diff(Draft({path: change}))), BUDGET // 10))
        else:
            unshown.append(path)
    if unshown:
        shown.append(f"changed too, with no diff shown: {format_list(unshown, _MOST_OTHER_TESTS)}")
    return "".join(shown).replace("\r\n", "\n").rstrip()


def _added_or_removed_names(change: Change) -> set[str]:
    """Return the names that a change adds to a file or removes from it.

    This finds modules that are not among those imported: one whose import failed, or to which a name has moved.
    """
    texts = [(data or b"").decode("latin-1") for data in (change.base, change.new)]
    before, after = (set(re.findall(r"\w+", text)) for text in texts)
    defined_before, defined_after = (set(re.findall(r"(?:def|class) (\w+)", text)) for text in texts)
    return (before ^ after) | (defined_before ^ defined_after)
