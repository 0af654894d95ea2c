"""Names the recent commits that changed the lines of the first suspects."""

from collections.abc import Sequence

from proofmend.core.text import cap_list, format_list
from proofmend.diagnosis.suspects import Suspect
from proofmend.git import history
from proofmend.runners.changes import map_lines
from proofmend.session_api.results import BriefHeading
from proofmend.shadow.shadow import Shadow
from proofmend.workspace import git_read

_RECENT = 200
"""How far back to look, in commits of the branch. A count, unlike a time limit, gives the same result each time."""
_MOST_MERGED = 5000
_MOST_SUSPECTS = 5
_MOST_FOR_EACH = 2
_MOST_COMMITS = 5


def describe_recent_commits(shadow: Shadow, suspects: Sequence[Suspect]) -> str:
    """Return a section of the brief, or nothing if no recent commit has changed these suspects."""
    root, suspects = shadow.snapshot.root, suspects[:_MOST_SUSPECTS]
    if not (suspects and shadow.snapshot.ignores.uses_git):
        return ""
    branch = history.list_ids(root, ["--first-parent", "HEAD"], _RECENT + 1)
    if len(branch) < 2:
        return ""
    # The oldest is left out: a first commit, or the last one of a shallow clone, seems to have written every line.
    revisions = [branch[0], f"^{branch[-1]}"]
    committed = git_read.committed(root, list({suspect.file for suspect in suspects}), branch[0])
    touched: dict[history.Commit, list[str]] = {}
    for suspect in (suspect for suspect in suspects if suspect.file in committed):
        moved = map_lines(shadow.original(suspect.file) or b"", committed[suspect.file])
        if lines := [line for each in moved[suspect.lines.start - 1 : suspect.lines.stop - 1] for line in each]:
            span = range(min(lines), max(lines) + 1)
            for commit in history.list_commits_on_lines(root, revisions, _MOST_FOR_EACH, suspect.file, span):
                is_named = not suspect.function.startswith("<")
                touched.setdefault(commit, []).append(
                    suspect.function if is_named else f"{suspect.file}:{suspect.line}"
                )
    if not touched:
        return ""
    order = {name: place for place, name in enumerate(history.list_ids(root, revisions, _MOST_MERGED))}
    rows = []
    for commit in sorted(touched, key=lambda commit: order.get(commit.id, _MOST_MERGED)):
        place = f" HEAD~{branch.index(commit.id)}".removesuffix("~0") if commit.id in branch else ""
        names = format_list(dict.fromkeys(touched[commit]))
        rows.append(f"{commit.short_id}{place} {commit.date} {commit.short_subject} [{names}]")
    return "\n".join([f"{BriefHeading.COMMITS} that last changed the suspects", *cap_list(rows, _MOST_COMMITS)])
