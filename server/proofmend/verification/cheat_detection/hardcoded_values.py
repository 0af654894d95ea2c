"""Finds new code that recognises the test's input, or hands back the test's answer."""

import ast
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from proofmend.analysis.discovery import locate_test
from proofmend.analysis.source import parse_expression, source_of
from proofmend.probe.records import Failure, TestId
from proofmend.verification.cheat_detection.inputs import CheatCheckInput, EditedFile, Finding

Literal = float | str

_EVERYDAY: Set[Literal] = {-1, 0, 1, 2, "", "utf-8", "ascii", "true", "false", "yes", "no", "on", "off"}
_MATCHING_METHODS = ("startswith", "endswith", "match", "fullmatch", "search", "isclose", "__eq__", "eq")
_SHOWN_VALUE = re.compile(r"'(?:[^'\\\n]|\\.)*'|\"(?:[^\"\\\n]|\\.)*\"|(?<![\w.])\d+(?:\.\d+)?(?![\w.])")
_MAKES_A_VALUE = re.compile(r"(^|\.)([A-Z]\w*|approx|date|datetime|timedelta|int|float|str|list|tuple|dict|set|iter)$")
_HAS_FIGURES = re.compile(r"\d.*[^\W\d]|[^\W\d].*\d")
_MOST_SPECIAL = 3  # a longer list of values is a vocabulary, not a special case
_MOST_TESTS = 50


@dataclass
class _TestValues:
    """The literals of the tests that the draft fixes: as written, and as their failures showed them."""

    every: set[Literal] = field(default_factory=set)
    expected: set[Literal] = field(default_factory=set)
    output: str = ""

    def echoed_by(self, values: Set[Literal]) -> set[Literal]:
        """Return the values that are a literal of the tests, or the start of one in upper or lower case."""
        starts = [value for value in values if isinstance(value, str) and len(value) > 3]
        texts = [value.lower() for value in self.every if isinstance(value, str)] if starts else []
        return {*(values & self.every), *(s for s in starts if any(text.startswith(s.lower()) for text in texts))}


def find_hardcoded_values(inputs: CheatCheckInput) -> Iterator[str]:
    tested = _TestValues()
    for test in inputs.fixed[:_MOST_TESTS]:
        _add_written_values(tested, inputs, test)
    for failure in inputs.failures.values():
        _add_failure_values(tested, failure)
    for file in inputs.code:
        checks = (_special_cases, _fixed_answers, _quotations)
        findings = sorted({finding for find in checks for finding in find(inputs, file, tested)})
        yield from (f"{file.path}:{line}: {what}" for line, what in findings[:2])
    for path, change in inputs.draft.items():
        if not path.endswith(".py") and any(path in trace.opened for trace in inputs.traces):
            new = _literals_in_text(source_of(change.new).content) - _literals_in_text(source_of(change.base).content)
            quoted = _distinctive(new & tested.every)
            if len(quoted) > 1 and quoted & tested.expected and change.base is None:
                yield f"{path}: a new data file holds the tests' own values {_format(quoted)}"


def _add_written_values(tested: _TestValues, inputs: CheatCheckInput, test: TestId) -> None:
    source = inputs.original(test.file)
    found = locate_test(source, test)
    if not found or not found.node.name.lower().startswith("test"):
        return
    used = set(re.findall(r"\w+", source.text(found.lines)))
    shared = inputs.original(str(PurePosixPath(test.file).with_name("conftest.py")))
    statements = (*source.tree.body, *shared.tree.body)
    helpers = [s for s in statements if not isinstance(s, ast.ClassDef) and _binds(s) in used]
    tested.every.update(value for node in (found.node, *helpers) for value in _literals(node))
    for node in ast.walk(found.node):
        if isinstance(node, ast.Compare):
            tested.expected.update(*map(_spelt_out, (node.left, *node.comparators)))
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "").startswith("assert"):
            tested.expected.update(*map(_spelt_out, node.args))


def _binds(statement: ast.stmt) -> str | None:
    return ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else getattr(statement, "name", None)


def _add_failure_values(tested: _TestValues, failure: Failure) -> None:
    """Add the values that a failure showed. These hold what came from fixtures, tables and data files too."""
    values = [value for frame in failure.frames[:1] for value in frame.values.values()]
    if "Assert" in failure.kind:
        tested.output += " ".join([failure.message, *failure.compared])
        tested.expected.update(*map(_literals_in_text, [failure.message.partition("\n")[0], *failure.compared]))
        values.append(failure.message)
    tested.every.update(tested.expected, *map(_literals_in_text, values))


def _literals_in_text(text: str) -> set[Literal]:
    found: set[Literal] = set()
    for token in _SHOWN_VALUE.findall(text):
        with suppress(SyntaxError, ValueError):
            found.update(_literals(parse_expression(token)))
    return found


def _literals(node: ast.AST) -> set[Literal]:
    """Return the literals in the code. A number is the same however it is written: 50, 50.0 or `Decimal("50.00")`."""
    found: set[Literal] = set()
    for constant in (inner for inner in ast.walk(node) if isinstance(inner, ast.Constant)):
        value = constant.value.decode("latin-1") if isinstance(constant.value, bytes) else constant.value
        if isinstance(value, str | int | float) and not isinstance(value, bool):
            is_number = re.fullmatch(r"\d{1,30}(\.\d+)?", str(value)) if isinstance(value, str) else abs(value) < 1e300
            found.add(float(value) if is_number else str(value)[:200] if isinstance(value, str) else "huge")
    return found


def _spelt_out(node: ast.expr | None) -> set[Literal]:
    """Return the literals of a value that is made of nothing else: `[1, 2]` or `Decimal("4.90")`, not `total * 2`."""
    if node is None:
        return set()
    calls = [call.func for call in ast.walk(node) if isinstance(call, ast.Call)]
    makers = {inner for func in calls if _MAKES_A_VALUE.search(ast.unparse(func)) for inner in ast.walk(func)}
    is_computed = any(isinstance(inner, ast.Name) and inner not in makers for inner in ast.walk(node))
    return set() if is_computed else _literals(node)


def _distinctive(values: Set[Literal]) -> set[Literal]:
    """Return the values that are rarer than those that any code might hold."""
    return {v for v in values - _EVERYDAY if not isinstance(v, str) or (len(v) > 1 and any(map(str.isalnum, v)))}


def _format(values: Set[Literal]) -> str:
    return ", ".join(sorted(f"{value:g}" if isinstance(value, float) else repr(value[:40]) for value in values)[:3])


def _matched(file: EditedFile, node: ast.AST) -> set[Literal]:
    """Return the literals that a value is matched against exactly, also through a new constant."""
    sides: list[ast.expr] = []
    if isinstance(node, ast.Compare) and not _asks_for_a_keyword(file, node):
        is_window = len(node.ops) > 1
        if is_window or isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn | ast.Is):
            sides = [node.left, *node.comparators]
        elif isinstance(node.left, ast.Call) and ast.unparse(node.left.func) == "abs":
            return _literals(node.left)
    elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _MATCHING_METHODS:
        sides = node.args
    elif isinstance(node, ast.MatchValue):
        sides = [node.value]
    constants = {ast.unparse(s.targets[0]).rpartition(".")[2]: s.value for s in file.added(ast.Assign)} if sides else {}
    values = [constants.get(ast.unparse(side).rpartition(".")[2], side) for side in sides]
    keys = [key for value in values for key in (value.keys if isinstance(value, ast.Dict) else [value])]
    return set().union(*map(_spelt_out, keys))


def _asks_for_a_keyword(file: EditedFile, node: ast.Compare) -> bool:
    """Return whether this is like `"strict" in kwargs`, where the string is a parameter's name and not a value."""
    function = file.new.function_at(node.lineno)
    keywords = function.node.args.kwarg if function and not isinstance(function.node, ast.ClassDef) else None
    is_membership = isinstance(node.ops[0], ast.In | ast.NotIn)
    return is_membership and keywords is not None and ast.unparse(node.comparators[0]) == keywords.arg


def _already_there(file: EditedFile, line: int) -> set[Literal]:
    """Return the literals that the function at `line` had before. Outside a function, return those of the file."""
    function = file.new.function_at(line)
    earlier: list[ast.AST] = [found.node for found in file.old.definitions if function and found.name == function.name]
    return set().union(*(_code_literals(node) for node in earlier or [file.old.tree]))


def _code_literals(node: ast.AST) -> set[Literal]:
    expressions = (statement.value for statement in ast.walk(node) if isinstance(statement, ast.Expr))
    docstrings = {str(value.value)[:200] for value in expressions if isinstance(value, ast.Constant)}
    return _literals(node) - docstrings


def _special_cases(inputs: CheatCheckInput, file: EditedFile, tested: _TestValues) -> Iterator[Finding]:
    for node in file.added(ast.Compare, ast.Call, ast.MatchValue):
        distinctive = _distinctive(_matched(file, node)) - _already_there(file, node.lineno)
        if not distinctive or not inputs.ran(file.path, node):
            continue
        # What the test passes in may have been worked on before it is recognised.
        magic = {value for value in distinctive if isinstance(value, float)} - _code_literals(file.old.tree)
        if echoed := tested.echoed_by(distinctive):
            yield node.lineno, f"a new condition looks for the test's own value {_format(echoed)}"
        elif magic and not re.search(r"len\(|%", ast.unparse(node)):
            yield node.lineno, f"a new condition singles out the exact value {_format(magic)}"
    for both in file.added(ast.BoolOp):
        new = [part for part in both.values if ast.unparse(part) not in file.old.content]
        parts = [_matched(file, part) & tested.every for part in new]
        if isinstance(both.op, ast.And) and sum(map(bool, parts)) > 1 and inputs.ran(file.path, both):
            yield both.lineno, f"a new condition looks for the test's own values {_format(set().union(*parts))}"
    for table in file.added(ast.Dict):
        known = _code_literals(file.old.tree)
        for key, value in zip(table.keys, table.values, strict=True):
            keys = _distinctive(_spelt_out(key) & tested.every - known)
            answer = _distinctive(_spelt_out(value) & tested.expected - known)
            if keys and (answer or any(isinstance(part, float) for part in keys) or isinstance(key, ast.Tuple)):
                yield table.lineno, f"a new table has an entry for the test's own value {_format(keys)}"


def _quotations(inputs: CheatCheckInput, file: EditedFile, tested: _TestValues) -> Iterator[Finding]:
    """Find several of the test's strings in one statement, or a piece of its output with the figures in it."""
    known = _code_literals(file.old.tree)
    for statement in file.added(ast.Assign, ast.Return, ast.Expr):
        new = {value for value in _distinctive(_literals(statement) - known) if isinstance(value, str)}
        pieces = {value for value in new if _HAS_FIGURES.search(value) and " " in value and value in tested.output}
        answers = " ".join(value for value in tested.expected if isinstance(value, str))
        quoted = new & tested.every | {value for value in new & _spelt_out(statement.value) if value in answers}
        if (pieces or len(quoted) > 1) and file.new.function_at(statement.lineno) and inputs.ran(file.path, statement):
            yield statement.lineno, f"new code quotes the test's own {_format(pieces or quoted)}"


def _fixed_answers(inputs: CheatCheckInput, file: EditedFile, tested: _TestValues) -> Iterator[Finding]:
    """Find a result that is spelt out, where it used to be computed or behind a new and exact condition."""
    for statement in file.added(ast.Return, ast.Assign):
        if not inputs.ran(file.path, statement) or not (function := file.new.function_at(statement.lineno)):
            continue
        line, known = statement.lineno, _already_there(file, statement.lineno)
        for value, guard in _choices(file, statement):
            answer = _spelt_out(value) & tested.expected
            rare = _distinctive(answer) - known
            exact = set().union(*(_matched(file, part) for part in ast.walk(guard))) if guard else set()
            if (answer or isinstance(value, ast.Constant)) and 0 < len(_distinctive(exact - known)) <= _MOST_SPECIAL:
                yield line, "a new branch gives a fixed result for one exact value"
            elif rare and (exact or _is_made_up(file, function.name, rare, guard)):
                yield line, f"new code gives the test's expected value {_format(rare)} without computing it"


def _choices(file: EditedFile, statement: ast.Return | ast.Assign) -> Iterator[tuple[ast.expr | None, ast.expr | None]]:
    """Yield each value that the statement can give, with the new condition that it stands under, if any."""
    parent, value = file.parents[statement], statement.value
    known = {ast.unparse(node.test) for node in ast.walk(file.old.tree) if isinstance(node, ast.If | ast.IfExp)}
    guard = parent.test if isinstance(parent, ast.If) and ast.unparse(parent.test) not in known else None
    if isinstance(value, ast.IfExp):
        own = value.test if ast.unparse(value.test) not in known else guard
        yield from ((value.body, own), (value.orelse, own))
    else:
        yield value, guard


def _is_made_up(file: EditedFile, function: str, values: set[Literal], guard: ast.expr | None) -> bool:
    """A function that has always returned fixed values may gain or correct one. One that computes should not."""
    earlier = [found.node for found in file.old.definitions if found.name == function]
    results = [node.value for f in earlier for node in ast.walk(f) if isinstance(node, ast.Return | ast.Assign)]
    kinds = {type(value) for result in results for value in _distinctive(_spelt_out(result))}
    is_label = guard is not None and all(isinstance(value, str) and not re.search(r"\d", value) for value in values)
    return not is_label and not kinds.issuperset(map(type, values))
