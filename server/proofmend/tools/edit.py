"""Tools that change the draft."""

import sys
from difflib import SequenceMatcher

from proofmend.agent.tool import ToolError
from proofmend.analysis.source import Source, source_of
from proofmend.core.cancel import run_in_thread
from proofmend.core.secrets import HIDDEN
from proofmend.core.text import format_list
from proofmend.diagnosis.excerpts import numbered
from proofmend.tools.context import ToolContext
from proofmend.workspace.replace import Span, find, replace
from proofmend.workspace.text import Text, split_lines

_HIDDEN_ERROR = f"{HIDDEN} stands for a secret that is hidden from you. Edit around it, and leave it as it is."


async def edit_file(context: ToolContext, path: str, old_string: str, new_string: str) -> str:
    """Replace old_string, which must occur exactly once in the file. Leave out the line numbers."""
    path, text = context.open(path)
    if not old_string or old_string == new_string:
        raise ToolError("old_string must be text from the file, and differ from new_string.")
    span = await _only_place(text.content, old_string, "old_string", path)
    return await _store(context, path, text, await run_in_thread(replace, text.content, span, new_string), "Edited")


async def replace_range(context: ToolContext, path: str, first: str, last: str, new_text: str) -> str:
    """Replace a long run of whole lines without quoting it all. first: the text of its first lines, which must occur
    exactly once. last: the text of its last lines; the nearest match after first ends the run."""
    path, text = context.open(path)
    content, first, last = text.content, first.strip("\r\n"), last.strip("\r\n")
    if not (first.strip() and last.strip()):
        raise ToolError("first and last must each be text from the file.")
    start, after = await _only_place(content, first, "first", path)
    if not (ends := [stop for begin, stop in await run_in_thread(find, content, last) if begin >= after]):
        raise ToolError(f"last is not in {path} after first.")
    lines = split_lines(content)
    top, bottom = _line_at(content, start), _line_at(content, ends[0] - 1)
    span = sum(map(len, lines[: top - 1])), sum(map(len, lines[:bottom]))
    if new_text and not new_text.endswith("\n") and lines[bottom - 1].endswith(("\n", "\r")):
        new_text += "\n"
    verb = f"Replaced lines {top} to {bottom} of"
    return await _store(context, path, text, await run_in_thread(replace, content, span, new_text), verb)


async def write_file(context: ToolContext, path: str, content: str) -> str:
    """Create a file, or replace the whole of one that you have read."""
    path = context.resolve(path)
    if context.shadow.read(path) is None:
        return await _store(context, path, Text(""), content, "Created")
    _, text = context.open(path)
    if path not in context.state.seen and context.shadow.original(path) is not None:
        raise ToolError(f"{path} exists, and you have not read it. Read it first, or use edit_file.")
    content = await run_in_thread(replace, text.content, (0, len(text.content)), content)
    return await _store(context, path, text, content, "Wrote")


async def _only_place(content: str, quoted: str, argument: str, path: str) -> Span:
    """Return where `quoted` is in the file. Raise `ToolError` unless it is there exactly once."""
    spans = await run_in_thread(find, content, quoted)
    if not spans and HIDDEN in quoted:
        raise ToolError(_HIDDEN_ERROR)
    if not spans:
        nearest = await run_in_thread(_nearest_lines, Source(content), quoted)
        raise ToolError(f"{argument} is not in {path}. The nearest lines are:\n{nearest}")
    if len(spans) > 1:
        lines = format_list((str(_line_at(content, start)) for start, _ in spans[:11]), 10)
        raise ToolError(f"{argument} is in {path} {len(spans)} times, at lines {lines}. Include more around it.")
    return spans[0]


def _line_at(content: str, offset: int) -> int:
    return len(split_lines(content[: offset + 1]))


async def _store(context: ToolContext, path: str, text: Text, content: str, verb: str) -> str:
    """Write the new content to the draft, and return what the model is told, with any syntax error."""
    if content.count(HIDDEN) > text.content.count(HIDDEN):
        raise ToolError(_HIDDEN_ERROR)
    await context.write(path, data := text.encode_as_declared(content, path))
    if path.endswith((".py", ".pyi")):
        source = await run_in_thread(source_of, data)
        if error := await run_in_thread(source.compile_error):
            line = min(error.lineno or 1, len(source.lines))
            around = "\n".join(numbered(source, number) for number in range(max(1, line - 2), line + 1))
            is_newer = (await context.environment.any_python()).version > sys.version_info[:2]
            doubt = " (unless that is syntax from after Python {}.{})".format(*sys.version_info) if is_newer else ""
            return f"{verb} {path}, but it now has a syntax error at line {line}{doubt}: {error.msg}\n{around}"
    return f"{verb} {path}."


def _nearest_lines(source: Source, quoted: str) -> str:
    """Return the run of lines that is most like `quoted`, ignoring white space."""
    wanted = [line.strip()[:200] for line in split_lines(quoted.strip())] or [""]
    lines = [line.strip()[:200] for line in source.lines]
    anchor = max(range(len(wanted)), key=lambda index: len(wanted[index]))
    matcher = SequenceMatcher(None, "", wanted[anchor])

    def likeness(index: int) -> float:
        matcher.set_seq1(lines[index])
        neighbours = lines[max(0, index - anchor) : index - anchor + len(wanted)]
        return (matcher.ratio() if matcher.quick_ratio() > 0.4 else 0) + len(set(neighbours) & set(wanted) - {""})

    first = max(range(len(lines)), key=likeness, default=0) - anchor + 1
    numbers = range(max(1, first - 1), min(first + min(len(wanted), 30), len(lines)) + 1)
    return "\n".join(numbered(source, number) for number in numbers)


async def delete_file(context: ToolContext, path: str) -> str:
    """Delete a file."""
    path = _own_file(context, path)
    await context.write(path, None)
    return f"Deleted {path}."


async def move_file(context: ToolContext, path: str, destination: str) -> str:
    """Move or rename a file. What imports it is left for you to update."""
    path, destination = _own_file(context, path), context.resolve(destination)
    shadow, draft = context.shadow, context.working_copy.draft
    if shadow.read(destination) is not None:
        raise ToolError(f"{destination} exists. Delete it first, if it is to be replaced.")
    was_made_executable = draft[path].executable if path in draft else None
    executable = shadow.is_executable(path) if was_made_executable is None else was_made_executable
    await context.write(destination, shadow.read(path), executable or None)
    await context.write(path, None)
    return f"Moved {path} to {destination}."


def _own_file(context: ToolContext, name: str) -> str:
    path, _ = context.open(name)
    if context.shadow.counterpart(context.shadow.snapshot.root / name).is_symlink():
        raise ToolError(f"{name} is a link to {path}, and a proposal cannot change links.")
    return path
