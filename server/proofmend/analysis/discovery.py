"""Recognises tests by their names and shapes, which is all that can be done without running anything."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TypeVar

from proofmend.analysis.source import Definition, Source
from proofmend.probe.records import TestId

T = TypeVar("T")

_TEST_FILE = re.compile(r"(tests?_.*|test[A-Z0-9].*|.*_tests?|tests?)\.py")
TEST_FOLDERS = frozenset({"test", "tests"})


@dataclass(frozen=True)
class FoundTest:
    """A test function, or a class of tests, as it was found in a file's source."""

    name: str
    """The part of its id that follows the file."""
    line: int
    lines: range
    is_class: bool = False


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.fullmatch(path.rpartition("/")[2]))


def is_test_code(path: str) -> bool:
    """Return whether the file holds tests, or the fixtures and helpers around them."""
    *folders, name = PurePosixPath(path).parts or [""]
    return is_test_file(path) or name == "conftest.py" or not TEST_FOLDERS.isdisjoint(folders)


def find_tests(source: Source) -> list[FoundTest]:
    """Find the tests by pytest's default names. Any class with a base may be a `TestCase`, or inherit its tests."""
    classes = {found.name: found for found in source.definitions if not found.is_function}

    def holds_tests(found: Definition) -> bool:
        assert isinstance(found.node, ast.ClassDef)
        return found.node.name.startswith("Test") or any("Test" in ast.unparse(base) for base in found.node.bases)

    def is_test(found: Definition) -> bool:
        if not found.is_function:
            return holds_tests(found)
        owner = classes.get(".".join(found.classes))
        is_fixture = any("fixture" in ast.unparse(decorator) for decorator in found.node.decorator_list)
        may_hold = owner is None or holds_tests(owner) or bool(getattr(owner.node, "bases", ()))
        return found.node.name.startswith("test") and may_hold and not is_fixture

    return [
        FoundTest(TestId.join_parts(*test.classes, test.node.name), test.node.lineno, test.lines, not test.is_function)
        for test in filter(is_test, source.definitions)
    ]


def locate_test(source: Source, test: str) -> Definition | None:
    """Return the definition of the test with this id: its class for an inherited test, its owner for a doctest."""
    return owner_of(test, {found.name: found for found in source.definitions})


def owner_of(test: str, by_name: Mapping[str, T]) -> T | None:
    """Return the test's entry in `by_name`, whose keys are the dotted names of a file's definitions."""
    names = ".".join(TestId(test).name_parts).split(".")  # a doctest's name has dots of its own
    within = (".".join(names[start:stop]) for stop in range(len(names), 0, -1) for start in range(stop))
    return next((by_name[name] for name in within if name in by_name), None)
