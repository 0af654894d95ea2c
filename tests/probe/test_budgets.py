"""The evidence does not depend on the machine's speed, and says what a limit has left out."""

import pytest

from proofmend.diagnosis import deep_trace
from proofmend.probe import tracer
from proofmend.probe.project_files import ProjectFiles
from tests.probe.test_tracing import traced

SHOP = """
    --- shop.py
    def total(prices):
        result = 0
        for price in prices:
            result += rounded(price)
        return result
    def rounded(price):
        return round(price) if price >= 0 else 0
    --- conftest.py
    import os, time, pytest
    @pytest.fixture(autouse=True)
    def machine():
        time.sleep(float(os.environ.get("DELAY", 0)))
    --- test_shop.py
    import pytest, shop
    def test_refund():
        assert shop.total([5, -2]) == 3
    @pytest.mark.parametrize("size", range(12))
    def test_sum(size):
        assert shop.total([1] * size) == size
"""


async def brief_of(project):
    return (await project.explain("test_shop.py::test_refund"))["brief"]


async def test_a_slow_machine_gives_the_same_brief(project, monkeypatch):
    quick = await brief_of(project.write(SHOP))
    monkeypatch.setenv("DELAY", "0.2")
    assert await brief_of(project) == quick
    assert "rounded(price=-2) -> 0" in quick
    assert "It was compared" not in quick


async def test_a_heavy_neighbour_is_given_up_and_the_brief_says_so(project, monkeypatch):
    monkeypatch.setattr(deep_trace, "_NEIGHBOUR_STEPS", 400_000)
    project.write(SHOP).edit(
        "test_shop.py", "@pytest", "def test_refund_forever():\n    while True: shop.total([1])\n@pytest"
    )
    assert "It was compared with 12 of the 13 tests near it.\n" in await brief_of(project)


async def test_the_time_limit_is_named_when_it_cuts_the_comparison_short(project, monkeypatch):
    monkeypatch.setattr(deep_trace, "_SAFETY_SECONDS", 1)
    monkeypatch.setenv("DELAY", "0.2")
    project.write(SHOP)
    assert "tests near it before a time limit, so another run may rank" in await brief_of(project)


@pytest.mark.parametrize(
    ("name", "value", "why"),
    [("SLOWEST_TEST", -1, "it takes more than -1 s"), ("failure_place", id, "it did not fail in the same way")],
)
async def test_missing_calls_are_explained(project, monkeypatch, name, value, why):
    monkeypatch.setattr(deep_trace, name, value)
    brief = await brief_of(project.write(SHOP))
    assert f"Its calls were not recorded, and it was not compared with passing tests: {why}" in brief
    assert "shop.py:6 rounded" in brief


def test_values_end_after_a_number_of_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(tracer, "_MOST_CALLS_WITH_VALUES", 3)
    (file := tmp_path / "lib.py").write_text("def often(n): pass\ndef once(n): pass\n")
    exec(compile(file.read_text(), file, "exec"), lib := {})
    trace = traced(
        tracer.CallTracer(ProjectFiles(str(tmp_path))), lambda: lib["once"](len([*map(lib["often"], "abcde")]))
    )
    assert [call.arguments["n"] for call in trace.calls["lib.py"]] == ["'a'", "'b'", "'c'", "5"]
    assert (trace.limits, trace.is_partial) == (["values"], False)
