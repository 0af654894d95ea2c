"""Bringing a test up to date with no model: what it expects becomes what the code now gives."""

import ast
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import source_of
from proofmend.core.secrets import HIDDEN
from proofmend.probe.records import Failure, TestResult
from proofmend.repair.candidates import edited
from proofmend.repair.literals import compared_at, updated_literal
from proofmend.repair.site import Edit
from proofmend.runners.runner import TestRunner, request_for
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.replace import replace as replace_text
from proofmend.workspace.text import NotTextError, Text, with_line_ends

_UPDATE_OPTIONS = {
    "syrupy": "--snapshot-update",
    "inline_snapshot": "--inline-snapshot=create,fix",
    "pytest_regressions": "--regen-all",
}
_MOST_ROUNDS = 10


async def updated_expectations(
    runner: TestRunner, draft: Draft, targets: Sequence[str], modules: frozenset[str]
) -> Draft:
    request = request_for(targets)
    options = [option for package, option in _UPDATE_OPTIONS.items() if any(f"/{package}/" in m for m in modules)]
    if options:
        await runner.run(draft, request, updating=options)
        draft = runner.environment.shadow.draft
    for _ in range(_MOST_ROUNDS):  # a test shows only its first wrong expectation
        failed = (await runner.run(draft, replace(request, capture_operands=True), warm=True)).failed
        if not (updates := _updates(failed, runner.environment.shadow)):
            break
        for path, data in updates.items():
            draft = draft.with_change(path, Change(runner.environment.shadow.read(path), data))
    return draft


def _updates(failed: Sequence[TestResult], shadow: Shadow) -> dict[str, bytes]:
    """Where several tests fail on one expectation, the first has its way."""
    literals: dict[str, dict[int, list[Edit]]] = {}
    updates: dict[str, bytes] = {}
    for failure in (result.failure for result in failed):
        if not failure or len(failure.sides) != 2 or HIDDEN in "".join(failure.sides):
            continue
        with suppress(NotTextError, SyntaxError, ValueError, ArithmeticError, RecursionError):
            file, line, edits = _literal(failure, shadow)
            if edits:
                literals.setdefault(file, {}).setdefault(line, edits)
            else:
                updates = dict(itertools.islice(_golden_file(failure, shadow), 1)) | updates
    for file, by_line in literals.items():
        text = Text.decode(shadow.read(file) or b"", file)
        edits = [replace(e, text=_escaped(e.text, text.encoding)) for each in by_line.values() for e in each]
        updates[file] = text.encode(edited(text.content, edits), file)
    return updates


def _escaped(literal: str, encoding: str) -> str:
    return literal.encode(encoding, "backslashreplace").decode(encoding)


def _literal(failure: Failure, shadow: Shadow) -> tuple[str, int, list[Edit]]:
    if (frame := failure.sides_at) and is_test_code(frame.file):
        source = source_of(shadow.read(frame.file))
        if compared := compared_at(source, frame.line):
            return frame.file, compared[0].lineno, updated_literal(source, compared, failure.sides)
    return "", 0, []


def _golden_file(failure: Failure, shadow: Shadow) -> Iterator[tuple[str, bytes]]:
    """The one data file whose text is a side of the comparison."""
    left, right = map(ast.literal_eval, failure.sides)
    if not (isinstance(left, str) and isinstance(right, str)):
        return
    small = [
        p
        for p in shadow.paths
        if not p.endswith(".py") and (shadow.path / p).stat().st_size <= 4 * len(left + right) + 99
    ]
    for expected, actual in ((right, left), (left, right)):
        holders = [
            p for p in small if with_line_ends(source_of(shadow.read(p)).content).strip() == expected.strip() != ""
        ]
        if len(holders) == 1:
            text = Text.decode(shadow.read(holders[0]) or b"", holders[0])
            whole = with_line_ends(text.content)
            content = replace_text(text.content, (0, len(text.content)), whole.replace(expected, actual))
            yield holders[0], text.encode(content, holders[0])
