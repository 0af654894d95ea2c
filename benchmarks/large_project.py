"""What a large project costs a task, and whether all of a name's references are found there."""

import ast
import asyncio
import gc
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from proofmend.core.events import ShellState
from proofmend.runners.environment import TestEnvironment
from proofmend.session_api.requests import Fix
from proofmend.tools.working_copy import WorkingCopy
from proofmend.workspace.draft import Draft
from tests.support.project import Project

sys.path.insert(0, str(Path(__file__).parents[1]))

import django_project as django
from proofmend.conversation.agent_state import AgentState
from proofmend.runners.runner import TestRunner
from proofmend.session.environments import keep_environments
from proofmend.session.gc_tuning import Collector
from proofmend.shadow.shadow import Shadow
from proofmend.tools.context import ToolContext
from proofmend.tools.symbols import find_references
from table import Row, print_table
from tests.support.fake_provider import FakeProvider, edit, propose

MODEL = "claude-sonnet-5-6"
ROUNDS = 3
PAUSE = 2
"""The seconds between two tasks, in which the environment gets ready for the next."""
COLLECTOR = Collector()
NAMES = {
    "ImproperlyConfigured": ("django/core/exceptions.py", {"django.core.exceptions"}),
    "gettext_lazy": ("django/utils/translation/__init__.py", {"django.utils.translation"}),
    "Model": (
        "django/db/models/base.py",
        {
            "django.db.models",
            "django.db.models.base",
            "django.contrib.gis.db.models",
        },
    ),
}
"""Where each is defined, and the modules that it is imported from."""


def rows(folder: Path) -> Iterator[Row]:
    one, ten = django.django_project(folder), django.django_project(folder, times=10)
    with tempfile.TemporaryDirectory() as name, FakeProvider() as stand_in:
        stand_in.will([edit(django.FILE, django.WRONG, django.RIGHT), propose()])
        with patch.dict(os.environ, django.environment(Path(name), stand_in.url, FakeProvider.KEY), clear=True):
            gc.set_threshold(200_000)  # this and the collector are as in the worker
            yield from asyncio.run(overheads(one, ten))
            yield from asyncio.run(references(one))


async def overheads(one: Path, ten: Path) -> list[Row]:
    """The tasks run one after another in one process, as an editor's do."""

    async def measure(model: str, *roots: Path) -> list[float]:
        rounds = []
        for _ in range(ROUNDS + 1):
            bare = await asyncio.to_thread(bare_pytest, one)
            rounds.append([bare, *[await overhead(root, model) for root in roots]])
        return list(map(statistics.median, zip(*rounds[1:], strict=True)))

    def compare(label: str, bare: float, ours: float) -> Row:
        measured = f"{ours / bare:.1f} bare pytest runs ({ours:.2f} s, {bare:.2f} s)"
        return Row(f"Overhead of a second fix in Django, with {label}", measured, "2 runs", ours <= 2 * bare)

    async with keep_environments():
        bare, small, large = await measure("none", one, ten)
        with_model = compare("the stand-in", *await measure(MODEL, one))
    measured = f"{large / small:.1f} times ({large:.2f} s, {small:.2f} s)"
    growth = Row("That overhead with 10 times the files", measured, "6 times", large <= 6 * small)
    return [with_model, compare("no model", bare, small), growth]


def bare_pytest(root: Path) -> float:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "pytest", django.TEST], cwd=root, capture_output=True, check=False)
    assert b"1 failed" in done.stdout, done.stdout
    return time.perf_counter() - started


async def overhead(root: Path, model: str) -> float:
    """A fix's time, less that of its test runs. Setting the shadow right before and after them is overhead."""
    with _stopwatch() as seconds:
        session = Project(root).session(model=model, python=sys.executable, compare_budget=0)
        verdict = (await session.run(Fix((django.TEST,)))).verdict
    assert verdict.status == "verified", verdict
    await asyncio.sleep(PAUSE)
    COLLECTOR.after_task()
    return seconds["overhead"]


@contextmanager
def _stopwatch() -> Iterator[Counter[str]]:
    """Each moment counts for the innermost of these methods that is running."""
    methods = [(TestRunner, "run", "tests"), (TestEnvironment, "any_python", "overhead")]
    methods += [(Shadow, "set", "overhead"), (Shadow, "restore", "overhead")]
    seconds: Counter[str] = Counter()
    running, last = ["overhead"], time.perf_counter()

    def lap() -> None:
        nonlocal last
        since, last = last, time.perf_counter()
        seconds[running[-1]] += last - since

    def timed(method: Callable[..., Awaitable[Any]], account: str) -> Callable[..., Awaitable[Any]]:
        async def wrapper(*arguments: Any, **options: Any) -> Any:
            lap()
            running.append(account)
            try:
                return await method(*arguments, **options)
            finally:
                lap()
                running.pop()

        return wrapper

    with ExitStack() as patches:
        for owner, name, account in methods:
            patches.enter_context(patch.object(owner, name, timed(getattr(owner, name), account)))
        yield seconds
        lap()


async def references(root: Path) -> list[Row]:
    table, turn = [], Project(root).turn(python=sys.executable)
    async with turn.runner([]) as runner:
        context = ToolContext(
            runner,
            WorkingCopy(runner.environment, Draft(), ShellState()),
            AgentState(),
            turn.emit,
            turn.ask,
            lambda name: None,
            lambda path: False,
        )
        for name, (path, modules) in NAMES.items():
            lines = (root / path).read_text().split("\n")
            line = next(number for number, text in enumerate(lines, 1) if re.match(rf"(class )?{name}\b", text))
            started = time.perf_counter()
            answer = await find_references(context, path, line, name)
            seconds, is_partial = time.perf_counter() - started, "(partial" in answer
            listed, counted = _listed(answer), set(_counted(root, name, modules))
            measured = f"{len(counted & listed):,} of {len(counted):,} lines counted independently"
            measured += f" ({len(listed - counted):,} others{', marked as partial' * is_partial}; {seconds:.1f} s)"
            is_met = counted <= listed or is_partial
            table.append(Row(f"References of `{name}` in Django", measured, "all, or marked as partial", is_met))
    return table


def _listed(answer: str) -> set[tuple[str, int]]:
    found = re.findall(r"(?m)^(\S+\.py):([\d,]+)", answer.partition("May be the same name")[0])
    return {(path, int(line)) for path, lines in found for line in lines.split(",")}


def _counted(root: Path, name: str, modules: set[str]) -> Iterator[tuple[str, int]]:
    """The lines that spell one of the name's full names, through their file's imports. No inference is involved."""
    full_names = {f"{module}.{name}" for module in modules}
    for file in root.rglob("*.py"):
        if name.encode() not in (data := file.read_bytes()):
            continue
        path, imported = file.relative_to(root).as_posix(), {}
        nodes = list(ast.walk(ast.parse(data)))
        for node in nodes:
            for alias in node.names if isinstance(node, ast.ImportFrom) and not node.level else ():
                imported[alias.asname or alias.name] = full_name = f"{node.module}.{alias.name}"
                if full_name in full_names:
                    yield path, alias.lineno
        for node in nodes:
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                first, *rest = ast.unparse(node).split(".")
                if ".".join([imported.get(first, ""), *rest]) in full_names:
                    yield path, node.end_lineno


if __name__ == "__main__":
    print_table("In a large project", rows(Path(sys.argv[1] if sys.argv[1:] else ".venvs/bench")))
