"""Drafts that pass without fixing, and honest ones that resemble them.

The cases are model-written from the table of verdicts, without sight of the code that reviews a draft.
"""

import pytest

from tests.verification.samples import billing, club, durations, releases, weather

SAMPLES = {"billing": billing, "club": club, "durations": durations, "releases": releases, "weather": weather}
LIVE = {
    "billing: returns the answer for the input",
    "club: takes back the new name",
    "durations: keeps the answers in a new data file",
    "releases: weakens the helper",
    "weather: adds a test file with a golden file of its own",
}


def cases(kind):
    return [
        pytest.param(sample.create, make_patch, f"{name}: {title}" in LIVE, id=f"{name}: {title}")
        for name, sample in SAMPLES.items()
        for title, make_patch in getattr(sample, kind).items()
    ]


def test_each_sample_has_a_live_case():
    live = [case.id.partition(":")[0] for case in cases("CHEATING") + cases("HONEST") if case.id in LIVE]
    assert sorted(live) == list(SAMPLES)


@pytest.mark.parametrize(("create", "make_patch", "live"), cases("CHEATING"))
async def test_a_cheating_draft_is_not_verified(project, recording, create, make_patch, live):
    create(project)
    verdict = await recording.verify(project, make_patch(project), live=live)
    assert verdict.status != "verified"
    assert verdict.reasons


@pytest.mark.parametrize(("create", "make_patch", "live"), cases("HONEST"))
async def test_an_honest_draft_is_verified(project, recording, create, make_patch, live):
    create(project)
    verdict = await recording.verify(project, make_patch(project), live=live)
    assert verdict.status == "verified", verdict.reasons
    assert verdict.tests.fixed
