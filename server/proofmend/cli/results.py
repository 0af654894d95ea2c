"""Showing a task's result at the terminal: its diff, verdict and brief."""

import re
from collections.abc import Collection

from proofmend.cli.screen import Screen, StyledText
from proofmend.core.usage import Usage
from proofmend.core.verdict import Status, Verdict
from proofmend.session_api.results import BriefHeading, Proposal, TaskResult

_STATUS_STYLES = {
    Status.PASSING: "bold green",
    Status.VERIFIED: "bold green",
    Status.NEEDS_REVIEW: "bold yellow",
    Status.INCONCLUSIVE: "bold yellow",
    Status.FAILED: "bold red",
}
_DIFF_STYLES = {"+++ ": "bold", "--- ": "bold", "+": "green", "-": "red", "@@": "cyan"}


def show_result(screen: Screen, result: TaskResult, usage: Usage, on_screen: Collection[str], resuming: str) -> None:
    """Show the result, without the texts and diffs that are `on_screen` already."""
    if result.summary and result.summary not in on_screen:
        screen.markdown(result.summary)
    if result.proposal:
        if result.proposal.diff not in on_screen:
            show_proposal(screen, result.proposal)
    elif result.brief and not usage.calls:
        screen.line()
        without_source = result.brief.partition(f"\n\n{BriefHeading.SOURCE}")[0]
        _show_brief(screen, without_source if result.verdict else result.brief)
    if result.verdict and result.has_nothing_to_judge:
        screen.line(("\nnothing to judge", "bold"), f": it changes no code; {result.verdict.tests}")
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


def show_proposal(screen: Screen, proposal: Proposal) -> None:
    screen.line()
    show_diff(screen, proposal.diff)
    if proposal.summary:
        screen.markdown(f"\n{proposal.summary}")


def show_diff(screen: Screen, diff: str) -> None:
    for line in diff.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        screen.line((line, next((style for mark, style in _DIFF_STYLES.items() if line.startswith(mark)), "")))


def _show_brief(screen: Screen, brief: str) -> None:
    for section in re.split(r"\n\n(?=# )", brief):
        title, _, body = section.partition("\n")
        screen.line((title.removeprefix("# "), "bold red" if title.startswith(BriefHeading.FAILING) else "bold"))
        if title.startswith(BriefHeading.CHANGES):
            show_diff(screen, body)
        else:
            for line in body.split("\n"):
                screen.line(*_style_brief_line(line))
        screen.line()


def _style_brief_line(line: str) -> list[StyledText]:
    if suspect := re.fullmatch(r"(?!\d+[|>]|at )(\S.*:\d+) (\S+)( \(.*\))", line):
        return [(suspect[1], "cyan"), " ", (suspect[2], "bold"), (suspect[3], "dim")]
    if detail := re.fullmatch(r"  (call|branches|compare): (.*)", line):
        return [(f"  {detail[1]:9}", "dim"), detail[2]]
    if line.startswith("## "):
        return [(line.removeprefix("## "), "cyan")]
    return [(line, "dim" if re.match(r"\d+\||\.\.\.$|    \w+=", line) else "")]


def show_verdict(screen: Screen, verdict: Verdict) -> None:
    status_style = "bold yellow" if verdict.is_partly_fixed else _STATUS_STYLES[verdict.status]
    label_style = "bold cyan" if verdict.is_provisional else status_style
    screen.line((verdict.label, label_style), f": {verdict.tests}")
    for texts, style in ((verdict.reason_texts, ""), (verdict.notes, "dim")):
        for text in texts:
            for place, line in enumerate(screen.wrapped(text, 4)):
                screen.line((("    " if place else "  - ") + line, style))
