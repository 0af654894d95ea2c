"""Words a confirmed finding: the call, its two results, and the scripts that may show it. It runs nothing."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from proofmend.analysis.source import parse_expression
from proofmend.behaviour.confirmation import Confirmed
from proofmend.behaviour.trials import Finding
from proofmend.core.behaviour import HANGS, LEAVES, RAISES, DifferenceKind
from proofmend.probe.behaviour.records import Example, Observation, View
from proofmend.workspace.hunks import common_ends

_SHORT_VALUE = 60
_CONTEXT = 20
_LONGEST_CALL = 240
_SHOWN_STATEMENTS = 4


@dataclass(frozen=True, eq=False)
class Presentation:
    """One way to show a finding."""

    finding: Finding
    call: str
    before: str
    after: str
    example: Example
    """Its expression gives the very values that `before` and `after` describe."""
    digests: tuple[int, int]
    is_surest: bool
    """Of the ways to show this finding, this one leaves out least. It is the one to use if no script works."""

    @property
    def origin(self) -> str:
        hidden = [edit for edit in self.finding.trial.edits if edit.value and edit.value not in self.call]
        varied = " and ".join(f"{_cut(edit.value)} for {_cut(edit.was) or 'a value'}" for edit in hidden[:2])
        return self.finding.trial.test + (f", with {varied}" if varied else "")


def present(confirmed: Confirmed) -> list[Presentation]:
    """Return the ways to show the finding, the shortest first. There are none if its two results read the same."""
    finding, old, new = confirmed.finding, confirmed.old, confirmed.new
    is_state = finding.kind == DifferenceKind.OTHER_STATE
    views: tuple[View, View] | None = (old.views[0], new.views[0])
    if is_state or finding.kind == DifferenceKind.OTHER_VALUE:
        views = _narrow(old.state_views, new.state_views) if is_state else _narrow(old.views, new.views)
    if not views:
        return []
    before, after = _word_results(finding, *views)
    examples, found = new.state_examples if is_state else new.examples, []
    for example in examples:
        shown = example if is_state else replace(example, expression=_follow(example.expression, views[1].path))
        runnable = _observe_state(example, views[1].path, finding.new) if is_state else shown
        runnable = replace(runnable, is_complete=runnable.is_complete and finding.new.ending != "hung")
        digests = (views[0].digest, views[1].digest)
        found.append(
            Presentation(finding, _word_call(shown), before, after, runnable, digests, example is examples[-1])
        )
    return found


def _narrow(old: Sequence[View], new: Sequence[View]) -> tuple[View, View] | None:
    """Return the outermost parts of two values that differ, and that are short enough to read."""
    by_path = {view.path: view for view in old}
    pairs = [(by_path[view.path], view) for view in new if view.path in by_path]
    chosen = None
    for one, other in pairs:
        is_inside = not chosen or other.path.startswith((f"{chosen[1].path}.", f"{chosen[1].path}["))
        if is_inside and one.digest != other.digest and one.text != other.text:
            chosen = one, other
            if all(view.has_repr and len(view.text) <= _SHORT_VALUE for view in chosen):
                break
    return chosen


def _word_results(finding: Finding, old: View, new: View) -> tuple[str, str]:
    texts = _show_where_they_differ(old.text, new.text)
    if finding.kind == DifferenceKind.OTHER_STATE:
        return f"{LEAVES}{old.path} as {texts[0]}", f"{LEAVES}{new.path} as {texts[1]}"
    if finding.kind == DifferenceKind.OTHER_MESSAGE:
        messages = _show_where_they_differ(*(view.text.partition(": ")[2] for view in (old, new)))
        return f"{RAISES}{finding.old.type}: {messages[0]}", f"{RAISES}{finding.new.type}: {messages[1]}"

    def word(observation: Observation, text: str) -> str:
        if observation.ending != "returned":
            return HANGS if observation.ending == "hung" else RAISES + observation.type
        return f"{text} ({observation.type})" if texts[0] == texts[1] else text

    return word(finding.old, texts[0]), word(finding.new, texts[1])


def _show_where_they_differ(one: str, other: str) -> tuple[str, str]:
    one, other = _unwrap_array(one), _unwrap_array(other)
    start = common_ends(one, other)[0] - _CONTEXT
    if max(len(one), len(other)) > _SHORT_VALUE and start > _CONTEXT:
        one, other = f"...{one[start:]}", f"...{other[start:]}"
    return _cut(one), _cut(other)


def _unwrap_array(text: str) -> str:
    """Join the lines into which NumPy breaks an array."""
    return re.sub(r",\n\s+", ", ", text) if text.startswith("array(") else text


def _cut(text: str, limit: int = _SHORT_VALUE + _CONTEXT) -> str:
    text = text.replace("\n", "\\n")
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def _follow(expression: str, path: str) -> str:
    """Return the expression for a part of another's value."""
    with suppress(SyntaxError):
        node = parse_expression(expression)
        if not path or isinstance(node, ast.Call | ast.Name | ast.Attribute | ast.Subscript):
            return expression + path
    return f"({expression}){path}" if path else expression


def _observe_state(example: Example, path: str, call: Observation) -> Example:
    if call.ending == "returned":
        return replace(example, setup=[*example.setup, example.expression], expression=path)
    guarded = f"try:\n    {example.expression}\nexcept Exception:\n    pass"
    return replace(example, setup=[*example.setup, guarded], expression=path)


def _word_call(example: Example) -> str:
    """Return the example on one line. Definitions are left to the script."""
    statements = [statement for statement in example.setup if "\n" not in statement]
    statements = [each for each in statements if not re.match(r"(from \S+ )?import ", each)]
    shown = [_cut(each, _LONGEST_CALL // 2) for each in statements[-_SHOWN_STATEMENTS:]]
    skipped = ["..."] if len(statements) > len(shown) else []
    return "; ".join([*skipped, *shown, _cut(example.expression, _LONGEST_CALL)])
