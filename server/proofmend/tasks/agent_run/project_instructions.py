"""What a project tells coding agents, in the files that they have come to share."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from proofmend.core.text import truncate_middle
from proofmend.shadow.shadow import Shadow
from proofmend.tools.notes import MEMORY
from proofmend.workspace.paths import PathError

NAMES = ("AGENTS.md", "CLAUDE.md", ".cursorrules")


def read_instructions(
    shadow: Shadow, near: Iterable[str], known: Collection[str], characters: int
) -> tuple[str, list[str]]:
    """Those at the project's root and above the files `near`, but for the `known` ones; and their paths."""
    folders = sorted({PurePosixPath("."), *(folder for path in near for folder in PurePosixPath(path).parents)})
    texts: dict[str, str] = {}
    for name in (*(str(folder / name) for folder in folders for name in NAMES), MEMORY):
        with suppress(PathError):
            if (path := shadow.resolve(name)) not in known and not shadow.is_secret(path):
                texts[path] = (shadow.original(path) or b"").decode("utf-8-sig", "replace").strip()
    found = [path for path, text in texts.items() if text]
    distinct = {texts[path]: path for path in reversed(found)}
    share = _share(sorted(map(len, distinct)), characters)
    sections = (
        f"# Instructions from {path}\n{truncate_middle(text, share)}" for text, path in reversed(distinct.items())
    )
    return "\n\n".join(sections), found


def _share(lengths: list[int], characters: int) -> int:
    """The most for any one text, once the short ones have had what they need."""
    while lengths and lengths[0] * len(lengths) <= characters and len(lengths) > 1:
        characters -= lengths.pop(0)
    return characters // max(1, len(lengths))
