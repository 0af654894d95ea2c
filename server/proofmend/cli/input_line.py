"""The line in which the user types: between turns, while one runs, and to answer a question."""

import asyncio
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import DynamicCompleter, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_focus, is_done
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, CompletionsMenu, ConditionalContainer, HSplit, Layout, Window
from prompt_toolkit.layout.containers import AnyContainer
from prompt_toolkit.layout.controls import FormattedTextControl
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.widgets import SearchToolbar

from proofmend.cli.completion import MessageCompleter
from proofmend.cli.streams import divert_output, write
from proofmend.core.errors import ProofmendError
from proofmend.core.text import escape_controls
from proofmend.session import queries

_PAUSE_SECONDS = 1.0
"""A question waits until the user has not typed for this long, so that the rest of a word cannot answer it."""
_MOST_EARLIER_MESSAGES = 50


class TurnListener(Protocol):
    """What the input line needs of the turn that runs behind it."""

    def render_status(self) -> str:
        """Return the lines that stand above the input, with their colours."""

    def take_line(self, text: str) -> bool:
        """Act on what the user has entered. Return False to leave it in the input line."""

    def cancel(self) -> None:
        """Stop the turn."""


@dataclass(frozen=True)
class Entered:
    """A line that the user has entered between turns."""

    text: str
    was_begun_earlier: bool = False
    """They began it before they saw the latest output, so it is no answer to that."""


class InputLine:
    """One editable line whose text outlasts turns, cancels and questions.

    While a turn runs, whatever is printed is held back until the next redraw, and then written above the line.
    """

    def __init__(self, root: Path, has_commands: bool, run_loop: Callable[[Coroutine[Any, Any, str]], str]) -> None:
        """`run_loop` runs the terminal's event loop until a coroutine has ended."""
        self._run_loop = run_loop
        self._root = root
        self._has_commands = has_commands
        self._completer: MessageCompleter | None = None
        self._label = self._remark = ""
        self._listener: TurnListener | None = None
        self._set_aside: Document | None = None
        self._is_question_open = self._was_begun_earlier = False
        self._last_key_time = 0.0
        self._held_output: deque[str] = deque()
        completer = ThreadedCompleter(DynamicCompleter(lambda: self._completer))
        earlier = queries.list_messages(root, _MOST_EARLIER_MESSAGES) if has_commands else []
        self._buffer = Buffer(
            history=InMemoryHistory(earlier[::-1]),
            completer=completer,
            complete_while_typing=True,
            multiline=False,
            on_text_changed=self._on_text_changed,
        )
        output = create_output(sys.stdout)
        if isinstance(output, Vt100_Output):
            output.enable_cpr = False  # the terminal's replies would reach a pager or the shell as keys
        self._app = Application[str](
            self._make_layout(),
            key_bindings=self._bind_keys(),
            input=create_input(sys.stdin),
            output=output,
            before_render=lambda _: self._write_held_output(),
            min_redraw_interval=0.03,
        )

    @property
    def text(self) -> str:
        return self._buffer.text

    def put(self, text: str) -> None:
        """Put text in the line for the user to edit, before whatever they have typed there."""
        self._buffer.reset(Document("\n".join(filter(None, (text, self.text)))))

    def read(self, label: str) -> Entered | None:
        """Wait for a line between turns. None is Ctrl-D, and Ctrl-C raises `KeyboardInterrupt`."""
        self._prepare(label, None)
        self._was_begun_earlier = bool(self.text)
        try:
            return Entered(self._run_loop(self._app.run_async()), self._was_begun_earlier)
        except EOFError:
            return None
        finally:
            self._buffer.reset(append_to_history=True)  # the Up key brings back a line that Ctrl-C has cleared

    def ask(self, default: str = "") -> str | None:
        """Read one answer between turns, and keep a half-typed message for later.

        The `default` is there to be edited, with the cursor at the end of its first line.
        """
        message = self._buffer.document
        self._buffer.reset(Document(default, len(default.partition("\n")[0])))
        self._prepare("", None)
        self._is_question_open = not default  # text that is only edited needs no label
        try:
            return self._run_loop(self._app.run_async())
        except EOFError:
            return None
        finally:
            self._is_question_open = False
            self._buffer.reset(message)

    @asynccontextmanager
    async def during_turn(self, listener: TurnListener) -> AsyncIterator[None]:
        """Keep the line usable while the block runs."""
        has_started = asyncio.Event()

        async def run() -> None:
            try:
                await self._app.run_async(pre_run=has_started.set, handle_sigint=False, set_exception_handler=False)
            except (EOFError, OSError):  # the terminal has gone
                listener.cancel()
            finally:
                has_started.set()

        self._prepare("> ", listener)
        try:
            with divert_output(self._hold_output):
                running = asyncio.create_task(run())
                await has_started.wait()
                try:
                    yield
                finally:
                    if self._app.is_running and not self._app.is_done:
                        self._app.exit(result="")
                    await running
        finally:
            self._listener = None
            write(sys.stdout, self._take_held_output())

    async def wait_for_pause(self) -> None:
        """Wait until the user is not in the middle of typing."""
        while True:
            await asyncio.sleep(0.05)  # keys that came while the loop was busy are read first
            if not self.text or time.monotonic() - self._last_key_time >= _PAUSE_SECONDS:
                return

    @contextmanager
    def open_for_answer(self) -> Iterator[None]:
        """Give a question an empty line, and bring back what was half typed once it is answered."""
        self._set_aside, self._is_question_open = self._buffer.document if self.text else None, True
        self._buffer.reset()
        try:
            yield
        finally:
            message, self._set_aside, self._is_question_open = self._set_aside, None, False
            if message:
                self.put(message.text)

    @asynccontextmanager
    async def lend_terminal(self) -> AsyncIterator[None]:
        """Let another program use the terminal during a turn. What the turn prints is shown afterwards."""
        async with in_terminal():
            write(sys.stdout, self._take_held_output())
            yield

    def _prepare(self, label: str, listener: TurnListener | None) -> None:
        self._label, self._listener, self._remark = label, listener, ""
        self._completer = MessageCompleter(self._root, self._has_commands) if label else None
        self._app.erase_when_done = listener is not None
        self._app.refresh_interval = 0.1 if listener else None

    def _hold_output(self, text: str) -> None:
        self._held_output.append(text)
        self._app.invalidate()

    def _take_held_output(self) -> str:
        return "".join(self._held_output.popleft() for _ in range(len(self._held_output)))

    def _write_held_output(self) -> None:
        if text := self._take_held_output():
            self._app.renderer.erase()
            write(sys.stdout, text)

    def _on_text_changed(self, buffer: Buffer) -> None:
        self._last_key_time, self._remark = time.monotonic(), ""
        self._was_begun_earlier &= bool(buffer.text)

    def _make_layout(self) -> Layout:
        def label() -> StyleAndTextTuples:
            return [("bold ansiyellow", "answer> ") if self._is_question_open else ("bold ansicyan", self._label)]

        def status() -> ANSI:
            return ANSI(self._listener.render_status() if self._listener else "")

        def remark() -> StyleAndTextTuples:
            kept = f"Kept for afterwards: {' '.join(self._set_aside.text.split())}" if self._set_aside else ""
            return [("ansiyellow", text)] if (text := escape_controls(self._remark or kept)) else []

        search = SearchToolbar()
        typing = BufferControl(self._buffer, [BeforeInput(label)], search_buffer_control=search.control)
        is_in_turn = Condition(lambda: self._listener is not None)
        has_remark = Condition(lambda: bool(remark()))
        rows: list[AnyContainer] = [
            ConditionalContainer(Window(FormattedTextControl(status), dont_extend_height=True), is_in_turn),
            Window(typing, wrap_lines=True, dont_extend_height=True),
            ConditionalContainer(Window(FormattedTextControl(remark), wrap_lines=True), has_remark & ~is_done),
            CompletionsMenu(max_height=8, scroll_offset=1),
            search,
        ]
        return Layout(HSplit(rows), typing)

    def _bind_keys(self) -> KeyBindings:
        keys = KeyBindings()
        is_typing = has_focus(self._buffer)
        keys.add("enter", filter=is_typing)(self._on_enter)
        keys.add("escape", "enter", filter=is_typing)(lambda _: self._buffer.insert_text("\n"))
        keys.add("c-c")(self._on_interrupt)
        keys.add("<sigint>")(self._on_interrupt)
        keys.add("c-d", filter=is_typing & Condition(lambda: not self.text))(self._on_end_of_input)
        keys.add("c-z")(lambda _: self._app.suspend_to_background())
        keys.add("c-v", filter=is_typing)(self._paste_image)
        return keys

    def _on_enter(self, event: KeyPressEvent) -> None:
        text = self.text
        if not self._listener:
            self._app.exit(result=text)
        elif text.strip() or not self._set_aside:  # this Enter may have been meant for the text that was set aside
            self._buffer.reset(append_to_history=not self._is_question_open)
            if not self._listener.take_line(text):
                self.put(text)

    def _on_interrupt(self, event: KeyPressEvent) -> None:
        if self._listener:
            self._listener.cancel()
        else:
            self._app.exit(exception=KeyboardInterrupt)

    def _on_end_of_input(self, event: KeyPressEvent) -> None:
        if self._listener:
            self._listener.take_line("")
        else:
            self._app.exit(exception=EOFError)

    async def _paste_image(self, event: KeyPressEvent) -> None:
        try:
            mention = await asyncio.to_thread(queries.store_clipboard_image)
        except ProofmendError as error:
            self._remark = str(error)
        else:
            gap = " " if self._buffer.document.char_before_cursor.strip() and self._buffer.cursor_position else ""
            self._buffer.insert_text(f"{gap}{mention} ")
