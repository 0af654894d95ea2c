"""A proposal that is shown while a long suite runs on, as our own clients see it."""

import pytest
from pygls.exceptions import JsonRpcException

from proofmend.conversation.history import find_conversation
from proofmend.core.verdict import ReasonCode
from proofmend.lsp.protocol import VERSION
from tests.lsp.test_panel import OPTIONS, RIGHT
from tests.support.editor import Panel
from tests.support.fake_provider import edit, propose
from tests.support.long_suite import LongSuite

SHIPPING, THE_REST = "shop/shipping.py", "tests/test_the_rest.py"
HEADER = edit(SHIPPING, "from decimal", "# More.\nfrom decimal")


@pytest.fixture
def suite(shop):
    return LongSuite(shop, SHIPPING, ">= FREE_FROM", "tests")


async def provisional_proposal(panel):
    proposal = await panel.next("Proposed")
    assert (proposal.verdict.is_provisional, proposal.verdict.status) == (True, "inconclusive")
    assert (await panel.next("Offered")).id == proposal.id
    return proposal.id


async def test_it_is_withdrawn_and_reworked_and_then_accepted_before_the_rest_fail(project, suite, model):
    model.will([RIGHT, propose()], [suite.holds, HEADER, propose()])
    async with Panel(project.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        conversation = (await panel.request("send", text="Mend test_free_shipping_starts_at_fifty.")).conversation
        first = await provisional_proposal(panel)
        replay = await panel.request("replay", conversation=conversation)
        assert (replay.state, replay.events[-1].verdict.is_provisional) == ("running", True)
        suite.fails_without("# More.")
        withdrawn = await panel.next("ProposalResolved")
        assert (withdrawn.id, withdrawn.status, "not enough" in withdrawn.reason) == (first, "withdrawn", True)
        with pytest.raises(JsonRpcException, match="has been answered"):
            await panel.request("review", id=first, decision="accept")

        second = await provisional_proposal(panel)
        await panel.request("review", id=second, decision="accept")
        assert (await panel.next("ProposalResolved")).status == "accepted"
        assert "# More." in (project / SHIPPING).read_text()
        suite.fails_without("# Yet more.")
        assert (await panel.next("ProposalVerdictUpdated")).verdict.status == "failed"
        assert "TurnEnded" not in [event.type for event in panel.before]
        outcome = (await panel.next("TurnEnded")).outcome
        assert (outcome.verdict, outcome.applied, len(model.requests)) == ("failed", True, 2)
        assert "What you accepted has failed, and can be undone" in panel.messages
        assert panel.diagnostics(THE_REST) == [(4, "test_the_rest: broken by the proposal that you accepted")]
        assert (await panel.execute("proofmend.undo", {}))["applied"]
        assert panel.diagnostics(THE_REST) == []
    assert "> FREE_FROM" in (project / SHIPPING).read_text()


async def test_an_edit_stops_the_run_and_is_tested_instead(project, suite, model):
    model.will([RIGHT, propose()])
    async with Panel(project.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        await panel.request("send", text="Mend it.")
        first = await provisional_proposal(panel)
        (file,) = (await panel.request("review", id=first)).files
        edited = file.new.replace("subtotal >= FREE_FROM", "FREE_FROM <= subtotal")  # the suite does not wait on this
        await panel.request("revise", id=first, files={SHIPPING: edited})
        second = (await panel.next("Offered")).id
        assert "TurnEnded" not in [event.type for event in panel.before]
        assert (await panel.next("TurnEnded")).outcome.verdict == "verified"
        assert (await panel.request("review", id=second)).files[0].new == edited
    assert len(model.requests) == 1


async def test_a_reject_or_a_cancel_stops_the_run_and_a_part_is_tested_instead(project, suite, model):
    model.will([HEADER, RIGHT, propose()])

    async def begin(panel):
        await panel.request("send", text="Mend it.")
        return await provisional_proposal(panel)

    async with Panel(project.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        await panel.execute("proofmend.rejectProposal", {"id": await begin(panel)})
        outcome = (await panel.next("TurnEnded")).outcome
        assert (outcome.verdict, outcome.applied, hasattr(outcome, "error")) == ("inconclusive", False, False)

        proposal = await begin(panel)
        await panel.request("review", id=proposal, decision="accept", path=SHIPPING, line=1)
        await panel.request("review", id=proposal, decision="reject")
        assert (await panel.next("PartialAcceptVerified")).verdict.counts.endswith("fails with or without this change")
        assert (await panel.next("TurnEnded")).outcome.applied
        await panel.execute("proofmend.undo", {})
        await panel.next("TurnEnded")

        proposal = await begin(panel)
        conversation = proposal.partition(".")[0]
        # This is all that a crash would leave.
        left = find_conversation(conversation).state.proposal.verdict
        assert (left.is_provisional, left.status, left.reason_codes) == (False, "inconclusive", [ReasonCode.CUT_SHORT])
        await panel.execute("proofmend.cancel", {})
        assert not (await panel.next("ProposalVerdictUpdated")).verdict.is_provisional
        assert (await panel.next("TurnEnded")).outcome.error.code == "cancelled"
        await panel.request("send", conversation=conversation)
        proposal = await provisional_proposal(panel)
        suite.passes()
        checked = await panel.next("ProposalVerdictUpdated")
        assert (checked.id, checked.verdict.status) == (proposal, "verified")
        await panel.next("TurnEnded")
        assert "Offered" not in [event.type for event in panel.before]
        assert (await panel.request("review", id=proposal)).verdict.status == "verified"
