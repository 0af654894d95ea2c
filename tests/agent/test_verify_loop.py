"""The checks on the model's draft, with real test runs but without finding and tracing the failure first."""

import os
import sysconfig
from contextlib import asynccontextmanager

import pytest

from proofmend.tasks.agent_run.subagents import Reviewer
from proofmend.tasks.agent_run.verify_loop import VerifyLoop
from proofmend.tasks.proposals.propose import ProposalPublisher
from proofmend.verification.verifier import Targets
from proofmend.workspace.draft import Change, Draft
from tests.support.tool_driver import tool_driver

TARGET = "test_calc.py::test_add"
SOURCE = "def add(a, b):\n    return a - b\n"


@pytest.fixture
def calc(project):
    return project.write(f"--- calc.py\n{SOURCE}").write("""
        --- test_calc.py
        from calc import add

        def test_add():
            assert add(2, 3) == 5
    """)


@asynccontextmanager
async def fixing(project):
    async def targets_for(draft):
        return Targets((TARGET,), Draft())

    async with tool_driver(project) as use:
        publisher, reviewer = ProposalPublisher(use.turn, use.runner), Reviewer(use.turn, None)
        yield use, VerifyLoop(use.context, targets_for, publisher, reviewer, is_fix=True)


def record_drafts(use, monkeypatch):
    """Return a list that gains each draft that is put in the shadow."""
    drafts, put = [], use.shadow.set

    async def record(draft, *outputs):
        drafts.append(draft)
        await put(draft, *outputs)

    monkeypatch.setattr(use.shadow, "set", record)
    return drafts


async def assert_the_model_still_has(use, draft, line):
    assert use.working_copy.draft == draft
    assert line in await use("read_file", path="calc.py")
    assert line in await use.run("cat calc.py")
    assert use.working_copy.draft == draft


async def test_a_verdict_that_runs_the_users_code_too_leaves_the_models_draft(calc, monkeypatch):
    calc.write("--- test_other.py\nfrom calc import add\ndef test_other():\n    assert add(1, 0) == 1\n")
    async with fixing(calc) as (use, loop):
        await use.edit("calc.py", "a - b", "5")
        mine, drafts = use.working_copy.draft, record_drafts(use, monkeypatch)
        assert "test_other now fails" in await loop.at_stop("Done.")
        assert Draft() in drafts
        await assert_the_model_still_has(use, mine, "return 5")


async def test_a_linters_baseline_leaves_the_models_draft(calc, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    async with fixing(calc.write("--- ruff.toml\nline-length = 100\n")) as (use, loop):
        await use.edit("calc.py", "a - b", "a + c")
        mine, drafts = use.working_copy.draft, record_drafts(use, monkeypatch)
        assert "F821" in await loop.after_reply()
        assert Draft() in drafts
        await assert_the_model_still_has(use, mine, "return a + c")


async def test_restoring_a_reviewed_draft_leaves_the_models_rework(calc):
    reviewed = Draft({"calc.py": Change(SOURCE.encode(), SOURCE.replace("a - b", "a + b").encode())})
    async with fixing(calc) as (use, loop):
        await use.edit("calc.py", "a - b", "a * b")
        mine = use.working_copy.draft
        await loop.restore_reviewed(reviewed, "Adds.")
        assert (loop.best.draft, loop.best.verdict.status) == (reviewed, "verified")
        await assert_the_model_still_has(use, mine, "return a * b")


async def test_there_are_three_tries(calc):
    async with fixing(calc) as (use, loop):
        is_sent_back = []
        for number in range(3):
            await use.edit("calc.py", "b):", f"b):\n    # {number}")
            is_sent_back.append(bool(await loop.at_stop("Done.")))
    assert (is_sent_back, loop.best.verdict.status) == ([True, True, False], "failed")
    assert "still fails" in loop.best.verdict.reason_texts[0]
