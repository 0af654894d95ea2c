"""The language server's entry point, which routes each LSP message to its handler.

The commands, and with them pydantic, are slow to import. So they are loaded in the background, after `initialize` has
been answered. The tasks are never imported here: they run in the worker.
"""

import asyncio
import logging
import re
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, cast

from cattrs import Converter
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams, JsonRpcParseError
from pygls.lsp.server import LanguageServer
from pygls.protocol import JsonRPCRequestMessage, JsonRPCResponseMessage, default_converter, lsp_method

from proofmend.analysis.discovery import is_test_code
from proofmend.core.internal_errors import as_proofmend_error
from proofmend.core.stdio import Writer, take_stdio
from proofmend.lsp.code_actions import actions_on_code, actions_on_diagnostics
from proofmend.lsp.command_names import CommandName
from proofmend.lsp.diagnostics import DiagnosticsPublisher
from proofmend.lsp.editor import SECTION, Editor
from proofmend.lsp.framing import FrameDecoder, Message
from proofmend.lsp.lifecycle import AnsweringProtocol, wait_for_editor_exit
from proofmend.session.gc_tuning import collect_between_tasks, tune_interpreter
from proofmend.session.worker import Worker

if TYPE_CHECKING:
    from proofmend.lsp.commands import Commands
    from proofmend.lsp.panel import Panel

_MOST_BYTES_AT_ONCE = 2**24
_DOCUMENT_NOTIFICATION = re.compile(rb"textDocument\\?/did(Open|Change|Close)|contentChanges")
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Json:
    """A result that is sent as it is."""

    value: object


class _Protocol(AnsweringProtocol):
    """The handlers that replace pygls's own, where adding to those would not do."""

    _server: "Server"

    @lsp_method(types.EXIT)
    def lsp_exit(self, params: None) -> None:  # type: ignore[override]
        self._server.end(0 if self._shutdown else 1)

    @lsp_method(types.TEXT_DOCUMENT_DID_OPEN)
    def lsp_text_document__did_open(self, params: types.DidOpenTextDocumentParams) -> None:
        self._server.editor.documents.on_open(params.text_document)
        self._server.diagnostics.on_open()

    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> None:
        self._server.editor.documents.on_change(params)
        self._server.diagnostics.on_edit(params.text_document.uri)
        if self._server.commands:
            self._server.commands.applied.on_edit()

    @lsp_method(types.TEXT_DOCUMENT_DID_CLOSE)
    def lsp_text_document__did_close(self, params: types.DidCloseTextDocumentParams) -> None:
        self._server.editor.documents.on_close(params.text_document.uri)
        self._server.diagnostics.on_close()

    @lsp_method(types.WORKSPACE_EXECUTE_COMMAND)
    async def lsp_workspace__execute_command(self, params: types.ExecuteCommandParams) -> object:  # type: ignore[override]
        """Run a command as the request's own task, so that `$/cancelRequest` stops it and not just its answer."""
        if params.command not in list(CommandName):
            raise JsonRpcInvalidParams(f"There is no command {params.command}.")
        return await (await self._server.load_commands()).execute(params)

    def _get_handler(self, feature_name: str) -> Callable[[Any], Any]:
        """Pass all custom methods to the panel, since their names are not known until that has been loaded."""
        if feature_name.startswith(f"{SECTION}/"):
            return partial(_handle_custom, self._server, feature_name)
        return super()._get_handler(feature_name)


class Server(LanguageServer):
    """The language server for one editor."""

    panel: "Panel"
    """This is set together with `commands`."""

    def __init__(self, worker: Worker | None = None) -> None:
        super().__init__("proofmend", version("proofmend"), protocol_cls=_Protocol, converter_factory=_converter)
        self.editor = Editor(self, worker or Worker())
        self.diagnostics = DiagnosticsPublisher(self.editor)
        self.commands: Commands | None = None
        self.activity = asyncio.Event()
        self._background: list[asyncio.Task[None]] = []
        self._reading: asyncio.Task[None] | None = None
        self._status = 0
        self.feature(types.INITIALIZE)(lambda params: self.editor.initialize(params))
        self.feature(types.INITIALIZED)(_initialized)
        self.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)(lambda params: self.editor.configure(params.settings))
        kinds = [types.CodeActionKind.QuickFix, types.CodeActionKind.Refactor]
        self.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=kinds))(_code_actions)
        self.feature(types.TEXT_DOCUMENT_CODE_LENS)(_code_lenses)
        for name in CommandName:
            self.command(name)(lambda: None)  # only so that it is announced

    async def load_commands(self) -> "Commands":
        """Return the commands, once they and the panel have been loaded."""
        commands = self.commands or await asyncio.shield(self._loading)
        self.activity.set()
        return commands

    @cached_property
    def _loading(self) -> "asyncio.Task[Commands]":
        async def load() -> "Commands":
            await asyncio.to_thread(import_module, "proofmend.lsp.panel")
            from proofmend.lsp.commands import Commands
            from proofmend.lsp.panel import Panel

            self.commands = Commands(self.editor, self.diagnostics)
            self.panel = Panel(self.editor, self.commands)
            return self.commands

        return asyncio.create_task(load())

    def start_in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """Run this until the server ends. Nobody waits for it, so its failure would otherwise go unnoticed."""

        def report_failure(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                _logger.error("The server's work in the background has failed.", exc_info=error)
                advice = "Its marks in your files may be out of date until you restart its server. Please report it."
                self.editor.show_message(str(as_proofmend_error(error, advice)), types.MessageType.Error)

        self._background.append(task := asyncio.create_task(work))
        task.add_done_callback(report_failure)

    async def listen(self, reader: asyncio.StreamReader, writer: Writer) -> int:
        """Serve until the editor goes or `end` is called, and return the exit status."""
        self.protocol.set_writer(writer)
        self._reading = asyncio.create_task(self._read_messages(reader))
        with suppress(asyncio.CancelledError):
            await self._reading
        for task in self._background:
            task.cancel()
        if self.commands:
            await self.commands.operations.cancel_all()
        await self.editor.worker.close()
        return self._status

    async def _read_messages(self, reader: asyncio.StreamReader) -> None:
        decoder, protocol = FrameDecoder(), cast(_Protocol, self.protocol)
        while data := await reader.read(_MOST_BYTES_AT_ONCE):
            for frame in decoder.feed(data):
                if isinstance(frame, Message):
                    protocol.receive(frame.content)
                elif _DOCUMENT_NOTIFICATION.search(frame.data):
                    # Our copy of the document would be wrong from here on. A restart has the editor send it again.
                    text = "A change to a document could not be read, so Proofmend's server stops. Restart it."
                    self.editor.show_message(text, types.MessageType.Error)
                    self.end(1)
                else:
                    protocol.refuse(None, JsonRpcParseError("A message could not be read, and was skipped."))
                await asyncio.sleep(0)  # a request's handler must begin before a later change is applied

    def end(self, status: int) -> None:
        if self._reading and self._reading.cancel():
            self._status = status


def _converter() -> Converter:
    converter: Converter = default_converter()  # type: ignore[no-untyped-call]
    converter.register_unstructure_hook(_Json, lambda json: json.value)
    # pygls would make named tuples of a custom message's objects, and lose every key that is a path.
    for custom in (JsonRPCRequestMessage, JsonRPCResponseMessage):
        converter.register_structure_hook(custom, lambda message, kind: kind(**message))
    return converter


def _initialized(ls: Server, params: types.InitializedParams) -> None:
    collecting = collect_between_tasks(lambda: bool(ls.commands and any(ls.commands.operations)), ls.activity)
    for work in (ls.diagnostics.keep_current(), collecting, _load_and_watch(ls)):
        ls.start_in_background(work)


async def _load_and_watch(ls: Server) -> None:
    commands = await ls.load_commands()
    ls.start_in_background(commands.applied.keep_current())
    # The input need not end with the editor, since another process can hold that open.
    if await wait_for_editor_exit(ls.process_id):
        ls.end(1)


async def _code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    if not (path := ls.editor.documents.path_of(params.text_document.uri)):
        return []
    annotations = await ls.diagnostics.annotations(path)
    actions = ls.commands.actions(path) if ls.commands else []
    actions += ls.diagnostics.findings.actions(path, params.range) + annotations.actions(params.range)
    if path.suffix in (".py", ".pyi"):
        actions += actions_on_diagnostics(params)
        # These apply nearly everywhere, so they come when asked for, and do not make the editor show its light bulb.
        if params.context.trigger_kind != types.CodeActionTriggerKind.Automatic:
            is_test = is_test_code(path.relative_to(annotations.root).as_posix())
            on_code = partial(actions_on_code, params, ls.editor.documents.text(path), is_test, ls.editor.has_panel)
            actions += on_code() if is_test else await asyncio.to_thread(on_code)  # it parses only other code
    only = params.context.only
    return actions if not only or types.CodeActionKind.Empty in only else [a for a in actions if a.kind in only]


async def _code_lenses(ls: Server, params: types.CodeLensParams) -> _Json:
    path = ls.editor.documents.path_of(params.text_document.uri)
    return _Json((await ls.diagnostics.annotations(path)).lenses if path else [])


async def _handle_custom(ls: Server, method: str, params: object) -> object:
    await ls.load_commands()
    return await ls.panel.handle(method, params)


def serve() -> int:
    """Run the server on the standard streams, and return the exit status."""
    server = Server()
    tune_interpreter()
    return asyncio.run(_listen_on_stdio(server))


async def _listen_on_stdio(server: Server) -> int:
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, server.end, 128 + number)
    return await server.listen(*take_stdio())
