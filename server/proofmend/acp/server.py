"""The server for the Agent Client Protocol. It opens chats, and passes each of the editor's requests to its chat."""

import asyncio
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema

from proofmend.acp import options
from proofmend.acp.channel import Channel
from proofmend.acp.chat import Chat
from proofmend.acp.client import EditorClient
from proofmend.acp.files import EditorFiles
from proofmend.acp.prompts import Block
from proofmend.acp.turns import Turns
from proofmend.acp.wording import reword
from proofmend.core.errors import ProofmendError, SetupError, UnknownConversationError
from proofmend.core.settings import Settings
from proofmend.core.stdio import Writer, take_stdio
from proofmend.core.text import escape_controls
from proofmend.session.remote import RemoteSession, queries
from proofmend.session.worker import Worker
from proofmend.workspace.paths import find_root

_PAGE = 50
_INVALID_PARAMS, _INTERNAL_ERROR, _NOT_FOUND = -32602, -32603, -32002
_Servers = Sequence[options.McpServer] | None


@contextmanager
def _as_request_errors() -> Iterator[None]:
    try:
        yield
    except ProofmendError as error:
        code = _INVALID_PARAMS if isinstance(error, SetupError) else _INTERNAL_ERROR
        code = _NOT_FOUND if isinstance(error, UnknownConversationError) else code
        raise acp.RequestError(code, escape_controls(reword(str(error)))) from None


class AcpAgent:
    """The SDK calls these methods by their names, with the fields of each request as arguments."""

    def __init__(self, worker: Worker, root: Path | None, overrides: Settings) -> None:
        """With no `root`, each chat is about the project that the editor has open."""
        self._worker = worker
        self._root = root
        self._overrides = overrides
        self._editor: acp.Client
        self._offered = schema.FileSystemCapabilities()
        self._chats: dict[str, Turns] = {}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one editor until it has gone, and then end all the work."""
        try:
            await acp.run_agent(cast(acp.Agent, self), writer, reader)  # it has only the methods that it announces
        finally:
            await asyncio.gather(*(turns.close() for turns in self._chats.values()), self._worker.close())

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        self._offered = (client_capabilities and client_capabilities.fs) or self._offered
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True),
            session_capabilities=schema.SessionCapabilities(
                list=schema.SessionListCapabilities(),
                resume=schema.SessionResumeCapabilities(),
                close=schema.SessionCloseCapabilities(),
            ),
        )
        return schema.InitializeResponse(
            protocol_version=1,
            agent_capabilities=capabilities,
            auth_methods=[],
            agent_info=schema.Implementation(name="proofmend", title="Proofmend", version=version("proofmend")),
        )

    async def new_session(self, cwd: str, mcp_servers: _Servers = None, **_: Any) -> schema.NewSessionResponse:
        with _as_request_errors():
            chat, notices = await self._make_chat(cwd, mcp_servers)
            chat.client.channel.session_id = chat.session.conversation.id
            return schema.NewSessionResponse(session_id=chat.session.conversation.id, **self._open(chat, notices))

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: _Servers = None, **_: Any
    ) -> schema.LoadSessionResponse:
        return schema.LoadSessionResponse(**await self._reopen(cwd, session_id, mcp_servers, replays=True))

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: _Servers = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        return schema.ResumeSessionResponse(**await self._reopen(cwd, session_id, mcp_servers, replays=False))

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        with _as_request_errors():
            if cursor and not (cursor.isdecimal() and len(cursor) < 10):
                raise SetupError("bad-arguments", f"{cursor} is not a cursor of this agent's.")
            root, start = self._find_root(cwd or str(Path.cwd())), int(cursor or 0)
            listed = await self._worker.query(queries.list_conversations, root, start + _PAGE + 1)
        rows = [
            schema.SessionInfo(
                session_id=each.id, cwd=cwd or str(root), title=escape_controls(each.title), updated_at=each.time
            )
            for each in listed[start : start + _PAGE]
        ]
        has_more = len(listed) > start + _PAGE
        return schema.ListSessionsResponse(sessions=rows, next_cursor=str(start + _PAGE) if has_more else None)

    async def close_session(self, session_id: str, **_: Any) -> None:
        if turns := self._chats.get(session_id):
            await turns.close()
            self._chats.pop(session_id, None)

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        with _as_request_errors():
            self._find(session_id).chat.set_mode(options.parse_mode(mode_id))

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        with _as_request_errors():
            chat = self._find(session_id).chat
            if config_id == "mode":
                chat.set_mode(options.parse_mode(str(value)))
            elif config_id == "model":
                await chat.set_model(str(value))
            else:
                raise SetupError("bad-arguments", f"There is no option {config_id}.", "The options are mode and model.")
            return schema.SetSessionConfigOptionResponse(config_options=chat.describe_options())

    async def prompt(self, session_id: str, prompt: Sequence[Block], **_: Any) -> schema.PromptResponse:
        with _as_request_errors():
            return schema.PromptResponse(stop_reason=await self._find(session_id).take_prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if turns := self._chats.get(session_id):
            turns.chat.cancel()

    def _find(self, session_id: str) -> Turns:
        if session_id not in self._chats:
            raise UnknownConversationError(f"The chat {session_id} is not open.", "Load it, or begin a new one.")
        return self._chats[session_id]

    def _find_root(self, cwd: str) -> Path:
        if "\0" in cwd or not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
            raise SetupError("bad-project", f"{cwd} is not the absolute path of a folder.", "Open a project first.")
        return self._root or find_root(Path(cwd).resolve())

    async def _make_chat(self, cwd: str, servers: _Servers) -> tuple[Chat, list[str]]:
        """Return a chat with a new conversation and no id yet, and the notices for its first reply."""
        root, channel = self._find_root(cwd), Channel(self._editor, session_id="")
        client = EditorClient(channel, EditorFiles(channel, root, Path(cwd), self._offered))
        from_editor, notices = options.read_mcp_servers(servers or ())
        session = await RemoteSession.create(self._worker, client, root)
        chat = Chat(self._worker, client, session, self._overrides.overlaid(from_editor))
        await chat.find_models()
        return chat, notices

    def _open(self, chat: Chat, notices: Sequence[str]) -> dict[str, Any]:
        """Begin to take the chat's prompts, and return the fields that every response to an opening has."""
        fields = {"modes": options.describe_modes(chat.mode), "config_options": chat.describe_options()}
        self._chats[chat.client.channel.session_id] = Turns(chat, notices)
        return fields

    async def _reopen(self, cwd: str, session_id: str, servers: _Servers, replays: bool) -> dict[str, Any]:
        with _as_request_errors():
            await self.close_session(session_id)
            chat, notices = await self._make_chat(cwd, servers)
            chat.client.channel.session_id = session_id
            await chat.restore(replays)
            await chat.client.channel.flush()
            return self._open(chat, notices)


class _Output(asyncio.WriteTransport):
    """The stream to the editor, in the form that the SDK writes to."""

    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self._writer = writer

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._writer.write(bytes(data))

    def is_closing(self) -> bool:
        return False

    def close(self) -> None:
        """The stream ends with the process."""


def serve(root: Path | None, overrides: Settings) -> int:
    asyncio.run(_listen(AcpAgent(Worker(), root, overrides)))
    return 0


async def _listen(agent: AcpAgent) -> None:
    loop, (reader, output) = asyncio.get_running_loop(), take_stdio()
    writer = asyncio.StreamWriter(_Output(output), asyncio.StreamReaderProtocol(reader), None, loop)
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            loop.add_signal_handler(number, reader.feed_eof)  # the work then ends as if the editor had gone
    await agent.serve(reader, writer)
