"""Tools that read, list and search files."""

from collections import Counter
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec
from pydantic import PositiveInt

from proofmend.agent.tool import ToolError
from proofmend.analysis import ripgrep
from proofmend.analysis.source import Source
from proofmend.core.text import pluralize, truncate_middle
from proofmend.diagnosis.excerpts import numbered
from proofmend.tools.context import ToolContext

_MOST_LINES = 400
_MOST_CHARACTERS = 24_000
_MOST_PATHS = 200
_MOST_MATCHES = 80
_MOST_HITS = 12


async def read_file(context: ToolContext, path: str, start: PositiveInt = 1, end: PositiveInt | None = None) -> str:
    """Read a file, or its lines from start to end. Each line is shown after its number and `|`."""
    path, text = context.open(path)
    source = Source(text.content)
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
    folder = _resolve_folder(context, path)
    below = [PurePosixPath(file).relative_to(folder) for file in _files_in(context, folder)]
    if glob:
        names = [str(folder / file) for file in below if _matcher(glob).match_file(file)]
    else:
        sizes = Counter(file.parts[0] for file in below if len(file.parts) > 1)
        names = [f"{name}/ ({pluralize(size, 'file')})" for name, size in sizes.items()]
        names += [str(file) for file in below if len(file.parts) == 1]
    more = f"\n(and {len(names) - _MOST_PATHS} more)" if len(names) > _MOST_PATHS else ""
    return "\n".join(names[:_MOST_PATHS]) + more if names else f"No files in {path} match."


async def search(context: ToolContext, pattern: str, path: str = ".", glob: str | None = None) -> str:
    """Search the project's text for a regular expression (ripgrep)."""
    files = _files_in(context, _resolve_folder(context, path))
    among = set(_matcher(glob).match_files(files) if glob else files)
    pattern = pattern.replace("\0", r"\x00")
    matches = await ripgrep.search(context.shadow.path, pattern, among=among, most=_MOST_MATCHES + 1)
    more = "\n(there are more: narrow the search)" if len(matches) > _MOST_MATCHES else ""
    return show_matches(matches[:_MOST_MATCHES]) + more if matches else "No matches."


async def search_by_meaning(context: ToolContext, query: str, path: str = ".") -> str:
    """Find Python functions and classes from a description in plain words, when you know no name or exact text."""
    below = _resolve_folder(context, path)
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


def _resolve_folder(context: ToolContext, name: str) -> str:
    folder = context.shadow.resolve(name)
    if not (context.shadow.path / folder).exists():
        raise ToolError(f"There is no folder {folder}.")
    return folder


def _files_in(context: ToolContext, folder: str) -> list[str]:
    return [file for file in context.shadow.paths if PurePosixPath(file).is_relative_to(folder)]


def _matcher(glob: str) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines([glob])
    except ValueError:
        raise ToolError(f"{glob} is not a valid glob.") from None
