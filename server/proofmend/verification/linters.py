"""The lint and type errors that an edit has brought, from the checkers that the project uses."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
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
    """In which {cache} and {python} are filled in."""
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
_Finding = tuple[str, int, str]


class Linters:
    def __init__(self, environment: TestEnvironment, draft: Draft, emit: Emit) -> None:
        self._environment = environment
        self._emit = emit
        self._checked = draft
        self._broken: set[str] = set()

    async def new_errors(self, draft: Draft) -> str | None:
        """Of the files that have changed since this was last asked."""
        before, self._checked = self._checked, draft
        paths = [
            p for p in draft if p.endswith((".py", ".pyi")) and draft[p].new is not None and draft[p] != before.get(p)
        ]
        lines: list[str] = []
        for member in dict.fromkeys(map(self._environment.member_for, paths)):
            python = await self._environment.any_python(member)
            own = [path for path in paths if self._environment.member_for(path) == member][:_MOST_FILES]
            for linter, program in self._in_use(member, python):
                self._emit(Step(f"Running {linter.name}"))
                now = await self._findings(linter, program, member, draft, own)
                known = Counter(map(_gist, await self._findings(linter, program, member, before, own) if now else ()))
                surplus = Counter(map(_gist, now)) - known
                lines += [
                    f"{f[0]}:{f[1]}: {truncate_middle(f[2], 300)} ({linter.name})" for f in now if _gist(f) in surplus
                ]
        more = [f"(and {len(lines) - _MOST_SHOWN} more)"] * (len(lines) > _MOST_SHOWN)
        return "\n".join(["New lint and type errors:", *lines[:_MOST_SHOWN], *more]) if lines else None

    def _in_use(self, member: str, python: Interpreter) -> Iterator[tuple[_Linter, str]]:
        """Those that are in the project's own environment, or that it has settings for. One type checker is enough."""
        shadow = self._environment.shadow
        scripts = str(python.executable.parent)
        is_own = python.prefix.is_relative_to(shadow.snapshot.root)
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

    async def _findings(
        self, linter: _Linter, program: str, member: str, draft: Draft, paths: Sequence[str]
    ) -> list[_Finding]:
        sandbox, shadow, python = (
            self._environment.sandbox,
            self._environment.shadow,
            await self._environment.any_python(member),
        )
        await shadow.set(draft)
        if not (files := [f"./{os.path.relpath(path, member)}" for path in paths if shadow.read(path) is not None]):
            return []
        options = [option.format(cache=sandbox.check_cache, python=python.executable) for option in linter.options]
        finished = await sandbox.run_check([program, *options, *files], python, member, SECONDS, needs=Path(program))
        root = shadow.snapshot.root
        found = [
            (Path(os.path.relpath(root / member / path, root)).as_posix(), int(line), message)
            for path, line, message in linter.finding.findall(finished.output)
        ]
        if finished.stopped or (finished.status > 1 and not found):
            self._broken.add(linter.name)
            said = truncate_middle(finished.output.strip().rpartition("\n")[2], 200)
            self._emit(Notice(f"Edits are not checked with {linter.name}, since it {finished.ending}. {said}".strip()))
        return found


def _gist(finding: _Finding) -> tuple[str, str]:
    """The same after lines have moved."""
    return finding[0], re.sub(r"\d+", "", finding[2])
