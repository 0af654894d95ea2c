"""The editor at the other end: its folders, its settings, what it can do, and how to tell it things."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder
from proofmend.core.text import escape_controls
from proofmend.lsp.documents import Documents, path_of
from proofmend.workspace.paths import find_root

if TYPE_CHECKING:  # only tasks need these, and `initialize` is answered before tasks are loaded
    from proofmend.core.events import Asked, Event, QuestionAnswered
    from proofmend.core.settings import Settings
    from proofmend.core.usage import Usage
    from proofmend.lsp.protocol import Offered, TurnEnded

SECTION = "proofmend"
_HIDES_THE_DIFF = ("Neovim",)  # it asks yes or no for each file, and shows only the label
_ANSWER_SECONDS = 5


class Editor:
    def __init__(self, server: LanguageServer) -> None:
        self.server = server
        self.documents = Documents(self._folder_uris)
        self.has_panel = False
        """It has shaken hands, so it is sent events, and shows questions and proposals by itself."""
        self.announced: set[str] = set()
        """The terms of payment that the user has been told of."""
        self._questions: dict[str, asyncio.Future[QuestionAnswered]] = {}
        self._name = ""
        self._options: Mapping[str, object] = {}
        self._pushed: Mapping[str, object] = {}

    def initialize(self, params: types.InitializeParams) -> None:
        self._name = params.client_info.name if params.client_info else ""
        self.documents.encoding = types.PositionEncodingKind(self.server.workspace.position_encoding).value
        self._options = _section(params.initialization_options)

    def configure(self, settings: object) -> None:
        """In place of the last, so that a setting which the user has removed stops applying."""
        if isinstance(settings, dict) and SECTION in settings:
            self._pushed = _section(settings)

    def can(self, capability: str) -> bool:
        found: object = self.server.client_capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return bool(found)

    @property
    def previews_edits(self) -> bool:
        return self.can("workspace.workspace_edit.change_annotation_support") and self._name not in _HIDES_THE_DIFF

    async def settings(self, root: Path) -> Settings:
        """Asked for afresh, since each workspace folder can have its own."""
        from proofmend.core.settings import Settings

        asked: Mapping[str, object] = {}
        if self.can("workspace.configuration"):
            item = types.ConfigurationItem(scope_uri=self.documents.uri(root), section=SECTION)
            async with if_answered():
                answers = await self.server.workspace_configuration_async(types.ConfigurationParams([item]))
                asked = _section(answers[0] if answers else None)
        values = {**self._options, **self._pushed, **{key: value for key, value in asked.items() if value is not None}}
        # A section can also hold the client's own settings, or a later version's.
        for name in values.keys() - Settings.names():
            if name != "trace":
                self.show_message(str(Settings.unknown(name)), types.MessageType.Warning)
            del values[name]
        return Settings.parse(values)

    @property
    def folders(self) -> list[Path]:
        return list(filter(None, map(path_of, self._folder_uris())))

    def _folder_uris(self) -> list[str]:
        workspace = self.server.workspace
        return [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri or ""]

    def root_of(self, path: Path | None) -> Path:
        """The project that a file is in: its workspace folder, or a repository inside that."""
        if path is None:
            if not self.folders:
                raise SetupError("bad-project", "No folder is open.", "Open the project's folder, or one of its files.")
            return self.folders[0]
        holders = [
            folder for folder in self.folders if path.is_relative_to(folder) and not Path.home().is_relative_to(folder)
        ]
        if not holders:
            return find_root(path if path.is_dir() else path.parent)
        top = max(holders, key=lambda folder: len(folder.parts))
        return next(folder for folder in (path, *path.parents) if folder == top or (folder / ".git").is_dir())

    def root_near(self, path: Path | None) -> Path:
        """For a file that merely happens to be open, and may be a library's or one of our own documents."""
        is_elsewhere = path and self.folders and not any(map(path.is_relative_to, self.folders))
        return self.root_of(None if is_elsewhere else path)

    def show_message(self, text: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.server.window_show_message(types.ShowMessageParams(kind, plain(text)))

    async def ask(self, question: Asked) -> QuestionAnswered | None:
        from proofmend.core.events import QuestionAnswered

        if self.has_panel:
            self._questions[question.id] = asyncio.get_running_loop().create_future()
            try:
                return await self._questions[question.id]
            finally:
                del self._questions[question.id]
        chosen = await self.choose(question.text, question.choices)
        return QuestionAnswered(question.id, chosen) if chosen else None

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        """In the editor's own way of asking, outside any conversation."""
        items = [types.MessageActionItem(choice) for choice in choices]
        params = types.ShowMessageRequestParams(types.MessageType.Warning, plain(question), items)
        with suppress(JsonRpcException):  # Helix has no way to ask
            chosen = await self.server.window_show_message_request_async(params)
            return chosen.title if chosen else None
        return None

    async def confirm(self, question: str) -> bool:
        return await self.choose(question, ("Yes", "No")) == "Yes"

    def answer(self, given: QuestionAnswered) -> bool:
        """Returns whether a turn was waiting for it."""
        if (waiting := self._questions.get(given.id)) is None or waiting.done():
            return False
        waiting.set_result(given)
        return True

    def relay(self, conversation: str, event: Event | Offered | TurnEnded, total: Usage) -> None:
        from proofmend.lsp.event_encoding import on_the_wire
        from proofmend.lsp.protocol import EVENT

        if self.has_panel and (shown := on_the_wire(event, total)):
            self.server.protocol.notify(EVENT, {"conversation": conversation, "event": shown})

    async def progress_token(self) -> str | None:
        if self.can("window.work_done_progress"):
            token = f"proofmend-{secrets.token_hex(4)}"
            async with if_answered():
                await self.server.work_done_progress.create_async(token)
                return token
        return None

    def log(self, text: str) -> None:
        self.server.window_log_message(types.LogMessageParams(types.MessageType.Log, escape_controls(text)))

    async def show(self, name: str, text: str) -> Path:
        """Open a text of ours as a document. Returns its file."""
        path = cache_folder("documents") / name
        path.write_text(escape_controls(text), "utf-8")
        await self.open(path)
        return path

    async def open(self, path: Path, in_a_browser: bool = False) -> None:
        params = types.ShowDocumentParams(path.as_uri(), external=in_a_browser or None, take_focus=True)
        async with if_answered():  # Helix can without saying so
            if (shown := await self.server.window_show_document_async(params)) and shown.success:
                return
        self.show_message(f"The editor did not open {path}, so open it yourself.")


@asynccontextmanager
async def if_answered(seconds: float = _ANSWER_SECONDS) -> AsyncIterator[None]:
    """Around a request that can be done without. The block is left if the editor refuses it or is silent."""
    with suppress(JsonRpcException, TimeoutError):
        async with asyncio.timeout(seconds):
            yield


def plain(text: str) -> str:
    # VS Code makes a link of `[label](command:...)` in a message, and text from a test could hold one.
    return escape_controls(text).replace("](", "] (")


def _section(options: object) -> Mapping[str, object]:
    """Takes the section itself, or an object that holds it."""
    if isinstance(options, dict) and SECTION in options:
        options = options[SECTION]
    return options if isinstance(options, dict) else {}
