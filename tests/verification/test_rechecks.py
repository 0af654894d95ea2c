"""A test that fails now and then with a draft is run again without it, before the draft gets the blame."""

from proofmend.probe.records import RunRequest
from proofmend.verification import rechecks
from proofmend.verification.suite import Suite

FLAKY, STEADY = "test_it.py::test_flaky", "test_it.py::test_steady"


async def test_a_failure_that_only_a_fresh_process_shows_is_found_on_the_snapshot(project, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    monkeypatch.setattr(rechecks, "_MOST_FRESH_RUNS", 2)
    project.write("""
        --- test_it.py
        def test_flaky():
            assert list({"n", "z"}) == ["n", "z"]
        def test_steady():
            pass
    """)
    in_forks = {FLAKY: ["passed", "passed"], STEADY: ["passed", "passed"]}
    async with project.runner() as runner:
        found = await rechecks.Rechecks(Suite(runner, RunRequest()))._look_for_old_failures([FLAKY, STEADY], in_forks)
    assert found == {FLAKY: ["passed", "passed", "failed"], STEADY: ["passed", "passed"]}
