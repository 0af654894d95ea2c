"""An editor, on pytest-lsp's client, with its own idea of positions so that it can catch ours out."""

import asyncio
import re
import sys
import threading
from contextlib import asynccontextmanager
from types import SimpleNamespace
from unittest import mock

from lsprotocol import types
from pygls.io_ import run_async
from pygls.protocol import default_converter
from pytest_lsp import LanguageClient
from pytest_lsp.client import register_lsp_features

from proofmend.lsp import server
from proofmend.session.worker import Worker
from tests.support.worker import InProcessWorker

WIDTHS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def apply_edits(text, edits, encoding):
    codec, width = WIDTHS[encoding]
    starts = [0, *(match.end() for match in re.finditer(r"\r\n|\r|\n", text))]

    def offset(position):
        line = re.match(r"[^\r\n]*", text[starts[position.line] :])[0].encode(codec)
        assert position.character * width <= len(line)
        return starts[position.line] + len(line[: position.character * width].decode(codec))

    result = text
    for edit in reversed(edits):
        result = result[: offset(edit.range.start)] + edit.new_text + result[offset(edit.range.end) :]
    return result


def _converter():
    converter = default_converter()
    # lsprotocol takes any code action that has a command for a bare command.
    converter.register_structure_hook(
        types.Command | types.CodeAction, lambda value, _: converter.structure(value, types.CodeAction)
    )
    return converter


class Editor:
    """An editor with none of our plugins. Its server runs in this process, unless `running` is told otherwise."""

    def __init__(self, root):
        self.root = root
        self.client = LanguageClient(converter_factory=_converter)
        self.buffers = {}
        self.versions = {}
        self.edits = []
        """Each `workspace/applyEdit` that has come."""
        self.on_edit = self.apply
        self.encoding = "utf-16"
        register_lsp_features(self.client)

        @self.client.feature(types.WORKSPACE_APPLY_EDIT)
        def apply_edit(params):
            self.edits.append(params)
            return types.ApplyWorkspaceEditResult(applied=self.on_edit(params.edit))

    @asynccontextmanager
    async def running(
        self, previews=True, name="Test", encoding="utf-16", options=None, in_process=True, has_real_worker=False
    ):
        self.encoding = encoding
        annotations = types.ChangeAnnotationsSupportOptions() if previews else None
        edits = types.WorkspaceEditClientCapabilities(document_changes=True, change_annotation_support=annotations)
        capabilities = types.ClientCapabilities(
            general=types.GeneralClientCapabilities(position_encodings=[encoding]),
            window=types.WindowClientCapabilities(work_done_progress=True),
            workspace=types.WorkspaceClientCapabilities(apply_edit=True, workspace_edit=edits, configuration=True),
        )
        folders = [types.WorkspaceFolder(self.root.as_uri(), "project")]
        info = types.ClientInfo(name)
        params = types.InitializeParams(capabilities, client_info=info, workspace_folders=folders)
        params.initialization_options = options
        async with self._serve_in_process(has_real_worker) if in_process else self._serve_in_subprocess():
            await self.client.initialize_session(params)
            yield self

    @asynccontextmanager
    async def _serve_in_subprocess(self):
        await self.client.start_io(sys.executable, "-m", "proofmend", "serve")
        try:
            yield
        finally:
            async with asyncio.timeout(20):
                await self.client.shutdown_session()
                await self.client.stop()

    @asynccontextmanager
    async def _serve_in_process(self, has_real_worker):
        """The two sides still exchange only bytes, so every message is serialised and parsed as it is in use."""
        to_server, to_client, client = asyncio.StreamReader(), asyncio.StreamReader(), self.client
        client.protocol.set_writer(SimpleNamespace(write=to_server.feed_data))
        self.server = server.Server(Worker() if has_real_worker else Worker(InProcessWorker))
        serving = asyncio.create_task(self.server.listen(to_server, SimpleNamespace(write=to_client.feed_data)))
        reading = run_async(threading.Event(), to_client, client.protocol, error_handler=client.report_server_error)
        reading = asyncio.create_task(reading)
        try:
            # It would collect and freeze the objects of the whole test run.
            with mock.patch.object(server, "collect_between_tasks", mock.AsyncMock()):
                yield
        finally:
            async with asyncio.timeout(20):
                await client.shutdown_session()
                to_server.feed_eof()
                status = await serving
                reading.cancel()
        assert (status, client.error) == (0, None)

    def uri(self, path):
        return (self.root / path).as_uri()

    def open(self, path, text=None):
        uri = self.uri(path)
        self.buffers[uri], self.versions[uri] = (self.root / path).read_bytes().decode() if text is None else text, 1
        self.client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "python", 1, self.buffers[uri]))
        )

    def text(self, path):
        return self.buffers[self.uri(path)]

    def type(self, path, old, new):
        """Replace `old` with `new`, and send that as an incremental change."""
        text = self.text(path)
        start = text.index(old)
        span = types.Range(self._position(text[:start]), self._position(text[: start + len(old)]))
        self._change(self.uri(path), [types.TextEdit(span, new)])

    def _position(self, before):
        *above, line = re.split(r"\r\n|\r|\n", before)
        codec, width = WIDTHS[self.encoding]
        return types.Position(len(above), len(line.encode(codec)) // width)

    def _change(self, uri, edits):
        self.buffers[uri] = apply_edits(self.buffers[uri], edits, self.encoding)
        self.versions[uri] += 1
        changes = [types.TextDocumentContentChangePartial(edit.range, edit.new_text) for edit in reversed(edits)]
        document = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))

    def apply(self, edit, files=slice(None)):
        for change in edit.document_changes[files]:
            if isinstance(change, types.CreateFile):
                self.open(change.uri.removeprefix(self.root.as_uri() + "/"), "")
                continue
            uri = change.text_document.uri
            assert change.text_document.version in (None, self.versions.get(uri))
            if uri not in self.buffers:
                self.open(uri.removeprefix(self.root.as_uri() + "/"))
            self._change(uri, change.edits)
        return True

    async def actions(self, path, line):
        """Return the code actions by title. `line` counts from 1."""
        span = types.Range(types.Position(line - 1, 0), types.Position(line - 1, 0))
        params = types.CodeActionParams(types.TextDocumentIdentifier(self.uri(path)), span, types.CodeActionContext([]))
        return {action.title: action for action in await self.client.text_document_code_action_async(params)}

    async def lenses(self, path):
        params = types.CodeLensParams(types.TextDocumentIdentifier(self.uri(path)))
        return [
            (lens.range.start.line + 1, lens.command.title)
            for lens in await self.client.text_document_code_lens_async(params)
        ]

    async def choose(self, title, path, line):
        (command,) = [
            action.command for name, action in (await self.actions(path, line)).items() if name.startswith(title)
        ]
        return await self.execute(command.command, *command.arguments)

    async def execute(self, command, *arguments):
        return await self.client.workspace_execute_command_async(types.ExecuteCommandParams(command, list(arguments)))

    def diagnostics(self, path):
        return [
            (found.range.start.line + 1, found.message) for found in self.client.diagnostics.get(self.uri(path), ())
        ]

    @property
    def messages(self):
        return "\n".join(message.message for message in self.client.messages)


class Panel(Editor):
    """An editor that speaks the custom methods, as our own clients do."""

    def __init__(self, root):
        super().__init__(root)
        self.events = []
        self.client.feature("proofmend/event")(lambda params: self.events.append(params.event))
        self.client.feature("proofmend/save")(lambda params: self._save(params.uris))

    def _save(self, uris):
        for uri in uris:
            (self.root / uri.removeprefix(f"{self.root.as_uri()}/")).write_bytes(self.buffers[uri].encode())

    async def request(self, method, **params):
        return await self.client.protocol.send_request_async(f"proofmend/{method}", params)

    async def next(self, kind):
        found = await eventually(lambda: next((event for event in self.events if event.type == kind), None))
        self.before, self.events = self.events[: (index := self.events.index(found))], self.events[index + 1 :]
        return found


async def eventually(condition):
    async with asyncio.timeout(60):
        while not (value := condition()):  # noqa: ASYNC110 (there is no event for it)
            await asyncio.sleep(0.02)
    return value
