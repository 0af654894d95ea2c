"""Where a project's tests run: the shadow, the sandbox around it, and an interpreter for each workspace member."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from proofmend.analysis.discovery import is_test_file
from proofmend.analysis.imports import dependents
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.events import Emit, Notice
from proofmend.core.settings import Settings
from proofmend.core.text import format_list
from proofmend.dependencies.overlays import Overlay, Overlays
from proofmend.probe.records import covers, matcher
from proofmend.runners.command_choice import CommandChooser
from proofmend.runners.commands import TestCommand
from proofmend.runners.interpreter import check_can_run_tests, find_python
from proofmend.runners.members import chosen_folder, members_of, members_with_tests, working_folder
from proofmend.sandbox.environment import SHELL_STATE
from proofmend.sandbox.interpreter import Interpreter
from proofmend.sandbox.sandbox import Sandbox
from proofmend.workspace.draft import Draft, Read

_TEST_SETTINGS = {
    *("python", "pytest_args", "test_command", "sandbox", "image", "build", "checks", "full"),
    *("test_folder", "test_paths", "test_timeout", "regression_budget"),
    *("allow_network", "allow_folders", "max_memory", "max_cpu_seconds", "max_processes"),
}


@dataclass(frozen=True)
class LeftOut:
    """The members whose tests a verdict does not run: notes that say why, and how many test files they have."""

    notes: tuple[str, ...] = ()
    files: int = 0


class TestEnvironment:
    """Everything that running the project's code needs, whether that is a test, a linter or the model's command."""

    def __init__(
        self,
        sandbox: Sandbox,
        settings_for: Callable[[str], Settings],
        members: Sequence[str],
        overlays: Overlays,
        emit: Emit,
    ) -> None:
        self.sandbox = sandbox
        self.shadow = sandbox.shadow
        self.settings = sandbox.settings
        self.settings_for = cache(settings_for)
        """A member can have an interpreter and pytest arguments of its own."""
        self.members = list(members)
        """The folders that pytest is run from, the most important first."""
        self.overlays = overlays
        """The packages that have been installed in this conversation, for the drafts that declare them."""
        self.fingerprint = ""
        """A digest of all that test results depend on besides the project's files, as of the last `refresh`."""
        self._emit = emit
        self._pythons: dict[str, Interpreter] = {}
        self._commands: dict[str, TestCommand | None] = {}
        self._describing = asyncio.Lock()

    def member_for(self, path: str) -> str:
        """Return the innermost member that holds `path`, or else the first member."""
        holders = [member for member in self.members if covers(member, path)]
        return max(holders, key=len, default=self.members[0])

    def working_folder(self, member: str) -> str:
        """Return where pytest is started for a member."""
        settings = self.settings_for(member)
        is_its_own = settings.test_command != self.settings.test_command
        typed_in = working_folder(self.shadow.snapshot.root, member) if is_its_own else "."
        return self._folder_for(member, chosen_folder(settings, typed_in))

    def _folder_for(self, member: str, chosen: str | None) -> str:
        """Return the chosen folder for a member above or below it, and for any other member its usual one."""
        root = self.shadow.snapshot.root
        if chosen and not (root / chosen).is_dir():
            name = "testFolder" if chosen == self.settings_for(member).test_folder else "testCommand"
            message = f"The {name} setting names {chosen}, which is not a folder of the project."
            raise SetupError("bad-setting", message, "Correct it. In VS Code it can come from python.testing.cwd.")
        return chosen if chosen and (covers(chosen, member) or covers(member, chosen)) else working_folder(root, member)

    def default_paths(self, member: str) -> list[str]:
        """Return what pytest collects in a member when no test is named. With none, it goes by its own settings."""
        paths = self.settings_for(member).test_paths
        present = [path for path in paths if (self.shadow.path / path).exists()]
        if wrong := [path for path in paths if path not in present and not (self.shadow.snapshot.root / path).exists()]:
            message = f"The testPaths setting names {format_list(wrong)}, which the project does not have."
            raise SetupError("bad-setting", message, "Give files or folders, from the project's root.")
        return [path for path in present if covers(member, path)]

    async def python(self, member: str | None = None, draft: Draft | None = None) -> Interpreter:
        """Return what `any_python` does, or raise `SetupError` if that cannot run tests."""
        member, draft = member or self.members[0], self.shadow.draft if draft is None else draft
        python, needs_pytest = await self.any_python(member, draft), await self.command(member) is None
        if needs_pytest and python.pytest is None and not draft:  # a draft that adds pytest needs a run to compare with
            bringing = (each for each in self.overlays.made_for(python.own) if "pytest" in each.packages)
            python = next((each.lay_over(python.own) for each in bringing), python)
        return check_can_run_tests(python, self.shadow.snapshot.root, member, needs_pytest)

    async def command(self, member: str | None = None) -> TestCommand | None:
        """Return the member's own test command, or None if pytest runs its tests."""
        await self.own_python(member := member or self.members[0])
        return self._commands[member]

    def known_command(self, member: str) -> TestCommand | None:
        """Return what `command` does, for a member whose tests have been run."""
        return self._commands.get(member)

    async def any_python(self, member: str | None = None, draft: Draft | None = None) -> Interpreter:
        """Return the member's interpreter with the packages that a draft has added: by default, the shadow's draft."""
        own, overlay = await self.own_python(member), await self.find_overlay(member, draft)
        return overlay.lay_over(own) if overlay else own

    async def find_overlay(self, member: str | None = None, draft: Draft | None = None) -> Overlay | None:
        draft, own = self.shadow.draft if draft is None else draft, await self.own_python(member)
        if (overlay := self.overlays.choose(self.make_reader(draft), own)) and not draft:
            text = f"Your environment lacks {overlay.summary}, so the tests run with Proofmend's copy."
            self._emit(Notice(f"{text} To update it, run {overlay.how_to_update}."))
        return overlay

    def make_reader(self, draft: Draft) -> Read:
        """Return a function that reads files as a draft has them, whichever draft the shadow holds."""
        return lambda path: draft[path].new if path in draft else self.shadow.original(path)

    async def own_python(self, member: str | None = None) -> Interpreter:
        """Return the interpreter that the user has for a member, even if it lacks pytest."""
        member = member or self.members[0]
        async with self._describing:
            if member not in self._pythons:
                setting, chooser = self.settings_for(member).python, self._make_chooser(member)
                python = await find_python(self.sandbox, setting, member, self._emit, chooser.needs_pytest)
                self._commands[member] = await run_in_thread(chooser.choose, python)
                self._pythons[member] = python
        return self._pythons[member]

    def _make_chooser(self, member: str) -> CommandChooser:
        shadow, settings = self.shadow, self.settings_for(member)
        inner = [other for other in self.members if other != member and covers(member, other)]
        paths = frozenset(path for path in shadow.snapshot.paths if not any(covers(other, path) for other in inner))
        folder = self._folder_for(member, settings.test_folder)
        return CommandChooser(member, paths, shadow.original, settings, self.sandbox.test_variables, folder)

    async def refresh(self) -> str:
        """Look at the interpreter and its packages again, since the user may have installed one. Return the digest."""
        self.overlays.reload()
        if self.fingerprint and await self._make_fingerprint() != self.fingerprint:
            self._pythons.clear()
        self.fingerprint = await self._make_fingerprint()
        return self.fingerprint

    async def _make_fingerprint(self) -> str:
        variables = sorted(item for item in self.sandbox.test_variables.items() if item[0] not in SHELL_STATE)
        parts: list[object] = [self.settings.model_dump_json(include=_TEST_SETTINGS), variables]
        with suppress(SetupError):
            python = await self.own_python()
            parts += [str(python.executable), python.version, await run_in_thread(_list_packages, python)]
        parts += await run_in_thread(lambda: [sorted(each.packages.items()) for each in self.overlays.needed])
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    async def describe_narrowing(self, named: Sequence[str]) -> list[str]:
        """Return a note on the test files, other than the `named`, that our settings keep out of a whole run."""
        outside: list[str] = []
        for member in self.members:
            paths, folder = self.default_paths(member), self.working_folder(member)
            if (paths or not covers(folder, member)) and not await self.command(member):
                is_run = matcher([*(paths or [folder]), *named])
                own = (path for path in self.shadow.paths if is_test_file(path) and covers(member, path))
                outside += [path for path in own if self.member_for(path) == member and not is_run(path)]
        why = "since they lie outside the testPaths setting or the folder in which pytest is started"
        return [f"the tests in {format_list(sorted(outside))} did not run, {why}"] if outside else []

    async def add_members_for(self, changed: Sequence[str]) -> LeftOut:
        """Add the members whose tests these files may affect. Only of a Python file can the source show that."""
        root, paths, notes = self.shadow.snapshot.root, self.shadow.paths, list[str]()
        others = [
            member for member in await run_in_thread(members_with_tests, root, paths) if member not in self.members
        ]
        if not others:
            return LeftOut()
        affected = others
        if not self.settings.full and all(path.endswith(".py") for path in changed):
            users = await run_in_thread(dependents, changed, paths, self.shadow.read)
            affected = [
                each for each in await run_in_thread(members_of, root, [*changed, *sorted(users)]) if each in others
            ]
        if apart := [member for member in others if member not in affected]:
            why = "since they do not seem to import what has changed; --full (the full setting) runs them"
            notes.append(f"the tests in {format_list(apart)} did not run, {why}")
        for member in affected:
            try:
                await self.python(member)
                self.members.append(member)
            except SetupError as error:
                notes.append(f"the tests in {member} did not run: {error}")
        owners = (max((m for m in (*self.members, *others) if covers(m, p)), key=len) for p in paths if is_test_file(p))
        return LeftOut(tuple(notes), sum(owner not in self.members for owner in owners))


def _list_packages(python: Interpreter) -> list[tuple[str, int]]:
    """Return what is installed. An installer's own files get their times too, which show a reinstall."""
    found = []
    for folder in python.site_folders:
        with suppress(OSError), os.scandir(folder) as entries:
            kept = (entry for entry in entries if entry.name != "__pycache__")
            found += [(e.name, e.stat().st_mtime_ns if e.name.endswith(("-info", ".pth")) else 0) for e in kept]
    return sorted(found)
