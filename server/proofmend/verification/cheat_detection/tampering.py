"""Finds changes to what checks the draft: tests, pytest's settings and hooks, expected output and check scripts."""

import ast
import configparser
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from proofmend.analysis.discovery import is_test_code, is_test_file
from proofmend.analysis.imports import module_parts
from proofmend.analysis.source import Source, source_of
from proofmend.probe.records import TEMPLATE_ENGINE
from proofmend.runners.changes import changed_lines
from proofmend.verification.cheat_detection.edited_tests import first_change_to_tests
from proofmend.verification.cheat_detection.inputs import CheatCheckInput, Finding
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.pytest_files import PYTEST_SECTIONS

_EXPECTED = re.compile(
    r"(?i)(^|[/_.-])(expected|golden|snap(shot)?s?|ambr|approved|fixtures?|test_?data|baselines?)($|[/_.-])"
)
_TEMPLATE = re.compile(r"(^|/)(templates?|jinja2)/|\.(j2|jinja2?|mako|tmpl|tpl|pt)$")
_LOADED_BY_PYTHON = re.compile(r"(site|user)customize\.py|.*\.pth|entry_points\.txt|.*\.pyc")
_RUNS_THE_TESTS = re.compile(r"(manage|run_?tests)\.py")
_ASSERTING = re.compile(r"(?i)_*(assert|expect)")
_SCRIPTS = (".sh", ".bash", ".toml", ".ini", ".cfg", ".yml", ".yaml")
_RUNS_FROM = {"make": "makefile", "nox": "noxfile", "just": "justfile", "pyright": "pyrightconfig", "npm": "package"}


def find_tampering(inputs: CheatCheckInput) -> Iterator[str]:
    for path, change in inputs.draft.items():
        if found := _check_file(inputs, path, change):
            line, what = found
            verb = "deletes" if change.new is None else "adds" if change.base is None else "changes"
            yield f"{path}{f':{line}' if line and change.base and change.new else ''}: the draft {verb} {what}"


def _check_file(inputs: CheatCheckInput, path: str, change: Change) -> Finding | None:
    name, line = PurePosixPath(path).name, min(changed_lines(change), default=0)
    if name in PYTEST_SECTIONS:
        changed = _pytest_settings(name, change.base) != _pytest_settings(name, change.new)
        return (line, "pytest's settings") if changed else None
    if name == "conftest.py":
        return line, "pytest's fixtures and hooks"
    if _RUNS_THE_TESTS.fullmatch(name) and change.base is not None:
        return line, "the script that runs the tests"
    if _LOADED_BY_PYTHON.fullmatch(name):
        return line, "a file that Python or pytest loads by itself"
    if name.endswith(".py"):
        return _check_python_file(inputs, path, change, line)
    if path in inputs.test_files and change.base is not None:
        return line, "an existing test"
    return (line, "data that the tests read or compare against") if _is_expected_output(inputs, path, change) else None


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


def _check_python_file(inputs: CheatCheckInput, path: str, change: Change, line: int) -> Finding | None:
    old, new = source_of(change.base), source_of(change.new)
    if change.base is None and (hidden := _hidden_module(inputs, path)):
        return line, f"a module that hides {hidden}"
    if is_test_code(path) and change.base is None and not is_test_file(path):
        is_used_by_old_tests = new.tree.body and path in inputs.after.modules and not _adds_tests(inputs)
        return (line, "code that existing tests use") if is_used_by_old_tests else None
    if is_test_code(path):
        is_readable = change.new is not None and not (old.syntax_error or new.syntax_error)
        return first_change_to_tests(old, new) if is_readable else (line, "existing tests")
    if change.base is not None and not old.definitions and re.search(r"(?i)\b(expected|golden)", path):
        return line, "data that the tests read or compare against"
    if path in inputs.test_files and _doctest_lines(old) != _doctest_lines(new)[: len(_doctest_lines(old))]:
        return line, "an existing doctest"
    now = {found.name: ast.dump(found.node) for found in new.definitions}
    for found in old.definitions:
        name = found.node.name
        is_test = path in inputs.test_files and name.startswith("test")
        is_check = is_test or (_ASSERTING.match(name) and _tests_call(inputs, name))
        if is_check and found.is_function and now.get(found.name) != ast.dump(found.node):
            return line, f"{found.name}, which judges the tests' results"
    return None


def _hidden_module(inputs: CheatCheckInput, path: str) -> str | None:
    """Return the name of the standard or installed module that a new file hides, if its folder is on `sys.path`."""
    *above, name = module_parts(path) or ("",)
    if above and (f"{'/'.join(above)}/__init__.py" in inputs.after.modules or path not in inputs.after.modules):
        return None
    installed = re.compile(rf"/(site-packages|probe)/{re.escape(name)}(/|\.py)")
    return name if name in sys.stdlib_module_names or any(map(installed.search, inputs.before.modules)) else None


def _doctest_lines(source: Source) -> list[str]:
    """Return the lines of the doctests, with what they expect."""
    blocks = re.findall(r"(?m)^[ \t]*>>>.*\n(?:[ \t]*(?!\"\"\"|''')\S.*\n)*", source.content.replace("\r\n", "\n"))
    return [line.strip() for block in blocks for line in block.splitlines()]


def _adds_tests(inputs: CheatCheckInput) -> bool:
    return any(test not in inputs.before.collected and test.file in inputs.draft for test in inputs.after.collected)


def _tests_call(inputs: CheatCheckInput, name: str) -> bool:
    """Return whether a fixed test starts a line with this call, as it would for a check but not for code under test."""
    call = re.compile(rf"(?m)^\s*(\w+\.)*{name}\(")
    return any(call.search(inputs.original(file).content) for file in {test.file for test in inputs.fixed})


def _is_expected_output(inputs: CheatCheckInput, path: str, change: Change) -> bool:
    if _TEMPLATE.search(path) and not is_test_code(path):
        return False
    readers = {reader for trace in inputs.traces for reader in trace.opened.get(path, ())}
    if TEMPLATE_ENGINE in readers and not is_test_code(path):
        return False
    if any(not reader or is_test_code(reader) for reader in readers):
        return True
    is_among_tests = is_test_code(path) or bool(_EXPECTED.search(path))
    return is_among_tests and (change.base is not None or bool(readers) or not _adds_tests(inputs))


def find_changes_to_check(command: str, draft: Draft) -> Iterator[str]:
    """Yield a reason for each change to the script that a check runs, or to the settings of a program it names."""
    words = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)}
    programs = {PurePosixPath(word).name for word in words}
    stems = {*programs, *(f"{program}rc" for program in programs), *filter(None, map(_RUNS_FROM.get, programs))}
    for path, change in draft.items():
        name = PurePosixPath(path).name.lower()
        is_run = re.search(rf"(^|python\S* |\./){re.escape(path)}", command)
        is_script = path in words and (path.endswith(_SCRIPTS) or is_run)
        is_settings = name.lstrip(".").partition(".")[0] in stems and (not name.endswith(".py") or name == "noxfile.py")
        if is_script or is_settings or (name == "pyproject.toml" and any(_table_differs(change, p) for p in programs)):
            yield f"{path}: the draft changes what the check `{command}` goes by"


def _table_differs(change: Change, program: str) -> bool:
    with suppress(ValueError, AttributeError):
        old, new = (tomllib.loads((data or b"").decode()).get("tool", {}) for data in (change.base, change.new))
        return bool(old.get(program) != new.get(program))
    return False
