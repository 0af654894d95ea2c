"""How a task ended, for people."""

import re
from collections.abc import Collection

from proofmend.cli.screen import Screen, StyledText
from proofmend.core.usage import Usage
from proofmend.core.verdict import Status, Verdict
from proofmend.session_api.results import (
    BriefHeading,
    Proposal,
    TaskResult,
)

_STATUS_STYLES = {
    Status.PASSING: "bold green",
    Status.VERIFIED: "bold green",
    Status.NEEDS_REVIEW: "bold yellow",
    Status.INCONCLUSIVE: "bold yellow",
    Status.FAILED: "bold red",
}
_DIFF_STYLES = {"+++ ": "bold", "--- ": "bold", "+": "green", "-": "red", "@@": "cyan"}


def report_outcome(
    screen: Screen, outcome: TaskResult, usage: Usage, on_screen: Collection[str], resuming: str
) -> None:
    """`on_screen` are the texts and diffs that the user has just been shown. `resuming` is the command for that."""
    if outcome.summary and outcome.summary not in on_screen:
        screen.markdown(outcome.summary)
    if outcome.proposal:
        if outcome.proposal.diff not in on_screen:
            show_proposal(screen, outcome.proposal)
    elif outcome.brief and not usage.calls:
        screen.line()
        _show_brief(
            screen,
            outcome.brief if outcome.verdict is None else outcome.brief.partition(f"\n\n{BriefHeading.SOURCE}")[0],
        )
    if outcome.verdict and outcome.has_nothing_to_judge:
        screen.line(("\nnothing to judge", "bold"), f": it changes no code; {outcome.verdict.tests}")
    elif outcome.verdict:
        screen.line()
        show_verdict(screen, outcome.verdict)
    if outcome.halted:
        why = "" if outcome.status else f": {outcome.halted}"
        screen.prose((f"The work is unfinished{why}. {resuming} goes on with it.", "yellow"))
    if usage.calls:
        screen.line((str(usage), "dim"))
    if outcome.advice:
        screen.prose(outcome.advice)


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
                screen.line(*_brief_line(line))
        screen.line()


def _brief_line(line: str) -> list[StyledText]:
    if suspect := re.fullmatch(r"(?!\d+[|>]|at )(\S.*:\d+) (\S+)( \(.*\))", line):
        return [(suspect[1], "cyan"), " ", (suspect[2], "bold"), (suspect[3], "dim")]
    if detail := re.fullmatch(r"  (call|branches|compare): (.*)", line):
        return [(f"  {detail[1]:9}", "dim"), detail[2]]
    if line.startswith("## "):
        return [(line.removeprefix("## "), "cyan")]
    return [(line, "dim" if re.match(r"\d+\||\.\.\.$|    \w+=", line) else "")]


def show_verdict(screen: Screen, verdict: Verdict) -> None:
    screen.line(
        (verdict.label, "bold cyan" if verdict.is_provisional else _STATUS_STYLES[verdict.status]), f": {verdict.tests}"
    )
    for texts, style in ((verdict.reason_texts, ""), (verdict.notes, "dim")):
        for text in texts:
            for place, line in enumerate(screen.wrapped(text, 4)):
                screen.line((("    " if place else "  - ") + line, style))
