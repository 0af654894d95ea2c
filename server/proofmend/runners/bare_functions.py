"""Deals with test functions outside a class, which unittest and Django never run."""

import re
import textwrap
from collections.abc import Iterator

from proofmend.analysis.discovery import find_tests, is_test_file
from proofmend.analysis.source import source_of
from proofmend.core.text import format_list
from proofmend.probe.records import TestId, covers
from proofmend.runners.commands import TestCommand
from proofmend.workspace.draft import Draft


def describe_new_functions(draft: Draft, member: str, command: TestCommand) -> Iterator[str]:
    """Yield a note if the draft adds test functions that the command will not run."""
    added = [
        TestId.of(path, name)
        for path, change in draft.items()
        if is_test_file(path) and covers(member, path)
        for name in sorted(_list_functions(change.new) - _list_functions(change.base))
    ]
    if added:
        yield f"{format_list(added)} did not run, since `{command}` runs only the methods of a TestCase"


def _list_functions(data: bytes | None) -> set[str]:
    return {test.name for test in find_tests(source_of(data)) if not test.is_class and "::" not in test.name}


def to_test_case(source: str) -> str:
    """Rewrite a test that the behaviour diff has written for pytest, which is one function, as a `TestCase`."""
    head, _, function = re.split(r"(?m)^(?=def test)()", source, maxsplit=1)
    function = function.replace("():\n", "(self):\n", 1).replace("with pytest.raises(", "with self.assertRaises(")
    function = function.replace("assert str(caught.value) ==", "assert str(caught.exception) ==")
    if "pytest" not in function:
        head = re.sub(r"(?m)^import pytest\n", "", head)
    imports = f"import unittest\n{head}".rstrip()
    return f"{imports}\n\n\nclass BehaviourTest(unittest.TestCase):\n{textwrap.indent(function, '    ')}"
