"""Each repair pattern on its own: source in, candidates out."""

import pytest

from proofmend.analysis.source import Source
from proofmend.diagnosis.evidence import FailureGroup
from proofmend.diagnosis.suspects import Suspect
from proofmend.probe.records import Failure, TestResult
from proofmend.repair.candidates import candidates_for
from proofmend.repair.name_index import NameIndex
from proofmend.workspace.draft import Draft


def candidates(code, error="AssertionError: ", file="lib.py"):
    """Return the candidates, best first, when the code's last function is the only suspect."""
    source = Source(code + "\n")
    function = [found for found in source.definitions if found.is_function][-1]
    suspect = Suspect(file, function.name, function.lines[-1], function.lines, {}, frozenset(), 1, ())
    result = TestResult("test_it.py::test_it", "failed", failure=Failure("call", *error.split(": ")))
    sources = {file: source}.get
    return candidates_for(FailureGroup((result,), (suspect,)), sources, NameIndex([file], sources, Draft()))


def lines(found, kind):
    return [line for candidate in found if candidate.mutation.kind == kind for line in candidate.new_lines]


@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        ("a in b", "a wrong comparison", ["a not in b"]),
        ("a == None", "a wrong comparison", ["a is not None"]),
        ("0 < a <= b", "a wrong comparison", ["0 <= a <= b", "0 < a < b"]),
        ("len(a) > 0", "a wrong comparison", ["len(a) == 0"]),
        ("a += 1", "a wrong operator", ["a -= 1"]),
        ("a = b", "a wrong operator", ["a += b", "a -= b"]),
        ("-a", "a wrong sign", ["a"]),
        ("a and b", "a wrong boolean operator", ["a or b"]),
        ("not a", "a stray `not`", ["a"]),
        ("if a: pass", "a missing `not`", ["if not a: pass"]),
        ("if ~a: pass", "`~` for `not`", ["if not a: pass"]),
        ("g(True)", "a wrong truth value", ["g(False)"]),
        ("while a: break", "`break` for `continue`", ["while a: continue"]),
        ("a[b]", "an off-by-one", ["a[b + 1]", "a[b - 1]"]),
        ("range(a)", "an off-by-one", ["range(1, a)", "range(a + 1)", "range(a - 1)"]),
        ("enumerate(a)", "an off-by-one", ["enumerate(a, start=1)"]),
        ("g(len(a))", "an off-by-one", ["g(len(a) - 1)"]),
        ("g(2)", "an off-by-one", ["g(1)", "g(3)"]),
        ("a < 0", "an off-by-one", ["a < -1"]),
        ("a = a.strip()", "a wrong operator", []),
        ("g(50)", "an off-by-one", []),
        ("g(a)", "a missing `return`", ["return g(a)"]),
        ("g(a).b", "a missing `await`", ["(await g(a)).b"]),
        ("if not a: pass", "a test of truth in place of `is None`", ["if a is None: pass"]),
        ("g(a)", "a wrong name", ["g(b)"]),
        ("self.start < self.end", "a wrong name", ["self.end < self.end", "self.start < self.start"]),
        ("min(a, b)", "a wrong name", ["max(a, b)"]),
        ("g(a, b)", "swapped arguments", ["g(b, a)"]),
        ("a - b", "swapped operands", ["b - a"]),
        ("cuont = a; count", "a misspelt name", ["count = a; count"]),
    ],
)
def test_what_a_pattern_makes_of_a_line(body, kind, expected):
    assert lines(candidates(f"async def f(a, b):\n    {body}"), kind) == expected


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("totl", "a misspelt name", ["return total"]),
        ("re", "a missing import", ["import re"]),
        ("deque", "a missing import", ["from collections import deque"]),
    ],
)
def test_what_a_pattern_makes_of_a_name_that_the_error_misses(name, kind, expected):
    found = candidates(f"def f(total):\n    return {name}", f"NameError: name '{name}' is not defined")
    assert lines(found, kind)[:1] == expected


@pytest.mark.parametrize(
    ("first", "decorator"), [("x", "@staticmethod"), ("cls", "@classmethod"), ("self", "@property")]
)
def test_a_method_gets_the_decorator_that_its_parameters_call_for(first, decorator):
    found = candidates(f"class A:\n    def f({first}):\n        pass")
    assert lines(found, f"a missing `{decorator}`") == [decorator]


def test_the_classic_mistake_is_tried_first():
    assert candidates("def f(age):\n    return age > 18")[0].new_lines == ["return age >= 18"]


def test_an_ordering_among_equalities_is_taken_for_one_of_them():
    code = "def f(n):\n    return 'a' if n == 1 else 'b' if n == 2 else 'c' if n < 3 else 'd'"
    assert candidates(code)[0].new_lines[0].endswith("if n == 3 else 'd'")


def test_a_test_is_never_changed():
    assert not candidates("def f(age):\n    return age > 18", file="test_lib.py")
