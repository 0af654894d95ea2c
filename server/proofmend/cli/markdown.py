"""Rendering the model's Markdown, whole or as it streams in. No text is hidden, or becomes an escape or link."""

from collections.abc import Iterable
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from proofmend.core.text import escape_controls

# Rich shows nothing of HTML or of a link's definition, and hides an image's address. An entity can spell a control.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable(["reference", "image", "entity", "autolink"])
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none"} | {f"markdown.h{n}": "bold" for n in "23456"})


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _CodeBlock(markdown.CodeBlock):
    """Code in the terminal's own colours, with no margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax("", self.lexer_name, theme="ansi_dark").highlight(self.text.plain)
        code.rstrip()
        code.no_wrap, code.overflow = False, "fold"
        yield code


class _Table(markdown.TableElement):
    """A table whose long words are folded, where rich would cut them off."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.show_edge = False
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Markdown(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _CodeBlock,
        "code_block": _CodeBlock,
        "table_open": _Table,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(escape_controls(text))
        _keep_as_written(child for token in self.parsed for child in token.children or ())


def _keep_as_written(tokens: Iterable[Token]) -> None:
    """Keep the line breaks, and the underscores of a name such as `__init__`, which Markdown would take for bold."""
    for token in tokens:
        if token.type == "softbreak":
            token.type = "hardbreak"
        elif token.markup == "__":
            token.type, token.tag, token.nesting, token.content = "text", "", 0, token.markup


def render_markdown(console: Console, text: str) -> list[Text]:
    """Return the lines that show `text` at the console's width, with no blank ones around them."""
    with console.use_theme(_THEME):
        rows = console.render_lines(_Markdown(text), console.options.update(no_wrap=False, overflow="fold"), pad=False)
    lines = [Text.assemble(*((segment.text, segment.style or "") for segment in row)) for row in rows]
    for line in lines:
        line.rstrip()
    filled = [place for place, line in enumerate(lines) if line.plain]
    return lines[filled[0] : filled[-1] + 1] if filled else []


class MarkdownStream:
    """Splits a reply that arrives in pieces into the blocks that are finished, and the one that may still grow."""

    def __init__(self) -> None:
        self._unfinished = ""

    def add(self, piece: str) -> str:
        """Take the next piece, and return the blocks that it has finished."""
        self._unfinished = (self._unfinished + piece).replace("\r\n", "\n")
        if "\n" not in piece:
            return ""
        lines = self._unfinished.split("\n")
        blocks = _PARSER.parse(escape_controls("\n".join(lines[:-1])))
        last = max((block.map[0] for block in blocks if block.level == 0 and block.map), default=0)
        self._unfinished = "\n".join(lines[last:])
        return "\n".join(lines[:last])

    def finish(self) -> str:
        """Return all that is left, and begin afresh."""
        rest, self._unfinished = self._unfinished, ""
        return rest

    def preview(self, most_lines: int) -> str:
        """Return the end of what is unfinished. Of a long block of code, the fence that opened it is kept too."""
        lines = self._unfinished.strip("\n").split("\n")
        is_cut_code = len(lines) > most_lines and lines[0].startswith(("```", "~~~"))
        return "\n".join([*(lines[:1] if is_cut_code else ()), *lines[-most_lines:]])
