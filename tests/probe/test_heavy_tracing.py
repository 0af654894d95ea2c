"""A test that repeats itself is traced cheaply, and in the same way on every Python."""

import json
import runpy
import subprocess
import textwrap
from pathlib import Path

import pytest

from proofmend import probe
from proofmend.probe import tracer
from proofmend.probe.event_sources import SETTRACE
from proofmend.probe.project_files import ProjectFiles
from proofmend.runners import flakiness
from proofmend.workspace.draft import Draft
from tests.support.programs import needs_python

LIB = """\
def weigh(number):
    if number == 900:
        return 0
    return number % 7
def weigh_all(count):
    total = 0
    for number in range(count):
        total += weigh(number)
    return total
"""


@pytest.fixture
def trace_test(tmp_path, monkeypatch):
    monkeypatch.setattr(tracer, "_HOT_RUNS", 50)
    (tmp_path / "lib.py").write_text(LIB)

    def trace(body, **options):
        (tmp_path / "test_it.py").write_text("def test():\n" + textwrap.indent(body, "    "))
        test = runpy.run_path(str(tmp_path / "test_it.py"), runpy.run_path(str(tmp_path / "lib.py")))["test"]
        made = tracer.CallTracer(ProjectFiles(str(tmp_path)))
        made.source = SETTRACE
        made.start("test_it.py", **options)
        try:
            test()
        finally:
            found = made.stop()
        return found

    return trace


def lines_of(trace, file="lib.py"):
    return [line for line, _ in trace.lines[file]]


def test_a_line_that_runs_once_among_thousands_is_seen(trace_test):
    trace = trace_test("weigh_all(5000)")
    assert (lines_of(trace), trace.is_partial) == ([2, 3, 4, 6, 7, 8, 9], False)
    assert max(time for _, time in trace.lines["lib.py"]) < 300
    assert (trace.calls["lib.py"][0].name, trace.calls["lib.py"][0].result) == ("weigh_all", "14991")


def test_a_hot_function_is_recorded_again_at_the_tests_next_line(trace_test):
    latest = trace_test("weigh_all(5000)\nweigh(12345)").calls["lib.py"][-1]
    assert (latest.arguments, latest.result) == ({"number": "12345"}, "4")


def test_a_trace_says_so_if_it_may_have_missed_a_line(trace_test, monkeypatch):
    monkeypatch.setattr(tracer, "_MOST_HOT_EVENTS", 100)
    trace = trace_test("weigh_all(5000)")
    assert (lines_of(trace), trace.is_partial) == ([2, 4, 6, 7, 8, 9], True)


def test_a_trace_is_whole_if_every_line_of_its_longest_loops_was_seen(trace_test, monkeypatch):
    monkeypatch.setattr(tracer, "_MOST_HOT_EVENTS", 100)
    trace = trace_test("for _ in range(5000):\n    pass\nweigh(1)\ndone = True\nassert done")
    assert (lines_of(trace, "test_it.py"), trace.is_partial) == ([2, 3, 4, 5, 6], False)


def test_a_neighbour_is_given_up_in_a_loop_without_calls(trace_test, monkeypatch):
    monkeypatch.setattr(tracer, "ring_now", lambda: None)
    assert trace_test("for _ in range(50_000):\n    pass", most_steps=10_000).limits == ["steps"]


@pytest.mark.parametrize(
    "ending",
    [
        "import sys; sys.settrace(None)",
        "def deep(): deep()\ntry: deep()\nexcept RecursionError: pass",
    ],
)
def test_a_trace_that_the_test_has_ended_says_so(trace_test, monkeypatch, ending):
    monkeypatch.setattr(tracer, "_HOT_RUNS", 20_000)
    assert trace_test(f"{ending}\nweigh(1)").limits == ["replaced"]


def test_a_generator_that_was_hot_in_one_test_is_traced_in_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(tracer, "_HOT_RUNS", 50)
    monkeypatch.setattr(tracer, "_MOST_HOT_EVENTS", 100)
    (tmp_path / "lib.py").write_text("def fixture():\n for _ in range(999): pass\n yield\n done = 1\n yield done\n")
    fixture = runpy.run_path(str(tmp_path / "lib.py"))["fixture"]()
    made = tracer.Tracer(ProjectFiles(str(tmp_path)))
    made.source = SETTRACE
    for _ in range(2):
        made.start()
        next(fixture)
        trace = made.stop()
    assert (lines_of(trace), trace.is_partial) == ([4, 5], False)


async def test_a_heavy_test_is_repeated_only_twice(project):
    project.write("""
        --- test_it.py
        import time
        def test_it():
            end = time.process_time() + 0.9
            while time.process_time() < end: pass
    """)
    async with project.runner() as runner:
        outcomes = await flakiness.repeat(runner, Draft(), ["test_it.py"], should_pass=True)
    assert outcomes == {"test_it.py::test_it": ["passed", "passed"]}


def test_both_sources_of_events_give_the_same_traces(tmp_path):
    python = needs_python("NEWEST")
    (tmp_path / "probe").symlink_to(Path(probe.__file__).parent)
    command = [python, "-B", Path(__file__).with_name("trace_both_ways.py")]
    by_settrace, by_monitoring = json.loads(subprocess.check_output(command, env={"PYTHONPATH": str(tmp_path)}))
    for name, trace in by_settrace.items():
        # Starting and stopping takes a few calls, which differ.
        assert trace.pop("steps") == pytest.approx(by_monitoring[name].pop("steps"), abs=30)
    assert by_monitoring == by_settrace
    assert by_monitoring["calls heavy"]["calls"]["trace_both_ways.py"][-1]["name"] == "forgiving"
    assert by_monitoring["older thread"]["calls"]["trace_both_ways.py"][0]["result"] == "'went on'"
    assert [each["values"] for each in by_monitoring["logpoint heavy"]["answers"]] == [["0"], ["399"]]
