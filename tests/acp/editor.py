"""An editor that speaks the Agent Client Protocol with the SDK's own client, to an agent in the test's process."""

import asyncio
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import acp
from acp import schema

from proofmend.acp.server import AcpAgent
from proofmend.core.settings import Settings
from proofmend.session.worker import Worker
from tests.support.worker import InProcessWorker


class Editor:
    """Like Zed, it keeps text with plain line ends and no BOM, and saves a file when the agent writes to it."""

    def __init__(self, root):
        self.root = root
        self.updates = []
        self.asked = []
        """Each permission request's tool call and options."""
        self.answers = []
        """For each of those in turn, the start of an option's name, or a coroutine function that returns one."""
        self.buffers = {}
        self.read_only = set()
        self.saves = True
        self.format = lambda text: text

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, options))
        answer = self.answers.pop(0)
        if not (answer := await answer() if callable(answer) else answer):
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        option = next(each for each in options if each.name.startswith(answer))
        outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    async def read_text_file(self, session_id, path, **_):
        if (name := self._name_of(path)) in self.buffers:
            return schema.ReadTextFileResponse(content=self.buffers[name])
        if not Path(path).exists():
            raise acp.RequestError.resource_not_found(path)
        return schema.ReadTextFileResponse(content=Path(path).read_text("utf-8-sig", "replace"))

    async def write_text_file(self, session_id, path, content, **_):
        if (name := self._name_of(path)) in self.read_only:
            raise acp.RequestError(-32603, "it is read-only")
        self.buffers[name] = content
        if self.saves:
            Path(path).write_text(self.format(self.buffers.pop(name)), "utf-8")

    def _name_of(self, path):
        return Path(path).relative_to(self.root).as_posix()

    @asynccontextmanager
    async def connected(self, reads=True, writes=True, **settings):
        ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        serving = asyncio.create_task(AcpAgent(Worker(InProcessWorker), None, Settings(**settings)).serve(*theirs))
        self.agent = acp.connect_to_agent(self, ours[1], ours[0])
        files = schema.FileSystemCapabilities(read_text_file=reads, write_text_file=writes)
        self.initialized = await self.agent.initialize(1, schema.ClientCapabilities(fs=files))
        try:
            yield self
        finally:
            await self.agent.close()
            ours[1].close()
            await serving
            theirs[1].close()

    @asynccontextmanager
    async def chatting(self, mcp_servers=(), **options):
        async with self.connected(**options):
            self.opened = await self.agent.new_session(str(self.root), mcp_servers=list(mcp_servers))
            self.chat = self.opened.session_id
            yield self

    async def send(self, *blocks, answers=()):
        """Return the text of the reply. `updates` has the rest of it."""
        self.updates, self.asked, self.answers = [], [], list(answers)
        prompt = [schema.TextContentBlock(text=each) if isinstance(each, str) else each for each in blocks]
        self.stop_reason = (await self.agent.prompt(self.chat, prompt)).stop_reason
        assert not self.answers
        return self.text()

    async def load(self, chat):
        self.updates, self.chat = [], chat
        return await self.agent.load_session(str(self.root), chat, mcp_servers=[])

    def all(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.all(kind))

    def calls(self):
        """Return the last status of each tool call, by its first title."""
        titles = {call.tool_call_id: call.title for call in self.all("tool_call")}
        changes = (each for each in self.updates if getattr(each, "status", None))
        return {titles[each.tool_call_id]: each.status for each in changes}
