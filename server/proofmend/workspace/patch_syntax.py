"""Parses a unified diff that comes from git or `diff -u`, or was pasted into a message.

Each line is part of a header, part of a hunk, or prose. Prose that looks like a change is an error.
"""

import os
import re
from dataclasses import dataclass, field

from proofmend.core.errors import SetupError
from proofmend.workspace.patch_text import Margin, split_margin, split_patch

MAX_PATCH_SIZE = 16 * 2**20
_HUNK_HEADER = re.compile(rb"@@ *-(\d+)(?:,(\d+))? +\+\d+(?:,(\d+))? *@@")
_GIT_NAMES = re.compile(rb'("(?:[^"\\]|\\.)*"|\S.*?) ("(?:[^"\\]|\\.)*"|[a-z12][/\\].*|\S+)$')
_GIT_SAME_NAMES = re.compile(rb'((?:[^/ "]+/)?(.+)) ((?:[^/ "]+/)?\2)$')
_GIT_FIELD = re.compile(
    rb"((?:new file|deleted file|old|new) mode(?= \d+$)|(?:rename|copy) (?:from|to)|index \w+\.\.\w+) (.+)"
)
_BINARY = re.compile(
    rb"GIT binary patch|(?:Binary files|Files) .* differ|Binary file .* has changed|Cannot display: .*"
)
_OTHER_CHANGE = re.compile(
    rb"Only in .+: |Submodule \S+ (?:\w+\.\.|contains )|Property changes on: |File .+ is a .+ while file "
    rb"|Symbolic links .+ differ|\* Unmerged path |diff --(?:git|cc|combined) |@@@|\*\*\* (?:\w+ File: |\d+,\d+ \*)"
    rb"|<{7} |(?:new file|deleted file|new) mode \d+$|rename (?:from|to) \S+$"
)
_COMMIT_START = re.compile(rb"From [0-9a-f]{40}|commit [0-9a-f]{7,}(?: \(.*\))?$|Subject: |# HG changeset patch")
_EPOCH = re.compile(rb"\s(?:1970-01-01|1969-12-31)(?:\s|$)")
_FENCE = re.compile(rb"(?:```+|~~~+) *(\w*)")
_DASH_IN_PROSE = re.compile(rb"- \S|-+ *$|--[a-z]|-> ")
"""The start of a list item, a rule, an option or an arrow."""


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

    start: int | None
    """The patch says that the old lines begin here, counted from 0. It is None if the patch does not say."""
    lines: list[tuple[bytes, bytes]]
    """Each line comes with its mark: a space, `-` or `+`."""
    is_recounted: bool = False
    """The counts in its header are wrong or missing."""
    may_be_cut_off: bool = False
    """The text ends in the middle of a change, and the header promises more."""

    def side(self, mark: bytes) -> list[bytes]:
        """Return the old lines for `-`, or the new ones for `+`."""
        return [line for own, line in self.lines if own in (b" ", mark)]


@dataclass
class FilePatch:
    """The part of a patch for one file. The names are as written, with any `a/` and `b/`; None stands for no file."""

    old: str | None
    new: str | None
    hunks: list[PatchHunk] = field(default_factory=list)
    git_names: tuple[str | None, str | None] | None = None
    """The names in the `diff --git` line, which has both prefixes even for a new file."""
    moved_from: str | None = None
    """The old name in a rename or copy. Git writes it with no prefix."""
    moved_to: str | None = None
    copies: bool = False
    executable: bool | None = None
    is_dated_as_missing: bool = False
    """The new file is dated at the start of 1970, which is how `diff -N` writes a file that is gone."""
    has_own_line_ends: bool = True
    """It is False if even the headers end in CRLF, since every line end was then changed on the way."""
    prose_after: list[bytes] = field(default_factory=list, compare=False)
    """The lines after its hunks that begin with a dash and read as prose. Only the file can show that they are not."""

    @property
    def name(self) -> str:
        return self.new or self.old or "/dev/null"


def parse_patch(data: bytes) -> list[FilePatch]:
    files = _Parser(split_patch(data)).parse()
    if not files:
        raise PatchError("The patch holds no unified diff.")
    for file in files:
        is_whole_file = file.git_names and not (file.old and file.new)
        if not (file.hunks or is_whole_file or file.moved_to or file.executable is not None):
            raise PatchError(f"The patch names {file.name}, but has no `@@` hunk for it.")
    return files


class _Parser:
    """Reads the lines of a patch once, from the top, and collects its files."""

    def __init__(self, lines: list[bytes]) -> None:
        self._lines = lines
        self._at = 0
        self._files: list[FilePatch] = []
        self._margin = Margin()
        """The margin of the latest hunk or commit message."""
        self._in_git_header = False
        self._in_commit_message = False
        self._fence_language = b""
        self._body_end = 0
        """The lines before this one could be part of the latest hunk, so an indented one is its context."""

    @property
    def _in_diff_fence(self) -> bool:
        return self._fence_language in (b"diff", b"patch", b"udiff")

    def parse(self) -> list[FilePatch]:
        while self._at < len(self._lines):
            line = self._lines[self._at]
            margin, text = split_margin(line)
            self._at += 1
            if self._in_commit_message and margin != self._margin and not self._in_git_header:
                continue  # a commit message may quote anything
            if self._read_file_header(text):
                self._in_commit_message = False
                self._files[-1].has_own_line_ends = not line.endswith(b"\r\n")
            elif self._in_commit_message and not text.startswith((b"@@ -", b"diff --")):
                continue
            elif _BINARY.fullmatch(text):
                raise PatchError("The patch changes a binary file, which is not supported.", "Leave that file out.")
            elif _OTHER_CHANGE.match(text):
                advice = "Make the patch with `git diff`, or leave that part out."
                raise PatchError(f"{self._describe_line(text)} is a kind of change that cannot be applied.", advice)
            elif text.startswith(b"@@"):
                self._margin, self._in_git_header = margin, False
                self._read_hunk(text)
            else:
                self._skip_prose(margin, text)
        return self._files

    def _describe_line(self, text: bytes) -> str:
        return f"Line {self._at} of the patch (`{os.fsdecode(text[:60])}`)"

    def _peek(self, at: int) -> bytes:
        return split_margin(self._lines[at])[1] if at < len(self._lines) else b""

    def _read_file_header(self, text: bytes) -> bool:
        """Take in a line that names or describes a file, and return False for any other."""
        if text.startswith(b"diff --git ") and (names := _parse_git_names(text.removeprefix(b"diff --git "))):
            self._files.append(FilePatch(*names, git_names=names))
            self._in_git_header = True
        elif text.startswith(b"--- ") and self._peek(self._at).startswith(b"+++ "):
            old, new = _parse_name(text[4:]), _parse_name(self._peek(self._at)[4:])
            if not (self._in_git_header and _base_name(new or old) == _base_name(self._files[-1].name)):
                self._files.append(FilePatch(None, None))
            self._files[-1].old, self._files[-1].new = old, new
            self._files[-1].is_dated_as_missing = bool(_EPOCH.search(self._peek(self._at)))
            self._at += 1
            self._in_git_header = False
        elif self._in_git_header and (found := _GIT_FIELD.match(text)):
            _note_git_field(self._files[-1], found[1], found[2].rstrip())
        else:
            return False
        return True

    def _skip_prose(self, margin: Margin, text: bytes) -> None:
        """Pass over a line that is in no header and no hunk. Raise `PatchError` if it looks like a change."""
        if fence := _FENCE.match(text):
            self._fence_language = fence[1]
        elif _COMMIT_START.match(text):
            self._margin, self._in_commit_message, self._in_git_header = margin, True, False
        elif (
            not text.startswith((b"+", b"-"))
            or self._is_signature(self._at - 1)
            or (margin != self._margin and self._at <= self._body_end)
        ):
            return
        elif not self._in_diff_fence and (_DASH_IN_PROSE.match(text) or (not self._files and text[:2] == b"+ ")):
            if self._files:
                self._files[-1].prose_after.append(text)
        # In a block of other code, an indented line can begin with a sign.
        elif self._in_diff_fence or not (self._fence_language and margin.indent):
            advice = "Each hunk needs an `@@` line, and each of its lines must begin with a space, `-` or `+`."
            raise PatchError(f"{self._describe_line(text)} looks like a change, but is in no hunk.", advice)

    def _is_signature(self, at: int) -> bool:
        """Return whether a mail's signature begins here, which `git format-patch` fills with its version."""
        if self._peek(at).rstrip() != b"--" or at + 1 == len(self._lines):
            return False
        return bool(re.match(rb"\d+\.\d", self._margin.remove(self._lines[at + 1]) or b""))

    def _read_hunk(self, header: bytes) -> None:
        if not self._files:
            advice = "Put `--- a/PATH` and `+++ b/PATH` above it."
            raise PatchError(f"{self._describe_line(header)} begins a hunk, but no file is named.", advice)
        body = self._find_body()
        self._body_end = self._at + len(body)
        numbers = _HUNK_HEADER.match(header)
        start, old_count, new_count = (int(number or 1) for number in numbers.groups()) if numbers else (0, 0, 0)
        size = _count_off(body, old_count, new_count) if numbers else None
        if size is not None and not self._has_changes(body[size:]):
            hunk = PatchHunk(start - 1 if old_count else start, _mark_lines(body[:size]))
        else:
            size = max((at + 1 for at, line in enumerate(body) if line.strip()), default=0)
            hunk = PatchHunk(None, _mark_lines(body[:size]), is_recounted=True)
            if all(mark == b" " for mark, _ in hunk.lines):
                raise PatchError(f"{self._describe_line(header)} begins a hunk that has no `-` or `+` line.")
            if numbers and (hunk.side(b"-") or not old_count):
                hunk.start = start - 1 if hunk.side(b"-") else start
            lacks_old, lacks_new = old_count - len(hunk.side(b"-")), new_count - len(hunk.side(b"+"))
            is_short = min(lacks_old, lacks_new) >= 0 and lacks_old != lacks_new
            hunk.may_be_cut_off = is_short and body[-1][:1] in b"+-" and self._at + size == len(self._lines)
        self._at += size
        self._files[-1].hunks.append(hunk)

    def _find_body(self) -> list[bytes]:
        """Return all the lines from here on that could be part of a hunk, whatever its header counts."""
        body = []
        for at in range(self._at, len(self._lines)):
            line = self._margin.remove(self._lines[at])
            if line is None or (line[:1] not in b" +-\\" and line.strip()):
                break
            if line.startswith(b"--") and (self._is_signature(at) or self._begins_file(at)):
                break
            body.append(line)
        return body

    def _begins_file(self, at: int) -> bool:
        """Return whether a file's header is here, and not the removal of `-- a` and the addition of `++ b`."""
        old, new, after = (self._peek(at + ahead) for ahead in range(3))
        if not (old.startswith(b"--- ") and new.startswith(b"+++ ")):
            return False
        old_name, new_name = _base_name(_parse_name(old[4:])), _base_name(_parse_name(new[4:]))
        is_path = any(sign in old[4:] for sign in (b".", b"/", b"\t"))
        return (is_path or old_name == new_name) if after.startswith(b"@@") else (is_path and old_name == new_name)

    def _has_changes(self, beyond: list[bytes]) -> bool:
        """Return whether the lines beyond a hunk's counts hold changes, and not just a rule or a list of remarks."""
        changes = [line.rstrip() for line in beyond if line.startswith((b"+", b"-"))]
        is_apart = not beyond or beyond[0].strip() in (b"", b"--", b"---")
        return bool(changes) and (self._in_diff_fence or not is_apart or not all(map(_DASH_IN_PROSE.match, changes)))


def _count_off(body: list[bytes], old_left: int, new_left: int) -> int | None:
    """Return how many of the lines these counts cover, or None if they cannot be right."""
    for at, line in enumerate(body):
        if line.startswith(b"\\"):
            continue
        if old_left == new_left == 0:
            return at
        old_left -= not line.startswith(b"+")
        new_left -= not line.startswith(b"-")
    return len(body) if old_left == new_left == 0 else None


def _mark_lines(body: list[bytes]) -> list[tuple[bytes, bytes]]:
    lines: list[tuple[bytes, bytes]] = []
    for line in body:
        if line[:1] in b" +-":
            lines.append((line[:1], line[1:]))
        elif not line.strip():  # editors strip the space that marks an empty line of context
            lines.append((b" ", line))
        elif lines and line.startswith(b"\\ "):  # "\ No newline at end of file", in any language
            mark, text = lines.pop()
            lines.append((mark, text.removesuffix(b"\r\n" if line.endswith(b"\r\n") else b"\n")))
        else:
            raise PatchError(f"The patch has a line that is not part of a diff: `{os.fsdecode(line.strip()[:60])}`.")
    return lines


def _parse_git_names(written: bytes) -> tuple[str | None, str | None] | None:
    # A name may hold spaces, so the surest place to split is the one that gives the same name twice.
    if same := _GIT_SAME_NAMES.match(written):
        return _parse_name(same[1]), _parse_name(same[3])
    names = _GIT_NAMES.match(written) or re.match(rb"(.+?) (.+)", written)
    return (_parse_name(names[1]), _parse_name(names[2])) if names else None


def _parse_name(written: bytes) -> str | None:
    # The tab before a date may have become spaces.
    name = re.split(rb"\t| +\d{4}-\d\d-\d\d \d\d:\d\d", written)[0].strip()
    if len(name) > 1 and name.startswith(b'"') and name.endswith(b'"'):
        name = name[1:-1].decode("unicode_escape", "replace").encode("latin-1", "replace")
    else:
        name = name.replace(b"\\", b"/")  # git quotes a name that really has a backslash
    return None if name == b"/dev/null" else os.fsdecode(name)


def _base_name(name: str | None) -> str:
    return (name or "").rpartition("/")[2]


def _note_git_field(file: FilePatch, key: bytes, value: bytes) -> None:
    if (key.startswith(b"index") or key.endswith(b"mode")) and not value.startswith(b"100"):
        advice = "Leave it out: only files can change."
        raise PatchError(f"The patch changes {file.name}, a link or a submodule.", advice)
    match key:
        case b"new file mode":
            file.old, file.executable = None, value == b"100755" or None
        case b"deleted file mode":
            file.new = None
        case b"new mode":
            file.executable = value == b"100755"
        case b"rename from" | b"copy from":
            file.moved_from, file.copies = _parse_name(value), key == b"copy from"
        case b"rename to" | b"copy to":
            file.moved_to = _parse_name(value)
            file.new = file.moved_to
