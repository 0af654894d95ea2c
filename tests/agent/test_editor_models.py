"""A model that the editor calls. The errors are those that VS Code and Copilot raise."""

import pytest

from proofmend.agent.tool import ToolTraits
from proofmend.core import events
from proofmend.core.errors import ProofmendError
from proofmend.core.messages import ImagePart, Message, TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.settings import Settings
from proofmend.core.usage import Usage
from proofmend.model import protocol
from proofmend.model.factory import payment_for
from proofmend.model.relayed import Relayed
from proofmend.session_api.client import Client
from proofmend.session_api.relay import EditorModel, RelayedCall, RelayedOutcome, RelayedText, RelayFailure
from tests.support.scripted_model import ScriptedAgent

SMALL = EditorModel("copilot/small", "Small", 64_000, takes_images=True)
BLIND = EditorModel("copilot/blind", "Blind", 64_000, takes_images=False)
IMAGE = ImagePart("shot.png", "blob", "png", 40, 30, 3)
HELLO = protocol.ModelRequest("Be brief.", (), [Message("user", (TextPart("Hello."),))])


class Editor(Client):
    """Each reply is a list of parts, which may end in a failure. The last is repeated."""

    def __init__(self, *replies, models=(SMALL, BLIND)):
        self.replies, self.models, self.requests = list(replies), models, []

    async def list_models(self):
        return self.models

    async def call_model(self, request, on_part):
        self.requests.append(request)
        for part in self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]:
            if isinstance(part, RelayFailure):
                return RelayedOutcome(failure=part)
            on_part(part)
        return RelayedOutcome(1000, 20)


async def ask(editor, request=HELLO, name="copilot/small"):
    await (model := Relayed(name, editor)).ready()
    return await model.reply(request, lambda event: None)


async def test_a_conversation_is_sent_in_the_form_that_copilot_takes_whole():
    reply = (Thinking("Hm."), TextPart("First."), ToolCall("1", "look", {"at": "it"}), TextPart("Second."))
    after = (ToolResult("1", "Seen.", images=(IMAGE,)), TextPart("Go on."))
    messages = [*HELLO.messages, Message("assistant", reply), Message("user", after)]
    editor = Editor([RelayedText("Do"), None, RelayedText("ne."), RelayedCall("2", "look", {})])
    got = await ask(editor, protocol.ModelRequest("Be brief.", (), messages, images={"blob": b"PNG"}), name="small")
    (sent,) = editor.requests
    assert sent.model == "copilot/small"
    assert [(each.role, [getattr(part, "text", part.kind) for part in each.parts]) for each in sent.messages] == [
        ("user", ["Be brief."]),
        ("user", ["Hello."]),
        ("assistant", ["First.\n\nSecond.", "call"]),
        ("user", ["Seen."]),
        ("user", [IMAGE.label, "image", "Go on."]),
    ]
    assert got.parts == (TextPart("Done."), ToolCall("2", "look", {}))
    assert got.usage == Usage(1, 1000 + IMAGE.tokens, 0, 20, editor_calls=1)


async def test_an_image_is_not_sent_to_a_model_that_takes_none():
    request = protocol.ModelRequest("", (), [Message("user", (IMAGE,))], images={"blob": b"PNG"})
    with pytest.raises(protocol.ImagesRefusedError):
        await ask(editor := Editor([]), request, "blind")
    assert editor.requests == []


@pytest.mark.parametrize(
    ("code", "message", "ours", "words"),
    [
        ("NoPermissions", "Language model 'x' cannot be used by 'y'.", "model-not-allowed", "choose Allow"),
        ("NotFound", "Language model 'x' is unknown.", "no-editor-model", "Sign in again"),
        ("Blocked", "The extension has been temporarily blocked. Please try again later.", "plan-limit", "blocked"),
        ("ChatQuotaExceeded", "You've exhausted your premium model quota.", "plan-limit", "quota). Go on later, or"),
        ("ChatRateLimited", "Too many requests", "provider-unavailable", "too many requests"),
        ("Error", "Message exceeds token limit.", "context-overflow", "too large"),
        ("Error", "prompt token count of 70000 exceeds the limit of 64000", "context-overflow", "64000"),
        ("Error", "Invalid JSON for tool call", "provider-unavailable", "malformed"),
        ("Error", "Server error. Stream terminated", "provider-unavailable", "Server error"),
        ("Error", "Response got filtered.", "refusal", "declined"),
        ("Error", "Model is not supported for this request.", "provider-error", "choose another model"),
    ],
)
async def test_a_failure_says_what_to_do_next(code, message, ours, words):
    with pytest.raises(ProofmendError) as raised:
        await ask(Editor([RelayFailure(code, message)]))
    assert raised.value.code == ours
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("models", "words"),
    [((), "Sign in to GitHub Copilot"), ((BLIND,), "has no model copilot/small. It has vscode:copilot/blind.")],
)
async def test_a_missing_model_is_reported(models, words):
    with pytest.raises(ProofmendError, match=words):
        await ask(Editor(models=models))


async def test_the_code_goes_to_no_vendor_by_chance():
    names = ("router/copilot/small", "copilot/small", "other/small")
    editor = Editor([], models=[EditorModel(name, name, 64_000, takes_images=False) for name in names])
    await ask(editor)
    with pytest.raises(ProofmendError, match="Name vscode:copilot/small or vscode:other/small"):
        await ask(editor, name="small")
    assert [each.model for each in editor.requests] == ["copilot/small"]


async def look(context, at: int) -> str:
    """Look at something."""
    return f"Seen {at}."


async def test_a_reply_that_was_cut_short_is_continued():
    editor = Editor([RelayedText("One, "), RelayFailure("Error", "Response too long.")], [RelayedText("two.")])
    await (agent := ScriptedAgent(model := Relayed("small", editor), {look: ToolTraits()})).run()
    assert (agent.final_message, model.window) == ("One, two.", 64_000)


async def test_the_limit_on_steps_holds_for_all_calls_of_a_turn_since_they_have_no_price():
    editor = Editor(*([RelayedCall(str(at), "look", {"at": at})] for at in range(9)))
    agent = ScriptedAgent(Relayed("small", editor), {look: ToolTraits()}, max_steps=5)
    agent.client.usage = Usage(3, editor_calls=3)  # a sub-agent's
    halt = await agent.run()
    assert (halt.code, len(editor.requests)) == (events.HaltCode.LIMIT, 2)
    assert agent.client.usage.brief == "5 calls through VS Code, 2,040 tokens"


def test_the_terms_and_the_cost_tell_dollars_and_calls_apart():
    terms = str(payment_for(Settings(model="vscode:small", fallback_model="openai:large", max_steps=30)))
    assert "up to 30 calls through VS Code" in terms
    assert terms.endswith("On other models it spends up to $2.")
    mixed = Usage(2, 10, 0, 5, editor_calls=2) + Usage(1, 10, 0, 5, dollars=0.25)
    assert str(mixed) == "3 calls, 20 tokens in, 10 out, $0.250 and 2 calls through VS Code"
