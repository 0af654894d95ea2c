"""The user edits the proposed side before accepting."""

import codecs

import pytest

from proofmend.tasks.proposals.revise import encode_like
from proofmend.workspace.text import NotTextError
from tests.lsp.test_staying_true import FIX, RIGHT, SHIPPING, WRONG, connected, propose_untested
from tests.support.fake_provider import edit, propose
from tests.support.repository import with_own_git_settings

LATIN = b"# coding: latin-1\n"


@pytest.mark.parametrize(
    ("proposed", "text", "revised"),
    [
        (b"a\r\nb\nc\r\n", "a\nnew\nb\nC\n", b"a\r\nnew\nb\nC\r\n"),
        (b"a\nb\n", "a\r\nB", b"a\nB\n"),
        (b"a\nb", "A\nb\n", b"A\nb"),
        (codecs.BOM_UTF8 + b"a\n", "b\n", codecs.BOM_UTF8 + b"b\n"),
        (b"a\n", "\ufeffb\n", b"b\n"),
        ("\ufeffa\r\n".encode("utf-16-le"), "é\n", "\ufeffé\r\n".encode("utf-16-le")),
        (LATIN + b"a\n", LATIN.decode() + "é\n", LATIN + b"\xe9\n"),
        (b"", "a\n", b"a\n"),
        (b"a\n", "", b""),
    ],
)
def test_an_edit_keeps_line_ends_bom_encoding_and_final_newline(proposed, text, revised):
    assert encode_like(proposed, text, "a.py") == revised


def test_a_character_that_the_encoding_cannot_hold_is_refused():
    with pytest.raises(NotTextError, match="cannot hold '€'"):
        encode_like(LATIN, LATIN.decode() + "€\n", "a.py")


async def revise(panel, proposal, old, new):
    (file,) = (await panel.request("review", id=proposal)).files
    await panel.request("revise", id=proposal, files={file.path: file.new.replace("\r\n", "\n").replace(old, new)})
    proposed = await panel.next("Proposed")
    assert (await panel.next("Offered")).id == proposed.id != proposal
    return proposed.id, proposed.files, (await panel.next("TurnEnded")).outcome.verdict


async def test_each_edit_is_tested_and_shown_with_its_own_verdict_and_the_model_is_told(
    shop, model, monkeypatch, tmp_path
):
    model.will(["Noted."])
    with_own_git_settings(monkeypatch, tmp_path)
    (shop / SHIPPING).write_bytes(before := (shop / SHIPPING).read_bytes().replace(b"\n", b"\r\n"))
    shop.commit()
    proposal = propose_untested(shop, {**FIX, "shop/cart.py": (b"class Line:", b"class Line:  # new")})
    async with connected(shop, model="llamacpp:small") as panel:
        await panel.request("review", id=proposal, decision="reject", path="shop/cart.py")
        proposal, files, verdict = await revise(panel, proposal, RIGHT, "subtotal < FREE_FROM")
        assert (files, verdict) == ([SHIPPING], "failed")
        proposal, _, verdict = await revise(panel, proposal, "subtotal < FREE_FROM", "FREE_FROM <= subtotal")
        assert verdict == "verified"
        conversation = proposal.partition(".")[0]
        assert "FREE_FROM <= subtotal" in (await panel.request("draft", conversation=conversation)).files[0].new
        await panel.request("send", conversation=conversation, text="See?", mode="ask")
        await panel.next("TurnEnded")
        told = str(model.requests[0]["messages"][-1])
        assert f"Keep their version, and read these again: shop/cart.py, {SHIPPING}" in told
        assert "their version is verified" in told
        await panel.execute("proofmend.acceptProposal", {"id": proposal})
        assert "The proposal was edited" in (await panel.request("commitMessage")).message
    assert (shop / SHIPPING).read_bytes() == before.replace(WRONG.encode(), b"FREE_FROM <= subtotal")


async def test_the_model_learns_of_edits_that_were_accepted_before_its_next_turn(shop, model):
    model.will([edit(SHIPPING, WRONG, RIGHT), propose()], ["Noted."])
    async with connected(shop, model="llamacpp:small") as panel:
        conversation = (await panel.request("send", text="Make fifty free.")).conversation
        proposal = (await panel.next("Offered")).id
        await panel.next("TurnEnded")
        proposal, _, _ = await revise(panel, proposal, RIGHT, "FREE_FROM <= subtotal")
        await panel.execute("proofmend.acceptProposal", {"id": proposal})
        await panel.next("TurnEnded")
        await panel.request("send", conversation=conversation, text="See?", mode="ask")
        await panel.next("TurnEnded")
    told = str(model.requests[-1]["messages"][-1])
    assert "accepted your proposal" in told
    assert f"Keep their version, and read these again: {SHIPPING}" in told


async def test_edits_that_cannot_be_tested_leave_the_proposal_waiting(shop):
    proposal, before = propose_untested(shop), (shop / SHIPPING).read_text()
    async with connected(shop) as panel:
        for files, said in (({"../a.py": ""}, "does not change ../a.py"), ({SHIPPING: before}, "changes nothing")):
            await panel.request("revise", id=proposal, files=files)
            assert said in (await panel.next("TurnEnded")).outcome.error.message
        assert (await panel.request("review", id=proposal)).verdict.status == "verified"
