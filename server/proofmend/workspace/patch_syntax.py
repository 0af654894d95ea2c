"""Parses a unified diff that comes from git or `diff -u`, or was pasted into a message."""

import codecs
import os
import re
from collections import deque
from dataclasses import dataclass, field

from proofmend.core.errors import SetupError
from proofmend.workspace.diff import diff_lines

MAX_PATCH_SIZE = 16 * 2**20
_HUNK_HEADER = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_GIT_NAMES = re.compile(rb'("(?:[^"\\]|\\.)*"|\S.*?) ("(?:[^"\\]|\\.)*"|[a-z]/.*|\S+)$')
_GIT_FIELD = re.compile(rb"(new file mode|deleted file mode|new mode|rename from|rename to|copy from|copy to) (.+)")


class PatchError(SetupError):
    """Raised when a patch is malformed or does not apply."""

    def __init__(self, message: str, next_step: str = "Make the patch again with `git diff`.") -> None:
        super().__init__("bad-patch", message, next_step)


class AlreadyAppliedError(PatchError):
    """Raised when a patch does not apply, and the files look as if it has been applied."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "If the patch is already applied, take it back first (`git apply -R`).")


@dataclass
class PatchHunk:
    """One `@@` section of a patch."""

    start: int
    """The patch says that the old lines begin here, counted from 0."""
    lines: list[tuple[bytes, bytes]]
    """Each line comes with its mark: a space, `-` or `+`."""

    def side(self, mark: bytes) -> list[bytes]:
        """Return the old lines for `-`, or the new ones for `+`."""
        return [line for own, line in self.lines if own in (b" ", mark)]


@dataclass
class FilePatch:
    """The part of a patch for one file. The names are as written, with any `a/` and `b/`; None stands for no file."""

    old: str | None
    new: str | None
    hunks: list[PatchHunk] = field(default_factory=list)
    executable: bool | None = None
    renames: bool = False
    copies: bool = False


def parse_patch(data: bytes) -> list[FilePatch]:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell redirects
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    lines = deque(diff_lines(data if data.endswith(b"\n") else data + b"\n"))
    files: list[FilePatch] = []
    in_git_header = False
    while lines:
        line = lines.popleft().rstrip(b"\r\n")
        if line.startswith(b"diff --git ") and (names := _GIT_NAMES.match(line.removeprefix(b"diff --git "))):
            files.append(FilePatch(_name(names[1]), _name(names[2])))
            in_git_header = True
        elif line.startswith(b"--- ") and lines and lines[0].startswith(b"+++ "):
            if not in_git_header:
                files.append(FilePatch(None, None))
            files[-1].old, files[-1].new = _name(line[4:]), _name(lines.popleft()[4:].rstrip(b"\r\n"))
            in_git_header = False
        elif line.startswith(b"@@") and files:
            files[-1].hunks.append(_parse_hunk(line, lines, files[-1].new or files[-1].old))
        elif line == b"GIT binary patch" or re.fullmatch(rb"Binary files .* differ", line):
            raise PatchError("The patch changes a binary file, which is not supported.", "Leave that file out.")
        elif in_git_header and (found := _GIT_FIELD.match(line)):
            _note_git_field(files[-1], found[1], found[2])
    if not files:
        raise PatchError("The patch holds no unified diff.")
    return files


def _name(written: bytes) -> str | None:
    name = written.partition(b"\t")[0].rstrip()
    if len(name) > 1 and name.startswith(b'"') and name.endswith(b'"'):
        name = name[1:-1].decode("unicode_escape", "replace").encode("latin-1", "replace")
    return None if name == b"/dev/null" else os.fsdecode(name)


def _note_git_field(file: FilePatch, key: bytes, value: bytes) -> None:
    if key.endswith(b"mode") and not value.startswith(b"100"):
        advice = "Leave it out: only files can change."
        raise PatchError(f"The patch changes {file.new}, a link or a submodule.", advice)
    match key:
        case b"new file mode":
            file.old, file.executable = None, value == b"100755" or None
        case b"deleted file mode":
            file.new = None
        case b"new mode":
            file.executable = value == b"100755"
        case b"rename from":
            file.renames = True
        case b"copy from":
            file.copies = True


def _parse_hunk(header: bytes, lines: deque[bytes], name: str | None) -> PatchHunk:
    malformed = PatchError(f"In the patch for {name}, the lines of `{os.fsdecode(header)}` do not match its counts.")
    if not (numbers := _HUNK_HEADER.match(header)):
        raise malformed
    start, old_left, new_left = (int(number or 1) for number in numbers.groups())
    hunk = PatchHunk(start - 1 if old_left else start, [])
    while old_left or new_left:
        line = lines.popleft() if lines else b""
        if line in (b"\n", b"\r\n"):  # editors strip the space that marks an empty line of context
            line = b" " + line
        mark, text = line[:1], line[1:]
        old_left -= 0 if mark == b"+" else 1
        new_left -= 0 if mark == b"-" else 1
        if mark not in (b" ", b"-", b"+") or min(old_left, new_left) < 0:
            raise malformed
        if lines and lines[0].startswith(b"\\"):
            remark = lines.popleft()
            text = text.removesuffix(b"\r\n" if remark.endswith(b"\r\n") else b"\n")
        hunk.lines.append((mark, text))
    # Dropping changes that the counts do not cover would give a verdict on half a patch.
    if lines and re.match(rb"\+|-(?!-- |- ?\r?\n|--\r?\n)", lines[0]):
        raise malformed
    return hunk
