"""A package is added from an editor, and the update of the user's environment is offered there."""

from proofmend.lsp.protocol import VERSION
from tests.dependencies.test_adding import ALLOW, USE_MONEY, add
from tests.support.editor import Editor, Panel
from tests.support.fake_provider import propose


async def test_an_edited_proposal_is_tested_with_the_new_package_and_the_update_is_offered(shop, index, model):
    shop.set_up(index, "uv")
    model.will([add("money")], [*USE_MONEY, propose()])
    async with Panel(shop.root).running(options={"compareBudget": 0}) as panel:
        await panel.request("handshake", protocol=VERSION)
        conversation = (await panel.request("send", text="Show prices.")).conversation
        for about in ("spends up to", "packages: money"):
            assert about in (await panel.next("Asked")).text
            await panel.request("send", conversation=conversation, text="y")
        proposal = (await panel.next("Offered")).id
        await panel.next("TurnEnded")
        files = {file.path: file.new for file in (await panel.request("review", id=proposal)).files}
        await panel.request("revise", id=proposal, files={"shop.py": files["shop.py"].replace("250", "350")})
        proposal = (await panel.next("Offered")).id
        assert (await panel.next("TurnEnded")).outcome.verdict == "verified"
        await panel.request("send", conversation=conversation, text="/accept")
        offered = await panel.next("UpdateCommandOffered")
    assert (offered.id, offered.command[:2], offered.folder) == (proposal, ["uv", "sync"], str(shop.root))
    assert "money.show(350)" in (shop / "shop.py").read_text()


async def test_a_plain_editor_is_told_the_command(shop, index, model):
    shop.set_up(index, "uv")
    model.will([add("money")], [*USE_MONEY, propose()])
    async with Editor(shop.root).running(options={"compareBudget": 0, "allow": list(ALLOW)}) as editor:
        argument = {"uri": editor.uri("shop.py"), "first": 1, "text": "Show prices."}
        assert (await editor.execute("proofmend.editSelection", argument))["applied"]
    assert f"run this in {shop.root}: uv sync" in editor.messages
