"""Finds a draft that makes tests pass by undoing what the user was in the middle of.

Fixing a small mistake also restores a committed line, and is welcome. So a line counts only if the user's
version of it shows intent: a new name or signature, a new value, or more than a token or two.
"""

import ast
import keyword
import re
from collections import Counter
from collections.abc import Iterator

from proofmend.analysis.source import Definition, Source, source_of
from proofmend.runners.changes import line_hunks
from proofmend.verification.cheat_detection.inputs import CheatCheckInput, Finding
from proofmend.workspace.draft import Change

_TOKEN = re.compile(r"""#.*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d[\d_.]*|\w+""")


def find_reverted_changes(inputs: CheatCheckInput) -> Iterator[str]:
    for path, ours in inputs.draft.items():
        if not (theirs := inputs.user_changes.get(path)):
            continue
        if theirs.new is None and ours.new is not None:
            yield f"{path}: the draft brings back a file that you have deleted or moved"
        elif theirs.base is None and ours.new is None:
            yield f"{path}: the draft deletes a file that you have just made"
        elif theirs.base is not None and (found := _restored_definition(theirs, ours) or _reverted_lines(theirs, ours)):
            yield f"{path}:{found[0]}: the draft takes back your uncommitted change ({found[1]})"


def _versions(theirs: Change, ours: Change) -> Iterator[Source]:
    """Return the file as it was committed, as the user has it, and as the draft has it."""
    return map(source_of, (theirs.base, theirs.new, ours.new))


def _restored_definition(theirs: Change, ours: Change) -> Finding | None:
    committed, current, drafted = ({found.name: found for found in s.definitions} for s in _versions(theirs, ours))
    if source_of(theirs.new).syntax_error:
        return None
    for name, found in drafted.items():
        if name in committed and name not in current:
            return found.node.lineno, f"you had removed or renamed {name}"
        if name in committed and _parameters(committed[name]) == _parameters(found) != _parameters(current[name]):
            return found.node.lineno, f"you had changed the parameters of {name}"
    return None


def _parameters(found: Definition) -> list[str]:
    if isinstance(found.node, ast.ClassDef):
        return []
    return [node.arg for node in ast.walk(found.node.args) if isinstance(node, ast.arg)]


def _reverted_lines(theirs: Change, ours: Change) -> Finding | None:
    committed, current, drafted = ([line.strip() for line in source.lines] for source in _versions(theirs, ours))
    dropped = Counter(_tokens(current)) - Counter(_tokens(drafted))
    restored = Counter(_tokens(drafted)) - Counter(_tokens(current))
    for hunk in line_hunks(theirs):
        old, new = committed[hunk.start : hunk.stop], current[hunk.new_start : hunk.new_stop]
        lost, gained = Counter(_tokens(old)) - Counter(_tokens(new)), Counter(_tokens(new)) - Counter(_tokens(old))
        # Fixing a line of new code drops a little of it, and rewriting it brings in as much as it drops.
        undone, novel = (gained & dropped).total(), (restored - lost).total()
        is_undone = undone > 0.6 * gained.total() and (lost & restored).total() >= 0.6 * lost.total() and novel < undone
        if gained and is_undone and _shows_intent(list(lost.elements()), list(gained.elements()), committed, current):
            return hunk.new_start + 1, f"`{next(filter(None, new))[:80]}`"
    return None


def _tokens(lines: list[str]) -> list[str]:
    """Return the names and values. A mistake in an operator or a keyword leaves these alone."""
    tokens = (token for line in lines for token in _TOKEN.findall(line))
    return [token for token in tokens if not keyword.iskeyword(token) and not token.startswith("#")]


def _shows_intent(lost: list[str], gained: list[str], committed: list[str], current: list[str]) -> bool:
    if len(gained) > 1 or len(lost) > 1:
        is_one_mistake = len(set(lost)) == 1 and _is_small_mistake(lost[0], gained[0], committed, current)
        return len(set(gained) - {"0", "1"}) > (1 if is_one_mistake else 0)
    return not _is_small_mistake(lost[0], gained[0], committed, current) if lost else gained[0] not in ("0", "1")


def _is_small_mistake(old: str, new: str, committed: list[str], current: list[str]) -> bool:
    if old.isdigit() and new.isdigit():
        return abs(int(old) - int(new)) == 1
    if old.isidentifier() and new.isidentifier():
        # A new name that is used more than once, while the old one has gone, is a rename.
        return new in _tokens(committed) or old in _tokens(current) or _tokens(current).count(new) == 1
    return False
