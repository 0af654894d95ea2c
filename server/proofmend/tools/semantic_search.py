"""The tool that finds code by what it does."""

from proofmend.agent.tool import ToolError
from proofmend.core.text import pluralize
from proofmend.tools.context import ToolContext

_MOST_HITS = 12


async def search_by_meaning(desk: ToolContext, query: str, path: str = ".") -> str:
    """Find Python functions and classes from a description in plain words, when you know no name or exact text."""
    below = desk.shadow.resolve(path)
    if not (desk.shadow.path / below).exists():
        raise ToolError(f"There is no folder {below}.")
    if not any(map(str.isalnum, query)):
        raise ToolError("The query has no words. Describe what the code does.")
    found = await desk.finder.search(desk.shadow.paths, query, below, _MOST_HITS)
    lines = [f"{hit.path}:{hit.start}-{hit.end} {hit.headline}" for hit in found.hits] or ["No matches."]
    if found.unread:
        lines.append(f"(partial: {pluralize(found.unread, 'file')} not indexed yet; ask again, or narrow the path)")
    if found.unembedded:
        lines.append(
            f"(partial: {pluralize(found.unembedded, 'chunk')} matched only by words so far; each search adds more)"
        )
    if not desk.finder.has_meaning:
        lines.append("(matched by words alone: if it is not here, try other words)")
    return "\n".join(lines)
