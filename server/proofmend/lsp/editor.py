"""The server's view of the editor: its folders, settings and capabilities, and ways to show it things."""

from __future__ import annotations

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from proofmend.core.errors import CancelledByUserError, SetupError
from proofmend.core.folders import cache_folder
from proofmend.core.text import escape_controls
from proofmend.lsp.documents import Documents, path_of
from proofmend.lsp.wording import reword
from proofmend.session.worker import Worker
from proofmend.session_api.set_up_notices import SetUpNotices
from proofmend.workspace.paths import find_root

if TYPE_CHECKING:  # only tasks need these, and `initialize` is answered before tasks are loaded
    from proofmend.core.events import QuestionAnswered
    from proofmend.core.settings import Settings
    from proofmend.session_api.relay import PartCallback

SECTION = "proofmend"
WARNING = types.MessageType.Warning
_HIDES_THE_DIFF = ("Neovim",)  # it asks yes or no for each file, and shows only the label
_ANSWER_SECONDS = 5
_SETTINGS_SECONDS = 60
_UNNOTICED_SECONDS = 2


class Editor:
    """The editor at the other end of the connection. It holds the open documents, and sends messages and requests."""

    def __init__(self, server: LanguageServer, worker: Worker) -> None:
        self.server = server
        self.worker = worker
        """This runs all the tasks and queries that the editor asks for."""
        self.documents = Documents(self._folder_uris)
        self.has_panel = False
        """It is one of our own clients, so it is sent events, and shows questions and proposals by itself."""
        self.has_models = False
        """It can call language models for us."""
        self.model_calls: dict[str, PartCallback] = {}
        """Where the parts of each reply go that one of those models is making, by the id of its call."""
        self.cost_notices: set[str] = set()
        """The notices of a model's cost that the user has been shown."""
        self.notices_in_messages = defaultdict[Path, SetUpNotices](SetUpNotices)
        """What the editor's own messages have said of each project's set-up, by its root."""
        self.notices_in_panel = defaultdict[str, SetUpNotices](SetUpNotices)
        """What the panel has said of the set-up in each conversation, by its id."""
        self.questions: dict[str, asyncio.Future[QuestionAnswered]] = {}
        """The questions that a turn is waiting on, by id. The panel's `proofmend/answer` completes them."""
        self._awaited_settings: set[asyncio.Future[Any]] = set()
        self._chosen_models: dict[Path, tuple[str, str | None]] = {}
        """The model that the user has chosen in each project's chat, and what the editor's setting was then."""
        self._name = ""
        self._options: Mapping[str, object] = {}
        self._pushed: Mapping[str, object] = {}

    def initialize(self, params: types.InitializeParams) -> None:
        self._name = params.client_info.name if params.client_info else ""
        self.documents.encoding = types.PositionEncodingKind(self.server.workspace.position_encoding).value
        self._options = _section(params.initialization_options)

    def configure(self, settings: object) -> None:
        """Replace the settings that the editor pushed last, so that one which the user has removed stops applying."""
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
        """Return the editor's settings for a project. They are asked for afresh, since each folder can have its own.

        They may forbid a model or a command, so this raises `SetupError` rather than go on without them.
        """
        from proofmend.core.settings import Settings

        asked = await self._ask_for_settings(root) if self.can("workspace.configuration") else {}
        values = {**self._options, **self._pushed, **{key: value for key, value in asked.items() if value is not None}}
        # A section can also hold the client's own settings, or a later version's.
        for name in values.keys() - Settings.names():
            if name != "trace":
                self.show_message(str(Settings.unknown(name)), WARNING)
            del values[name]
        settings = Settings.parse(values)
        chosen, replaced = self._chosen_models.get(root, ("", None))
        if chosen and settings.model == replaced:
            return settings.overlaid(Settings(model=chosen))
        self._chosen_models.pop(root, None)
        return settings

    async def choose_model(self, root: Path, name: str) -> None:
        """Use this model in the project, until the server ends or the editor's own setting changes."""
        self._chosen_models.pop(root, None)
        self._chosen_models[root] = name, (await self.settings(root)).model

    async def _ask_for_settings(self, root: Path) -> Mapping[str, object]:
        item = types.ConfigurationItem(scope_uri=self.documents.uri(root), section=SECTION)
        answer = asyncio.ensure_future(self.server.workspace_configuration_async(types.ConfigurationParams([item])))
        showing = asyncio.create_task(self._show_wait(answer))
        self._awaited_settings.add(answer)
        try:
            is_over, _ = await asyncio.wait([answer], timeout=_SETTINGS_SECONDS)
        finally:
            self._awaited_settings.remove(answer)
            showing.cancel()
            answer.cancel()
        if not is_over:
            message = f"The editor did not send its settings within {_SETTINGS_SECONDS} s, so nothing was started."
            raise SetupError("no-settings", message, "Try again when it is less busy, or restart it.")
        if answer.cancelled():
            raise CancelledByUserError
        if error := answer.exception():
            message = f"The editor could not send its settings ({error}), so nothing was started."
            raise SetupError("no-settings", message, f"Check the section {SECTION} of its settings, and try again.")
        return _section(next(iter(answer.result() or ()), None))

    async def _show_wait(self, answer: asyncio.Future[Any]) -> None:
        """If the settings are slow to come, show a progress report whose button cancels the wait."""
        await asyncio.sleep(_UNNOTICED_SECONDS)
        progress, title = self.server.work_done_progress, "Waiting for the editor's settings"
        if (token := await self.create_progress_token()) is None:
            self.show_message(f"{title}.")
            return
        progress.begin(token, types.WorkDoneProgressBegin(title, cancellable=True))
        progress.tokens[token].add_done_callback(lambda _: answer.cancel())
        try:
            await asyncio.wait([answer])
        finally:
            progress.end(token, types.WorkDoneProgressEnd())

    def stop_waiting_for_settings(self) -> None:
        """Cancel the commands that have no turn yet, because the editor's settings have not come."""
        for answer in self._awaited_settings:
            answer.cancel()

    @property
    def folders(self) -> list[Path]:
        return list(filter(None, map(path_of, self._folder_uris())))

    def _folder_uris(self) -> list[str]:
        workspace = self.server.workspace
        return [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri or ""]

    def root_of(self, path: Path | None) -> Path:
        """Return the project that a file is in: its workspace folder, or a repository inside that."""
        if path is None:
            if not self.folders:
                raise SetupError("bad-project", "No folder is open.", "Open the project's folder, or one of its files.")
            return self.folders[0]
        holders = [each for each in self.folders if path.is_relative_to(each) and not Path.home().is_relative_to(each)]
        if not holders:
            return find_root(path if path.is_dir() else path.parent)
        top = max(holders, key=lambda folder: len(folder.parts))
        return next(folder for folder in (path, *path.parents) if folder == top or (folder / ".git").is_dir())

    def root_near(self, uri: str | None) -> Path:
        """Return the project for a file that merely happens to be open, and may be a library's or our own document."""
        is_elsewhere = (path := path_of(uri)) and self.folders and not any(map(path.is_relative_to, self.folders))
        return self.root_of(None if is_elsewhere else path)

    def show_message(self, text: str, kind: types.MessageType | None = None) -> None:
        message = escape_message(reword(text))
        self.server.window_show_message(types.ShowMessageParams(kind or types.MessageType.Info, message))

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        """Ask in the editor's own dialog. Return None if the user dismisses it, or the editor has none."""
        items = [types.MessageActionItem(choice) for choice in choices]
        params = types.ShowMessageRequestParams(WARNING, escape_message(question), items)
        with suppress(JsonRpcException):  # Helix has no way to ask
            chosen = await self.server.window_show_message_request_async(params)
            return chosen.title if chosen else None
        return None

    async def confirm(self, question: str) -> bool:
        return await self.choose(question, ("Yes", "No")) == "Yes"

    async def create_progress_token(self) -> str | None:
        if self.can("window.work_done_progress"):
            token = f"proofmend-{secrets.token_hex(4)}"
            async with if_answered():
                await self.server.work_done_progress.create_async(token)
                return token
        return None

    def log(self, text: str) -> None:
        self.server.window_log_message(types.LogMessageParams(types.MessageType.Log, escape_controls(text)))

    async def show(self, name: str, text: str) -> Path:
        """Open a text of ours as a document, and return its file."""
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
    """Guard a request that can be done without. The block is left if the editor refuses it or is silent."""
    with suppress(JsonRpcException, TimeoutError):
        async with asyncio.timeout(seconds):
            yield


def escape_message(text: str) -> str:
    # VS Code makes a link of `[label](command:...)` in a message, and text from a test could hold one.
    return escape_controls(text).replace("](", "] (")


def _section(options: object) -> Mapping[str, object]:
    """Return our section of the settings, given either that or an object that holds it."""
    if isinstance(options, dict) and SECTION in options:
        options = options[SECTION]
    return options if isinstance(options, dict) else {}
