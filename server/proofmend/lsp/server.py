"""The language server: which message goes where."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from cattrs import Converter
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams, JsonRpcMethodNotFound
from pygls.io_ import run_async
from pygls.lsp.server import LanguageServer
from pygls.protocol import default_converter, lsp_method

from proofmend.analysis.discovery import is_test_code
from proofmend.lsp import assists
from proofmend.lsp.code_actions import COMMANDS
from proofmend.lsp.diagnostics import DiagnosticsPublisher
from proofmend.lsp.editor import SECTION, Editor
from proofmend.lsp.gc_tuning import tidy_between_tasks, tune_interpreter
from proofmend.lsp.lifecycle import AnsweringProtocol, outlives
from proofmend.lsp.stdio import Reader, Writer, take_stdio

if TYPE_CHECKING:
    from proofmend.lsp.services import Services


@dataclass(frozen=True)
class _Json:
    """A result that is sent as it is."""

    value: object


class _Protocol(AnsweringProtocol):
    """pygls's own handling of these is replaced, and not added to."""

    _server: "Server"

    @lsp_method(types.EXIT)
    def lsp_exit(self, params: None) -> None:  # type: ignore[override]
        self._server.end(0 if self._shutdown else 1)

    @lsp_method(types.TEXT_DOCUMENT_DID_OPEN)
    def lsp_text_document__did_open(self, params: types.DidOpenTextDocumentParams) -> None:
        self._server.editor.documents.opened(params.text_document)
        self._server.diagnostics.opened()

    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> None:
        self._server.editor.documents.changed(params)
        self._server.diagnostics.edited()

    @lsp_method(types.TEXT_DOCUMENT_DID_CLOSE)
    def lsp_text_document__did_close(self, params: types.DidCloseTextDocumentParams) -> None:
        self._server.editor.documents.closed(params.text_document.uri)
        self._server.diagnostics.closed()

    @lsp_method(types.WORKSPACE_EXECUTE_COMMAND)
    async def lsp_workspace__execute_command(self, params: types.ExecuteCommandParams) -> object:  # type: ignore[override]
        """As the request's own task, so that `$/cancelRequest` stops the work and not just the answer."""
        if params.command not in COMMANDS:
            raise JsonRpcInvalidParams(f"There is no command {params.command}.")
        return await (await self._server.services()).commands.execute(params)

    def _get_handler(self, feature_name: str) -> Callable[[Any], Any]:
        """Which custom methods there are is known only once the services have been loaded."""
        if feature_name.startswith(f"{SECTION}/"):
            return partial(_custom, self._server, feature_name)
        return super()._get_handler(feature_name)


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("proofmend", version("proofmend"), protocol_cls=_Protocol, converter_factory=_converter)
        self.editor = Editor(self)
        self.diagnostics = DiagnosticsPublisher(self.editor)
        self.loaded: Services | None = None
        self.activity = asyncio.Event()
        self.background: list[asyncio.Future[Any]] = []
        self._reading: asyncio.Task[None] | None = None
        self._status = 0
        self.feature(types.INITIALIZE)(_initialize)
        self.feature(types.INITIALIZED)(_initialized)
        self.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)(_configured)
        kinds = [types.CodeActionKind.QuickFix, types.CodeActionKind.Refactor]
        self.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=kinds))(_code_actions)
        self.feature(types.TEXT_DOCUMENT_CODE_LENS)(_code_lenses)
        for name in COMMANDS:
            self.command(name)(lambda: None)  # only so that it is announced

    async def services(self) -> "Services":
        services = self.loaded or await asyncio.shield(self._loading)
        self.activity.set()
        return services

    @cached_property
    def _loading(self) -> "asyncio.Task[Services]":
        def imported() -> "type[Services]":
            from proofmend.lsp.services import Services

            return Services

        async def load() -> "Services":
            self.loaded = (await asyncio.to_thread(imported))(self.editor, self.diagnostics)
            return self.loaded

        return asyncio.create_task(load())

    async def listen(self, reader: Reader, writer: Writer) -> int:
        """Until the editor goes, or `end` is called. Returns the exit status."""
        self.protocol.set_writer(writer)
        reading = run_async(threading.Event(), reader, self.protocol, error_handler=self.report_server_error)
        self._reading = asyncio.create_task(reading)
        with suppress(asyncio.CancelledError):
            await self._reading
        if self.loaded:
            await self.loaded.calls.cancel_all()  # without a sandbox, nothing else would end the tests
        return self._status

    def end(self, status: int) -> None:
        if self._reading and self._reading.cancel():
            self._status = status


def _converter() -> Converter:
    converter: Converter = default_converter()  # type: ignore[no-untyped-call]
    converter.register_unstructure_hook(_Json, lambda json: json.value)
    return converter


def _initialize(ls: Server, params: types.InitializeParams) -> None:
    ls.editor.initialize(params)


def _initialized(ls: Server, params: types.InitializedParams) -> None:
    tidying = tidy_between_tasks(lambda: bool(ls.loaded and any(ls.loaded.calls)), ls.activity)
    ls.background += map(asyncio.ensure_future, (ls.diagnostics.keep_current(), tidying, _load_and_watch(ls)))


async def _load_and_watch(ls: Server) -> None:
    await ls.services()
    if await outlives(ls.process_id):  # the input need not end with it, since another process can hold that open
        ls.end(1)


def _configured(ls: Server, params: types.DidChangeConfigurationParams) -> None:
    ls.editor.configure(params.settings)


async def _code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    if not (path := ls.editor.documents.path_of(params.text_document.uri)):
        return []
    offers = await ls.diagnostics.offers(path)
    actions = (ls.loaded.commands.actions(path) if ls.loaded else []) + offers.actions(params.range)
    if path.suffix in (".py", ".pyi"):
        actions += assists.on_diagnostics(params)
        # These apply nearly everywhere, so they come when asked for, and light no bulb.
        if params.context.trigger_kind != types.CodeActionTriggerKind.Automatic:
            is_test = is_test_code(path.relative_to(offers.root).as_posix())
            on_code = partial(assists.on_code, params, ls.editor.documents.text(path), is_test, ls.editor.has_panel)
            actions += on_code() if is_test else await asyncio.to_thread(on_code)  # it parses only other code
    only = params.context.only
    return actions if not only or types.CodeActionKind.Empty in only else [a for a in actions if a.kind in only]


async def _code_lenses(ls: Server, params: types.CodeLensParams) -> _Json:
    path = ls.editor.documents.path_of(params.text_document.uri)
    return _Json((await ls.diagnostics.offers(path)).lenses if path else [])


async def _custom(ls: Server, method: str, params: object) -> object:
    services = await ls.services()
    from proofmend.lsp.protocol import REQUESTS

    if method not in REQUESTS:
        raise JsonRpcMethodNotFound.of(method)
    return await services.panel.handle(method, params)


def serve() -> int:
    server = Server()
    tune_interpreter()
    return asyncio.run(_on_stdio(server))


async def _on_stdio(server: Server) -> int:
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, server.end, 128 + number)
    return await server.listen(*take_stdio())
