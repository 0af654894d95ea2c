"""Tools that look at files."""

from collections import Counter
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec
from pydantic import PositiveInt

from proofmend.agent.tool import ToolError
from proofmend.analysis import ripgrep
from proofmend.analysis.source import Source
from proofmend.core.text import pluralize, truncate_middle
from proofmend.diagnosis.brief import numbered
from proofmend.tools.context import ToolContext

_MOST_LINES = 400
_MOST_CHARACTERS = 24_000
_MOST_PATHS = 200
_MOST_MATCHES = 80


async def read_file(desk: ToolContext, path: str, start: PositiveInt = 1, end: PositiveInt | None = None) -> str:
    """Read a file, or its lines from start to end. Each line is shown after its number and `|`."""
    path, text = desk.open(path)
    source = Source(text.content)
    desk.mark_read(path)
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


async def list_files(desk: ToolContext, path: str = ".", glob: str | None = None) -> str:
    """List a folder, or all files below it that match a glob such as `test_*.py`."""
    folder = desk.shadow.resolve(path)
    below = [PurePosixPath(file).relative_to(folder) for file in _files_in(desk, folder)]
    if glob:
        names = [str(folder / file) for file in below if _matcher(glob).match_file(file)]
    else:
        sizes = Counter(file.parts[0] for file in below if len(file.parts) > 1)
        names = [f"{name}/ ({pluralize(size, 'file')})" for name, size in sizes.items()]
        names += [str(file) for file in below if len(file.parts) == 1]
    more = f"\n(and {len(names) - _MOST_PATHS} more)" if len(names) > _MOST_PATHS else ""
    return "\n".join(names[:_MOST_PATHS]) + more if names else f"No files in {path} match."


async def search(desk: ToolContext, pattern: str, path: str = ".", glob: str | None = None) -> str:
    """Search the project's text for a regular expression (ripgrep)."""
    files = _files_in(desk, desk.shadow.resolve(path))
    among = set(_matcher(glob).match_files(files) if glob else files)
    matches = await ripgrep.search(
        desk.shadow.path, pattern.replace("\0", r"\x00"), among=among, most=_MOST_MATCHES + 1
    )
    more = "\n(there are more: narrow the search)" if len(matches) > _MOST_MATCHES else ""
    return show_matches(matches[:_MOST_MATCHES]) + more if matches else "No matches."


def show_matches(matches: list[ripgrep.Match]) -> str:
    return "\n".join(f"{match.path}:{match.line}: {truncate_middle(match.text.strip(), 200)}" for match in matches)


def _files_in(desk: ToolContext, folder: str) -> list[str]:
    if not (desk.shadow.path / folder).exists():
        raise ToolError(f"There is no folder {folder}.")
    return [file for file in desk.shadow.paths if PurePosixPath(file).is_relative_to(folder)]


def _matcher(glob: str) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines([glob])
    except ValueError:
        raise ToolError(f"{glob} is not a valid glob.") from None
