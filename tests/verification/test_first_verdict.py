"""The first verdict on a project with many test files compiles them only once."""

from proofmend.runners.runner import TestRunner as Runner
from proofmend.verification import suite
from tests.verification.samples.calculator import FIX, TARGET


async def test_the_snapshot_is_listed_ahead_of_the_suite_and_still_shows_a_lost_test(calc, monkeypatch):
    monkeypatch.setattr(suite, "_FEWEST_TO_COMPILE", 3)
    calc.write("".join(f"--- tests/test_{n}.py\ndef test_it(): pass\ndef test_more(): pass\n" for n in range(5)))
    sides, run = [], Runner.run

    async def note_and_run(self, draft, request, *others, **options):
        if not request.collect:
            sides.append("draft" if draft else "snapshot")
        return await run(self, draft, request, *others, **options)

    monkeypatch.setattr(Runner, "run", note_and_run)
    assert (await calc.verify(calc.patch(FIX), TARGET))["verdict"] == "verified"
    assert sides == ["snapshot", "draft"]

    monkeypatch.setattr("proofmend.shadow.shadow.Shadow.count_uncompiled", lambda self, paths: len(paths))
    result = await calc.verify(calc.patch(FIX, ("tests/test_3.py", "def test_more(): pass\n", "")), TARGET)
    assert result["verdict"] != "verified"
    assert "test_more" in " ".join(result["reasons"])
