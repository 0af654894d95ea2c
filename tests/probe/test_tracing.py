"""Watching a test changes nothing for it, and tells only what happened."""

import asyncio
import os
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from proofmend.probe.logpoints import LogpointTracer
from proofmend.probe.project_files import ProjectFiles
from proofmend.probe.records import Logpoint
from proofmend.probe.tracer import CallTracer, Tracer

LIB = """\
import asyncio
def one():
    return 1
def rows():
    yield 1
    yield None
    yield 2
async def stuck():
    await asyncio.Event().wait()
async def fetch():
    return await asyncio.sleep(
        0, 5
    )
"""


@pytest.fixture
def lib(tmp_path):
    (tmp_path / "lib.py").write_text(LIB)
    return SimpleNamespace(**runpy.run_path(str(tmp_path / "lib.py")), project=ProjectFiles(str(tmp_path)))


def traced(tracer, action):
    tracer.start()
    try:
        action()
    finally:
        trace = tracer.stop()
    return trace


@pytest.mark.parametrize("name", ["os.path.join", "os.path.split", "os.path.abspath", "os.stat", "os.lstat"])
def test_a_tests_mock_is_not_called(lib, name):
    def action():
        with patch(name) as mock:
            lib.one()
        mock.assert_not_called()

    assert traced(Tracer(lib.project, None), action).lines == {"lib.py": [(3, 1)]}


def test_links_are_followed(lib, tmp_path):
    (tmp_path / "deep/er").mkdir(parents=True)
    for link, target in {"short": "deep/er", "deep/alias.py": "../lib.py", "out": os.__file__, "loop": "loop"}.items():
        (tmp_path / link).symlink_to(target)
    names = ["short/../alias.py", "./short//", "deep/..", "out", "loop/x.py", "absent.py"]
    found = [lib.project.relative(f"{tmp_path}/{name}") for name in names]
    assert found == ["lib.py", "deep/er", ".", None, None, None]


def test_a_file_is_the_projects_while_another_thread_is_finding_that_out(lib, tmp_path):
    look, found = lib.project._relative, []

    def interrupted(filename):
        if threading.current_thread() is threading.main_thread():
            with ThreadPoolExecutor() as pool:
                found.append(pool.submit(lib.project.relative, filename).result())
        return look(filename)

    with patch.object(lib.project, "_relative", interrupted):
        assert [lib.project.relative(str(tmp_path / "lib.py"))] == found == ["lib.py"]


def test_a_thread_that_outlasts_a_test_is_seen_in_the_next(lib):
    with ThreadPoolExecutor(1) as pool:
        traces = [traced(CallTracer(lib.project), lambda: pool.submit(lib.one).result()) for _ in range(2)]
    assert [list(trace.lines) for trace in traces] == [["lib.py"]] * 2


def test_waiting_is_not_returning_and_none_can_be_yielded(lib):
    async def run():
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(lib.stuck(), 0.01)
        await lib.fetch()
        list(lib.rows())
        next(lib.rows())

    calls = traced(CallTracer(lib.project), lambda: asyncio.run(run())).calls["lib.py"]
    assert calls[0].ending != "returned"
    assert [(c.ending, c.result) for c in calls[1:]] == [("returned", "5"), ("yielded", "1, None, 2"), ("yielded", "1")]


def test_going_on_after_an_await_is_no_new_hit(lib, tmp_path):
    (file := tmp_path / "other.py").write_text("async def f(g):\n    return max(\n        await g(), 1\n    )\n")
    function = runpy.run_path(str(file))["f"]
    tracer = LogpointTracer(lib.project, Logpoint("other.py", 2, 4, ["1"], [1], ""))
    assert traced(tracer, lambda: asyncio.run(function(lib.fetch))).hits == 1
