"""Finds the lint and type errors that an edit has brought, with the checkers that the project uses."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from proofmend.core.events import Emit, Notice, Step
from proofmend.core.text import truncate_middle
from proofmend.runners.environment import TestEnvironment
from proofmend.sandbox.interpreter import Interpreter
from proofmend.workspace.draft import Draft

SECONDS = 60
_MOST_SHOWN = 20
_MOST_FILES = 100


@dataclass(frozen=True)
class _Linter:
    name: str
    options: tuple[str, ...]
    """`{cache}` and `{python}` in these are filled in."""
    own_files: tuple[str, ...]
    finding: re.Pattern[str]
    """Its groups are the path, the line and the message."""
    checks_types: bool = False


_PYRIGHT = re.compile(r"(?m)^ +(.+?):(\d+):\d+ - error: (.+)")
_LINTERS = (
    _Linter(
        "ruff",
        ("check", "--no-fix", "--no-cache", "--force-exclude", "--output-format=concise"),
        ("ruff.toml", ".ruff.toml"),
        re.compile(r"(?m)^(.+?):(\d+):\d+: (?!invalid-syntax|SyntaxError)(.+)"),
    ),
    _Linter(
        "mypy",
        ("--cache-dir={cache}/mypy", "--python-executable={python}", "--no-pretty", "--no-color-output"),
        ("mypy.ini", ".mypy.ini"),
        re.compile(r"(?m)^(.+?):(\d+)(?::\d+)*: error: (.+)"),
        checks_types=True,
    ),
    _Linter("pyright", ("--pythonpath", "{python}"), ("pyrightconfig.json",), _PYRIGHT, checks_types=True),
    _Linter("basedpyright", ("--pythonpath", "{python}"), ("pyrightconfig.json",), _PYRIGHT, checks_types=True),
)
_LintError = tuple[str, int, str]


class Linters:
    """Runs the project's linters and type checker after each edit, and reports only the errors that are new."""

    def __init__(self, environment: TestEnvironment, draft: Draft, emit: Emit) -> None:
        self._environment = environment
        self._emit = emit
        self._checked = draft
        self._broken: set[str] = set()

    async def new_errors(self, draft: Draft) -> str | None:
        """Return a report of the new errors in the files that have changed since the last call, if there are any."""
        before, self._checked = self._checked, draft
        changed = [path for path, change in draft.items() if change.new is not None and change != before.get(path)]
        paths = [path for path in changed if path.endswith((".py", ".pyi"))]
        lines: list[str] = []
        for member in dict.fromkeys(map(self._environment.member_for, paths)):
            python = await self._environment.any_python(member, draft)
            own = [path for path in paths if self._environment.member_for(path) == member][:_MOST_FILES]
            for linter, program in self._in_use(member, python):
                self._emit(Step(f"Running {linter.name}"))
                now = await self._run(linter, program, member, draft, own)
                known = await self._run(linter, program, member, before, own) if now else []
                surplus = Counter(map(_signature, now)) - Counter(map(_signature, known))
                new = (error for error in now if _signature(error) in surplus)
                lines += [f"{path}:{line}: {truncate_middle(text, 300)} ({linter.name})" for path, line, text in new]
        if len(lines) > _MOST_SHOWN:
            lines[_MOST_SHOWN:] = [f"(and {len(lines) - _MOST_SHOWN} more)"]
        return "\n".join(["New lint and type errors:", *lines]) if lines else None

    def _in_use(self, member: str, python: Interpreter) -> Iterator[tuple[_Linter, str]]:
        """Yield the linters that the project has installed or configured. One type checker is enough."""
        scripts = str(python.executable.parent)
        is_own = python.own.prefix.is_relative_to(self._environment.shadow.snapshot.root)
        configured = [linter for linter in _LINTERS if self._is_configured(linter, member)]
        has_types = False
        for linter in dict.fromkeys([*configured, *(_LINTERS if is_own else ())]):
            program = shutil.which(linter.name, path=scripts) or (linter in configured and shutil.which(linter.name))
            if python.image:  # only running it can tell whether it is there
                program = linter in configured and linter.name
            if program and linter.name not in self._broken and not (has_types and linter.checks_types):
                has_types |= linter.checks_types
                yield linter, program

    def _is_configured(self, linter: _Linter, member: str) -> bool:
        def read(name: str) -> bytes:
            return b"".join(self._environment.shadow.read(f"{folder}/{name}") or b"" for folder in {".", member})

        has_table = f"[tool.{linter.name}".encode() in read("pyproject.toml")
        return has_table or f"[{linter.name}]".encode() in read("setup.cfg") or any(map(read, linter.own_files))

    async def _run(self, linter: _Linter, program: str, member: str, draft: Draft, own: list[str]) -> list[_LintError]:
        """Return the linter's errors in the member's `own` changed files, as `draft` has them."""
        sandbox, shadow = self._environment.sandbox, self._environment.shadow
        python = await self._environment.any_python(member, draft)
        await shadow.set(draft)
        if not (files := [f"./{os.path.relpath(path, member)}" for path in own if shadow.read(path) is not None]):
            return []
        options = [option.format(cache=sandbox.check_cache, python=python.executable) for option in linter.options]
        result = await sandbox.run_check([program, *options, *files], python, member, SECONDS, needs=Path(program))
        root = shadow.snapshot.root
        found = [
            (Path(os.path.relpath(root / member / path, root)).as_posix(), int(line), message)
            for path, line, message in linter.finding.findall(result.output)
        ]
        if result.stopped or (result.status > 1 and not found):
            self._broken.add(linter.name)
            said = truncate_middle(result.output.strip().rpartition("\n")[2], 200)
            self._emit(Notice(f"Edits are not checked with {linter.name}, since it {result.ending}. {said}".strip()))
        return found


def _signature(finding: _LintError) -> tuple[str, str]:
    """Return a key for the error that stays the same after lines have moved."""
    return finding[0], re.sub(r"\d+", "", finding[2])
