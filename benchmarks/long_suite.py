"""How soon the tests that may reach a one-function change have run, in a second verdict on Sphinx's suite.

Every run is in the sandbox, since some of Sphinx's tests would use the network. It needs micromamba for Python 3.13.
"""

import argparse
import ast
import asyncio
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1]))

from cases import SCRIPT
from heavy_tests import make_python
from proofmend.core.events import Event, Notice
from proofmend.probe.records import RunRequest
from proofmend.runners.suite_history import history_path
from proofmend.session_api.requests import Verify
from proofmend.workspace.draft import Draft
from table import Row, print_table
from tests.support.project import Project, RecordingClient

CASE = "sphinx-8.2.2-_parse_module_options"
SEED = 0
CHANGES = 7
TARGET = 0.2
GIVE_UP_SHARE = 0.3
"""A verdict is stopped at this share of the suite's time, and then counts as never getting there."""


def make_project(folder: Path) -> Project:
    if not (root := folder / "long-suite").exists():
        script = [make_python(folder, "3.13"), SCRIPT, "--cases", SCRIPT.with_name("large.json")]
        for command in ("make", "fix"):
            subprocess.run([*script, command, CASE, root], check=True, stdout=subprocess.DEVNULL)
    return Project(root)


def choose_changes(project: Project) -> Iterator[tuple[str, str]]:
    """Yield functions drawn evenly from all of Sphinx's, each with a patch that adds a harmless statement to it."""
    functions = []
    for file in sorted((project / "sphinx").rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.FunctionDef) and node.body[-1].col_offset == node.col_offset + 4:
                functions.append((file, node))
    for file, node in random.Random(SEED).sample(functions, CHANGES + 1):
        path, lines = file.relative_to(project.root).as_posix(), file.read_text("utf-8").splitlines(keepends=True)
        end = node.end_lineno
        added = f"{' ' * (node.col_offset + 4)}assert True\n"
        yield f"{path}::{node.name}", project.patch((path, "".join(lines[:end]), "".join([*lines[:end], added])))


async def time_suite(project: Project, settings: dict[str, object]) -> float:
    """Return the time of a fresh pytest that records nothing."""
    async with project.runner(**settings) as runner:
        await runner.run(Draft(), RunRequest(select=[]))  # this writes the bytecode
        started = time.monotonic()
        await runner.run(Draft(), RunRequest())
        return time.monotonic() - started


class Stopwatch(RecordingClient):
    """A client that waits for the news that the tests that may reach the change have run."""

    def __init__(self) -> None:
        super().__init__()
        self.news: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def on_event(self, event: Event) -> None:
        if isinstance(event, Notice) and event.text.startswith("So far") and not self.news.done():
            self.news.set_result(event.text)


async def time_first_results(
    project: Project, change: str, settings: dict[str, object], most: float
) -> tuple[float, str]:
    """Return the time from the request until every test that may reach the change has run, and what was said."""
    started, client = time.monotonic(), Stopwatch()
    verifying = asyncio.create_task(project.session(client=client, **settings).run(Verify(change.encode())))
    await asyncio.wait([client.news, verifying], timeout=most, return_when=asyncio.FIRST_COMPLETED)
    seconds, news = time.monotonic() - started, client.news.result() if client.news.done() else "nothing yet"
    verifying.cancel()
    with suppress(asyncio.CancelledError):
        await verifying
    return seconds if news.startswith(("So far, all", "So far, the", "So far, no test")) else float("inf"), news


async def record_suite(project: Project, change: str, settings: dict[str, object]) -> float:
    """Return the time of a first verdict's run without the change. Its later runs would record the same again."""
    started, client = time.monotonic(), RecordingClient()
    verifying = asyncio.create_task(project.session(client=client, full=True, **settings).run(Verify(change.encode())))
    while not (verifying.done() or history_path(project.root).exists()):
        await asyncio.wait([verifying], timeout=0.1)
    seconds = time.monotonic() - started
    verifying.cancel()
    with suppress(asyncio.CancelledError):
        await verifying
    return seconds


async def measure(project: Project, arguments: Sequence[str]) -> list[Row]:
    settings = {"python": str(project / ".venv"), "compare_budget": 0, "pytest_args": list(arguments)}
    (_, first), *changes = choose_changes(project)
    suite, recorded, times = await time_suite(project, settings), await record_suite(project, first, settings), []
    history = history_path(project.root).read_bytes()
    for name, change in changes:
        history_path(project.root).write_bytes(history)  # so that each is a second verdict
        seconds, news = await time_first_results(project, change, settings, GIVE_UP_SHARE * suite)
        print(f"{name}: {seconds:.1f} s: {news}", file=sys.stderr)
        times.append(seconds)
    median, within = statistics.median(times), sum(seconds <= TARGET * suite for seconds in times)
    share = f"{median / suite:.2f}" if median < suite else f"over {GIVE_UP_SHARE}"
    return [
        Row(
            "A second verdict in Sphinx: time until all tests that may reach a one-function change have run",
            f"{share} of the suite ({median:.0f} s, {suite:.0f} s); {within} of {len(times)} changes within a fifth",
            "a fifth of the suite",
            median <= TARGET * suite,
        ),
        Row(
            "The run that records what the tests call",
            f"{recorded / suite:.2f} times ({recorded:.0f} s, {suite:.0f} s)",
        ),
    ]


def rows(folder: Path, arguments: Sequence[str] = ()) -> list[Row]:
    project = make_project(folder)
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ):
        os.environ.update({f"XDG_{kind}_HOME": f"{name}/{kind}" for kind in ("CACHE", "STATE", "CONFIG")})
        return asyncio.run(measure(project, arguments))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tests", nargs="*", help="a part of the suite, to try the benchmark on")
    given = parser.parse_args()
    print_table("A long suite", rows(given.folder.resolve(), given.tests))
