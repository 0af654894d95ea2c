"""Recognises failures that come from the environment: a missing or stale package, or Django left unconfigured."""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cached_property

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.imports import module_parts, other_copy
from proofmend.analysis.source import lines_of, source_of
from proofmend.core.errors import SetupError
from proofmend.core.text import truncate_middle
from proofmend.diagnosis.blockers.requirements import UnmetRequirement, unmet_requirements
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.diagnosis.name_hints import find_name_hint
from proofmend.runners.changes import changed_lines
from proofmend.runners.commands import TestCommand
from proofmend.runners.crashes import USAGE_ERROR
from proofmend.runners.installer import install_step
from proofmend.runners.members import pytest_settings_text
from proofmend.runners.run import title_of
from proofmend.runners.runner import TestRunner
from proofmend.sandbox.interpreter import Interpreter
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Change

_DJANGO_UNREADY = re.compile(
    r"settings are not configured|Apps aren't loaded yet|fixture '(db|client|settings|rf)' not"
)
_DJANGO_SETTINGS = re.compile(rb"""DJANGO_SETTINGS_MODULE(?:['"](?:,|\] *=)\s*['"]| *= *['"]?)([\w.]+)""")
_NEEDS_A_PLUGIN = re.compile(r"fixture '.+' not found|async def functions are not natively supported")
_WRONG_VERSION = re.compile(r"cannot import name|No module named|module .* has no attribute|unexpected keyword")
_PACKAGE_NAMED = re.compile(r"(?:(?:from|named|module) '|-packages[/\\])(\w+)")
_DEFINED_NAME = re.compile(r"(?m)^(?:(?:async )?def |class )?(\w+)(?=[(:]| =)")
_PLUGIN_SIGNS = {
    "pytest-mock": "fixture 'mocker'",
    "pytest-benchmark": "fixture 'benchmark'",
    "syrupy": "fixture 'snapshot'",
    "pytest-asyncio": "async def functions",
    "pytest-xdist": r"arguments:.* (-n|--numprocesses|--dist\b)",
    "pytest-cov": r"arguments:.* --(no-)?cov\b",
    "pytest-timeout": r"arguments:.* --timeout\b",
}
"""For each plugin, a pattern for what pytest says without it."""
PACKAGE_NAMES = {
    "yaml": "PyYAML",
    "PIL": "pillow",
    "cv2": "opencv-python",
    "sklearn": "scikit-learn",
    "bs4": "beautifulsoup4",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "jwt": "PyJWT",
    "attr": "attrs",
    "rest_framework": "djangorestframework",
}


class EnvironmentDiagnoser:
    """Decides whether one group's failure comes from what is installed or configured. It runs nothing."""

    def __init__(self, group: FailureGroup, evidence: Evidence, runner: TestRunner, python: Interpreter) -> None:
        self._group = group
        self._failure = group.failure
        self._evidence = evidence
        self._shadow = runner.environment.shadow
        self._pytest_args = runner.environment.settings.pytest_args
        self._python = python
        self._member = runner.environment.member_for(group.test)
        self._command = runner.environment.known_command(self._member)
        self._loaded_files = {*evidence.modules, *(frame.file for frame in group.failure.frames)}

    def fault(self) -> SetupError | None:
        """Return the error that says what to install or configure, or None if an edit may fix the failure."""
        error = self._usage_error() or self._django_error() or self._missing_plugin()
        return error or self._missing_module() or self._stale_environment()

    def _install_command(self, package: str | None) -> str:
        return install_step(self._shadow.snapshot.root, self._member, self._python, package)

    @cached_property
    def _unmet(self) -> list[UnmetRequirement]:
        return unmet_requirements(self._shadow.original, list(dict.fromkeys([self._member, "."])), self._python)

    @cached_property
    def _absent_plugins(self) -> list[str]:
        declared = [u.name for u in self._unmet if not u.installed and u.name.startswith("pytest-")]
        text = f"{self._failure.message} {self._failure.output.rpartition('error:')[2]}"
        known = [name for name, sign in _PLUGIN_SIGNS.items() if re.search(sign, text)]
        return [name for name in declared if name.removeprefix("pytest-")[:5] in text] + known

    def _usage_error(self) -> SetupError | None:
        if self._failure.kind != USAGE_ERROR:
            return None
        text = self._failure.output.rpartition("ERROR: ")[2].rpartition("error: ")[2].partition("\n  inifile")[0]
        if self._command:
            message = f"`{self._command}` did not start: {truncate_middle(text.strip(), 400)}."
            return SetupError("pytest-usage", message, "Check --test-command (the testCommand setting).")
        advice = "Check --pytest-arg and pytest's settings."
        if plugins := self._absent_plugins:
            advice = f"{plugins[0]} is not installed: run {self._install_command(plugins[0])}."
        return SetupError("pytest-usage", f"pytest did not start: {truncate_middle(text, 400)}.", advice)

    def _django_error(self) -> SetupError | None:
        uses_django = any("/django/" in file for file in self._loaded_files)
        if not (uses_django and _DJANGO_UNREADY.search(self._failure.message)):
            return None
        if self._command:
            return _advise_django_command(self._command, self._failure.message)
        settings = pytest_settings_text(self._shadow.snapshot.root / self._member)
        configured = " ".join([settings, *self._pytest_args, *os.environ])
        if _has_pytest_django(self._python) and ("DJANGO_SETTINGS_MODULE" in configured or "--ds" in configured):
            return None  # so it is the project's own imports that come too early
        return _django_advice(self._shadow, self._member, self._python, self._evidence.modules)

    def _missing_plugin(self) -> SetupError | None:
        is_loaded = any("/pytest_asyncio/" in module or "/anyio/" in module for module in self._evidence.modules)
        if "async def" in self._failure.message and is_loaded:
            return None  # the test only lacks its mark
        if _NEEDS_A_PLUGIN.search(self._failure.message) and self._absent_plugins:
            return self._not_installed(f"the plugin {self._absent_plugins[0]}", self._absent_plugins[0])
        return None

    def _missing_module(self) -> SetupError | None:
        module = self._failure.missing_module
        if self._failure.kind == "PackageNotFoundError":
            name = self._failure.message.rpartition(" ")[2]
            is_own = name.replace("-", "_") in self._own_modules
            return self._not_installed(f"the package {name}", None if is_own else name)
        if not module or "." in module or module in sys.stdlib_module_names:
            return None
        changes = filter(None, (self._evidence.changes.get(frame.file) for frame in self._failure.frames))
        if any(has_broken_guard(change, module) for change in changes):
            return None
        if module in self._own_modules:
            # An edit can fix it if it has been renamed, or is imported by the wrong name from inside its package.
            places = [f"{self._member}/src/{module}".removeprefix("./") + tail for tail in (".py", "/__init__.py")]
            is_installable = any(self._shadow.original(place) is not None for place in places)
            return self._not_installed(f"the project's own {module}", None) if is_installable else None
        package = PACKAGE_NAMES.get(module, module)
        is_declared = any(package.lower().replace("_", "-") in u.name and not u.installed for u in self._unmet)
        if not is_declared and (self._is_misspelt(module) or self._has_moved(module)):
            return None
        error = self._not_installed(f"the module {module}", package)
        next_step = error.next_step if is_declared else f"If that is the right name: {error.next_step}"
        return SetupError(error.code, error.message, next_step)

    def _not_installed(self, what: str, package: str | None) -> SetupError:
        message = f"{title_of(self._group.test)} needs {what}, which is not installed for {self._python.executable}."
        return self._install_error("missing-package", message, package)

    def _install_error(self, code: str, message: str, package: str | None) -> SetupError:
        return SetupError(code, message, f"Run {self._install_command(package)}, then try again.")

    @cached_property
    def _own_modules(self) -> set[str]:
        paths = (*self._shadow.paths, *self._evidence.changes)
        return {part for path in paths if path.endswith(".py") for part in module_parts(path)}

    def _has_moved(self, module: str) -> bool:
        """Return whether one of the project's files defines every name that is taken from the missing module."""
        importer = source_of(self._shadow.original(self._failure.frames[-1].file) if self._failure.frames else None)
        taken = set(re.findall(rf"\b{module}\.(\w+)", importer.content))
        for node in ast.walk(importer.tree):
            if isinstance(node, ast.ImportFrom) and node.module == module:
                taken.update(alias.name for alias in node.names)
        texts = (self._shadow.original(path) or b"" for path in self._shadow.paths if path.endswith(".py") and taken)
        return any(taken.issubset(_DEFINED_NAME.findall(text.decode("latin-1"))) for text in texts)

    def _is_misspelt(self, module: str) -> bool:
        """Return whether the name is a typing mistake. The test is strict, as many packages have similar names."""
        if get_close_matches(module, self._own_modules, cutoff=0.8):
            return True
        installed = {entry.name.partition(".")[0] for folder in self._python.site_folders for entry in folder.glob("*")}
        for name in get_close_matches(module, installed | sys.stdlib_module_names, cutoff=0.75):
            is_extension = name in module or module in name  # `ujson`, `httpx`, `psycopg2`
            is_one_letter_off = abs(len(name) - len(module)) <= 1 and len(name) > 5 and not is_extension
            if is_one_letter_off or sorted(name) == sorted(module) or module == name + name[-1]:
                return True
        return False

    def _stale_environment(self) -> SetupError | None:
        hint = find_name_hint(self._failure)  # an error that names the replacement can be fixed by an edit
        if _WRONG_VERSION.search(self._failure.message) and not (hint and hint.new):
            text = " ".join([self._failure.message, *(frame.file for frame in self._failure.frames[-1:])])
            words = set(_PACKAGE_NAMED.findall(text)) - self._own_modules
            for unmet in self._unmet:
                if unmet.installed and unmet.modules & words:
                    message = f"The project asks for {unmet.wanted}, but {unmet.installed} is installed."
                    return self._install_error("stale-environment", message, unmet.wanted)
        if any(not (suspect.is_data or is_test_code(suspect.file)) for suspect in self._group.suspects):
            return None
        for path in self._shadow.paths:
            is_package = path.endswith("/__init__.py") and not is_test_code(path)
            if is_package and (other := other_copy(path, self._loaded_files)):
                message = f"The tests import an installed copy ({other}), which no edit of the project can reach."
                return self._install_error("stale-environment", message, None)
        return None


def _has_pytest_django(python: Interpreter) -> bool:
    return "pytest_django" in python.packages


def _advise_django_command(command: TestCommand, message: str) -> SetupError | None:
    """Return the error for a command that names no settings. With any other, the project's imports come too early."""
    if command.arguments[:2] != ("-m", "unittest") and not (command.is_django_admin and "not configured" in message):
        return None
    example = '--test-command "python -m django test --settings=yourproject.settings"'
    advice = f"Name the command that runs them (the testCommand setting), as in {example}."
    return SetupError("django-set-up", f"These tests need Django's settings, and `{command}` sets up none.", advice)


def django_advice(runner: TestRunner, member: str, python: Interpreter) -> SetupError | None:
    """Return the error that says how to set up pytest for a Django project that needs it, or else None."""
    environment = runner.environment
    return None if environment.known_command(member) else _django_advice(environment.shadow, member, python, ())


def _django_advice(shadow: Shadow, member: str, python: Interpreter, modules: Iterable[str]) -> SetupError | None:
    manage = next((path for path in shadow.paths if path.rpartition("/")[2] == "manage.py"), None)
    if not manage and not modules:
        return None
    # A reusable app has no manage.py, and names its tests' settings in a script or in tox's.
    scripts = [path for path in shadow.paths if re.fullmatch(r"[^/]*\.(py|ini|toml|cfg)|Makefile", path)]
    texts = (shadow.original(path) or b"" for path in filter(None, [manage, *scripts]))
    named = next(filter(None, map(_DJANGO_SETTINGS.search, texts)), None)
    settings = f"DJANGO_SETTINGS_MODULE = {named[1].decode() if named else 'yourproject.settings'}"
    steps = f"put `{settings}` and `python_files = tests.py test_*.py` in the [pytest] section of pytest.ini."
    needed = "Django's settings"
    if not _has_pytest_django(python):
        needed = f"pytest-django and {needed}"
        command = install_step(shadow.snapshot.root, member, python, "pytest-django")
        steps = f"run {command}, and {steps}"
    message = f"This is a Django project, and pytest needs {needed} to run its tests."
    return SetupError("django-set-up", message, steps[0].upper() + steps[1:])


def has_broken_guard(change: Change, module: str) -> bool:
    """Return whether the user's change broke the guard of an optional import, in a file that failed to import `module`.

    The package was then never meant to be needed, and an edit can fix the failure.
    """
    was_optional = any(module in _imported_packages(guard) for guard in _guards(change.base))
    changed = changed_lines(change)
    edited = (guard for guard in _guards(change.new) if not changed.isdisjoint(lines_of(guard)))
    return any(was_optional or module in _imported_packages(guard) for guard in edited)


def _guards(data: bytes | None) -> Iterator[ast.Try | ast.With]:
    """Yield the blocks that make imports optional. One that raises its own error says that the package is needed."""
    for node in ast.walk(source_of(data).tree):
        if isinstance(node, ast.Try | ast.With):
            catches = node.handlers if isinstance(node, ast.Try) else "suppress(" in ast.unparse(node.items[0])
            only_imports = all(isinstance(s, ast.Import | ast.ImportFrom | ast.Assign) for s in node.body)
            if catches and only_imports and not any(isinstance(inner, ast.Raise) for inner in ast.walk(node)):
                yield node


def _imported_packages(guard: ast.Try | ast.With) -> set[str]:
    names = [alias.name for s in guard.body if isinstance(s, ast.Import) for alias in s.names]
    names += [s.module or "" for s in guard.body if isinstance(s, ast.ImportFrom) and not s.level]
    return {name.partition(".")[0] for name in names}
