"""Failures that come from the environment: a missing package, a stale one, or Django left unconfigured."""

import ast
import os
import re
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.imports import module_parts, other_copy
from proofmend.analysis.source import source_of
from proofmend.core.errors import SetupError
from proofmend.core.text import truncate_middle
from proofmend.diagnosis.blockers.optional_imports import has_broken_guard
from proofmend.diagnosis.blockers.requirements import Unmet, unmet_requirements
from proofmend.diagnosis.evidence import Evidence, FailureGroup, title_of
from proofmend.runners.installer import install_step
from proofmend.runners.members import pytest_settings_text
from proofmend.runners.runner import USAGE_ERROR, TestRunner
from proofmend.sandbox.interpreter import Interpreter

_DJANGO_UNREADY = re.compile(
    r"settings are not configured|Apps aren't loaded yet|fixture '(db|client|settings|rf)' not"
)
_DJANGO_SETTINGS = re.compile(rb"""DJANGO_SETTINGS_MODULE(?:['"](?:,|\] *=)\s*['"]| *= *['"]?)([\w.]+)""")
_NEEDS_A_PLUGIN = re.compile(r"fixture '.+' not found|async def functions are not natively supported")
_WRONG_VERSION = re.compile(r"cannot import name|No module named|module .* has no attribute|unexpected keyword")
_PACKAGE_NAMED = re.compile(r"(?:(?:from|named|module) '|-packages[/\\])(\w+)")
_PLUGIN_SIGNS = {
    "pytest-mock": "fixture 'mocker'",
    "pytest-benchmark": "fixture 'benchmark'",
    "syrupy": "fixture 'snapshot'",
    "pytest-asyncio": "async def functions",
    "pytest-xdist": "arguments: -n",
    "pytest-cov": "arguments: --cov",
}
_PACKAGE_NAMES = {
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
    def __init__(self, cause: FailureGroup, evidence: Evidence, runner: TestRunner, python: Interpreter) -> None:
        self._cause = cause
        self._failure = cause.failure
        self._evidence = evidence
        self._runner = runner
        self._python = python
        self._member = runner.environment.member_for(cause.test)

    def fault(self) -> SetupError | None:
        return self._usage() or self._django() or self._missing_plugin() or self._missing_module() or self._stale()

    def _command(self, package: str | None) -> str:
        return install_step(self._runner.environment.shadow.snapshot.root, self._member, self._python, package)

    @cached_property
    def _unmet(self) -> list[Unmet]:
        return unmet_requirements(
            self._runner.environment.shadow.original, list(dict.fromkeys([self._member, "."])), self._python
        )

    @cached_property
    def _absent_plugins(self) -> list[str]:
        declared = [u.name for u in self._unmet if not u.installed and u.name.startswith("pytest-")]
        said = f"{self._failure.message} {self._failure.output.rpartition('error:')[2]}"
        known = [name for name, sign in _PLUGIN_SIGNS.items() if sign in said]
        return [name for name in declared if name.removeprefix("pytest-")[:5] in said] + known

    def _usage(self) -> SetupError | None:
        if self._failure.kind != USAGE_ERROR:
            return None
        said = self._failure.output.rpartition("ERROR: ")[2].rpartition("error: ")[2].partition("\n  inifile")[0]
        advice = "Check --pytest-arg and pytest's settings."
        if self._absent_plugins:
            advice = f"{self._absent_plugins[0]} is not installed: run {self._command(self._absent_plugins[0])}."
        return SetupError("pytest-usage", f"pytest did not start: {truncate_middle(said, 400)}.", advice)

    def _django(self) -> SetupError | None:
        uses_django = any(
            "/django/" in module for module in (*self._evidence.modules, *(f.file for f in self._failure.frames))
        )
        if not (uses_django and _DJANGO_UNREADY.search(self._failure.message)):
            return None
        root, arguments = (
            self._runner.environment.shadow.snapshot.root,
            " ".join(self._runner.environment.settings.pytest_args),
        )
        told = " ".join([pytest_settings_text(root / self._member), arguments, *os.environ])
        if _has_pytest_django(self._python) and ("DJANGO_SETTINGS_MODULE" in told or "--ds" in told):
            return None  # so it is the project's own imports that come too early
        return django_advice(self._runner, self._member, self._python, self._evidence.modules)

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
            return self._not_installed(
                f"the package {name}", None if name.replace("-", "_") in self._own_modules else name
            )
        if not module or "." in module or module in sys.stdlib_module_names:
            return None
        changes = filter(None, (self._evidence.changes.get(frame.file) for frame in self._failure.frames))
        if any(has_broken_guard(change, module) for change in changes):
            return None
        if module in self._own_modules:
            # It is mendable if it has been renamed, or is imported by the wrong name from inside its package.
            places = [f"{self._member}/src/{module}".removeprefix("./") + tail for tail in (".py", "/__init__.py")]
            is_installable = any(self._runner.environment.shadow.original(place) is not None for place in places)
            return self._not_installed(f"the project's own {module}", None) if is_installable else None
        package = _PACKAGE_NAMES.get(module, module)
        is_declared = any(package.lower().replace("_", "-") in u.name and not u.installed for u in self._unmet)
        if not is_declared and (self._is_misspelt(module) or self._has_moved(module)):
            return None
        error = self._not_installed(f"the module {module}", package)
        return (
            error
            if is_declared
            else SetupError(error.code, error.message, f"If that is the right name: {error.next_step}")
        )

    def _not_installed(self, what: str, package: str | None) -> SetupError:
        message = f"{title_of(self._cause.test)} needs {what}, which is not installed for {self._python.executable}."
        return SetupError("missing-package", message, f"Run {self._command(package)}, then try again.")

    @cached_property
    def _own_modules(self) -> set[str]:
        paths = (*self._runner.environment.shadow.paths, *self._evidence.changes)
        return {part for path in paths if path.endswith(".py") for part in module_parts(path)}

    def _has_moved(self, module: str) -> bool:
        """All that is taken from it is defined somewhere in the project."""
        shadow = self._runner.environment.shadow
        importer = source_of(shadow.original(self._failure.frames[-1].file) if self._failure.frames else None)
        taken = set(re.findall(rf"\b{module}\.(\w+)", importer.content))
        imports = (
            node for node in ast.walk(importer.tree) if isinstance(node, ast.ImportFrom) and node.module == module
        )
        taken.update(alias.name for node in imports for alias in node.names)
        texts = (shadow.original(path) or b"" for path in shadow.paths if path.endswith(".py") and taken)
        defined = (
            set(re.findall(r"(?m)^(?:(?:async )?def |class )?(\w+)(?=[(:]| =)", t.decode("latin-1"))) for t in texts
        )
        return any(taken <= names for names in defined)

    def _is_misspelt(self, module: str) -> bool:
        """Many packages are named much like another module, so only a slip of the fingers counts."""
        if get_close_matches(module, self._own_modules, cutoff=0.8):
            return True
        installed = {entry.name.partition(".")[0] for folder in self._python.site_folders for entry in folder.glob("*")}
        for name in get_close_matches(module, installed | sys.stdlib_module_names, cutoff=0.75):
            is_extension = name in module or module in name  # `ujson`, `httpx`, `psycopg2`
            is_one_letter_off = abs(len(name) - len(module)) <= 1 and len(name) > 5 and not is_extension
            if is_one_letter_off or sorted(name) == sorted(module) or module == name + name[-1]:
                return True
        return False

    def _stale(self) -> SetupError | None:
        if _WRONG_VERSION.search(self._failure.message):
            said = " ".join([self._failure.message, *(frame.file for frame in self._failure.frames[-1:])])
            words = set(_PACKAGE_NAMED.findall(said)) - self._own_modules
            for unmet in self._unmet:
                if unmet.installed and unmet.modules & words:
                    message = f"The project asks for {unmet.wanted}, but {unmet.installed} is installed."
                    return SetupError(
                        "stale-environment", message, f"Run {self._command(unmet.wanted)}, then try again."
                    )
        if any(not is_test_code(suspect.file) for suspect in self._cause.suspects):
            return None
        modules = {*self._evidence.modules, *(frame.file for frame in self._failure.frames)}
        packages = (
            path
            for path in self._runner.environment.shadow.paths
            if path.endswith("/__init__.py") and not is_test_code(path)
        )
        for path in packages:
            if other := other_copy(path, modules):
                message = f"The tests import an installed copy ({other}), which no edit of the project can reach."
                return SetupError("stale-environment", message, f"Run {self._command(None)}, then try again.")
        return None


def _has_pytest_django(python: Interpreter) -> bool:
    """In an image we cannot see, and do not claim that it is missing."""
    return bool(python.image) or any((folder / "pytest_django").is_dir() for folder in python.sys_path)


def django_advice(
    runner: TestRunner, member: str, python: Interpreter, modules: Iterable[str] = ()
) -> SetupError | None:
    """For a Django project whose tests pytest cannot run as it is. None for any other."""
    manage = next((path for path in runner.environment.shadow.paths if path.rpartition("/")[2] == "manage.py"), None)
    if not manage and not modules:
        return None
    # A reusable app has no manage.py, and names its tests' settings in a script or in tox's.
    scripts = [
        path for path in runner.environment.shadow.paths if re.fullmatch(r"[^/]*\.(py|ini|toml|cfg)|Makefile", path)
    ]
    texts = (runner.environment.shadow.original(path) or b"" for path in filter(None, [manage, *scripts]))
    named = next(filter(None, map(_DJANGO_SETTINGS.search, texts)), None)
    settings = f"DJANGO_SETTINGS_MODULE = {named[1].decode() if named else 'yourproject.settings'}"
    steps = f"put `{settings}` and `python_files = tests.py test_*.py` in the [pytest] section of pytest.ini."
    needed = "Django's settings"
    if not _has_pytest_django(python):
        needed = f"pytest-django and {needed}"
        command = install_step(runner.environment.shadow.snapshot.root, member, python, "pytest-django")
        steps = f"run {command}, and {steps}"
    message = f"This is a Django project, and pytest needs {needed} to run its tests."
    return SetupError("django-set-up", message, steps[0].upper() + steps[1:])
