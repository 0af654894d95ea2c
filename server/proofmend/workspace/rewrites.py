"""Takes a program's rewrite of a file, without the changes that it has made to the file's form."""

from proofmend.workspace.hunks import hunks
from proofmend.workspace.text import Text, line_end_at, split_lines


def keep_untouched_bytes(old: bytes | None, new: str, path: str) -> bytes:
    """Return `new` with the encoding, line ends and final newline of `old`. Unchanged lines keep their own bytes."""
    if not old:
        return new.encode()
    text = Text.decode(old, path)
    lines = split_lines(text.content)
    usual, has_final_newline = line_end_at(text.content, 0), text.content.endswith(("\n", "\r"))
    if lines and not has_final_newline:
        lines[-1] += usual
    for hunk in reversed(hunks(_without_ends(lines), _without_ends(split_lines(new)))):
        end = line_end_at(lines[min(hunk.start, len(lines) - 1)], 0) if lines else usual
        lines[hunk.start : hunk.stop] = [line + end for line in hunk.lines]
    if lines and not has_final_newline:
        lines[-1] = lines[-1].rstrip("\r\n")
    return text.encode("".join(lines), path)


def _without_ends(lines: list[str]) -> list[str]:
    return [line.rstrip("\r\n") for line in lines]
