"""Finds the mentions in a message, dropped paths included, and tells what the user typed from what they pasted."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from proofmend.core.images import IMAGE_EXTENSIONS, is_image_name
from proofmend.core.pasted import COLOUR_CODE, LOG_PREFIX

_LONGEST_PATH = 1000
_LONGEST_PARAGRAPH = 5
_DOCUMENT_ENDINGS = (".md", ".rst", ".txt", ".log", ".py", ".diff", ".patch")
_FENCED = re.compile(r"(?ms)```.*?```|^```.*|^~~~\w*$.*?(?:^~~~$|\Z)")
_PATH_START = r"(?:file:/|~?/|\.\.[/\\]|[A-Za-z]:[/\\]|\.\.(?![\w.]))"
_APOSTROPHE = r"""'(?:\\'|"'")'"""
"""The two ways to write an apostrophe within a shell's single quotes."""
_QUOTED = rf""""(?P<double>[^"\n]{{1,{_LONGEST_PATH}}})"|'(?P<single>(?:{_APOSTROPHE}|[^'\n]){{1,{_LONGEST_PATH}}})'"""
# This is not \s, which takes in the narrow no-break space in the name of a macOS screenshot.
_BARE = rf"""(?P<bare>(?={_PATH_START})(?:\\.|[^ \t\r\n"`]){{1,{_LONGEST_PATH}}})"""
_MENTION = re.compile(
    rf"""(?:(?<![\w@/.])(?P<at>@)|(?<![^\s('"])(?=["']?{_PATH_START}))"""
    rf"(?:{_QUOTED}|{_BARE}|(?P<word>[\w./-]*[\w/]))(?P<lines>:\d{{1,9}}(?:-\d{{1,9}})?)?"
)
_PATH_END = re.compile(r"(?P<lines>:\d{1,9}(?:-\d{1,9})?)?(?:'s)?[.,;:!?)'>]{0,5}$")
_IMAGE_END = re.compile(rf"(?i)\.(?:{'|'.join(IMAGE_EXTENSIONS)})\b")
_OUTPUT = re.compile(
    rf"{COLOUR_CODE}|^(?:{LOG_PREFIX}|[$+>E] |\s+at |\s*File \"|Traceback |[-=_]{{3,}}|\S+@\S+[:\s]\S*[$#%] )"
    r"|^\W*(?:DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL|FAILED|PASSED)\b|^[\w.]*(?:Error|Exception|Warning|error|warning):"
    r"|^\s*[^\s@]*/\S+:(?: |\d+:)"  # a message about a file, from a shell, a compiler or grep
)
_NOT_IN_A_NAME = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")
_BLANK = re.compile(r"\s*+")
_LIST_ITEM = re.compile(r"\s*(?:[-*]|\d+[.)]) ")


@dataclass(frozen=True)
class Mention:
    """A name that a message points at, and the lines that follow it, as in `@cart.py:10-20`."""

    name: str
    first: int | None = None
    last: int | None = None
    form: Literal["at", "dropped", "named"] = "at"
    """It has an @, or is a path in a form that dropping a file gives, or is any other path in a sentence."""
    is_typed: bool = True
    """It does not stand in what looks like pasted output."""

    @property
    def is_absolute_or_above(self) -> bool:
        return re.match(_PATH_START, self.name) is not None

    @property
    def is_meant_to_attach(self) -> bool:
        """A sentence may name a file of settings or data only to talk about it, and that must not send the file."""
        return self.form != "named" or is_image_name(self.name) or self.name.lower().endswith(_DOCUMENT_ENDINGS)


def find_mentions(message: str) -> Iterator[Mention]:
    """Yield the mentions in order. Those in code fences do not count, nor do most paths in pasted output."""
    lines = _FENCED.sub("", message).replace("\r\n", "\n").strip("\n").split("\n")
    pasted = _find_pasted_lines(lines)
    for number, line in enumerate(lines):
        position = 0
        while match := _MENTION.search(line, position):
            mention, position = _parse(match, is_typed=number not in pasted)
            if mention and not _NOT_IN_A_NAME.search(mention.name):
                yield mention


def locate(name: str, root: Path) -> Path:
    """Return the absolute path for a name. A file is found even if its odd spaces or accents were lost on the way."""
    path = Path(os.path.normpath(root / os.path.expanduser(name)))
    with suppress(OSError, ValueError):
        if not path.exists():
            wanted = unicodedata.normalize("NFKC", path.name)
            return next((p for p in path.parent.iterdir() if unicodedata.normalize("NFKC", p.name) == wanted), path)
    return path


def _find_pasted_lines(lines: list[str]) -> range:
    """Return the lines from the first paragraph that looks pasted to the last. An opening sentence is the user's."""
    pasted: list[int] = []
    for has_text, group in groupby(enumerate(lines), key=lambda item: bool(item[1].strip())):
        paragraph = dict(group)
        plain = [line for line in paragraph.values() if not _LIST_ITEM.match(line) and not _is_only_a_path(line)]
        is_long = len(plain) > _LONGEST_PARAGRAPH or len(paragraph) > 4 * _LONGEST_PARAGRAPH
        if has_text and (is_long or any(_OUTPUT.search(line[:200]) for line in paragraph.values())):
            pasted += paragraph
    if not pasted:
        return range(0)
    is_introduced = pasted[0] == 0 and not (_OUTPUT.search(lines[0][:200]) or lines[0].startswith(("/", " ", "\t")))
    return range(pasted[0] + is_introduced, pasted[-1] + 1)


def _is_only_a_path(line: str) -> bool:
    return bool((match := _MENTION.fullmatch(line.strip())) and match["at"])


def _parse(match: re.Match[str], is_typed: bool) -> tuple[Mention | None, int]:
    """Return the mention that a match is, if any, and where the search goes on."""
    end, lines, bare = match.end(), match["lines"], match["bare"] or ""
    name = match["double"] or match["word"] or re.sub(_APOSTROPHE, "'", match["single"] or "")
    is_escaped = os.name != "nt" and "\\" in bare
    if bare and (ending := _PATH_END.search(bare)):
        name, lines = bare[: ending.start()] or bare, ending["lines"]
        if is_escaped:
            name = re.sub(r"\\(.)", r"\1", bare if name.endswith("\\") else name)
        elif is_typed and (spaced := _find_image_with_spaces(match.string, match.start("bare"))):
            name, end = spaced, match.start("bare") + len(spaced)
    is_uri = name.startswith("file:/")
    if is_uri:
        name = re.sub(r"^file:(//localhost|//)?(/(?=[A-Za-z]:))?", "", unquote(name, errors="surrogateescape"))
    begins_line = bool(_BLANK.fullmatch(match.string, 0, match.start()))
    first, _, last = (lines or "")[1:].partition("-")
    mention = Mention(name, int(first) if first else None, int(last) if last else None, is_typed=is_typed)
    if match["at"]:
        return mention, end
    is_dropped = is_uri or is_escaped or begins_line or (not bare and is_image_name(name))
    # An image that was dropped just after a paste is kept, so that the user can be told why it is not attached.
    if not (name.strip("/.") and (is_typed or (is_dropped and is_image_name(name)))):
        return None, end
    return replace(mention, form="dropped" if is_dropped else "named"), end


def _find_image_with_spaces(line: str, start: int) -> str | None:
    """Return the path of an image that begins here, if there is one. Some terminals do not quote what is dropped."""
    ending = _IMAGE_END.search(line, start, start + _LONGEST_PATH)
    name = line[start : ending.end()] if ending else ""
    return name if " " in name and os.path.isfile(locate(name, Path("/"))) else None
