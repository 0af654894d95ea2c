"""Lists smaller variations that may show the same difference as one that does. They are all tried in one run."""

import ast
import re
from collections.abc import Iterator
from itertools import combinations, islice

from proofmend.analysis.source import parse_expression
from proofmend.probe.behaviour.records import Edit, Variation
from proofmend.workspace.hunks import common_ends

_MOST = 12
_SHORT_ENOUGH = 16


def list_smaller(edits: Variation) -> list[Variation]:
    """Return the variation with fewer of its edits, and with its long strings cut down."""
    fewer = (subset for size in (1, 2) if size < len(edits) for subset in combinations(edits, size))
    shorter = (
        (*edits[:place], smaller, *edits[place + 1 :]) for place, edit in enumerate(edits) for smaller in _shorten(edit)
    )
    return list(dict.fromkeys([*islice(fewer, _MOST // 2), *islice(shorter, _MOST)]))[:_MOST]


def _shorten(edit: Edit) -> Iterator[Edit]:
    """Yield the edit with less and less cut away from around the part of the string that it changed."""
    if edit.pick is not None or len(edit.value) <= _SHORT_ENOUGH or not {edit.value[0], edit.was[:1]} <= {"'", '"'}:
        return
    text, was = (str(ast.literal_eval(parse_expression(source))) for source in (edit.value, edit.was))
    start, same_at_end = common_ends(text, was)
    stop = len(text) - same_at_end
    starts = [word.start() for word in re.finditer(r"\S+", text) if word.start() <= start][::-1]
    stops = [word.end() for word in re.finditer(r"\S+", text) if word.end() >= stop]
    for words in (0, 1, 3):
        left, right = starts[words] if words < len(starts) else 0, stops[words] if words < len(stops) else len(text)
        for shorter in (text[left:right], text[:right], text[left:]):
            if shorter not in (text, ""):
                yield edit._replace(value=repr(shorter))
