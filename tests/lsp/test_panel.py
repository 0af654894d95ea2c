"""Conversations over the custom methods, as our own clients hold them."""

import asyncio
from contextlib import nullcontext
from pathlib import Path

import pytest
from pygls.exceptions import JsonRpcException

from proofmend.lsp.protocol import VERSION
from tests.support.editor import Panel, eventually
from tests.support.fake_provider import Reply, call, edit, propose, run, thinking

RIGHT = edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM")
OPTIONS = {"model": "llamacpp:small", "ask": ["run_command"]}


async def test_a_turn_with_a_selection_an_approval_and_a_proposal(shop, model):
    model.will([thinking("Hm."), "Let me see.", run("echo hello")], [RIGHT, propose("Inclusive.")])
    async with Panel(shop.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        panel.open("shop/shipping.py")
        panel.type("shop/shipping.py", "    if subtotal > FREE_FROM:", "    if subtotal > FREE_FROM:  # unsaved")
        sent = await panel.request("send", text="Fix this.", uri=panel.uri("shop/shipping.py"), first=9, last=9)
        question = await panel.next("Asked")
        assert [(e.text, e.is_thinking) for e in panel.before if e.type == "Streamed"] == [
            ("Hm.", True),
            ("Let me see.", False),
        ]
        with pytest.raises(JsonRpcException, match="still working on a request"):
            await panel.request("send", conversation=sent.conversation, text="/continue")
        await panel.request("answer", id=question.id, answer="Once")
        proposal = await panel.next("Proposed")
        ended = await panel.next("TurnEnded")
        assert (ended.outcome.verdict, proposal.summary, panel.edits) == ("verified", "Inclusive.", [])
        assert (await panel.execute("proofmend.acceptProposal", {"id": proposal.id}))["applied"]
        assert "subtotal >= FREE_FROM:  # unsaved" in panel.text("shop/shipping.py")
    assert (
        "selection in shop/shipping.py\n9|    if subtotal > FREE_FROM:  # unsaved"
        in model.requests[0]["messages"][1]["content"]
    )


async def test_a_question_and_then_a_proposal_outlive_the_server(shop, model):
    model.will([run("echo hello")], [RIGHT, propose()])
    async with Panel(shop.root).running(options=OPTIONS, in_process=False) as panel:
        await panel.request("handshake", protocol=VERSION)
        await panel.request("send", text="Fix it.")
        question = await panel.next("Asked")
    async with Panel(shop.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        (entry,) = (await panel.request("project")).conversations
        replay = await panel.request("replay", conversation=entry.id)
        assert (entry.state, replay.state, replay.events[0].title) == ("asking", "asking", "Fix it.")
        assert [event.id for event in replay.events if event.type == "Asked"] == [question.id]
        await panel.request("answer", id=question.id, answer="Once")
        proposal = await panel.next("Proposed")
        assert next(event.text[:5] for event in panel.before if event.type == "ToolReturned") == "hello"
        await panel.next("TurnEnded")
    async with Panel(shop.root).running(options=OPTIONS) as panel:
        assert (await panel.execute("proofmend.acceptProposal", {"id": proposal.id}))["applied"]
        assert (await panel.execute("proofmend.rejectProposal", {"id": proposal.id}))["error"]["code"] == "no-proposal"
    assert len(model.requests) == 2


async def test_a_fix_goes_on_as_a_conversation_that_can_be_cancelled(shop, model):
    model.will([RIGHT, propose()], Reply(["Let me"], fault="stall"), ["It is inclusive."])
    async with Panel(shop.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        conversation = (await panel.execute("proofmend.fixTest", {}))["id"]
        await panel.next("TurnEnded")
        await panel.request("send", conversation=conversation, text="Why?")
        await panel.next("Streamed")
        await panel.execute("proofmend.cancel", {"id": conversation})
        assert (await panel.next("TurnEnded")).outcome.error.code == "cancelled"
        await panel.request("send", conversation=conversation)
        outcome = (await panel.next("TurnEnded")).outcome
    assert (outcome.summary, outcome.verdict) == ("It is inclusive.", "verified")


async def test_a_note_on_the_set_up_comes_once_in_each_conversation(project, model):
    model.will(["One."], ["Two."], ["Three."])
    project.write("--- pyproject.toml\n[tool.proofmend]\nsandbox = 'none'\n")

    def count_notes(events):
        return sum(event.type == "Notice" and "sets sandbox" in event.text for event in events)

    async def send(**params):
        sent = await panel.request("send", text="Well?", **params)
        await panel.next("TurnEnded")
        return sent.conversation, count_notes(panel.before)

    async with Panel(project.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        conversation, in_first = await send()
        (_, in_second), (_, in_another) = await send(conversation=conversation), await send()
        replay = await panel.request("replay", conversation=conversation)
    assert (in_first, in_second, in_another, count_notes(replay.events)) == (1, 0, 1, 1)


async def test_a_fix_that_is_continued_after_its_set_up_is_corrected_marks_what_fails(project):
    project.write("--- pytest.ini\n[pytest]\naddopts = --no-such-option\n--- test_a.py\ndef test_a():\n    assert 0\n")
    async with Panel(project.root).running(options={"model": "none"}) as panel:
        await panel.request("handshake", protocol=VERSION)
        conversation = (await panel.execute("proofmend.fixTest", {}))["id"]
        assert (await panel.next("TurnEnded")).outcome.error
        project.edit("pytest.ini", "--no-such-option", "")
        await panel.request("send", conversation=conversation)
        await panel.next("TurnEnded")
        assert [line for line, _ in panel.diagnostics("test_a.py")] == [2]


async def test_wrong_requests_say_what_is_wrong(shop):
    async with Panel(shop.root).running() as panel:
        for method, params, said in (
            ("project", {}, "must follow proofmend/handshake"),
            ("handshake", {"protocol": 99}, "Upgrade the server"),
            ("handshake", {"protocol": VERSION}, None),
            ("send", {"text": "Go.", "mode": "wild"}, "mode"),
            ("send", {"conversation": "../x", "text": "Go."}, "no conversation"),
            ("answer", {"id": "x.y"}, "no conversation"),
        ):
            with pytest.raises(JsonRpcException, match=said) if said else nullcontext():
                await panel.request(method, **params)
        await panel.request("send", text="Go.")
        assert (await panel.next("TurnEnded")).outcome.error.code == "no-model"


async def test_hunks_and_files_are_decided_one_by_one_and_the_accepted_part_is_saved_and_verified(shop, model):
    (shop / "old.py").write_text("a = 1\nb = 2\nc = 3\n")
    header = edit("shop/shipping.py", "from decimal", "# One.\n# Two.\nfrom decimal")
    model.will([header, RIGHT, call("move_file", path="old.py", destination="new.py"), propose()], [propose()])
    async with Panel(shop.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        await panel.request("send", text="Tidy up.")
        proposal = (await panel.next("Offered")).id
        moved, shipping = (await panel.request("review", id=proposal)).files
        assert (moved.change, moved.moved_from, shipping.hunks) == ("moved", "old.py", [1, 11])
        await panel.request("review", id=proposal, decision="reject", path="new.py")
        (left,) = (await panel.request("review", id=proposal, decision="accept", path=shipping.path, line=3)).files
        assert (left.old[:6], left.hunks, panel.edits) == ("# One.", [11], [])
        assert not (await panel.request("review", id=proposal, decision="reject")).files
        verdict = (await panel.next("PartialAcceptVerified")).verdict
        assert (verdict.status, verdict.counts[:12], len(panel.edits)) == ("failed", "0 of 1 fixed", 1)
        assert ((shop / "shop/shipping.py").read_text(), (shop / "old.py").exists()) == (left.old, True)
        await panel.next("TurnEnded")
        assert (await panel.execute("proofmend.undo", {}))["applied"]
    assert (shop / "shop/shipping.py").read_text().startswith("from decimal")


async def test_saving_keeps_the_bytes_and_leaves_the_users_own_changes_unsaved(shop, model):
    shop.edit("shop/shipping.py", "import Decimal\n", "import Decimal\r\n")
    before = shop.contents()
    model.will([RIGHT, edit("shop/cart.py", "class Line:", "class Line:  # theirs"), propose()])
    async with Panel(shop.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        panel.open("shop/shipping.py", (shop / "shop/shipping.py").read_text())  # with its line ends evened out
        panel.open("shop/cart.py")
        panel.type("shop/cart.py", "class Cart:", "class Cart:  # mine")
        await panel.execute("proofmend.fixTest", {"uri": panel.uri("tests/test_cart.py"), "first": 26})
        assert (await panel.execute("proofmend.acceptProposal", {}))["applied"]
    changed = {path.name: data for path, (data, _) in shop.contents().items() if data != before[path][0]}
    assert changed == {"shipping.py": before[shop / "shop/shipping.py"][0].replace(b"> FREE", b">= FREE")}


async def test_the_model_and_the_cap_are_agreed_to_before_the_first_paid_call(shop, model):
    model.will(["Done."])
    async with Panel(shop.root).running(options={"model": "openai:gpt-5", "maxCost": 0.5}) as panel:
        await panel.request("handshake", protocol=VERSION)
        conversation = None
        for text, answer, calls in (("Hello.", "No", 0), (None, "Yes", 1), ("Again.", None, 2)):
            conversation = (await panel.request("send", conversation=conversation, text=text)).conversation
            if answer:
                question = await panel.next("Asked")
                await panel.request("answer", id=question.id, answer=answer)
            await panel.next("TurnEnded")
            assert len(model.requests) == calls
        assert "openai:gpt-5, and spends up to $0.5" in question.text
        assert (await panel.request("complete", text="ship")).mentions[:2] == ["shipping_cost", "shop/shipping.py"]


async def test_decisions_are_kept_apart_made_once_and_void_when_the_whole_is_rejected(shop, model):
    model.will([edit("shop/shipping.py", "from decimal", "# One.\nfrom decimal"), RIGHT, propose()])
    first_hunk = {"path": "shop/shipping.py", "line": 1}
    async with Panel(shop.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        proposals = []
        for decision in ("reject", "accept"):
            await panel.request("send", text="Tidy up.", uri=Path(pytest.__file__).as_uri())
            assert (await panel.next("Started")).root == str(shop.root)
            proposals.append((await panel.next("Offered")).id)
            await panel.next("TurnEnded")
            await panel.request("review", id=proposals[-1], decision=decision, **first_hunk)
        assert not (await panel.execute("proofmend.rejectProposal", {"id": proposals[1]}))["applied"]
        accepts = [panel.request("review", id=proposals[0], decision="accept") for _ in range(2)]
        await asyncio.gather(*accepts, return_exceptions=True)
        await eventually(lambda: any(getattr(e, "status", "") == "partly accepted" for e in panel.events))
        await panel.execute("proofmend.cancel", {})
        assert "applied, but was not tested" in (await panel.next("PartialAcceptVerified")).verdict.reasons[0]
        assert (await panel.next("TurnEnded")).outcome.applied
        entries = (await panel.request("project")).conversations
    assert (len(panel.edits), "# One." in (shop / "shop/shipping.py").read_text()) == (1, False)
    assert (entries[0].state, entries[0].verdict) == ("partly accepted", "inconclusive")
