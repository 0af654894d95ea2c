"""Turns a unified diff that someone else wrote into a draft."""

import os
from collections.abc import Callable

from proofmend.workspace.diff import diff_lines
from proofmend.workspace.draft import Change, Draft, Read
from proofmend.workspace.patch_syntax import AlreadyAppliedError, FilePatch, PatchError, PatchHunk, parse_patch

_WRONG_FOLDER = "Its paths must be relative to the project's folder (`git diff --relative`)."


def draft_from_patch(
    data: bytes, resolve: Callable[[str], str], read: Read, is_executable: Callable[[str], bool] = lambda path: False
) -> Draft:
    """Return the draft that a patch makes, or raise `PatchError`.

    `resolve` turns a name from the patch into a path in the project, or refuses it.
    """
    draft = Draft()

    def current(path: str) -> bytes | None:
        return draft[path].new if path in draft else read(path)

    for file in parse_patch(data):
        source, target = _paths(file, resolve, current)
        if source == target and source and current(source) is None and not any(h.side(b"-") for h in file.hunks):
            source = None  # how `diff -N` writes a new file
        old = current(source) if source else b""
        if old is None:
            raise PatchError(f"The patch changes {source}, which is not in the project.", _WRONG_FOLDER)
        if target and target != source and current(target) is not None:
            raise AlreadyAppliedError(f"The patch creates {target}, which exists already.")
        new = _apply_hunks(source or target or "", old, file.hunks)
        if source and source != target and not file.copies:
            if target is None and new:
                raise PatchError(f"The patch deletes {source}, but that file holds other lines too.")
            draft = draft.with_change(source, Change(old, None))
        if target:
            inherits = file.executable is None and source and source != target and is_executable(source)
            draft = draft.with_change(target, Change(current(target), new, True if inherits else file.executable))
    if not draft:
        raise PatchError("The patch changes nothing.")
    return draft


def _paths(file: FilePatch, resolve: Callable[[str], str], read: Read) -> tuple[str | None, str | None]:
    """Return the file that is read and the one that is written."""
    old, new = file.old, file.new
    if _has_prefixes(old, new):
        old, new = (name and name.partition("/")[2] for name in (old, new))
    if old and new and not (file.renames or file.copies):
        # `diff -u cart.py.orig cart.py` names two files, but means one.
        old = new = new if read(resolve(new)) is not None else old
    return old and resolve(old), new and resolve(new)


def _has_prefixes(old: str | None, new: str | None) -> bool:
    if (old or "a/").startswith("a/") and (new or "b/").startswith("b/"):
        return True
    (old_top, _, old_rest), (new_top, _, new_rest) = (old or "").partition("/"), (new or "").partition("/")
    return bool(old_rest) and old_rest == new_rest and old_top != new_top


def _apply_hunks(path: str, data: bytes, changes: list[PatchHunk]) -> bytes:
    old = diff_lines(data)
    bare = [_bare(line) for line in old]
    new: list[bytes] = []
    position = drift = 0
    for hunk in changes:
        at = _locate(bare, hunk.side(b"-"), hunk.start + drift, position)
        if at is None:
            first = os.fsdecode(_bare(next(iter(hunk.side(b"-")), b""))).strip()
            problem = f"{path} does not have the lines expected at {hunk.start + 1} ({first})"
            message = f"The patch does not apply: {problem}."
            if _locate(bare, hunk.side(b"+"), hunk.start, 0) is not None:
                raise AlreadyAppliedError(message)
            raise PatchError(message, "Make it again from the files as they are now.")
        new += old[position:at] + _new_lines(old, at, hunk)
        position, drift = at + len(hunk.side(b"-")), at - hunk.start
    return b"".join(new + old[position:])


def _bare(line: bytes) -> bytes:
    return line.rstrip(b"\r\n")


def _locate(bare: list[bytes], wanted: list[bytes], near: int, earliest: int) -> int | None:
    """Return the place, from `earliest` on, that has the wanted lines and is closest to `near`."""
    wanted = [_bare(line) for line in wanted]
    places = sorted(range(earliest, len(bare) - len(wanted) + 1), key=lambda at: abs(at - near))
    return next((at for at in places if bare[at : at + len(wanted)] == wanted), None)


def _new_lines(old: list[bytes], at: int, hunk: PatchHunk) -> list[bytes]:
    """Return the hunk's new lines. A patch whose line ends were changed in transit takes those of the file."""
    expected = hunk.side(b"-")
    if old[at : at + len(expected)] == expected:
        return hunk.side(b"+")
    end = b"\r\n" if old[max(0, min(at, len(old) - 2))].endswith(b"\r\n") else b"\n"
    lines = []
    for mark, line in hunk.lines:
        if mark == b"+":
            lines.append(_bare(line) + end if line.endswith(b"\n") else line)
            continue
        if mark == b" ":
            lines.append(old[at])
        at += 1
    return [line if line.endswith(b"\n") else line + end for line in lines[:-1]] + lines[-1:]
