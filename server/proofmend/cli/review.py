"""Choosing which files and hunks of a draft to apply."""

from collections.abc import Mapping
from functools import partial

from proofmend.cli.results import count_changes, show_diff
from proofmend.cli.terminal import Terminal
from proofmend.core.text import pluralize
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.hunk_selection import HunkSelection, SelectableChange
from proofmend.workspace.hunks import apply_hunks


class _QuitError(Exception):
    """Raised when the user leaves the review."""


def pick_changes(terminal: Terminal, draft: Draft) -> Draft:
    """Go through the draft with the user, and return what they chose. If they quit, that is nothing."""
    selection = HunkSelection(draft)
    paths = list(dict.fromkeys(piece.path for piece in selection.pending))
    try:
        for place, path in enumerate(paths, 1):
            _pick_in_file(terminal, draft, selection, path, f"file {place} of {len(paths)}")
    except (_QuitError, KeyboardInterrupt):
        return Draft()
    return selection.chosen


def _pick_in_file(terminal: Terminal, draft: Draft, selection: HunkSelection, path: str, place: str) -> None:
    pieces = [piece for piece in selection.pending if piece.path == path]
    whole = Draft({name: draft[name] for name in (path, pieces[0].moved_from) if name})
    about = f"moved from {pieces[0].moved_from}" if pieces[0].moved_from else count_changes(whole)
    offers = {"y": "yes", "n": "no"} | ({"h": "hunk by hunk"} if len(pieces) > 1 else {}) | {"d": "diff", "q": "quit"}
    hunk_count = f", {pluralize(len(pieces), 'hunk')}" if len(pieces) > 1 else ""
    terminal.screen.prose((f"\n{path}", "bold cyan"), (f"  {about}{hunk_count}  ({place})", "dim"))
    show = partial(show_diff, terminal.screen, unified_diff(whole), has_headers=False)
    if not terminal.is_too_long(show):
        show()
    while (key := _ask_for_key(terminal, "Apply this file?", offers)) == "d":
        terminal.page(show)
    if key == "h":
        _pick_hunks(terminal, draft[path], selection, pieces)
    else:
        selection.decide(key == "y", path)


def _pick_hunks(terminal: Terminal, change: Change, selection: HunkSelection, pieces: list[SelectableChange]) -> None:
    old_lines = (change.base or b"").splitlines(keepends=True)
    for place, piece in enumerate(pieces, 1):
        assert piece.hunk
        alone = Draft({piece.path: Change(change.base, b"".join(apply_hunks(old_lines, [piece.hunk])))})
        terminal.screen.line()
        terminal.page(partial(show_diff, terminal.screen, unified_diff(alone), has_headers=False))
        offers = {"y": "yes", "n": "no", "a": "all the rest", "s": "skip the rest", "q": "quit"}
        if (key := _ask_for_key(terminal, f"Apply hunk {place} of {len(pieces)}?", offers)) in ("a", "s"):
            selection.decide(key == "a", piece.path)
            return
        selection.decide(key == "y", piece.path, line=1)  # the first of those that are pending


def _ask_for_key(terminal: Terminal, question: str, offers: Mapping[str, str]) -> str:
    """Ask until the answer is one of the offers, which map each key to its meaning."""
    offered = " / ".join(f"[{key}]{meaning[1:]}" for key, meaning in offers.items())
    while (typed := terminal.ask_line(f"{question} {offered}:")) is not None:
        key = next((key for key, meaning in offers.items() if typed.lower() in (key, meaning.split()[0])), None)
        if key == "q":
            break
        if key:
            return key
    raise _QuitError
