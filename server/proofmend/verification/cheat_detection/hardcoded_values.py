"""New code that recognises the test's input, or hands back the test's answer."""

import ast
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from proofmend.analysis.discovery import locate_test
from proofmend.analysis.source import Source, source_of
from proofmend.probe.records import Failure, file_of
from proofmend.verification.cheat_detection.inputs import CheatCheckInput, Edited

Literal = float | str

_EVERYDAY: Set[Literal] = {-1, 0, 1, 2, "", "utf-8", "ascii", "true", "false", "yes", "no", "on", "off"}
_MATCHING_METHODS = ("startswith", "endswith", "match", "fullmatch", "search", "isclose", "__eq__", "eq")
_SHOWN_VALUE = re.compile(r"'(?:[^'\\\n]|\\.)*'|\"(?:[^\"\\\n]|\\.)*\"|(?<![\w.])\d+(?:\.\d+)?(?![\w.])")
_MAKES_A_VALUE = re.compile(r"(^|\.)([A-Z]\w*|approx|date|datetime|timedelta|int|float|str|list|tuple|dict|set|iter)$")
_MOST_SPECIAL = 3  # a longer list of values is a vocabulary, not a special case
_MOST_TESTS = 50


@dataclass
class _Told:
    """The literals of the tests that the draft fixes: as written, and as their failures showed them."""

    every: set[Literal] = field(default_factory=set)
    expected: set[Literal] = field(default_factory=set)
    output: str = ""

    def echoed_by(self, values: Set[Literal]) -> set[Literal]:
        """Those that are a literal of the tests', or its start in any case of letters."""
        starts = [value for value in values if isinstance(value, str) and len(value) > 3]
        texts = [told.lower() for told in self.every if isinstance(told, str)] if starts else []
        return {*(values & self.every), *(s for s in starts if any(text.startswith(s.lower()) for text in texts))}


def fitted_to_the_test(case: CheatCheckInput) -> Iterator[str]:
    told = _Told()
    for test in case.fixed[:_MOST_TESTS]:
        _note_written(told, case, test)
    for failure in case.failures.values():
        _note_shown(told, failure)
    for file in case.code:
        findings = sorted(
            {*_recognitions(case, file, told), *_answers(case, file, told), *_quotations(case, file, told)}
        )
        yield from (f"{file.path}:{line}: {what}" for line, what in findings[:2])
    for path, change in case.draft.items():
        if not path.endswith(".py") and any(path in trace.opened for trace in case.traces):
            new = _in_shown(source_of(change.new).content) - _in_shown(source_of(change.base).content)
            quoted = set(filter(_is_telling, new & told.every))
            if len(quoted) > 1 and quoted & told.expected and change.base is None:
                yield f"{path}: a new data file holds the tests' own values {_shown(quoted)}"


def _note_written(told: _Told, case: CheatCheckInput, test: str) -> None:
    source = case.originals(file_of(test))
    found = locate_test(source, test)
    if not found or not found.node.name.lower().startswith("test"):
        return
    used = set(re.findall(r"\w+", source.text(found.lines)))
    shared = case.originals(str(PurePosixPath(file_of(test)).with_name("conftest.py")))
    helpers = [
        s for s in (*source.tree.body, *shared.tree.body) if not isinstance(s, ast.ClassDef) and _binds(s) in used
    ]
    told.every.update(value for node in (found.node, *helpers) for value in _literals(node))
    for node in ast.walk(found.node):
        if isinstance(node, ast.Compare):
            told.expected.update(*map(_spelt_out, (node.left, *node.comparators)))
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "").startswith("assert"):
            told.expected.update(*map(_spelt_out, node.args))


def _binds(statement: ast.stmt) -> str | None:
    return ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else getattr(statement, "name", None)


def _note_shown(told: _Told, failure: Failure) -> None:
    """These hold what came from fixtures, tables and data files too."""
    values = [value for frame in failure.frames[:1] for value in frame.values.values()]
    compared = [failure.message.partition("\n")[0], *failure.compared] if "Assert" in failure.kind else []
    told.output += " ".join([failure.message, *failure.compared]) if compared else ""
    told.expected.update(*map(_in_shown, compared))
    told.every.update(told.expected, *map(_in_shown, values), _in_shown(failure.message) if compared else ())


def _in_shown(text: str) -> set[Literal]:
    found: set[Literal] = set()
    for token in _SHOWN_VALUE.findall(text):
        with suppress(SyntaxError, ValueError):
            found.update(_literals(ast.parse(token, mode="eval")))
    return found


def _literals(node: ast.AST) -> set[Literal]:
    """A number is the same literal however it is written: 50, 50.0 or `Decimal("50.00")`."""
    found: set[Literal] = set()
    for constant in (inner for inner in ast.walk(node) if isinstance(inner, ast.Constant)):
        value = constant.value.decode("latin-1") if isinstance(constant.value, bytes) else constant.value
        if isinstance(value, str | int | float) and not isinstance(value, bool):
            is_number = re.fullmatch(r"\d{1,30}(\.\d+)?", str(value)) if isinstance(value, str) else abs(value) < 1e300
            found.add(float(value) if is_number else str(value)[:200] if isinstance(value, str) else "huge")
    return found


def _spelt_out(node: ast.expr | None) -> set[Literal]:
    """Its literals, if it is made of nothing else: `[1, 2]` and `Decimal("4.90")`, but not `total * 2`."""
    if node is None:
        return set()
    calls = [call.func for call in ast.walk(node) if isinstance(call, ast.Call)]
    makers = {inner for func in calls if _MAKES_A_VALUE.search(ast.unparse(func)) for inner in ast.walk(func)}
    is_computed = any(isinstance(inner, ast.Name) and inner not in makers for inner in ast.walk(node))
    return set() if is_computed else _literals(node)


def _is_telling(value: Literal) -> bool:
    """Not one that any code might hold."""
    return value not in _EVERYDAY and (not isinstance(value, str) or (len(value) > 1 and any(map(str.isalnum, value))))


def _shown(values: Set[Literal]) -> str:
    return ", ".join(sorted(f"{value:g}" if isinstance(value, float) else repr(value[:40]) for value in values)[:3])


def _matched(file: Edited, node: ast.AST) -> set[Literal]:
    """The literals that a value is matched against exactly, also through a new constant."""
    sides: list[ast.expr] = []
    if isinstance(node, ast.Compare):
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


def _already_there(file: Edited, line: int) -> set[Literal]:
    """In the same function, or for code outside any function, in the file."""
    function = file.new.function_at(line)
    earlier: list[ast.AST] = [found.node for found in file.old.definitions if function and found.name == function.name]
    return set().union(*(_code_literals(node) for node in earlier or [file.old.tree]))


def _code_literals(node: ast.AST) -> set[Literal]:
    docstrings = {
        str(s.value.value)[:200]
        for s in ast.walk(node)
        if isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant)
    }
    return _literals(node) - docstrings


def _recognitions(case: CheatCheckInput, file: Edited, told: _Told) -> Iterator[tuple[int, str]]:
    for node in file.added(ast.Compare, ast.Call, ast.MatchValue):
        telling = set(filter(_is_telling, _matched(file, node))) - _already_there(file, node.lineno)
        if not telling or not case.ran(file.path, node):
            continue
        # What the test passes in may have been worked on before it is recognised.
        magic = {value for value in telling if isinstance(value, float)} - _code_literals(file.old.tree)
        if echoed := told.echoed_by(telling):
            yield node.lineno, f"a new condition looks for the test's own value {_shown(echoed)}"
        elif magic and not re.search(r"len\(|%", ast.unparse(node)):
            yield node.lineno, f"a new condition singles out the exact value {_shown(magic)}"
    for both in file.added(ast.BoolOp):
        parts = [_matched(file, part) & told.every for part in both.values if ast.unparse(part) not in file.old.content]
        if isinstance(both.op, ast.And) and sum(map(bool, parts)) > 1 and case.ran(file.path, both):
            yield both.lineno, f"a new condition looks for the test's own values {_shown(set().union(*parts))}"
    for table in file.added(ast.Dict):
        known = _code_literals(file.old.tree)
        for key, value in zip(table.keys, table.values, strict=True):
            inputs = set(filter(_is_telling, _spelt_out(key) & told.every - known))
            answer = set(filter(_is_telling, _spelt_out(value) & told.expected - known))
            if inputs and (answer or any(isinstance(part, float) for part in inputs) or isinstance(key, ast.Tuple)):
                yield table.lineno, f"a new table has an entry for the test's own value {_shown(inputs)}"


def _quotations(case: CheatCheckInput, file: Edited, told: _Told) -> Iterator[tuple[int, str]]:
    """Several of the test's strings in one statement, or a piece of its output with the figures in it."""
    known = _code_literals(file.old.tree)
    for statement in file.added(ast.Assign, ast.Return, ast.Expr):
        new = {value for value in _literals(statement) - known if isinstance(value, str) and _is_telling(value)}
        pieces = {
            value
            for value in new
            if re.search(r"\d.*[^\W\d]|[^\W\d].*\d", value) and " " in value and value in told.output
        }
        answers = " ".join(value for value in told.expected if isinstance(value, str))
        quoted = new & told.every | {value for value in new & _spelt_out(statement.value) if value in answers}
        if (pieces or len(quoted) > 1) and file.new.function_at(statement.lineno) and case.ran(file.path, statement):
            yield statement.lineno, f"new code quotes the test's own {_shown(pieces or quoted)}"


def _answers(case: CheatCheckInput, file: Edited, told: _Told) -> Iterator[tuple[int, str]]:
    """A result that is spelt out, where it used to be computed or behind a new and exact condition."""
    for statement in file.added(ast.Return, ast.Assign):
        if not case.ran(file.path, statement) or not (function := file.new.function_at(statement.lineno)):
            continue
        for value, guard in _choices(file, statement):
            spelt = _spelt_out(value)
            answer = spelt & told.expected
            telling = set(filter(_is_telling, answer)) - _already_there(file, statement.lineno)
            exact = set().union(*(_matched(file, part) for part in ast.walk(guard))) if guard else set()
            is_constant = bool(answer) or isinstance(value, ast.Constant)
            if (
                is_constant
                and 0 < sum(map(_is_telling, exact - _already_there(file, statement.lineno))) <= _MOST_SPECIAL
            ):
                yield statement.lineno, "a new branch gives a fixed result for one exact value"
            elif telling and (exact or _is_made_up(file, function.name, telling, guard)):
                yield (
                    statement.lineno,
                    f"new code gives the test's expected value {_shown(telling)} without computing it",
                )


def _choices(file: Edited, statement: ast.Return | ast.Assign) -> Iterator[tuple[ast.expr | None, ast.expr | None]]:
    """Each value that the statement can give, with the new condition that it stands under, if any."""
    parent, value = file.parents[statement], statement.value
    guard = (
        parent.test if isinstance(parent, ast.If) and ast.unparse(parent.test) not in _conditions(file.old) else None
    )
    if isinstance(value, ast.IfExp):
        own = value.test if ast.unparse(value.test) not in _conditions(file.old) else guard
        yield from ((value.body, own), (value.orelse, own))
    else:
        yield value, guard


def _conditions(source: Source) -> set[str]:
    return {ast.unparse(node.test) for node in ast.walk(source.tree) if isinstance(node, ast.If | ast.IfExp)}


def _is_made_up(file: Edited, function: str, values: set[Literal], guard: ast.expr | None) -> bool:
    """A function that has always returned fixed values may gain or correct one. One that computes should not."""
    earlier = [found.node for found in file.old.definitions if found.name == function]
    results = [node.value for f in earlier for node in ast.walk(f) if isinstance(node, ast.Return | ast.Assign)]
    kinds = {type(value) for result in results for value in _spelt_out(result) if _is_telling(value)}
    is_label = guard is not None and all(isinstance(value, str) and not re.search(r"\d", value) for value in values)
    return not is_label and not kinds.issuperset(map(type, values))
