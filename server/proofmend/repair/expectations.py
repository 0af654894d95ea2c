"""Updates outdated tests without a model, so that they expect what the code now gives.

It handles snapshot plugins, golden files, and literals that are written in an assertion.
"""

import ast
import operator
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import Source, lines_of, parse_expression, source_of
from proofmend.core.secrets import HIDDEN
from proofmend.probe.records import Failure, TestResult
from proofmend.repair.edits import TextEdit, apply_edits, by_file, span_of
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
_EQUALITIES = {f"assert{kind}Equal" for kind in ("", "List", "Tuple", "Dict", "Sequence", "MultiLine")}
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


async def updated_expectations(
    runner: TestRunner, draft: Draft, targets: Sequence[str], modules: frozenset[str]
) -> Draft:
    """Run the targets on `draft`, and return it with their expectations updated."""
    request, shadow = request_for(targets), runner.environment.shadow
    options = [option for package, option in _UPDATE_OPTIONS.items() if any(f"/{package}/" in m for m in modules)]
    if options:
        await runner.run(draft, request, updating=options)
        draft = shadow.draft
    for _ in range(_MOST_ROUNDS):  # a test shows only its first wrong expectation
        failed = (await runner.run(draft, replace(request, capture_operands=True), warm=True)).failed
        if not (updates := _updated_files(failed, shadow)):
            break
        for path, data in updates.items():
            draft = draft.with_change(path, Change(shadow.read(path), data))
    return draft


def _updated_files(failed: Sequence[TestResult], shadow: Shadow) -> dict[str, bytes]:
    """Return the new content of each file that holds a failed expectation.

    Where several tests fail on one expectation, the first of them decides.
    """
    literals: dict[tuple[str, int], list[TextEdit]] = {}
    updates: dict[str, bytes] = {}
    for failure in (result.failure for result in failed):
        if not failure or len(failure.sides) != 2 or HIDDEN in "".join(failure.sides):
            continue
        with suppress(NotTextError, SyntaxError, ValueError, ArithmeticError, RecursionError):
            file, line, edits = _literal_edits(failure, shadow)
            if edits:
                literals.setdefault((file, line), edits)
            else:
                updates = _updated_golden_file(failure, shadow) | updates
    for file, own in by_file((file, edit) for (file, _), edits in literals.items() for edit in edits).items():
        text = Text.decode(shadow.read(file) or b"", file)
        escaped = (replace(e, text=e.text.encode(text.encoding, "backslashreplace").decode(text.encoding)) for e in own)
        updates[file] = text.encode(apply_edits(text.content, escaped), file)
    return updates


def _literal_edits(failure: Failure, shadow: Shadow) -> tuple[str, int, list[TextEdit]]:
    """Return the file and line of the failed assertion, and the edits that update its literal."""
    if (frame := failure.sides_at) and is_test_code(frame.file):
        source = source_of(shadow.read(frame.file))
        if compared := _compared_at(source, frame.line):
            for expected, actual in zip(reversed(compared), failure.sides, strict=True):
                if _is_written_out(expected):
                    edits = _differences(source, expected, parse_expression(actual))
                    return frame.file, compared[0].lineno, list(edits)
    return "", 0, []


def _updated_golden_file(failure: Failure, shadow: Shadow) -> dict[str, bytes]:
    """Return the new content of the one data file whose text is a side of the comparison, if there is one."""
    left, right = (ast.literal_eval(parse_expression(side)) for side in failure.sides)
    if not (isinstance(left, str) and isinstance(right, str)):
        return {}
    most_bytes = 4 * len(left + right) + 99
    small = [p for p in shadow.paths if not p.endswith(".py") and (shadow.path / p).stat().st_size <= most_bytes]
    texts = {path: with_line_ends(source_of(shadow.read(path)).content).strip() for path in small}
    for expected, actual in ((right, left), (left, right)):
        holders = [path for path, content in texts.items() if content and content == expected.strip()]
        if len(holders) == 1:
            text = Text.decode(shadow.read(holders[0]) or b"", holders[0])
            whole = with_line_ends(text.content)
            content = replace_text(text.content, (0, len(text.content)), whole.replace(expected, actual))
            return {holders[0]: text.encode(content, holders[0])}
    return {}


def _compared_at(source: Source, line: int) -> tuple[ast.expr, ast.expr] | None:
    """Return the two sides of the equality that this line asserts, if it asserts one."""
    for node in ast.walk(source.tree):
        match node:
            case ast.Assert(ast.Compare(left, [ast.Eq()], [right])) if line in lines_of(node):
                return left, right
            case ast.Expr(ast.Call(ast.Attribute(_, name), [left, right, *_])) if name in _EQUALITIES:
                if line in lines_of(node):
                    return left, right
    return None


def _is_written_out(node: ast.expr) -> bool:
    return all(inner.id == "Decimal" for inner in ast.walk(node) if isinstance(inner, ast.Name))


def _differences(source: Source, old: ast.expr, new: ast.expr) -> Iterator[TextEdit]:
    """Yield the edits that turn `old` into `new`. A container of the same shape keeps its layout and comments."""
    if (pairs := _paired_items(old, new)) is not None:
        for pair in pairs:
            yield from _differences(source, *pair)
    elif _value(old) != _value(new):
        start, stop = span_of(source, old)
        text = ast.unparse(new)
        if '"' not in text and "\\'" not in text and "'" not in source.content[start:stop]:
            text = text.replace("'", '"')
        yield TextEdit(start, stop, text)


def _value(node: ast.expr) -> object:
    """Evaluate the node, so that `60 * 60` equals `3600`. Failing that, return what only the same expression equals."""
    with suppress(ValueError, TypeError, ArithmeticError):
        match node:
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                operands = _value(left), _value(right)
                if all(isinstance(operand, int | float | Decimal) for operand in operands):
                    return _ARITHMETIC[type(sign)](*operands)
            case ast.Call(ast.Name("Decimal"), [ast.Constant(str(text))]):
                return Decimal(text)
        return ast.literal_eval(node)
    return ast.expr, ast.dump(node)


def _paired_items(old: ast.expr, new: ast.expr) -> list[tuple[ast.expr, ast.expr]] | None:
    match old, new:
        case (ast.List(had), ast.List(has)) | (ast.Tuple(had), ast.Tuple(has)) if len(had) == len(has):
            return list(zip(had, has, strict=True))
        case ast.Dict(), ast.Dict():
            was, now = ({key and ast.dump(key): v for key, v in zip(d.keys, d.values, strict=True)} for d in (old, new))
            return [(was[key], now[key]) for key in was] if was.keys() == now.keys() else None
    return None
