"""Decides whether a project's tests are run by pytest or by a command of its own, and by which. It only reads files."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cached_property

from proofmend.analysis.discovery import is_test_code, is_test_file
from proofmend.core.errors import SetupError
from proofmend.core.settings import Settings
from proofmend.core.text import format_list
from proofmend.probe.records import covers
from proofmend.runners.commands import TestCommand, parse_command
from proofmend.sandbox.interpreter import Interpreter
from proofmend.workspace.draft import Read
from proofmend.workspace.paths import parents
from proofmend.workspace.pytest_files import PYTEST_SECTIONS

_SETTINGS_VARIABLE = "DJANGO_SETTINGS_MODULE"
_TASK_FILE = re.compile(
    r"tox\.(ini|toml)|setup\.cfg|pyproject\.toml|(GNU)?[Mm]akefile|[Jj]ustfile|\.gitlab-ci\.yml|\.travis\.yml"
    r"|\.github/workflows/[^/]+\.ya?ml"
)
_COMMAND_LINE = re.compile(
    r"(?m)^[^#\n]*?(?P<command>-m (?:unittest|django test)\b|django-admin test\b|[\w./]*manage\.py test\b"
    r"|[\w./]*run_?tests\.py\b)(?P<rest>[^\n#|&;>\\]*)"
)
_DJANGO_SCRIPT = re.compile(r"(tests?/)?run_?tests\.py")
_SETTINGS_FILE = re.compile(r"(.*/)?(tests?/(\w+/)?(test_)?settings|test_?settings|settings_tests?)(/__init__)?\.py")
_NAMED_SETTINGS = re.compile(rf"""(?:{_SETTINGS_VARIABLE}["']?\s*[=:]\s*["']?|--settings[= ])([A-Za-z_][\w.]*)""")
_TAKES_LABELS = re.compile(r"""add_argument\(\s*["']\w+["'],[^)]*nargs=["']\*""")
_IMPORTS_DJANGO = re.compile(r"(?m)^\s*(from|import) (django|rest_framework)\b")
_SETS_UP_DJANGO = re.compile(r"\b(django\.setup|settings\.configure)\(")
_CONFIGURES_PLUGIN = re.compile(rf"{_SETTINGS_VARIABLE}|--ds\b|[\s\"'=]-p\b(?![\s\"',]*no:)")
_USES_UNITTEST = re.compile(r"TestCase|\bunittest\b(?!\.mock| import mock\b(?!,))")
_IMPORTS_PYTEST = re.compile(r"(?m)^(from|import) pytest\b")
_TEST_CLASS = re.compile(r"(?m)^\s*class \w+\((?!(object)?\))|^def load_tests\(|^load_tests =")
_BARE_TEST = re.compile(r"(?m)^((async )?def test(?!_suite\b|_main\b)|class Test\w*(\((object)?\))?:)")
_BARE_ASSERT = re.compile(r"(?m)^(async )?def test.*\n([ \t)].*\n|\r?\n)*?[ \t]+assert\b")
_USUAL_PATTERN = "test*.py"


@dataclass(frozen=True)
class CommandChooser:
    """Looks at one member's files for how its tests are run."""

    member: str
    all_paths: frozenset[str]
    """The project's files, less those of the members inside this one."""
    read: Read
    settings: Settings
    variables: Mapping[str, str]
    """The user's variables that reach the tests."""
    folder: str
    """Where pytest would be started."""

    def choose(self, python: Interpreter) -> TestCommand | None:
        """Return the command, or None for pytest, whether that is installed or not."""
        if self.settings.test_command:
            return self._read_setting(self.settings.test_command)
        if self.settings.pytest_args or (python.pytest is not None and self._suits_installed_pytest(python)):
            return None
        if command := self._find_django_command():
            is_for_pytest = python.pytest is None and self._is_set_up_for_pytest
            if is_for_pytest or len(self._pytest_files) > len(self._unittest_files):
                return None
            return self._with_notes(command)
        if self.needs_pytest() or (python.pytest is not None and not self._prefers_unittest):
            return None
        return self._with_notes(self._find_unittest_command())

    def needs_pytest(self) -> bool:
        """Return whether there is a sign that pytest runs the tests, or none of unittest's kind of tests."""
        if self.settings.test_command:
            return self._read_setting(self.settings.test_command) is None
        if self._is_set_up_for_pytest or self.settings.pytest_args or not self._unittest_files:
            return True
        if self._uses_django or self._declared:
            return len(self._pytest_files) > len(self._unittest_files)
        return bool(self._pytest_files)

    def _text(self, path: str) -> str:
        return (self.read(path) or b"").decode(errors="replace")

    def _inside(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(path for path in self.all_paths if path.endswith(".py") and covers(self.member, path))

    def _read_setting(self, text: str) -> TestCommand | None:
        command = parse_command(text, self.folder)
        if command and command.script and command.script not in self.all_paths:
            message = f"The test command runs {command.script}, which is not in the project."
            raise SetupError("bad-setting", message, "Correct --test-command (the testCommand setting).")
        return command and self._with_apps_folder(command)

    # Signs of pytest

    @cached_property
    def _pytest_settings(self) -> list[str]:
        files = ((posixpath.normpath(f"{self.member}/{name}"), mark) for name, mark in PYTEST_SECTIONS.items())
        return [text for path, mark in files if path in self.all_paths and mark in (text := self._text(path))]

    @cached_property
    def _conftests(self) -> list[str]:
        return [path for path in self._paths if posixpath.basename(path) == "conftest.py"]

    @property
    def _is_set_up_for_pytest(self) -> bool:
        return bool(self._pytest_settings or self._conftests)

    def _suits_installed_pytest(self, python: Interpreter) -> bool:
        """Return whether pytest can run the tests, and there is a sign that it is meant to."""
        is_meant = self._is_set_up_for_pytest or bool(self._pytest_files)
        if "django" not in python.packages or not self._uses_django:
            return is_meant
        if self._conftests or (self._pytest_settings and self._pytest_files):
            return True
        is_named = _SETTINGS_VARIABLE in self.variables or any(map(_CONFIGURES_PLUGIN.search, self._pytest_settings))
        if "pytest_django" in python.packages and is_named:
            return True
        loaded = (path for path in self._paths if is_test_file(path) or (is_test_code(path) and "__init__" in path))
        return is_meant and any(_SETS_UP_DJANGO.search(self._text(path)) for path in loaded)

    @property
    def _prefers_unittest(self) -> bool:
        """Whether unittest is the project's runner although pytest is installed too."""
        if not any(re.fullmatch(r"test_.*|.*_test\.py", posixpath.basename(path)) for path in self._unittest_files):
            return True
        return bool(self._declared) and not any("pytest" in text for _, text in self._task_files)

    # The tests

    @cached_property
    def _test_texts(self) -> dict[str, str]:
        return {path: self._text(path) for path in self._paths if is_test_file(path) or self._is_usual(path)}

    def _is_usual(self, path: str) -> bool:
        return fnmatch(posixpath.basename(path), _USUAL_PATTERN)

    @cached_property
    def _pytest_files(self) -> list[str]:
        """The test files that need pytest."""
        return [
            path
            for path, text in self._test_texts.items()
            if _IMPORTS_PYTEST.search(text)
            or (_BARE_TEST.search(text) and (not _TEST_CLASS.search(text) or _BARE_ASSERT.search(text)))
        ]

    @cached_property
    def _unittest_files(self) -> list[str]:
        """The test files with classes that may be a `TestCase`, whose base may be in a file of helpers."""
        texts = (self._text(path) for path in self._paths if path in self._test_texts or is_test_code(path))
        if not any(map(_USES_UNITTEST.search, texts)):
            return []
        return [path for path, text in self._test_texts.items() if _TEST_CLASS.search(text)]

    def _with_notes(self, command: TestCommand) -> TestCommand:
        if not (unrun := [path for path in self._pytest_files if _BARE_TEST.search(self._test_texts[path])]):
            return command
        note = (
            f"the tests in {format_list(unrun)} that are not in a TestCase did not run, as `{command}` leaves them out"
        )
        return replace(command, notes=(*command.notes, note))

    # What the project says

    @cached_property
    def _task_files(self) -> list[tuple[str, str]]:
        """The files in which projects write their test command, each with the folder that it is run from."""
        folders = dict.fromkeys((self.folder, "."))
        paths = sorted(path for path in self.all_paths if not path.endswith(".py"))
        return [
            (folder, self._text(path))
            for folder in folders
            for path in paths
            if covers(folder, path) and _TASK_FILE.fullmatch(path.removeprefix(f"{folder}/"))
        ]

    @cached_property
    def _declared(self) -> list[TestCommand]:
        """The commands in those files, without the words that only their tool could fill in."""
        found: list[TestCommand] = []
        for folder, text in self._task_files:
            for line in _COMMAND_LINE.finditer(text):
                rest = re.sub(
                    r"\{\{.*?\}\}|\{posargs.*?\}|\$[({].*?[)}]|\[\]", "$", line["rest"].replace("{toxinidir}/", "")
                )
                words = [word.strip("\"',") for word in rest.split()]
                with suppress(SetupError):
                    typed = " ".join(
                        [line["command"], *(word for word in words if "$" not in word and "{" not in word)]
                    )
                    found += filter(None, [parse_command(typed, folder)])
        return found

    # unittest

    def _find_unittest_command(self) -> TestCommand:
        usual = list(filter(self._is_usual, self._unittest_files))
        files = usual or self._unittest_files
        command = next(filter(None, map(self._keep_discovery_options, self._declared)), None)
        if command:
            return command
        # Discovery enters only packages, so it starts where it reaches the most files.
        starts = Counter(self._find_top(path) for path in files)
        start = max(starts, key=lambda folder: (starts[folder], folder == self.folder))
        options = [] if start == self.folder else ["-s", posixpath.relpath(start, self.folder)]
        options += [] if usual else ["-p", "*_test*.py"]
        command = TestCommand(("-m", "unittest", *(["discover", *options] if options else [])), self.folder)
        return self._with_unreached(command, [path for path in files if self._find_top(path) != start])

    def _with_unreached(self, command: TestCommand, files: list[str]) -> TestCommand:
        if not (files := [path for path in files if re.search(r"(?m)^\s+(async )?def test", self._test_texts[path])]):
            return command
        note = f"`{command}` does not find {format_list(files)}; --test-command (the testCommand setting) names another"
        return replace(command, notes=(*command.notes, note))

    def _keep_discovery_options(self, command: TestCommand) -> TestCommand | None:
        """Return a declared `unittest discover`, if it starts in a folder with tests. Named tests are only a part."""
        if command.arguments[:3] != ("-m", "unittest", "discover") or command.folder != self.folder:
            return None
        words = [word for word in command.arguments[3:] if not re.fullmatch(r"-[vqbcf]+|--[a-z]+", word)]
        places = [word for word in words if not word.startswith("-") and "*" not in word and not word.endswith(".py")]
        files = [path for path in self._unittest_files if covers(self._inside(places[0] if places else "."), path)]
        is_whole = words and not words[-1].startswith("-") and "-k" not in words
        if not is_whole or 2 * len(files) <= len(self._unittest_files):
            return None
        return TestCommand(("-m", "unittest", "discover", *words), self.folder)

    def _find_top(self, path: str) -> str:
        """Return the folder that a file is imported from: the first above it that is not a package."""
        above = (folder for folder in parents(path) if folder != self.folder and covers(self.folder, folder))
        return next((folder for folder in above if f"{folder}/__init__.py" not in self.all_paths), self.folder)

    # Django

    @cached_property
    def _uses_django(self) -> bool:
        texts = (self._text(path) for path in self._paths if is_test_code(path) or path.endswith("manage.py"))
        has_site = any(posixpath.basename(path) == "manage.py" for path in self._paths)
        return (has_site or bool(self._unittest_files)) and any(map(_IMPORTS_DJANGO.search, texts))

    def _find_django_command(self) -> TestCommand | None:
        return next(self._list_django_commands(), None) if self._uses_django else None

    def _list_django_commands(self) -> Iterator[TestCommand]:
        """Yield the ways to run Django's tests, the most likely first."""
        scripts = [
            self._with_apps_folder(TestCommand((name,), self.folder))
            for path in self._paths
            if _DJANGO_SCRIPT.fullmatch(name := posixpath.relpath(path, self.folder))
            and _IMPORTS_DJANGO.search(text := self._text(path))
            and not re.search(r"\bpytest\b", text)
        ]
        declared = {posixpath.basename(command.script) for command in self._declared if command.script}
        yield from (command for command in scripts if posixpath.basename(command.arguments[0]) in declared)
        for path in sorted(self._paths, key=len):
            if posixpath.basename(path) == "manage.py":
                folder = posixpath.dirname(path) or "."
                if 2 * sum(covers(folder, file) for file in self._unittest_files) >= len(self._unittest_files):
                    yield self._make_django_command(("manage.py",), folder, self._find_declared_settings())
        yield from scripts
        files = (path for path in self._paths if _SETTINGS_FILE.fullmatch(path))
        modules = (self._name_module(path) for path in files if "INSTALLED_APPS" in self._text(path))
        if (module := self._find_declared_settings() or next(modules, None)) or _SETTINGS_VARIABLE in self.variables:
            yield self._make_django_command(("-m", "django"), self.folder, module)

    def _make_django_command(self, program: tuple[str, ...], folder: str, module: str | None) -> TestCommand:
        """Return Django's `test` command. It looks only in packages, so other folders of tests have to be named."""
        files = [path for path in self._unittest_files if covers(folder, path) and self._is_usual(path)]
        tops = {path: top if covers(folder, top := self._find_top(path)) else folder for path in files}
        is_found = folder in tops.values()
        labels = [] if is_found else sorted({posixpath.relpath(top, folder) for top in tops.values()})
        options = [f"--settings={module}"] if module and _SETTINGS_VARIABLE not in self.variables else []
        command = TestCommand((*program, "test", *labels, *options), folder)
        return self._with_unreached(command, [path for path, top in tops.items() if is_found and top != folder])

    def _find_declared_settings(self) -> str | None:
        """Return the settings module that the project names for its tests, if it has such a file."""
        texts = [*(" ".join(each.arguments) for each in self._declared), *self._pytest_settings]
        texts += [text for _, text in self._task_files if "[testenv" in text]
        names = (found[1] for text in texts for found in _NAMED_SETTINGS.finditer(text))
        modules = {f"/{path.removesuffix('.py').removesuffix('/__init__')}" for path in self._paths}
        return next((name for name in names if any(m.endswith(f"/{name.replace('.', '/')}") for m in modules)), None)

    def _name_module(self, path: str) -> str:
        name = posixpath.relpath(path, self.folder).removeprefix("src/")
        return name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    def _with_apps_folder(self, command: TestCommand) -> TestCommand:
        """Notice a script that lies among test apps and takes their names, as Django's own `runtests.py` does."""
        folder = posixpath.dirname(command.script or "")
        if not command.script or not folder or f"{folder}/__init__.py" in self.all_paths:
            return command
        text = self._text(command.script)
        return replace(command, apps_folder=folder) if "django" in text and _TAKES_LABELS.search(text) else command
