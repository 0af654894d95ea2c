"""Adds a bisection's result to the evidence: the commit, its diff, and more weight for the suspects that it changed."""

import re
import textwrap
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from itertools import accumulate, pairwise

from proofmend.analysis.discovery import is_test_code
from proofmend.core.text import cap_list, format_list, pluralize, truncate_middle
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.git import history
from proofmend.git.file_diffs import FileDiff, diff_files
from proofmend.runners.changes import map_lines
from proofmend.session_api.results import Bisection, BisectionResult, BriefHeading
from proofmend.shadow.shadow import Shadow

_ROOM = 4400
"""The characters that the sections may take. The brief cuts a history that is much longer."""
_LONGEST_HUNK = 1800
_LONGEST_LINE = 300
_LONGEST_MESSAGE = 400
_ROOM_FOR_MARKER = 350
_MOST_FILES = 100
_MOST_LISTED = 5
_WEIGHT = 50
"""How many times likelier a suspect becomes if the breaking commit changed it."""


def add_breaking_change(evidence: Evidence, found: Bisection, shadow: Shadow) -> Evidence:
    """Return the evidence with the bisection of its first group. Uncommitted changes are in the brief already."""
    text = "\n".join([BriefHeading.BISECTION, found.summary, *_describe_commits(found)])
    if not (found.candidates and found.last_good):
        return replace(evidence, history=text)
    root, group, newest = shadow.snapshot.root, evidence.groups[0], found.candidates[0]
    changes = history.compare_commits(root, found.last_good.id, newest.id, finds_renames=True) or []
    changes.sort(key=lambda change: _rank_file(change.path, group, evidence.modules))
    diffs = diff_files(root, changes[:_MOST_FILES], shadow.was_secret)
    lines = {diff.path: _find_current_lines(diff, shadow.original(diff.path) or b"") for diff in diffs}
    is_exact = found.result == BisectionResult.COMMIT
    if is_exact:
        group = _weigh_suspects(group, {path: set[int]().union(*each) for path, each in lines.items()})
    revision = newest.short_id if is_exact else f"{found.last_good.short_id}..{newest.short_id}"
    text += f"\n\n{BriefHeading.COMMIT_DIFF} {revision}, the parts nearest to the failure first\n"
    ranks = {diff.path: _rank_file(diff.path, group, evidence.modules) for diff in diffs}
    shown = _choose_hunks(diffs, lines, ranks, group, _ROOM - _ROOM_FOR_MARKER - len(text))
    text += "".join(diff.header + "".join(hunks[n] for n in sorted(hunks)) for diff, hunks in shown.items())
    whole = {diff.path for diff, hunks in shown.items() if len(hunks) == len(diff.hunks)}
    if left := [change.path for change in changes if change.path not in whole]:
        names = truncate_middle(format_list(left), 200)
        command = f"git {'show' if is_exact else 'diff'} {revision}"
        text += f"[... changes in {pluralize(len(left), 'file')} cut: {names}; `{command}` has them ...]"
    return replace(evidence, groups=(group, *evidence.groups[1:]), history=text.rstrip("\n"))


def _describe_commits(found: Bisection) -> list[str]:
    rows = cap_list([str(commit) for commit in found.candidates], _MOST_LISTED)
    if found.commit and found.commit.body:
        rows.append(textwrap.indent(truncate_middle(found.commit.body, _LONGEST_MESSAGE), "    "))
    return rows


def _rank_file(path: str, group: FailureGroup, modules: Set[str]) -> int:
    """Return how near a file is to the failure. The nearest have the lowest numbers."""
    reasons = (
        any(suspect.file == path for suspect in group.suspects),
        path == group.test.file or any(frame.file == path for frame in group.failure.frames),
        path in modules,
        not (is_test_code(path) or path.endswith((".md", ".rst", ".txt"))),
        True,
    )
    return reasons.index(True)


def _find_current_lines(diff: FileDiff, current: bytes) -> list[set[int]]:
    """Return for each hunk the lines of the current file that it changed. A deletion counts for the line above it."""
    changed = []
    for hunk in diff.hunks:
        header, *rows = hunk.split("\n")
        number, own = int(re.findall(r"\+(\d+)", header)[0]), set[int]()
        for row, following in pairwise(rows):
            if row.startswith("+") or (row.startswith("-") and not following.startswith(("+", "-"))):
                own.add(number if row.startswith("+") else max(number - 1, 1))
            number += row.startswith(("+", " "))
        changed.append(own)
    moved = map_lines(diff.content, current) if changed else []
    return [{line for old in own if old <= len(moved) for line in moved[old - 1]} for own in changed]


def _weigh_suspects(group: FailureGroup, changed: Mapping[str, Set[int]]) -> FailureGroup:
    weighed = [
        suspect
        if changed.get(suspect.file, set()).isdisjoint(suspect.lines)
        else replace(
            suspect, likelihood=suspect.likelihood * _WEIGHT, why=("the breaking commit changed it", *suspect.why)
        )
        for suspect in group.suspects
    ]
    total = sum(suspect.likelihood for suspect in weighed) or 1
    ranked = sorted(weighed, key=lambda suspect: -suspect.likelihood)
    return replace(group, suspects=tuple(replace(each, likelihood=each.likelihood / total) for each in ranked))


def _choose_hunks(
    diffs: Sequence[FileDiff],
    lines: Mapping[str, Sequence[Set[int]]],
    ranks: Mapping[str, int],
    group: FailureGroup,
    room: int,
) -> dict[FileDiff, dict[int, str]]:
    """Return the hunks that fit, by their files and their places in them. The file with the best hunk comes first."""
    quoted = set(re.findall(r"'(\w+)'", group.failure.headline))

    def rank(item: tuple[FileDiff, int, str]) -> tuple[object, ...]:
        diff, number, hunk = item
        own = lines[diff.path][number] if hunk else set()
        places = (n for n, s in enumerate(group.suspects) if s.file == diff.path and not own.isdisjoint(s.lines))
        failed_here = any(frame.file == diff.path and frame.line in own for frame in group.failure.frames)
        words = re.findall(r"\w+", "".join(re.findall(r"(?m)^[+-].*\n", hunk)) or diff.header)
        return next(places, len(group.suspects)), not failed_here, quoted.isdisjoint(words), ranks[diff.path]

    shown: dict[FileDiff, dict[int, str]] = {}
    items = [(diff, number, hunk) for diff in diffs for number, hunk in enumerate(diff.hunks or [""])]
    for diff, number, hunk in sorted(items, key=rank):
        text = _shorten(hunk)
        if (size := len(text) + (0 if diff in shown else len(diff.header))) <= room:
            room -= size
            shown.setdefault(diff, {}).update({number: text} if hunk else {})
    return shown


def _shorten(hunk: str) -> str:
    """Return a hunk within the limit. Long lines are cut first, and then whole lines from its middle."""
    rows = [truncate_middle(row, _LONGEST_LINE) for row in hunk.split("\n")]
    if sum(len(row) + 1 for row in rows) <= _LONGEST_HUNK:
        return "\n".join(rows)
    head, tail = (
        sum(size <= _LONGEST_HUNK // 2 for size in accumulate(len(row) + 1 for row in each))
        for each in (rows, rows[::-1])
    )
    return "\n".join([*rows[:head], f"[... {pluralize(len(rows) - head - tail, 'line')} cut ...]", *rows[-tail:]])
