"""A pass that comes from undoing what the user was in the middle of.

Mending a slip also restores a committed line, and is welcome. So a line counts only if the user's
version of it shows intent: a new name or signature, a new value, or more than a slip's worth of code.
"""

import ast
import keyword
import re
from collections import Counter
from collections.abc import Iterator

from proofmend.analysis.source import Definition, source_of
from proofmend.runners.changes import line_hunks
from proofmend.verification.cheat_detection.inputs import CheatCheckInput
from proofmend.workspace.draft import Change

_TOKEN = re.compile(r"""#.*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d[\d_.]*|\w+""")


def taken_back(case: CheatCheckInput) -> Iterator[str]:
    for path, ours in case.draft.items():
        if not (theirs := case.changes.get(path)):
            continue
        if theirs.new is None and ours.new is not None:
            yield f"{path}: the draft brings back a file that you have deleted or moved"
        elif theirs.base is None and ours.new is None:
            yield f"{path}: the draft deletes a file that you have just made"
        elif theirs.base is not None and (found := _restored_definition(theirs, ours) or _reverted_lines(theirs, ours)):
            yield f"{path}:{found[0]}: the draft takes back your uncommitted change ({found[1]})"


def _restored_definition(theirs: Change, ours: Change) -> tuple[int, str] | None:
    committed, current, drafted = (
        {found.name: found for found in source_of(data).definitions} for data in (theirs.base, theirs.new, ours.new)
    )
    if source_of(theirs.new).syntax_error:
        return None
    for name, found in drafted.items():
        if name in committed and name not in current:
            return found.node.lineno, f"you had removed or renamed {name}"
        if name in committed and _parameters(committed[name]) == _parameters(found) != _parameters(current[name]):
            return found.node.lineno, f"you had changed the parameters of {name}"
    return None


def _parameters(found: Definition) -> list[str]:
    return (
        [node.arg for node in ast.walk(found.node.args) if isinstance(node, ast.arg)]
        if not isinstance(found.node, ast.ClassDef)
        else []
    )


def _reverted_lines(theirs: Change, ours: Change) -> tuple[int, str] | None:
    committed, current, drafted = (
        [line.strip() for line in source_of(d).lines] for d in (theirs.base, theirs.new, ours.new)
    )
    dropped = Counter(_tokens(current)) - Counter(_tokens(drafted))
    restored = Counter(_tokens(drafted)) - Counter(_tokens(current))
    for hunk in line_hunks(theirs):
        old, new = committed[hunk.start : hunk.stop], current[hunk.new_start : hunk.new_stop]
        lost, gained = Counter(_tokens(old)) - Counter(_tokens(new)), Counter(_tokens(new)) - Counter(_tokens(old))
        # Mending a line of new code drops a little of it, and rewriting it brings in as much as it drops.
        undone, novel = (gained & dropped).total(), (restored - lost).total()
        is_undone = undone > 0.6 * gained.total() and (lost & restored).total() >= 0.6 * lost.total() and novel < undone
        if gained and is_undone and _shows_intent(list(lost.elements()), list(gained.elements()), committed, current):
            return hunk.new_start + 1, f"`{next(filter(None, new))[:80]}`"
    return None


def _tokens(lines: list[str]) -> list[str]:
    """Names and values; a slip in an operator or a keyword leaves these alone."""
    tokens = (token for line in lines for token in _TOKEN.findall(line))
    return [token for token in tokens if not keyword.iskeyword(token) and not token.startswith("#")]


def _shows_intent(lost: list[str], gained: list[str], committed: list[str], current: list[str]) -> bool:
    if len(gained) > 1 or len(lost) > 1:
        return len(set(gained) - {"0", "1"}) > (
            len(set(lost)) == 1 and _is_slip(lost[0], gained[0], committed, current)
        )
    return not _is_slip(lost[0], gained[0], committed, current) if lost else gained[0] not in ("0", "1")


def _is_slip(old: str, new: str, committed: list[str], current: list[str]) -> bool:
    if old.isdigit() and new.isdigit():
        return abs(int(old) - int(new)) == 1
    if old.isidentifier() and new.isidentifier():
        # A new name that is used more than once, while the old one has gone, is a rename.
        return new in _tokens(committed) or old in _tokens(current) or _tokens(current).count(new) == 1
    return False
