"""Works out how the tests have to be started in one folder, where the usual way does not work.

The usual way is one `python -m pytest` for everything. A project's layout can show that this may fail. Collecting the
snapshot's tests then settles it.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Protocol

from proofmend.analysis.discovery import is_test_file
from proofmend.analysis.imports import module_parts
from proofmend.core.cancel import run_in_thread
from proofmend.core.command_lines import join_words
from proofmend.core.events import Emit, Notice
from proofmend.core.text import format_list
from proofmend.probe.records import covers
from proofmend.runners.commands import TestCommand
from proofmend.runners.crashes import NoSuiteError
from proofmend.runners.run import TestRun
from proofmend.sandbox.interpreter import Interpreter, Launch
from proofmend.sandbox.probe_install import PROBE
from proofmend.workspace.draft import Read
from proofmend.workspace.paths import parents


@dataclass(frozen=True)
class Invocation:
    """A way to start the tests of one member."""

    as_command: bool = False
    """Start it as `pytest`, which unlike `python -m pytest` does not import from the current folder."""
    parts: tuple[tuple[str, ...], ...] = ()
    """Groups of paths that each need a process of their own."""
    command: TestCommand | None = None
    """The project's own command, which runs in place of pytest."""

    @property
    def launch(self) -> Launch:
        if self.command:
            return Launch(f"{PROBE}.unittests", as_command=True, python_options=self.command.python_options)
        return Launch(as_command=self.as_command)

    def find_folder(self, usual: str) -> str:
        return self.command.folder if self.command else usual

    def make_arguments(
        self, python: Interpreter, folder: str, member: str, paths: Sequence[str], pytest_arguments: Sequence[str]
    ) -> tuple[list[str], str]:
        """Return the arguments for a process that collects these paths, and the command as the user would type it."""
        if self.command:
            arguments = self.command.arguments_for(paths)
            return [member, *arguments], self.command.show(str(python.executable), arguments)
        named = [os.path.relpath(path, folder) for path in paths or ([] if covers(member, folder) else [member])]
        arguments = [*pytest_arguments, *(f"./{p}" if p.startswith(("-", "@")) else p for p in named)]
        shown = join_words([*(["pytest"] if self.as_command else [str(python.executable), "-m", "pytest"]), *arguments])
        shown = shown if folder == "." else f"cd {join_words([folder])} && {shown}"
        return ["-p", f"{PROBE}.plugin", *arguments], shown

    def split(self, paths: Sequence[str]) -> list[list[str]]:
        """Return the paths to collect in each process. No paths stand for all that pytest finds by itself."""
        if not self.parts:
            return [list(paths)]
        if not paths:
            return list(map(list, self.parts))
        groups = [[max(a, b, key=len) for a in paths for b in part if _overlap(a, b)] for part in self.parts]
        rest = [path for path in paths if not any(_overlap(path, other) for part in self.parts for other in part)]
        return [group for group in (*groups, rest) if group]


class Collect(Protocol):
    """A function that collects the snapshot's tests in the given way, but for those in the files to `skip`."""

    def __call__(self, invocation: Invocation, skip: Sequence[str] = ()) -> Awaitable[TestRun]: ...


async def check_command(
    command: TestCommand, paths: Sequence[str], read: Read, collect: Collect, emit: Emit
) -> Invocation:
    """Return the way to run a project's own command. A custom runner that we cannot follow gives way to Django's."""
    settings = (path for path in paths if path.endswith(".py") and "settings" in path)
    if command.is_django_admin and any(b"TEST_RUNNER" in (read(path) or b"") for path in settings):
        try:
            await collect(Invocation(command=command), skip=list(filter(is_test_file, paths)))
        except NoSuiteError:
            command = command.with_djangos_runner()
            emit(Notice(f"{command.notes[-1][0].upper()}{command.notes[-1][1:]}.", is_about_set_up=True))
    return Invocation(command=command)


async def choose_invocation(
    member: str, all_paths: Sequence[str], python: Interpreter, collect: Collect, emit: Emit
) -> Invocation:
    """Return the usual way, unless it fails and another works. In most projects this starts nothing."""
    paths = {path for path in all_paths if path.endswith((".py", ".toml")) and covers(member, path)}
    packages, hiding = await run_in_thread(
        lambda: (_clashing_packages(member, paths), _find_hiding_modules(member, paths, python))
    )
    chosen = Invocation()
    if not (packages or hiding) or not (usual := await collect(chosen)).failed:
        return chosen
    if packages and len(parts := _parts(member, paths, usual)) > 1:
        apart = await collect(Invocation(parts=parts))
        if _is_better(apart, usual):
            chosen, usual = Invocation(parts=parts), apart
            text = f"{format_list(packages)} have tests of the same name, so each package's tests run apart."
            emit(Notice(text, is_about_set_up=True))
    if hiding and usual.failed and _is_better(await collect(as_command := replace(chosen, as_command=True)), usual):
        why = f"{format_list(hiding)} would hide another module"
        emit(Notice(f"Only `pytest` works here, and not `python -m pytest`: with that, {why}.", is_about_set_up=True))
        return as_command
    return chosen


def _overlap(one: str, other: str) -> bool:
    return covers(one, other) or covers(other, one)


def _is_better(run: TestRun, other: TestRun) -> bool:
    return len(run.collected) > len(other.collected)


def _package_of(path: str, member: str, paths: set[str]) -> str:
    """Return the innermost folder above the path that has a `pyproject.toml` or a `setup.py`, or else the member."""
    return next((up for up in parents(path) if {f"{up}/pyproject.toml", f"{up}/setup.py"} & paths), member)


def _clashing_packages(member: str, paths: set[str]) -> list[str]:
    """Return the packages with tests that pytest would import under the same top-level name as another's."""
    by_name: defaultdict[str, set[str]] = defaultdict(set)
    for path in paths:
        if is_test_file(path) or path.endswith("conftest.py"):
            top = path
            while (above := top.rpartition("/")[0]) and f"{above}/__init__.py" in paths:
                top = above
            by_name[PurePosixPath(top).stem].add(_package_of(path, member, paths))
    return sorted({package for packages in by_name.values() if len(packages) > 1 for package in packages})


def _parts(member: str, paths: set[str], usual: TestRun) -> tuple[tuple[str, ...], ...]:
    """Return each package that has tests, and then the files of the tests that are in none."""
    reached: Iterable[str] = usual.files if usual.collected else filter(is_test_file, paths)
    by_package: defaultdict[str, list[str]] = defaultdict(list)
    for path in sorted(reached):
        by_package[_package_of(f"{path}/", member, paths)].append(path)
    # A package that holds another can be named only by its files.
    outer = {up for package in by_package for up in parents(package)} | {member}
    return tuple(tuple(files) if package in outer else (package,) for package, files in by_package.items())


def _find_hiding_modules(member: str, paths: set[str], python: Interpreter) -> list[str]:
    """Return the modules in the member's folder that have the name of an unrelated standard or installed one."""
    found, depth = [], len(PurePosixPath(member).parts) + 1
    for path in sorted(path for path in paths if path.endswith(".py") and path.count("/") <= depth):
        if len(parts := module_parts(path)) == depth:
            # An installed module of the same shape is more likely a copy of the project's own.
            other = f"{parts[-1]}.py" if path.endswith("/__init__.py") else f"{parts[-1]}/__init__.py"
            if parts[-1] in sys.stdlib_module_names or any((site / other).exists() for site in python.site_folders):
                found.append(path)
    return found
