"""A client that has language models of its own, as VS Code has."""

import asyncio
from dataclasses import asdict

import pytest

from proofmend.lsp.protocol import CALL_MODEL, LIST_MODELS, VERSION
from proofmend.session_api.relay import EditorModel, RelayedCall, RelayedText
from tests.lsp.known_fix import FAILING
from tests.support.editor import Panel, eventually

OPTIONS = {"model": "vscode:copilot/small", "compareBudget": 0}
RIGHT = {"path": "shop/shipping.py", "old_string": "subtotal > FREE_FROM", "new_string": "subtotal >= FREE_FROM"}


class PanelWithModels(Panel):
    """Each reply is a list of parts. When they have run out, the model is silent until it is cancelled."""

    def __init__(self, root, *replies):
        super().__init__(root)
        self.replies, self.requests, self.was_cancelled = list(replies), [], False
        self.client.feature(LIST_MODELS)(
            lambda _: {"models": [asdict(EditorModel("copilot/small", "S", 64_000, True))]}
        )

        @self.client.feature(CALL_MODEL)
        async def call_model(params):
            self.requests.append(params.request)
            try:
                for part in self.replies.pop(0) if self.replies else await asyncio.Event().wait():
                    await self.request("modelPart", id=params.id, part=part and asdict(part))
            except asyncio.CancelledError:
                self.was_cancelled = True
                raise
            return {"outcome": {"input_tokens": 1000, "output_tokens": 20}}


@pytest.fixture
def shop(project):
    return project.copy_example()


async def test_a_failing_test_is_fixed_with_no_key(shop):
    first = [None, RelayedText("Fifty "), RelayedText("counts."), RelayedCall("1", "edit_file", RIGHT)]
    second = [RelayedCall("2", "propose", {"summary": "Inclusive."})]
    async with PanelWithModels(shop.root, first, second).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION, has_models=True)
        await panel.request("send", text=f"/fix {FAILING}")
        terms = await panel.next("Asked")
        assert "sends your code to vscode:copilot/small" in terms.text
        assert ("100 calls" in terms.text, "$" in terms.text, panel.requests) == (True, False, [])
        await panel.request("answer", id=terms.id, answer="Yes")
        proposal = await panel.next("Proposed")
        assert [event.text for event in panel.before if event.type == "Streamed"] == ["Fifty ", "counts."]
        ended = await panel.next("TurnEnded")
        assert (ended.outcome.verdict, ended.outcome.usage.cost) == ("verified", None)
        assert (await panel.request("review", id=proposal.id)).cost.startswith("2 calls through VS Code, 2,000 tokens")
        assert (await panel.execute("proofmend.acceptProposal", {"id": proposal.id}))["applied"]
        assert RIGHT["new_string"] in panel.text("shop/shipping.py")
    assert "edit_file" in [tool.name for tool in panel.requests[0].tools]
    assert [part.call for part in panel.requests[1].messages[3].parts] == ["1"]
    listed = (await asyncio.to_thread(shop.main, "history")).stdout
    assert ("VS Code" in listed, "$" in listed) == (True, False)


async def stop_a_silent_model(shop):
    async with PanelWithModels(shop.root).running() as panel:
        await panel.request("handshake", protocol=VERSION, has_models=True)
        choices = (await panel.request("send", text="/model")).choices
        await panel.request("send", text=next(each.text for each in choices if "copilot/small" in each.label))
        sent = await panel.request("send", text="What is this?", mode="ask")
        await panel.request("answer", id=(await panel.next("Asked")).id, answer="Yes")
        await eventually(lambda: panel.requests)
        await panel.execute("proofmend.cancel", {})
        assert (await panel.next("TurnEnded")).outcome.error.code == "cancelled"
        await eventually(lambda: panel.was_cancelled)
    return sent.conversation


def test_stopping_reaches_the_model_and_the_terminal_says_why_it_cannot_go_on(shop):
    resumed = shop.main("resume", asyncio.run(stop_a_silent_model(shop)))
    assert resumed.returncode == 2
    assert "only from Proofmend's extension for VS Code" in " ".join(resumed.stderr.split())


async def test_a_client_without_models_is_never_asked_for_them(shop):
    async with Panel(shop.root).running(options=OPTIONS) as panel:
        await panel.request("handshake", protocol=VERSION)
        await panel.request("send", text="What is this?")
        error = (await panel.next("TurnEnded")).outcome.error
        assert error.message.endswith("for VS Code. Go on there, or name another with the model setting.")


async def test_an_untrusted_project_cannot_choose_the_editors_model(project):
    project.write('--- pyproject.toml\n[tool.proofmend]\nmodel = "vscode:copilot/small"\n')
    async with PanelWithModels(project.root).running() as panel:
        await panel.request("handshake", protocol=VERSION, has_models=True)
        assert (await panel.request("project")).model is None
        await panel.execute("proofmend.trustFolder", {})
        assert (await panel.request("project")).model == "vscode:copilot/small"
