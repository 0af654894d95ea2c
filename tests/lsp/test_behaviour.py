"""Unrun lines and differences on a proposal: where they are shown, when they come, and how they are answered."""

import asyncio
from dataclasses import replace
from pathlib import Path

import pytest
from pygls.uris import to_fs_path

from proofmend.core.behaviour import BehaviourDiff, Difference, DifferenceKind, RemainingFailure
from proofmend.lsp.finding_lines import locate_differences
from proofmend.lsp.protocol import VERSION
from proofmend.tasks.proposals import findings
from proofmend.workspace.draft import Change, Draft
from tests.behaviour.support import PLENTY
from tests.behaviour.test_answers import FEES, RIGHT, STRAY
from tests.lsp.known_fix import FAILING, VERIFIED
from tests.support.editor import Panel
from tests.support.long_suite import LongSuite

SHIPPING = "shop/shipping.py"
OPTIONS = {"model": "none", "compareBudget": PLENTY}
FREE = Difference(SHIPPING, "shipping_cost", "cost('[a](b)\x1b')", "5", "0", DifferenceKind.OTHER_VALUE, lines=(9,))
STILL_FAILS = RemainingFailure(FAILING, SHIPPING, "shipping_cost", 9, "cost(None)", "TypeError")


@pytest.fixture
def comparison(monkeypatch):
    """Stands in for the comparison, which then lasts until the test puts its result in this queue."""
    results = asyncio.Queue()
    monkeypatch.setattr(findings, "compare_behaviour", lambda *arguments, **options: results.get())
    return results


def marks(review):
    (file,) = review.files
    lines = file.new.splitlines()
    differences = [(each.difference.call, each.line, lines[each.line - 1].strip()) for each in file.differences]
    return [(line, lines[line - 1].strip()) for line in file.unrun], differences


@pytest.mark.usefixtures("bubblewrap")
async def test_findings_follow_their_hunks_and_a_difference_is_added_as_a_test_or_refused(project):
    header = ("fees.py", "def fee", "# One.\n# Two.\ndef fee")
    unrun = ("fees.py", "    return 0", "    if total is NotImplemented:\n        return 1\n    return 0")
    await project.verify(project.write(FEES).patch(header, unrun, RIGHT, STRAY), compare_budget=PLENTY)
    async with Panel(project.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        (entry,) = (await panel.request("project")).conversations
        (first,) = [e for e in (await panel.request("replay", conversation=entry.id)).events if e.type == "Proposed"]
        assert first.verdict.counts == "1 of 1 fixed, all 2 tests ran, 3 of 4 changed lines ran"
        unexpected, expected = first.verdict.behaviour.sections
        assert [(d.number, d.call, d.change) for d in unexpected.differences] == [
            (0, "is_small(10)", "was False, now True")
        ]
        assert (expected.title, expected.differences[0].expected) == ("Changes as the tests ask", True)

        small, fee = "return total <= 10", "return 0 if total >= 50 else 5"
        review = await panel.request("review", id=first.id)
        assert marks(review) == ([(5, "return 1")], [("is_small(10)", 9, small), ("fee(50)", 6, fee)])
        review = await panel.request("review", id=first.id, decision="reject", path="fees.py", line=1)
        assert marks(review) == ([(3, "return 1")], [("is_small(10)", 7, small), ("fee(50)", 4, fee)])
        review = await panel.request("review", id=first.id, decision="reject", path="fees.py", line=3)
        assert marks(review) == ([], [("is_small(10)", 5, small)])

        result = await panel.choose("Add as a test: is_small(10)", "fees.py", 1)
        second = await panel.next("Proposed")
        assert (second.files, result["verdict"]) == (["fees.py", "tests/test_is_small_behaviour.py"], "verified")
        assert (await panel.next("Offered")).id == second.id
        late = await panel.execute("proofmend.addAsTest", {"id": first.id, "difference": 0})
        assert late["error"]["code"] == "no-proposal"

        await panel.execute("proofmend.keepOldBehaviour", {"id": second.id, "difference": 0})
        assert (await panel.next("ProposalResolved")).status == "rejected"
        assert "the old behaviour stays" in panel.messages
        assert not [title for title in await panel.actions("fees.py", 1) if "proposal" in title]
        assert (await panel.execute("proofmend.addAsTest", {}))["error"]["code"] == "bad-arguments"


async def test_the_differences_join_a_proposal_that_is_offered_once(project, comparison):
    suite = LongSuite(project.copy_example(), SHIPPING, ">= FREE_FROM", "tests")
    async with Panel(project.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        fixing = asyncio.create_task(panel.execute("proofmend.fixTest", {"test": FAILING}))
        proposal = (await panel.next("Offered")).id
        suite.passes()
        while not (verdict := (await panel.next("ProposalVerdictUpdated")).verdict).is_comparing:
            assert "Offered" not in [event.type for event in panel.before]
        assert (verdict.status, verdict.is_provisional, verdict.behaviour) == ("verified", False, None)
        replay = await panel.request("replay", conversation=proposal.partition(".")[0])
        assert [event.verdict for event in replay.events if hasattr(event, "verdict")][-1] == verdict

        comparison.put_nowait(BehaviourDiff(3, (FREE,)))
        await fixing
        assert "Offered" not in [event.type for event in panel.events]
        verdict = (await panel.next("ProposalVerdictUpdated")).verdict
        assert (verdict.is_comparing, verdict.behaviour.extent) == (False, "Compared 3 calls that ran a changed line.")
        review = await panel.request("review", id=proposal)
        assert marks(review) == ([], [("cost('[a](b)\\x1b')", 9, "if subtotal >= FREE_FROM:")])


@pytest.mark.parametrize(
    ("decision", "found", "told"),
    [
        ("accept", BehaviourDiff(3), None),
        ("accept", BehaviourDiff(3, (FREE,)), "Also changes: cost('[a] (b)\\x1b') was 5, now 0. It can be undone."),
        ("accept", BehaviourDiff(3, remaining_failures=(STILL_FAILS,)), "is not verified, and can be undone"),
        ("reject", None, None),
    ],
)
async def test_a_proposal_is_answered_while_it_is_compared_and_only_news_is_told(
    project, known_fix, comparison, decision, found, told
):
    async with Panel(project.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        fixing = asyncio.create_task(panel.execute("proofmend.fixTest", {"test": FAILING}))
        proposal = await panel.next("Proposed")
        assert (proposal.verdict.is_comparing, (await panel.next("Offered")).id) == (True, proposal.id)
        await panel.request("review", id=proposal.id, decision=decision)
        assert (await panel.next("ProposalResolved")).status == f"{decision}ed"
        if found:
            comparison.put_nowait(found)
        assert (await fixing)["applied"] == (">= FREE" in (project / SHIPPING).read_text()) == (decision == "accept")
        assert told in panel.messages if told else "What you accepted" not in panel.messages


async def test_a_plain_editor_waits_for_the_differences_and_is_told_them(editor, known_fix, comparison):
    comparison.put_nowait(BehaviourDiff(3, (FREE,)))
    async with editor.running(previews=False, options=OPTIONS):
        await editor.execute("proofmend.fixTest", {"test": FAILING})
        assert "Also changes: cost('[a] (b)\\x1b') was 5, now 0." in editor.messages
        document = Path(to_fs_path(editor.client.shown_documents[-1].uri))
        assert "# Also changes:\n# - cost('[a](b)\\x1b') was 5, now 0\n# Compared 3 calls" in document.read_text()
        await editor.choose("Keep the old behaviour", SHIPPING, 9)
        assert ("the old behaviour stays" in editor.messages, editor.edits) == (True, [])


@pytest.mark.parametrize(
    ("function", "lines", "shown_at"),
    [("b", (1, 4, 7, 8), 8), ("a", (4, 7), 4), ("b", (), 7), ("LIMIT", (), 1), ("c", (), 12), ("gone", (), 1)],
)
def test_a_difference_is_shown_at_a_change_in_its_own_function(function, lines, shown_at):
    old = b"LIMIT = 1\n\ndef a():\n    return 1\n\ndef b():\n    return 2\n\ndef c():\n    x()\n    y()\n"
    new = b"LIMIT = 2\n\ndef a():\n    return 3\n\ndef b():\n    a()\n    return 4\n\ndef c():\n    x()\n"
    difference = Difference("a.py", function, "f()", "1", "2", DifferenceKind.OTHER_VALUE, lines=lines)
    verdict = replace(VERIFIED, behaviour=BehaviourDiff(1, (difference,)))
    assert list(locate_differences(verdict, Draft({"a.py": Change(old, new)}), "a.py")) == [(0, difference, shown_at)]
