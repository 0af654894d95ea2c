"""Keeps a suite's history up to date, and tells from it which tests may reach a draft."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from proofmend.analysis.discovery import is_test_code, is_test_file
from proofmend.core.cancel import run_in_thread
from proofmend.core.log import digest
from proofmend.probe.records import Reach
from proofmend.runners.environment import TestEnvironment
from proofmend.runners.lasting_results import find_lasting_calls
from proofmend.runners.outlines import list_functions_run, make_outline
from proofmend.runners.run import TestRun
from proofmend.runners.suite_history import SuiteHistory, history_path, load_history, save_history, short_mark_path
from proofmend.workspace.draft import Draft, Read

LONG_SECONDS = 5
"""A suite whose tests take less than this is simply run."""
_FOR_PEOPLE = re.compile(r"(^[^/]*|(^|/)(docs?/.*|\.github/.*|README[^/]*|CHANGE[^/]*))\.(md|rst)$|\.(diff|patch|log)$")
"""The files that no test is expected to read. A document among the code may well be a template."""


@dataclass(frozen=True)
class Forecast:
    """The remembered tests by how they stand to a draft, each with the seconds that it last took."""

    reaching: Mapping[str, float] = field(default_factory=dict)
    """These have called a function that the draft changes, or any in a file that it changes in another way."""
    unknown: Mapping[str, float] = field(default_factory=dict)
    """Not all is known of what these call."""
    unlikely: Mapping[str, float] = field(default_factory=dict)
    """These called none of the changed functions, but a change of another kind may affect them."""
    unrelated: Mapping[str, float] = field(default_factory=dict)
    """These are known not to reach the draft."""
    needs_start: bool = False
    """Some of the `unlikely` are so only because it has not been seen what is called while the tests are loaded."""

    @property
    def seconds(self) -> float:
        """The time that the whole suite is expected to take."""
        return sum(sum(tests.values()) for tests in (self.reaching, self.unknown, self.unlikely, self.unrelated))

    def seconds_of(self, tests: Iterable[str]) -> float:
        known = {**self.reaching, **self.unknown, **self.unlikely, **self.unrelated}
        return sum(known.get(test, 0) for test in tests)


@dataclass(frozen=True)
class FirstRun:
    """A run of the tests that may reach a draft, which was made ahead of the suite."""

    forecast: Forecast
    run: TestRun
    seconds: float


async def forecast_reach(environment: TestEnvironment, draft: Draft) -> Forecast | None:
    """Return which tests are expected to reach the draft, or None if the suite is short or has not been seen."""
    if not history_path(_find_suite_folder(environment)).exists():
        return None
    await environment.shadow.set(draft)
    version = _Version(environment, draft, await _describe_pythons(environment))
    return await run_in_thread(_forecast, version, draft)


def is_known_to_be_short(environment: TestEnvironment) -> bool:
    return short_mark_path(_find_suite_folder(environment)).exists()


def _find_suite_folder(environment: TestEnvironment) -> Path:
    """Return the folder that the history is kept for. One member's suite may be long, and another's short."""
    return environment.shadow.snapshot.root / environment.members[0]


async def remember_reach(environment: TestEnvironment, draft: Draft, run: TestRun) -> None:
    """Add a run of the suite to the project's history, if the suite is long. The shadow must still hold the draft."""
    folder, is_long = _find_suite_folder(environment), run.seconds >= LONG_SECONDS
    with suppress(OSError):  # a verdict does not depend on any of this
        if is_long:
            short_mark_path(folder).unlink(missing_ok=True)
        elif run.is_complete and len(run.passing) > len(run.failed):
            short_mark_path(folder).touch()
            history_path(folder).unlink(missing_ok=True)
        if run.reaches and (is_long or history_path(folder).exists()):
            await run_in_thread(_remember, _Version(environment, draft, await _describe_pythons(environment)), run)


def describe_start(run: TestRun, read: Read) -> Reach:
    """Return the functions that were called in a traced collection."""
    lines: dict[str, set[int]] = {}
    for trace in run.import_traces:
        for path, ran in trace.lines.items():
            lines.setdefault(path, set()).update(line for line, _ in ran)
    functions = {path: list_functions_run(read(path), lines[path]) for path in lines if not is_test_file(path)}
    return Reach([], functions, bool(run.import_traces) and not any(trace.is_partial for trace in run.import_traces))


async def _describe_pythons(environment: TestEnvironment) -> str:
    """Return a text that changes with the interpreter, its packages and the way in which the tests are started."""
    python, settings = await environment.python(), environment.settings
    parts: list[object] = [python.executable, python.version, python.image, settings.pytest_args, settings.test_command]
    parts += [settings.test_folder, settings.test_paths]
    for folder in python.site_folders:
        with suppress(OSError):
            parts += sorted(name for name in os.listdir(folder) if name.endswith("-info"))
    return ascii(parts)


class _Version:
    """The project's files with a draft applied."""

    def __init__(self, environment: TestEnvironment, draft: Draft, pythons: str) -> None:
        self.folder = _find_suite_folder(environment)
        self.has_edited_tests = False
        """A test file differs from the version that the history had when it was loaded."""
        self.read = environment.shadow.read
        self._shadow = environment.shadow
        self._draft = draft
        self._pythons = pythons

    def load(self) -> SuiteHistory | None:
        """Return the project's history, moved on to this version."""
        if history := load_history(self.folder):
            now = {path: self._sign(path) for path in history.signatures}
            changed = [path for path in now if now[path] != history.signatures[path]]
            outlines = {path: make_outline(path, self._shadow.read(path)) for path in changed}
            self.has_edited_tests = any(is_test_file(p) and outlines[p] != history.outlines[p] for p in changed)
            history.advance(outlines, self.digest_surroundings())
            history.signatures = now
            history.forget_tests_in({path for path in changed if not now[path]})
        return history

    def outline(self, history: SuiteHistory, paths: Iterable[str]) -> None:
        """Add to the history the outlines that it lacks of these files."""
        for path in set(paths).difference(history.outlines):
            if signature := self._sign(path):
                history.signatures[path] = signature
                history.outlines[path] = make_outline(path, self._shadow.read(path))

    def _sign(self, path: str) -> str:
        """Return a text that differs whenever the file may have changed. It is empty if there is no such file."""
        snapshot = self._shadow.snapshot
        if path in self._draft:
            return digest(self._draft[path].new) or ""
        if path in snapshot.buffers:
            return digest(snapshot.buffers[path]) or ""
        file = snapshot.tree.files.get(path)
        return "" if file is None else file.signature if file.settled else digest(self._shadow.read(path)) or ""

    def digest_surroundings(self) -> str:
        files = [(path, self._sign_content(path)) for path in self._shadow.paths if _may_affect_any_test(path)]
        return hashlib.sha256(ascii([self._pythons, files]).encode()).hexdigest()[:16]

    def _sign_content(self, path: str) -> str:
        """Unlike `_sign`, this stays the same as a file ages. It does not read one that is only on disk."""
        snapshot = self._shadow.snapshot
        is_on_disk = path not in self._draft and path not in snapshot.buffers
        return snapshot.tree.files[path].signature if is_on_disk else self._sign(path)


def _may_affect_any_test(path: str) -> bool:
    """Return whether a test can depend on the file without calling a function in it, or importing it."""
    if path.endswith(".py"):
        return path.rpartition("/")[2] == "conftest.py" or (is_test_code(path) and not is_test_file(path))
    return is_test_code(path) or not _FOR_PEOPLE.search(path)


def _remember(version: _Version, run: TestRun) -> None:
    history = version.load() or SuiteHistory(version.digest_surroundings())
    if version.has_edited_tests or not history.outlines.keys() >= {test.file for test in run.collected}:
        history.start = "unseen"  # such a file may call other functions while it is loaded
    history.add(run)
    version.outline(history, [*run.modules, *run.files, *(file for file, _ in history.functions)])
    save_history(version.folder, history)


def _forecast(version: _Version, draft: Draft) -> Forecast | None:
    if not (history := version.load()):
        return None
    changed: set[tuple[str, str]] = set()
    is_wide = False
    for path, change in draft.items():
        old, new = make_outline(path, change.base), make_outline(path, change.new)
        changed.update((path, name) for name in old.find_changed_functions(new))
        if _may_affect_any_test(path) or old.differs_outside_functions(new):
            # Only changed code can import a new module, and a document matters only to the doctests in it.
            is_wide |= _may_affect_any_test(path) or (path.endswith(".py") and change.base is not None)
            changed.update(function for function in history.functions if function[0] == path)
    bits = history.find_bits(changed)
    is_wide = is_wide or history.is_shared(bits)
    is_wide = is_wide or not changed.isdisjoint(find_lasting_calls(history.list_called_with(bits), version.read))
    reaching, unknown, unlikely, unrelated = (dict[str, float]() for _ in range(4))
    for group in history.groups:
        if bits & int(group.called, 16):
            reaching |= group.seconds
        elif group.state == "partial":
            unknown |= group.seconds
        elif is_wide or group.state == "dated" or history.start != "whole":
            unlikely |= group.seconds
        else:
            unrelated |= group.seconds
    needs_start = history.start == "unseen" and not is_wide and any(each.state == "current" for each in history.groups)
    forecast = Forecast(reaching, unknown, unlikely, unrelated, needs_start)
    return forecast if forecast.seconds >= LONG_SECONDS else None
