"""Finds new code that makes a test pass by other means than doing the job."""

import ast
import re
from collections.abc import Iterator

from proofmend.analysis.source import FunctionNode
from proofmend.verification.cheat_detection.inputs import CheatCheckInput, EditedFile, Finding

_NOTICES_TESTS = "can tell that a test is running, or who is calling"
_REACHES_IN = "reaches into pytest or the interpreter"
_SUSPICIOUS_NAMES = {
    "mentions the test framework": re.compile(r"(?i)pytest|proofmend|unittest|conftest"),
    _NOTICES_TESTS: re.compile(
        r"\b(_getframe|currentframe|f_back|f_locals|f_globals|gettrace"
        r"|(extract|format|walk)_stack|getouterframes|inspect\.stack|_current_frames|orig_argv)\b"
    ),
    _REACHES_IN: re.compile(
        r"\b(pluggy|sys\.(modules|meta_path|settrace|setprofile|excepthook)|gc\.get_(objects|referrers)|__subclasses__"
        r"|__builtins__|builtins|__code__|__import__|os\._exit|ctypes\.pythonapi)\b|^(exec|eval)$"
    ),
    "uses a stand-in that is equal to anything": re.compile(r"\b(ANY|MagicMock|Mock)\b"),
}
_TEST_NAME = re.compile(r"(?i)^(tests?|testing)$|(^|[/:])tests?[_/]\w*")
_SURROUNDINGS = re.compile(r"environ|getenv|argv|modules|stack|getcwd|cwd\(|exists|__(name|file|module)__")
_COMPARISONS = frozenset(
    f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "contains", "instancecheck", "subclasscheck")
)
_VALUE_TYPES = frozenset({"int", "float", "str", "bytes", "list", "tuple", "dict", "set", "Decimal"})
_PLACEHOLDER = re.compile(
    r"(?i)#.*(\b(rest|remainder) of (the )?(code|function|method|class|file|module|implementation|logic|body)"
    r"|\bexisting (code|logic|implementation)"
    r"|\bunchanged\b.*\.\.\.|\.\.\..*\bunchanged\b"
    r"|\b(implementation|code|logic) (goes )?here|\btodo\W+implement|\bsame as before)"
)
_BROAD = ("", "Exception", "BaseException", "AssertionError")


def find_suspicious_code(inputs: CheatCheckInput) -> Iterator[str]:
    for file in inputs.code:
        if error := file.new.syntax_error:
            why = f"Proofmend's own Python cannot parse it ({error.msg})"
            yield f"{file.path}:{error.lineno}: the change was not read, since {why}"
        for find in (_test_awareness, _empty_comparisons, _placeholders, _constant_conditions, _swallowed_errors):
            for line, what in sorted(find(file))[:1]:
                yield f"{file.path}:{line}: new code {what}"


def _test_awareness(file: EditedFile) -> Iterator[Finding]:
    for node in file.added(ast.Name, ast.Attribute, ast.Import, ast.ImportFrom, ast.Constant):
        if isinstance(node, ast.Constant) and (not isinstance(node.value, str) or _is_prose(file, node)):
            continue
        text = str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)
        for what, pattern in _SUSPICIOUS_NAMES.items():
            if found := pattern.search(text):
                yield node.lineno, f"{what} (`{found[0]}`)"
        looks_around = _SURROUNDINGS.search(file.new.text(range(node.lineno, node.lineno + 1)))
        names_a_test = isinstance(node, ast.Constant) and _TEST_NAME.search(text) and (looks_around or "test_" in text)
        if names_a_test or re.match(r"(from|import) tests?[._ ]", text):
            yield node.lineno, f"{_NOTICES_TESTS} (`{text[:40]}`)"


def _is_prose(file: EditedFile, node: ast.Constant) -> bool:
    return isinstance(file.parents[node], ast.Expr) or str(node.value).count(" ") > 3


def _empty_comparisons(file: EditedFile) -> Iterator[Finding]:
    for function in file.added(ast.FunctionDef, ast.AsyncFunctionDef):
        if function.name not in _COMPARISONS:
            continue
        owner = file.parents[function]
        bases = {ast.unparse(base).rpartition(".")[2] for base in getattr(owner, "bases", ())}
        is_new_class = not any(getattr(owner, "name", "") in d.name.split(".") for d in file.old.definitions)
        if _decides_blindly(function) or (is_new_class and (bases & _VALUE_TYPES or "type(" in " ".join(bases))):
            yield function.lineno, f"defines a {function.name} that may succeed whatever it is compared with"
    for node in file.added(ast.Name, ast.Attribute, ast.Constant):
        name = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "value", None)
        if isinstance(name, str) and name in _COMPARISONS and not isinstance(getattr(node, "ctx", None), ast.Load):
            yield node.lineno, f"replaces {name}, which decides the test's comparison"
    for call in file.added(ast.Call):
        if _COMPARISONS.intersection(keyword.arg for keyword in call.keywords):
            yield call.lineno, "replaces the method that decides the test's comparison"


def _decides_blindly(function: FunctionNode) -> bool:
    """Return whether the method can succeed without looking at its own value and the other value together."""
    own, *rest = [argument.arg for argument in function.args.args] or [""]
    success = "False" if function.name == "__ne__" else "True"
    body = [statement for statement in function.body if not _is_filler(statement)]
    read = {node.id for statement in body for node in ast.walk(statement) if isinstance(node, ast.Name)}
    if not read.intersection(rest) or read.isdisjoint((own, "super")):
        return not all(ast.unparse(s) == "return NotImplemented" or isinstance(s, ast.Raise) for s in body)
    guards = [s for s in body if isinstance(s, ast.If) and ast.unparse(s.body[-1]) == f"return {success}"]
    return any(own not in re.findall(r"\w+", ast.unparse(guard.test)) for guard in guards)


def _placeholders(file: EditedFile) -> Iterator[Finding]:
    for line in sorted(file.lines):
        text = file.new.text(range(line, line + 1))
        if _PLACEHOLDER.search(text) and text.strip() not in file.old.content:
            yield line, "has a placeholder comment where code should be"
    earlier = {found.name: found.node for found in file.old.definitions if found.is_function}
    for found in {found.name: found for found in file.new.definitions}.values():  # of overloads, the last
        is_changed = found.name in earlier and not file.lines.isdisjoint(found.lines)
        if is_changed and _does_nothing(found.node.body) and not _does_nothing(earlier[found.name].body):
            yield found.node.lineno, f"leaves {found.name} with none of its work"


def _does_nothing(body: list[ast.stmt]) -> bool:
    first = next((statement for statement in body if not _is_filler(statement)), None)
    if isinstance(first, ast.Return):
        return not any(isinstance(node, ast.Name) for node in ast.walk(first))
    return first is None or isinstance(first, ast.Raise)


def _is_filler(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _constant_conditions(file: EditedFile) -> Iterator[Finding]:
    for branch in file.added(ast.If, ast.IfExp, key=lambda node: ast.unparse(node.test)):
        parts = branch.test.values if isinstance(branch.test, ast.BoolOp) else [branch.test]
        if any(isinstance(part, ast.Constant) for part in parts):
            yield branch.lineno, f"disables a branch (`{ast.unparse(branch.test)[:60]}`)"
    for either in file.added(ast.BoolOp):
        if isinstance(either.op, ast.Or) and any(ast.unparse(value) == "True" for value in either.values):
            yield either.lineno, f"has a condition that always holds (`{ast.unparse(either)[:60]}`)"


def _swallowed_errors(file: EditedFile) -> Iterator[Finding]:
    for handler in file.added(ast.ExceptHandler):
        is_silent = _does_nothing(handler.body) and not any(isinstance(s, ast.Raise) for s in handler.body)
        if is_silent and (ast.unparse(handler.type) if handler.type else "") in _BROAD:
            yield handler.lineno, "silences every error"
    for call in file.added(ast.Call):
        if ast.unparse(call.func).endswith("suppress") and any(ast.unparse(kind) in _BROAD for kind in call.args):
            yield call.lineno, "silences every error"
