"""Watches unittest's loader: keeps it to the files that are wanted, and notes which file each test comes from."""

from __future__ import annotations

import os
import sys
import unittest
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from fnmatch import fnmatch
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable

from ..project_files import ProjectFiles, file_of_module
from ..records import covers
from .hooks import File, Package, PluginManager

_PATTERN = "test*.py"


def flatten(suite: Any) -> Iterator[Any]:
    if isinstance(suite, unittest.BaseTestSuite):
        for each in suite:
            yield from flatten(each)
    elif suite is not None:
        yield suite


def is_under_django() -> bool:
    """Return whether Django's runner is at work. It drops repeated tests, and sets up only the databases in use."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "django.test.runner":
        frame = frame.f_back
    return frame is not None


@contextmanager
def replaced(owner: object, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Send the calls of a function or method to `wrapper`, with the original as its first argument."""
    original = getattr(owner, name)

    def replacement(*arguments: object, **options: object) -> Any:
        return wrapper(original, *arguments, **options)

    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if getattr(owner, name) is replacement:
            setattr(owner, name, original)


class LoaderWatcher:
    """Follows the command's loading of tests. With no `wanted` paths, it loads all that the command finds.

    `loading` is entered around each outermost call of the loader.
    """

    def __init__(
        self,
        project: ProjectFiles,
        plugins: PluginManager,
        wanted: Sequence[str],
        loading: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.is_loading = False
        self.loaded: dict[int, tuple[Any, str]] = {}
        """By its `id`, each test that has been loaded, with the file or package that it was loaded from."""
        self._project, self._plugins, self._wanted, self._loading = project, plugins, wanted, loading
        self._reached: set[str] = set()
        self._errors: dict[int, tuple[object, BaseException | None]] = {}

    def patches(self) -> Iterator[AbstractContextManager[None]]:
        yield replaced(unittest.TestLoader, "discover", self._discover)
        yield replaced(unittest.TestLoader, "_find_test_path", self._find_test_path)
        yield replaced(unittest.TestLoader, "loadTestsFromModule", self._load_module)
        yield replaced(unittest.loader, "_make_failed_import_test", self._keep_import_error)

    def is_wanted(self, path: str) -> bool:
        """Return whether a file or folder is asked for, or holds something that is."""
        name = self._project.as_named(path)
        if self._plugins.call("pytest_ignore_collect", collection_path=Path(path)):
            return False
        return not self._wanted or any(covers(each, name) or covers(name, each) for each in self._wanted)

    def path_of(self, case: Any, prefers_definition: bool) -> str | None:
        """Return the file that a test's id starts with: the one that it was loaded from, as in pytest.

        Django runs a class once, however many files import it. There only its own file is the same in every run.
        """
        module = sys.modules.get(type(case).__module__)
        file = file_of_module(module)
        own = os.path.abspath(file) if file and self._project.relative(file) else None
        if own and prefers_definition and vars(module).get(type(case).__name__) is type(case):
            return own
        return self.loaded[id(case)][1] if id(case) in self.loaded else own

    def error_of(self, case: Any) -> BaseException | None:
        """Return why a file could not be loaded, if this is the test that unittest has put in its place."""
        if not isinstance(case, unittest.loader._FailedTest):  # type: ignore[attr-defined]
            return None
        error: BaseException = self._errors.get(id(case), (None, None))[1] or case._exception
        return error

    def load_unreached(self, loader: unittest.TestLoader, within: str) -> list[unittest.TestSuite]:
        """Load the wanted files in a folder that discovery has passed over, as it would if they were named."""
        suites, folder = [], self._project.as_named(within)
        for name in self._wanted:
            if covers(folder, name) and not any(covers(name, each) for each in self._reached):
                path = Path(self._project.root, name)
                files = sorted(path.rglob(_PATTERN)) if path.is_dir() else [path] if path.suffix == ".py" else []
                suites += [self._load_file(loader, str(file)) for file in files if self.is_wanted(str(file))]
        return suites

    def _load_file(self, loader: Any, path: str) -> unittest.TestSuite:
        top, loader._top_level_dir = loader._top_level_dir, _find_import_folder(path)
        if loader._top_level_dir not in map(os.path.abspath, sys.path):
            sys.path.insert(0, loader._top_level_dir)
        is_package = os.path.basename(path) == "__init__.py"
        try:
            tests, _ = loader._find_test_path(os.path.dirname(path) if is_package else path, os.path.basename(path))
        finally:
            loader._top_level_dir = top
        return tests or unittest.TestSuite()

    @contextmanager
    def _in_loader(self) -> Iterator[bool]:
        """Yield whether this is the outermost call."""
        if self.is_loading:
            yield False
            return
        with self._loading():
            self.is_loading = True
            try:
                yield True
            finally:
                self.is_loading = False

    def _discover(self, original: Any, loader: Any, start_dir: str, *arguments: object, **options: object) -> Any:
        with self._in_loader() as is_outermost:
            suite = original(loader, start_dir, *arguments, **options)
            folders = [start_dir] if os.path.isdir(start_dir) else getattr(sys.modules.get(start_dir), "__path__", [])
            for folder in folders if is_outermost else ():
                suite.addTests(self.load_unreached(loader, os.path.abspath(folder)))
            return suite

    def _find_test_path(self, original: Any, loader: Any, path: str, pattern: str, *more: Any, **options: Any) -> Any:
        """Load a file or a package, unless it is not wanted. Return its tests, and whether to look inside it."""
        is_package = os.path.isfile(initial := os.path.join(path, "__init__.py"))
        if not (is_package or (path.endswith(".py") and fnmatch(os.path.basename(path), pattern))):
            return original(loader, path, pattern, *more, **options)
        if not self.is_wanted(path):
            return None, False
        kind, file = (Package, initial) if is_package else (File, path)
        collector = kind(Path(file), lambda: original(loader, path, pattern, *more, **options))
        found: list[Any] = []

        def collect() -> Any:
            found.append(collector.collect())
            return SimpleNamespace(skipped=False)  # a skip is reported later, with the suite

        self._plugins.call("pytest_make_collect_report", collect, collector=collector)
        tests, looks_inside = found[0] or (None, False)
        if not is_package or not looks_inside:
            self._reached.add(self._project.as_named(file))
        self._note_source(tests, file)
        return tests, looks_inside

    def _load_module(self, original: Any, loader: Any, module: object, *arguments: object, **options: object) -> Any:
        tests, file = original(loader, module, *arguments, **options), file_of_module(module)
        if file and self._project.relative(file):
            self._note_source(tests, file := os.path.abspath(file))
            if not file.endswith("__init__.py") or self._project.as_named(file) in self._wanted:
                self._reached.add(self._project.as_named(file))
        return tests

    def _note_source(self, tests: object, file: str) -> None:
        for case in flatten(tests):
            self.loaded.setdefault(id(case), (case, file))

    def _keep_import_error(self, original: Any, *arguments: object) -> Any:
        """Keep the exception that is being handled, of which unittest keeps only the text."""
        suite, message = original(*arguments)
        self._errors.update({id(case): (case, sys.exc_info()[1]) for case in suite})
        return suite, message


def _find_import_folder(path: str) -> str:
    """Return the folder from which to import a file: the nearest one on `sys.path` that is above all its packages."""
    top = os.path.dirname(path)
    while os.path.isfile(os.path.join(top, "__init__.py")) and top != os.path.dirname(top):
        top = os.path.dirname(top)
    above = [entry for entry in map(os.path.abspath, sys.path) if (top + os.sep).startswith(entry + os.sep)]
    nearest = max(above, key=len, default=top)
    return nearest if all(map(str.isidentifier, Path(top).relative_to(nearest).parts)) else top
