"""A heavy test runs less often than a light one, and gets the same evidence."""

import pytest

from proofmend.diagnosis import heavy_tests
from proofmend.diagnosis.investigation import complete_evidence
from proofmend.diagnosis.reproduce import reproduce
from proofmend.runners.runner import TestRunner as Runner

TEST = "test_it.py::test_many"


@pytest.fixture
def look_into(project, monkeypatch):
    monkeypatch.setattr(heavy_tests, "_HEAVY_SECONDS", 0)
    requests, run = [], Runner.run

    async def note_and_run(self, draft, request, *others, **options):
        requests.append(request)
        return await run(self, draft, request, *others, **options)

    monkeypatch.setattr(Runner, "run", note_and_run)

    async def look(earlier="pass", only_explains=True):
        project.write(f"""
            --- lib.py
            BOX = [10]
            def weigh(count):
                total = 0
                for number in range(count):
                    total += 1
                return total
            def count_boxes(weight):
                return weight // BOX[0]
            --- test_it.py
            from lib import BOX, count_boxes, weigh
            def test_none():
                assert count_boxes(weigh(0)) == 0
                {earlier}
            def test_many():
                assert count_boxes(weigh(99_999)) == 10_000
        """)
        async with project.runner() as runner:
            found = await reproduce(runner, [TEST], lambda event: None, is_deep=True)
            found = await complete_evidence(found, runner, [TEST], lambda event: None, only_explains)
        return found.evidence, requests

    return look


def list_calls(evidence):
    return " ".join(call for suspect in evidence.suspects for call in suspect.calls)


async def test_a_heavy_test_is_explained_from_two_runs(look_into):
    evidence, requests = await look_into()
    assert [request.skips_focus_test for request in requests] == [False, False, True]
    assert "count_boxes(weight=99999) -> 9999" in list_calls(evidence)
    assert evidence.groups[0].failing_near == (TEST,)
    assert not any("compared with" in sentence for sentence in evidence.groups[0].circumstances)


@pytest.mark.parametrize("options", [{"only_explains": False}, {"earlier": "import random"}])
async def test_it_is_still_repeated_for_a_verdict_or_if_chance_may_matter(look_into, options):
    _, requests = await look_into(**options)
    assert any(request.forked_runs for request in requests)


async def test_it_is_traced_on_its_own_if_an_earlier_test_changes_its_values(look_into):
    evidence, _ = await look_into("BOX[0] = 20")
    assert not evidence.groups[0].results[0].trace.is_partial
    assert "count_boxes(weight=99999) -> 9999" in list_calls(evidence)
