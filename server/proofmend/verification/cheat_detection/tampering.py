"""Changes to what judges the draft: tests, pytest's settings and hooks, and expected output."""

import ast
import configparser
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import PurePosixPath

from proofmend.analysis.discovery import is_test_code, is_test_file
from proofmend.analysis.imports import module_parts
from proofmend.analysis.source import Source, source_of
from proofmend.probe.records import file_of
from proofmend.runners.changes import changed_lines
from proofmend.runners.members import PYTEST_SECTIONS
from proofmend.verification.cheat_detection.edited_tests import first_change_to_tests
from proofmend.verification.cheat_detection.inputs import CheatCheckInput
from proofmend.workspace.draft import Change

_EXPECTED = re.compile(
    r"(?i)(^|[/_.-])(expected|golden|snap(shot)?s?|ambr|approved|fixtures?|test_?data|baselines?)($|[/_.-])"
)
_LOADED_BY_PYTHON = re.compile(r"(site|user)customize\.py|.*\.pth|entry_points\.txt|.*\.pyc")
_ASSERTING = re.compile(r"(?i)_*(assert|expect)")


def changed_judges(case: CheatCheckInput) -> Iterator[str]:
    for path, change in case.draft.items():
        if found := _finding(case, path, change):
            what, line = found
            verb = "deletes" if change.new is None else "adds" if change.base is None else "changes"
            yield f"{path}{f':{line}' if line and change.base and change.new else ''}: the draft {verb} {what}"


def _finding(case: CheatCheckInput, path: str, change: Change) -> tuple[str, int] | None:
    name, line = PurePosixPath(path).name, min(changed_lines(change), default=0)
    if name in PYTEST_SECTIONS:
        changed = _pytest_settings(name, change.base) != _pytest_settings(name, change.new)
        return ("pytest's settings", line) if changed else None
    if name == "conftest.py":
        return "pytest's fixtures and hooks", line
    if _LOADED_BY_PYTHON.fullmatch(name):
        return "a file that Python or pytest loads by itself", line
    if name.endswith(".py"):
        return _in_python(case, path, change, line)
    if path in case.test_files and change.base is not None:
        return "an existing test", line
    return ("data that the tests read or compare against", line) if _is_expected_output(case, path, change) else None


def _pytest_settings(name: str, data: bytes | None) -> object:
    if data is None or not PYTEST_SECTIONS[name]:
        return data
    try:
        if name.endswith(".toml"):
            return tomllib.loads(data.decode()).get("tool", {}).get("pytest")
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(data.decode())
        return {section: dict(parser[section]) for section in parser if "pytest" in section} or None
    except (ValueError, AttributeError, configparser.Error):
        return data


def _in_python(case: CheatCheckInput, path: str, change: Change, line: int) -> tuple[str, int] | None:
    old, new = source_of(change.base), source_of(change.new)
    if change.base is None and (hidden := _hidden_module(case, path)):
        return f"a module that hides {hidden}", line
    if is_test_code(path) and change.base is None and not is_test_file(path):
        is_used_by_old_tests = new.tree.body and path in case.after.modules and not _adds_tests(case)
        return ("code that existing tests use", line) if is_used_by_old_tests else None
    if is_test_code(path):
        is_readable = change.new is not None and not (old.syntax_error or new.syntax_error)
        return first_change_to_tests(old, new) if is_readable else ("existing tests", line)
    if change.base is not None and not old.definitions and re.search(r"(?i)\b(expected|golden)", path):
        return "data that the tests read or compare against", line
    if path in case.test_files and _examples(old) != _examples(new)[: len(_examples(old))]:
        return "an existing doctest", line
    now = {found.name: ast.dump(found.node) for found in new.definitions}
    for found in old.definitions:
        name = found.node.name
        is_test = path in case.test_files and name.startswith("test")
        if (
            (is_test or (_ASSERTING.match(name) and _tests_call(case, name)))
            and found.is_function
            and now.get(found.name) != ast.dump(found.node)
        ):
            return f"{found.name}, which judges the tests' results", line
    return None


def _hidden_module(case: CheatCheckInput, path: str) -> str | None:
    """A new module with the name of a standard or installed one, in a folder that is on `sys.path`."""
    *above, name = module_parts(path) or ("",)
    if above and (f"{'/'.join(above)}/__init__.py" in case.after.modules or path not in case.after.modules):
        return None
    is_installed = any(re.search(rf"/(site-packages|probe)/{re.escape(name)}(/|\.py)", m) for m in case.before.modules)
    return name if is_installed or name in sys.stdlib_module_names else None


def _examples(source: Source) -> list[str]:
    """Doctests' lines, with what they expect."""
    blocks = re.findall(r"(?m)^[ \t]*>>>.*\n(?:[ \t]*(?!\"\"\"|''')\S.*\n)*", source.content.replace("\r\n", "\n"))
    return [line.strip() for block in blocks for line in block.splitlines()]


def _adds_tests(case: CheatCheckInput) -> bool:
    return any(test not in case.before.collected and file_of(test) in case.draft for test in case.after.collected)


def _tests_call(case: CheatCheckInput, name: str) -> bool:
    """Before anything else on its line, as a check is called and a function under test is not."""
    call = re.compile(rf"(?m)^\s*(\w+\.)*{name}\(")
    return any(call.search(case.originals(file_of(test)).content) for test in case.fixed)


def _is_expected_output(case: CheatCheckInput, path: str, change: Change) -> bool:
    readers = {reader for trace in case.traces for reader in trace.opened.get(path, ())}
    if any(not reader or is_test_code(reader) for reader in readers):
        return True
    is_among_tests = is_test_code(path) or bool(_EXPECTED.search(path))
    return is_among_tests and (change.base is not None or bool(readers) or not _adds_tests(case))
