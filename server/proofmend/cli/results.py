"""Showing a task's result at the terminal: its diff, verdict and brief."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping

from proofmend.cli.behaviour import show_behaviour
from proofmend.cli.screen import Screen, StyledText
from proofmend.core.usage import Usage
from proofmend.core.verdict import Status, Verdict
from proofmend.session_api.results import BriefHeading, Proposal, TaskResult
from proofmend.workspace.diff import classify_lines, unified_diff
from proofmend.workspace.draft import Draft

_STATUS_STYLES = {
    Status.PASSING: "bold green",
    Status.VERIFIED: "bold green",
    Status.NEEDS_REVIEW: "bold yellow",
    Status.INCONCLUSIVE: "bold yellow",
    Status.FAILED: "bold red",
}
_DIFF_STYLES = {"file": "bold", "hunk": "cyan", "context": "", "added": "green", "removed": "red", "unrun": "green"}


ShowLong = Callable[[Callable[[], None]], None]
"""Decides how a diff is shown that may be too long for the screen. It is given the function that prints it."""


def show_result(
    screen: Screen, result: TaskResult, usage: Usage, on_screen: Collection[str], resuming: str, show_long: ShowLong
) -> None:
    """Show the result, without the texts, diffs and headlines that are `on_screen` already."""
    if result.summary and result.summary not in on_screen:
        screen.markdown(result.summary)
    if result.proposal:
        if result.proposal.diff not in on_screen:
            show_proposal(screen, result.proposal, show_long, on_screen)
    elif result.brief and not usage.calls:
        screen.line()
        without_source = result.brief.partition(f"\n\n{BriefHeading.SOURCE}")[0]
        _show_brief(screen, without_source if result.verdict else result.brief)
        if result.verdict and without_source != result.brief:
            screen.hint("The source is left out here; `proofmend explain` shows it.")
    if result.verdict and result.has_nothing_to_judge:
        screen.line()
        _show_nothing_to_judge(screen, result.verdict)
    elif result.verdict and result.verdict.behaviour and str(result.verdict) in on_screen:
        show_behaviour(screen, result.verdict.behaviour)
    elif result.verdict:
        screen.line()
        show_verdict(screen, result.verdict)
    if result.halted:
        why = "" if result.status else f": {result.halted}"
        screen.prose((f"The work is unfinished{why}. {resuming} goes on with it.", "yellow"))
    if usage.calls:
        screen.hint(str(usage))
    if result.advice:
        screen.prose(result.advice)


def show_proposal(screen: Screen, proposal: Proposal, show_long: ShowLong, on_screen: Collection[str] = ()) -> None:
    """Show the diff and the summary. Of the user's own changes, only the files with unrun lines are shown."""
    unrun, diff = proposal.verdict.unrun_lines, proposal.diff
    if proposal.is_users_own:
        diff = unified_diff(Draft({path: proposal.draft[path] for path in unrun}))
    if diff:
        screen.line()
        show_long(lambda: show_diff(screen, diff, unrun))
    if len(proposal.draft) > 1 and screen.console.is_terminal and not proposal.is_users_own:
        screen.line()
        show_files(screen, proposal.draft)
    if proposal.summary and proposal.summary not in on_screen:
        screen.line()
        screen.markdown(proposal.summary)


def show_files(screen: Screen, draft: Draft) -> None:
    """List the files that a draft changes, each with the lines that it adds and removes."""
    width = min(max(map(len, draft)), screen.console.width // 2)
    for path, change in draft.items():
        screen.line(f"  {path:{width}}  ", (count_changes(Draft({path: change})), "dim"))


def count_changes(draft: Draft) -> str:
    """Describe the size of a change, as in "+3 -1" or "+20, new"."""
    kinds = Counter[str](kind for kind, _ in classify_lines(unified_diff(draft), {}))
    counts = " ".join(f"{sign}{kinds[kind]}" for sign, kind in (("+", "added"), ("-", "removed")) if kinds[kind])
    if all(change.base is None for change in draft.values()):
        return f"{counts or 'empty'}, new"
    if all(change.new is None for change in draft.values()):
        return f"{counts or 'empty'}, deleted"
    return counts or "mode changed"


def show_diff(
    screen: Screen, diff: str, unrun: Mapping[str, Collection[int]] | None = None, has_headers: bool = True
) -> None:
    """Show a diff. The `unrun` lines are marked only on a terminal, so that a diff in a pipe still applies."""
    for kind, line in classify_lines(diff, unrun if unrun and screen.console.is_terminal else {}):
        if has_headers or kind != "file":
            screen.line((line, _DIFF_STYLES[kind]), ("  <- not run" if kind == "unrun" else "", "bold yellow"))


def _show_brief(screen: Screen, brief: str) -> None:
    for section in re.split(r"\n\n(?=# )", brief):
        title, _, body = section.partition("\n")
        screen.line((title.removeprefix("# "), "bold red" if title.startswith(BriefHeading.FAILING) else "bold"))
        if title.startswith((BriefHeading.CHANGES, BriefHeading.COMMIT_DIFF)):
            show_diff(screen, body)
        else:
            for line in body.split("\n"):
                screen.line(*_style_brief_line(line))
        screen.line()


def _style_brief_line(line: str) -> list[StyledText]:
    if suspect := re.fullmatch(r"(?!\d+[|>]|at )(\S.*:\d+) (\S+)( \(.*\))", line):
        return [(suspect[1], "cyan"), " ", (suspect[2], "bold"), (suspect[3], "dim")]
    if detail := re.fullmatch(r"  (call|compare): (.*)", line):
        return [(f"  {detail[1]:9}", "dim"), detail[2]]
    if line.startswith("## "):
        return [(line.removeprefix("## "), "cyan")]
    return [(line, "dim" if re.match(r"\d+\||\.\.\.$|    \w+=", line) else "")]


def show_proposal_verdict(screen: Screen, proposal: Proposal) -> None:
    show = _show_nothing_to_judge if proposal.has_nothing_to_judge else show_verdict
    show(screen, proposal.verdict)


def _show_nothing_to_judge(screen: Screen, verdict: Verdict) -> None:
    screen.line(("nothing to judge", "bold"), f": it changes no code; {verdict.tests}")


def show_verdict(screen: Screen, verdict: Verdict) -> None:
    status_style = "bold yellow" if verdict.is_partly_fixed else _STATUS_STYLES[verdict.status]
    label_style = "bold cyan" if verdict.is_provisional else status_style
    screen.line((verdict.label, label_style), f": {verdict.extent}")
    for texts, style in ((verdict.reason_texts, ""), (verdict.notes, "dim")):
        for text in texts:
            for place, line in enumerate(screen.wrapped(text, 4)):
                screen.line((("    " if place else "  - ") + line, style))
    if verdict.behaviour:
        show_behaviour(screen, verdict.behaviour)
