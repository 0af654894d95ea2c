"""Tools that read, list and search files."""

from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pydantic import PositiveInt

from proofmend.agent.tool import ImageResult, ToolError
from proofmend.analysis import ripgrep
from proofmend.analysis.source import Source
from proofmend.core.cancel import run_in_thread
from proofmend.core.images import is_image_name
from proofmend.core.text import pluralize, truncate_middle
from proofmend.diagnosis.excerpts import numbered
from proofmend.tools.context import ToolContext
from proofmend.tools.locations import FilesBelow, list_below, open_image, open_text, resolve_folder
from proofmend.workspace.globs import Glob

_MOST_LINES = 400
_MOST_CHARACTERS = 24_000
_MOST_PATHS = 200
_MOST_MATCHES = 80
_MOST_HITS = 12


async def read_file(
    context: ToolContext, path: str, start: PositiveInt = 1, end: PositiveInt | None = None
) -> str | ImageResult:
    """Read a file, or its lines from start to end. Each line is shown after its number and `|`."""
    if is_image_name(path):
        return ImageResult([await open_image(context, path)])
    path, text = await open_text(context, path)
    source = Source(text.content)
    if not Path(path).is_absolute():
        context.mark_read(path)
    if not (total := len(source.lines)):
        return f"{path} is empty."
    if start > min(end or total, total):
        raise ToolError(f"There are no such lines: {path} has {pluralize(total, 'line')}.")
    shown, room = [], _MOST_CHARACTERS
    for number in range(start, min(end or start + _MOST_LINES - 1, total) + 1):
        shown.append(numbered(source, number, longest=2000))
        if (room := room - len(shown[-1])) < 0:
            break
    last = start + len(shown) - 1
    return "\n".join(shown) + (f"\n(lines {start} to {last} of {total})" if len(shown) < total else "")


async def list_files(context: ToolContext, path: str = ".", glob: str | None = None) -> str:
    """List a folder, or all files below it that match a glob such as `test_*.py`."""
    listing = await list_below(context, path)
    if glob or listing.files == [listing.path]:
        names = await run_in_thread(_filter, listing, glob)
    else:
        below = [PurePosixPath(file).relative_to(listing.path) for file in listing.files]
        sizes = Counter(file.parts[0] for file in below if len(file.parts) > 1)
        names = [f"{name}/ ({pluralize(size, 'file')})" for name, size in sizes.items()]
        names += [str(file) for file in below if len(file.parts) == 1]
    more = f"\n(and {len(names) - _MOST_PATHS} more)" if len(names) > _MOST_PATHS else ""
    return "\n".join(names[:_MOST_PATHS]) + more if names else f"No files in {path} match."


async def search(context: ToolContext, pattern: str, path: str = ".", glob: str | None = None) -> str:
    """Search the project's text for a regular expression (ripgrep)."""
    listing = await list_below(context, path)
    if not (files := await run_in_thread(_filter, listing, glob)) and glob:
        return f"No matches, since no file in {path} matches the glob."
    pattern = pattern.replace("\0", r"\x00")
    if listing.is_library:
        matches = await _search_library(Path(listing.path), files, pattern)
    else:
        matches = await ripgrep.search(context.shadow.path, pattern, among=set(files), most=_MOST_MATCHES + 1)
    more = "\n(there are more: narrow the search)" if len(matches) > _MOST_MATCHES else ""
    return show_matches(matches[:_MOST_MATCHES]) + more if matches else "No matches."


async def search_by_meaning(context: ToolContext, query: str, path: str = ".") -> str:
    """Find Python functions and classes from a description in plain words, when you know no name or exact text."""
    below = resolve_folder(context, path)
    if not any(map(str.isalnum, query)):
        raise ToolError("The query has no words. Describe what the code does.")
    found = await context.finder.search(context.shadow.paths, query, below, _MOST_HITS)
    lines = [f"{hit.path}:{hit.start}-{hit.end} {hit.headline}" for hit in found.hits] or ["No matches."]
    if found.unread:
        lines.append(f"(partial: {pluralize(found.unread, 'file')} not indexed yet; ask again, or narrow the path)")
    if found.unembedded:
        chunks = pluralize(found.unembedded, "chunk")
        lines.append(f"(partial: {chunks} matched only by words so far; each search adds more)")
    if not context.finder.has_embeddings:
        lines.append("(matched by words alone: if it is not here, try other words)")
    return "\n".join(lines)


def show_matches(matches: list[ripgrep.Match]) -> str:
    return "\n".join(f"{match.path}:{match.line}: {truncate_middle(match.text.strip(), 200)}" for match in matches)


async def _search_library(top: Path, files: list[str], pattern: str) -> list[ripgrep.Match]:
    folder, options = (top, []) if top.is_dir() else (top.parent, ["--max-depth=1"])
    prefix = f"{folder.as_posix()}/"
    among = {file.removeprefix(prefix) for file in files}
    matches = await ripgrep.search(folder, pattern, among=among, most=_MOST_MATCHES + 1, options=options)
    return [replace(match, path=prefix + match.path) for match in matches]


def _filter(listing: FilesBelow, glob: str | None) -> list[str]:
    if not glob:
        return listing.files
    matcher, prefix = Glob(glob), f"{listing.path}/"
    if listing.is_library:  # the folders above it would match too, as in `!lib/`
        return [file for file in listing.files if matcher.matches(file.removeprefix(prefix))]
    return [file for file in listing.files if matcher.matches(file, file.removeprefix(prefix))]
