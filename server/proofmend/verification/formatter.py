"""Runs the project's formatter on the Python files of a draft, so that the verdict is on the formatted code."""

import ast
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from proofmend.analysis.source import Source
from proofmend.core.cancel import run_in_thread
from proofmend.core.command_lines import join_words
from proofmend.core.errors import SetupError
from proofmend.core.events import Emit, Notice, Step
from proofmend.core.text import format_list
from proofmend.runners.environment import TestEnvironment
from proofmend.workspace.draft import Draft
from proofmend.workspace.hunks import Hunk, apply_hunks, hunks
from proofmend.workspace.rewrites import keep_untouched_bytes
from proofmend.workspace.text import NotTextError, Text

SECONDS = 120
_FILES_AT_ONCE = 200


async def format_draft(environment: TestEnvironment, draft: Draft, emit: Emit) -> Draft:
    """Return the draft as the `formatter` setting leaves it, or as it is if that fails.

    Only files in the draft are taken from the formatter. In one that was not formatted before, so are only the lines
    that the draft has changed.
    """
    command = (environment.settings.formatter or "").strip()
    known = {None, *(change.base for change in draft.values())}  # a file that is only moved is left as it is
    written = {path: c.new for path, c in draft.items() if path.endswith((".py", ".pyi")) and c.new not in known}
    if not (command and written):
        return draft
    emit(Step(f"Formatting with {command}"))
    try:
        results = await _run_formatter(environment, command, draft, list(written))
    except SetupError as error:
        emit(Notice(f"The draft is not formatted. {error}"))
        return draft
    results = {path: data for path, data in results.items() if data != written[path]}
    originals: dict[str, bytes] = {}
    if existing := [path for path in results if draft[path].base]:
        with suppress(SetupError):  # what the draft fixes may be a syntax error
            originals = await _run_formatter(environment, command, Draft(), existing)

    changes, left = dict(draft), []
    for path, data in results.items():
        base, new = draft[path].base, written[path] or b""
        if base and originals.get(path) != base:
            if (kept := await run_in_thread(format_changed_lines, base, new, data, path)) is None:
                left.append(path)
            data = new if kept is None else kept
        changes[path] = replace(draft[path], new=data)
    if left:
        emit(Notice(f"Left unformatted, since lines outside the draft would have to change: {format_list(left)}."))
    return Draft(changes)


async def _run_formatter(
    environment: TestEnvironment, command: str, draft: Draft, paths: Sequence[str]
) -> dict[str, bytes]:
    """Return these files as the formatter leaves them. All else that it writes is discarded."""
    shadow, name = environment.shadow, command.split()[0]
    # A program in the user's home, as from pipx, has to be shown in the sandbox. A repository cannot name one by path.
    program = shutil.which(name) if os.path.basename(name) == name else None
    await shadow.set(draft)
    try:
        python = await environment.any_python(draft=draft)
        for start in range(0, len(paths), _FILES_AT_ONCE):
            files = join_words([f"./{path}" for path in paths[start : start + _FILES_AT_ONCE]])
            line = command.replace("{files}", files) if "{files}" in command else f"{command} {files}"
            result = await environment.sandbox.run_build(line, python, SECONDS, Path(program) if program else None)
            if result.status or result.stopped:
                message = f"`{command}` {result.ending}: {result.excerpt.rstrip('.') or 'no output'}."
                raise SetupError("bad-setting", message, "It comes from the formatter setting.")
        return {path: data for path in paths if (data := shadow.read(path)) is not None}
    finally:
        await shadow.restore()


def format_changed_lines(base: bytes, drafted: bytes, formatted: bytes, path: str) -> bytes | None:
    """Return `drafted` with the formatter's changes to those lines that are not in `base`.

    Return None if they cannot be taken without the others, because the code would then mean something else.
    """
    with suppress(NotTextError, RecursionError):
        formatted = keep_untouched_bytes(drafted, Text.decode(formatted, path).content, path)
        lines = drafted.splitlines(keepends=True)
        edits = hunks(base.splitlines(keepends=True), lines)
        offered = _split_by_line(hunks(lines, formatted.splitlines(keepends=True)))
        result = b"".join(apply_hunks(lines, (hunk for hunk in offered if any(_touches(hunk, e) for e in edits))))
        tree = _parse(result, path)
        if result == drafted or (tree and tree in (_parse(drafted, path), _parse(formatted, path))):
            return result
    return None


def _split_by_line(changes: Sequence[Hunk[bytes]]) -> Iterator[Hunk[bytes]]:
    """Take apart the hunks that change each of their lines in place, such as a run of lines with other quotes."""
    for hunk in changes:
        if hunk.stop - hunk.start != len(hunk.lines):
            yield hunk
            continue
        for offset, line in enumerate(hunk.lines):
            yield Hunk(hunk.start + offset, hunk.start + offset + 1, (line,), hunk.new_start + offset)


def _touches(hunk: Hunk[bytes], edit: Hunk[bytes]) -> bool:
    """Return whether the formatter's hunk changes lines that an edit has made, or adds some beside them."""
    if hunk.start == hunk.stop:
        return edit.new_start <= hunk.start <= edit.new_stop
    return hunk.start < edit.new_stop and edit.new_start < hunk.stop


def _parse(data: bytes, path: str) -> str | None:
    """Return the syntax tree as text. Formatters also tidy the white space in docstrings, so that is left out."""
    source = Source(Text.decode(data, path).content)
    for node in ast.walk(source.tree):
        match node:
            case ast.Expr(ast.Constant(str(text)) as docstring):
                docstring.value = " ".join(text.split())
    return None if source.syntax_error else ast.dump(source.tree)
