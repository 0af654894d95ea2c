"""A `Model` that plays a script in this process, and an `Agent` around it that needs no project."""

import asyncio
import hashlib
import itertools

from proofmend.agent.loop import Agent
from proofmend.agent.model_client import ModelClient
from proofmend.agent.permissions import Permissions
from proofmend.agent.tool import FunctionTool
from proofmend.agent.tool_executor import ToolExecutor, ToolPolicy
from proofmend.agent.transcript import Transcript
from proofmend.core.events import ModelInputAdded
from proofmend.core.messages import TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.secrets import Redactor
from proofmend.core.settings import Settings
from proofmend.core.usage import Usage
from proofmend.model import factory
from proofmend.model.protocol import ContextOverflowError, Reply
from tests.support.script import blocks_of

SILENCE = object()
"""In a script, this stands for a reply that never comes."""


class Cut:
    """In a script, this is a reply that ends for another reason than being whole."""

    def __init__(self, blocks, stop_reason="too-long"):
        self.blocks, self.stop_reason = blocks, stop_reason


class ScriptedModel:
    """Answers with the blocks that `FakeProvider` takes, and like it refuses a history that a provider would."""

    api_tag = "Scripted"
    max_output_tokens = 64_000
    searches_web = False
    failed_usage = Usage()

    def __init__(self, *replies, name="scripted"):
        self.name = name
        self.window = self.real_window = 200_000
        """The agent believes `window` and may correct it. A request beyond `real_window` is refused."""
        self.overflows = 0
        self.requests = []
        self.summaries = []
        """The requests without tools, which are answered with `summary`."""
        self.summary = ["A summary."]
        self._ids = itertools.count()
        self.will(*replies)

    def will(self, *replies):
        """Each is a list of blocks, a `Cut`, an exception, `SILENCE`, or a function from the request to one of those.

        The last is repeated.
        """
        self._script = list(replies)

    def install(self, monkeypatch):
        """Have every task use this model, whichever one its settings name."""
        for api in factory._CLIENTS:
            monkeypatch.setitem(factory._CLIENTS, api, lambda name, provider: self)
        return self

    def told(self, request=-1):
        """Return the text of each part of a request's last message."""
        return [part.text for part in self.requests[request].messages[-1].parts]

    def prepare(self):
        pass

    async def ready(self):
        pass

    async def close(self):
        pass

    async def reply(self, request, on_event):
        _check_history(request)
        (self.requests if request.tools else self.summaries).append(request)
        tokens = len(repr(request)) // 4
        if tokens > self.real_window:
            self.overflows += 1
            raise ContextOverflowError(f"prompt is too long: {tokens} tokens > {self.real_window} maximum")
        step = self.summary
        if request.tools:
            step = self._script.pop(0) if len(self._script) > 1 else self._script[0]
        step = step(request) if callable(step) else step
        if isinstance(step, Exception):
            raise step
        if step is SILENCE:
            await asyncio.Event().wait()
        step = step if isinstance(step, Cut) else Cut(step, "whole")
        parts = []
        for block in blocks_of(step):
            parts.append(self._part(block, request))
            on_event(parts[-1])
            await asyncio.sleep(0)
        return Reply(tuple(parts), Usage(1, tokens, 0, 50, dollars=0.001), step.stop_reason)

    def _part(self, block, request):
        if block["type"] == "tool_use":
            return ToolCall(f"call_{next(self._ids)}", block["name"], block["input"])
        if block["type"] == "thinking":
            return Thinking(block["thinking"], {"signature": list(_signatures(request))[-1]})
        return TextPart(block["text"])


def _signatures(request):
    """Yield, for each message and then for the reply, a digest of all that comes before it."""
    prefix = hashlib.sha256(request.system.encode())
    for message in request.messages:
        yield prefix.hexdigest()
        prefix.update(repr(message.parts).encode())
    yield prefix.hexdigest()


def _check_history(request):
    asked = []
    for index, (message, signature) in enumerate(zip(request.messages, _signatures(request), strict=False)):
        assert message.role == ("user", "assistant")[index % 2], "roles must alternate"
        assert message.parts, "a message must not be empty"
        answered = [part.call for part in message.parts if isinstance(part, ToolResult)]
        assert answered == asked, "each call needs its result in the next message"
        thoughts = [part for part in message.parts if isinstance(part, Thinking)]
        assert all(part.block["signature"] == signature for part in thoughts), "the history before a thought changed"
        asked = [call.id for call in message.calls]
    assert request.messages[-1].role == "user"


class ScriptedAgent:
    """An `Agent` with these tools, a dict from function to traits. It is also the hooks and the tools' context."""

    PINNED = "The task, word for word."

    def __init__(self, model, tools, fallback=None, cheap=None, answers=(), **settings):
        self.events = []
        self.asked = []
        """The calls that the user was asked about. Each of `answers` is None to allow one, or else why not."""
        self.final_message = None
        self._answers = list(answers)
        self._transcript = Transcript()
        self.blobs = {}
        settings = Settings(**settings)
        self.client = ModelClient(factory.Models(model, fallback, cheap), settings.idle_timeout, self._emit)
        permissions = Permissions(settings, [function.__name__ for function in tools])
        policy = ToolPolicy(permissions, self._approve, Redactor(()), lambda data: "stored")
        executor = ToolExecutor([FunctionTool(f, self, traits) for f, traits in tools.items()], policy, self._emit)
        self._agent = Agent(self.client, "Be brief.", executor, self._transcript, settings, self._emit, self.blobs.get)

    async def run(self, text="Go."):
        self._emit(ModelInputAdded(text))
        return await self._agent.run(self)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    async def deliver_messages(self):
        return False

    async def after_reply(self):
        return None

    async def at_stop(self, final_message):
        self.final_message = final_message

    def pinned_context(self):
        return self.PINNED

    def _emit(self, event):
        self.events.append(event)
        self._transcript.apply(event)

    async def _approve(self, call, decisions):
        self.asked.append(call)
        return self._answers.pop(0)
