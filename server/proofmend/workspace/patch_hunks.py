"""Finds the place of each hunk of a patch in its file, and makes the file's new content."""

import codecs
import os
from dataclasses import replace

from proofmend.core.text import format_list
from proofmend.workspace.diff import diff_lines
from proofmend.workspace.patch_syntax import AlreadyAppliedError, FilePatch, PatchError, PatchHunk


def apply_file_patch(path: str, data: bytes, file: FilePatch) -> bytes:
    """Return `data` with the file's hunks applied, or raise `PatchError`."""
    # A byte order mark is invisible, so a patch that was typed or copied does not have it.
    shows_mark = any(line.startswith(codecs.BOM_UTF8) for hunk in file.hunks for _, line in hunk.lines)
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) and file.new and not shows_mark else b""
    old = diff_lines(data.removeprefix(mark))
    bare = [_bare(line) for line in old]
    _check_prose(path, bare, file.prose_after)
    new, position = list[bytes](), 0
    for at, hunk in sorted(_place_hunks(path, bare, file.hunks), key=lambda placed: placed[0]):
        if at < position:
            raise PatchError(f"Two hunks of the patch overlap at line {at + 1} of {path}.")
        new += old[position:at] + _make_new_lines(old, at, hunk, file.has_own_line_ends)
        position = at + len(hunk.side(b"-"))
        if hunk.may_be_cut_off and (hunk.lines[-1][0] == b"-" or position < len(old)):
            message = f"The patch seems to be cut off: the last lines for {path} do not match its counts."
            raise PatchError(message, "Give the whole patch, or correct its last `@@` line.")
    new += old[position:]
    # Only the file's last line may lack a line end, or two lines would become one.
    ended = [line if line.endswith(b"\n") else line + _line_end_near(old, len(old)) for line in new[:-1]]
    return mark + b"".join(ended + new[-1:])


def _line_end_near(lines: list[bytes], at: int) -> bytes:
    """Return the line end that is used at this line. The last line is passed over, since it may have none."""
    return b"\r\n" if lines and lines[max(0, min(at, len(lines) - 2))].endswith(b"\r\n") else b"\n"


def _bare(line: bytes) -> bytes:
    return line.rstrip(b"\r\n")


def _check_prose(path: str, bare: list[bytes], prose: list[bytes]) -> None:
    """Raise `PatchError` if what reads as a list item could as well be the removal of one of the file's lines."""
    own = {line.strip() for line in bare} if prose else set()
    if doubtful := next((line for line in prose if line[1:].strip() in own), None):
        message = f"`{os.fsdecode(doubtful[:60])}` looks like a change to {path}, but is in no hunk."
        raise PatchError(message, "Put it in a hunk, or leave it out.")


def _place_hunks(path: str, bare: list[bytes], hunks: list[PatchHunk]) -> list[tuple[int, PatchHunk]]:
    placed = []
    position = drift = latest_start = 0
    for hunk in hunks:
        near = None if hunk.start is None else hunk.start + drift
        found = _locate(path, bare, hunk, near, position)
        if not found and position and (hunk.start is None or hunk.start < latest_start):
            found = _locate(path, bare, replace(hunk, is_recounted=True), near, 0)  # the hunks are out of order
        if not found:
            raise _explain_mismatch(path, bare, hunk)
        placed.append(found)
        at, hunk = found
        position = at + len(hunk.side(b"-"))
        if hunk.start is not None:
            drift, latest_start = at - hunk.start, hunk.start
    return placed


def _locate(
    path: str, bare: list[bytes], hunk: PatchHunk, near: int | None, earliest: int
) -> tuple[int, PatchHunk] | None:
    """Return the hunk's place from `earliest` on, and the hunk as it fits there.

    An intact hunk goes to the match that is closest to `near`. A damaged one must match there, or only once.
    """
    places = _find_lines(bare, hunk.side(b"-"), earliest)
    if places and near is not None and not hunk.is_recounted:
        return min(places, key=lambda at: abs(at - near)), hunk
    if not places and (hunk := _drop_last_blanks(hunk)).side(b"-"):
        # Copying trims the spaces at the ends of lines.
        trimmed = [line.rstrip() for line in bare]
        places = _find_lines(bare, hunk.side(b"-"), earliest) or _find_lines(trimmed, hunk.side(b"-"), earliest)
    if near is not None and near in places:
        return near, hunk
    if len(places) > 1:
        message = f"A hunk of the patch fits {path} at lines {format_list(str(at + 1) for at in places)}."
        raise PatchError(message, "Give it more lines of context, or the right line number.")
    return (places[0], hunk) if places else None


def _drop_last_blanks(hunk: PatchHunk) -> PatchHunk:
    """Return the hunk without blank context at its end, which may be only the gap before what follows it."""
    size = max((at + 1 for at, (mark, line) in enumerate(hunk.lines) if mark != b" " or line.strip()), default=0)
    return replace(hunk, lines=hunk.lines[:size])


def _find_lines(bare: list[bytes], wanted: list[bytes], earliest: int) -> list[int]:
    wanted = [_bare(line) for line in wanted]
    places = range(earliest, len(bare) - len(wanted) + 1)
    return [at for at in places if not wanted or (bare[at] == wanted[0] and bare[at : at + len(wanted)] == wanted)]


def _explain_mismatch(path: str, bare: list[bytes], hunk: PatchHunk) -> PatchError:
    first = os.fsdecode(_bare(next(iter(hunk.side(b"-")), b""))).strip()
    place = "" if hunk.start is None else f" at line {hunk.start + 1}"
    message = f"The patch does not apply: {path} does not have the lines expected{place} ({first})."
    if _find_lines(bare, hunk.side(b"+"), 0):
        return AlreadyAppliedError(message)
    return PatchError(message, "Make it again from the files as they are now.")


def _make_new_lines(old: list[bytes], at: int, hunk: PatchHunk, has_own_line_ends: bool) -> list[bytes]:
    """Return the hunk's new lines. A patch whose line ends were changed in transit takes those of the file."""
    expected = hunk.side(b"-")
    if old[at : at + len(expected)] == expected and (expected or has_own_line_ends):
        return hunk.side(b"+")
    end = _line_end_near(old, at)
    lines = []
    for mark, line in hunk.lines:
        if mark == b"+":
            lines.append(_bare(line) + end if line.endswith(b"\n") else line)
            continue
        if mark == b" ":
            lines.append(old[at])
        at += 1
    return lines
