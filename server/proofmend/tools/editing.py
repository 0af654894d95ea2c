"""Tools that change the draft."""

import sys
from difflib import SequenceMatcher

from proofmend.agent.tool import ToolError
from proofmend.analysis.source import Source, source_of
from proofmend.checks.brief import numbered
from proofmend.core.cancel import off_loop
from proofmend.core.secrets import HIDDEN
from proofmend.core.words import listed
from proofmend.tools.desk import Desk
from proofmend.workspace.replace import find, replace
from proofmend.workspace.text import Text, split_lines

_HIDDEN_ERROR = f"{HIDDEN} stands for a secret that is hidden from you. Edit around it, and leave it as it is."


async def edit_file(desk: Desk, path: str, old_string: str, new_string: str) -> str:
    """Replace old_string, which must occur exactly once in the file. Leave out the line numbers."""
    path, text = desk.open(path)
    if not old_string or old_string == new_string:
        raise ToolError("old_string must be text from the file, and differ from new_string.")
    spans = await off_loop(find, text.content, old_string)
    if not spans and HIDDEN in old_string:
        raise ToolError(_HIDDEN_ERROR)
    if not spans:
        nearest = await off_loop(_nearest_lines, Source(text.content), old_string)
        raise ToolError(f"old_string is not in {path}. The nearest lines are:\n{nearest}")
    if len(spans) > 1:
        lines = listed((str(len(split_lines(text.content[: start + 1]))) for start, _ in spans[:11]), 10)
        raise ToolError(f"old_string is in {path} {len(spans)} times, at lines {lines}. Include more around it.")
    return await _store(desk, path, text, await off_loop(replace, text.content, spans[0], new_string), "Edited")


async def write_file(desk: Desk, path: str, content: str) -> str:
    """Create a file, or replace the whole of one that you have read."""
    path = desk.resolve(path)
    if not (desk.shadow.path / path).exists():
        return await _store(desk, path, Text(""), content, "Created")
    _, text = desk.open(path)
    if path not in desk.seen:
        raise ToolError(f"{path} exists, and you have not read it. Read it first, or use edit_file.")
    return await _store(
        desk, path, text, await off_loop(replace, text.content, (0, len(text.content)), content), "Wrote"
    )


async def _store(desk: Desk, path: str, text: Text, content: str, verb: str) -> str:
    if content.count(HIDDEN) > text.content.count(HIDDEN):
        raise ToolError(_HIDDEN_ERROR)
    await desk.write(path, data := text.encode(content, path))
    if path.endswith((".py", ".pyi")):
        source = await off_loop(source_of, data)
        if error := await off_loop(source.compile_error):
            line = min(error.lineno or 1, len(source.lines))
            around = "\n".join(numbered(source, number) for number in range(max(1, line - 2), line + 1))
            is_newer = (await desk.runner.python()).version > sys.version_info[:2]
            doubt = " (unless that is syntax from after Python {}.{})".format(*sys.version_info) * is_newer
            return f"{verb} {path}, but it now has a syntax error at line {line}{doubt}: {error.msg}\n{around}"
    return f"{verb} {path}."


def _nearest_lines(source: Source, quoted: str) -> str:
    """The run of lines most like `quoted`, white space apart."""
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
