"""Renders a conversation's report as one HTML file, from what `model.py` has read in its log.

The page has no script and loads nothing, and its content security policy would refuse both.
"""

import base64
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from importlib.resources import files
from pathlib import Path

from proofmend.conversation.history import summarize
from proofmend.conversation.store import Conversation
from proofmend.core import events
from proofmend.core.behaviour import BehaviourDiff
from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder
from proofmend.core.messages import ImagePart
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.text import cap_list, pluralize, truncate_middle
from proofmend.core.verdict import Verdict
from proofmend.report.html import Html, Markup, tag
from proofmend.report.model import ModelCall, ProposalEntry, ReportModel, ReportStep, RequestSection
from proofmend.workspace.diff import classify_lines, unified_diff

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
_LONGEST_TEXT = 30_000
_MOST_DIFF_LINES = 10_000
_MOST_PROBLEMS = 20
_MOST_TESTS = 20
_MOST_IMAGE_BYTES = 20_000_000


class _Images:
    """Puts a conversation's images in the page itself, for as long as there is room."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._room = _MOST_IMAGE_BYTES

    def embed(self, image: ImagePart) -> Html:
        if image.size > self._room or not (data := self._conversation.get_blob(image.blob)):
            return tag("p.about", "The image is left out: it is gone, or the page has no more room.")
        self._room -= image.size
        return tag("img", src=f"data:{image.media_type};base64,{base64.b64encode(data).decode()}", alt=image.name)


def save_report(conversation: Conversation, file: Path | None = None) -> Path:
    """Write the page, by default in the cache. It quotes the user's code, so only they can read it."""
    file = file or cache_folder("documents") / f"{conversation.id}.html"
    page = render_page(conversation)
    try:
        with open(file, "w", encoding="utf-8", opener=partial(os.open, mode=0o600)) as stream:
            stream.write(page)
    except OSError as error:
        raise SetupError("cannot-write", f"Could not write {file}: {error.strerror}.", "Name another file.") from None
    return file


def render_page(conversation: Conversation) -> str:
    report, entry = ReportModel(conversation.id), summarize(conversation)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{entry.title} - Proofmend"),
        tag("style", Html(files("proofmend.report").joinpath("page.css").read_text("utf-8"))),
    )
    began = datetime.fromtimestamp(report.began).astimezone().strftime("%Y-%m-%d %H:%M %Z")
    about = " · ".join(("Proofmend", conversation.root.name, began, conversation.id))
    is_half_done = entry.state == ProposalStatus.WAITING and conversation.state.is_unfinished
    images, total = _Images(conversation), len(report.sections)
    body = tag(
        "main",
        tag("header", tag("p.about", about), tag("h1", entry.title)),
        _figures(report, "unfinished" if is_half_done else entry.state),
        _problems(report),
        _tokens(report.calls),
        _unproposed_edits(conversation),
        *(_section(section, number, total, images) for number, section in enumerate(report.sections, 1)),
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en').source}\n"


def _figures(report: ReportModel, state: str) -> Html:
    """Show the four headline figures: the verdict, the state, the tokens and the cost."""

    def figure(name: str, value: str, detail: str, style: str = "") -> Html:
        return tag("div", tag("dt", name), tag(f"dd.value.{style}", value), tag("dd", detail))

    verdict, usage = report.verdict, report.usage
    tokens = f"{usage.input_tokens:,} in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out"
    about = "about " if usage.estimated else ""
    status, tests = (verdict.status, str(verdict.tests)) if verdict else ("", "")
    return tag(
        "dl.figures",
        figure("Verdict", status or "none", tests, status),
        figure("State", state, f"{_duration(report.seconds)} of work"),
        figure("Tokens", f"{usage.input_tokens + usage.output_tokens:,}", tokens if usage.calls else ""),
        figure("Cost", usage.describe_cost(f"{about}${usage.dollars:.3f}"), pluralize(usage.calls, "model call")),
    )


def _problems(report: ReportModel) -> Markup:
    """List the problems. Where there are too many, the last are kept too, since they say how it ended."""
    rows = []
    for step, times in report.problems:
        link = tag("a", step.problem, href=f"#step-{step.number}")
        rows.append(tag(f"li.{step.tone}", link, tag("small", f" {times} times" if times > 1 else "")))
    if (left := len(rows) - _MOST_PROBLEMS) > 0:
        rows[_MOST_PROBLEMS // 2 : -_MOST_PROBLEMS // 2] = [tag("li", f"{left:,} more, which are marked below")]
    return tag("section", tag("h2", "Where it looped or failed"), tag("ul.troubles", *rows)) if rows else None


def _tokens(calls: list[ModelCall]) -> Markup:
    """Draw a bar chart of the tokens in each model call, if there were several."""
    most = max((call.usage.input_tokens + call.usage.output_tokens for call in calls), default=0)
    if len(calls) < 2 or not most:
        return None

    def bar(number: int, call: ModelCall) -> Html:
        usage = call.usage
        new_input = usage.input_tokens - usage.cached_tokens
        sizes = {"out": usage.output_tokens, "in": new_input, "cached": usage.cached_tokens}
        parts = (tag(f"i.{kind}", style=f"height:{size / most:.1%}") for kind, size in sizes.items() if size)
        return tag(f"a.{call.tone}", *parts, href=f"#step-{call.step}", title=f"Call {number}: {usage.brief}")

    keys = {"cached": "cached", "in": "new input", "out": "output", "loop": "looped", "failure": "failed"}
    legend = (tag("span", tag(f"i.{kind}"), name) for kind, name in keys.items())
    return tag(
        "section",
        tag("h2", "Tokens in each model call"),
        tag("div.chart", *(bar(number, call) for number, call in enumerate(calls, 1))),
        tag("p.legend", *legend, tag("span", f"The largest has {most:,}.")),
    )


def _section(section: RequestSection, number: int, total: int, images: _Images) -> Html:
    request, ending = section.request, section.ending
    is_shown_whole = total == 1 and "\n" not in request.title and len(request.title) <= 200
    finish = ending if isinstance(ending, events.Finished) else events.Finished()
    heading = "What the model was told first" if request.text else "The evidence"
    began = section.steps[0].time if section.steps else 0
    result = _verdict(finish.verdict), _prose(finish.summary), _prose(finish.advice)
    is_open = not (request.text or section.proposals)
    evidence = tag("details.card", tag("summary", heading), _text(section.evidence), open=is_open)
    return tag(
        "section.chapter",
        tag("h2", f"Request {number} of {total}") if total > 1 else None,
        None if is_shown_whole else tag("blockquote", truncate_middle(request.title, _LONGEST_TEXT)),
        *(_proposal(entry, is_last=entry is section.proposals[-1]) for entry in section.proposals),
        tag("div.card", *result) if finish.verdict or finish.summary or finish.advice else None,
        evidence if section.evidence else None,
        tag("h3", "Steps"),
        tag("ol.steps", *(_step(step, began, images) for step in section.steps)),
        None if ending else tag("p.about", "The log ends here: the work is still going on, or was killed."),
    )


def _unproposed_edits(conversation: Conversation) -> Markup:
    state = conversation.state
    if not state.agent.draft or (state.proposal and state.proposal.draft == state.agent.draft):
        return None
    with suppress(SetupError):  # its files are gone, and the log is still worth reading
        diff = unified_diff(conversation.load_draft(state.agent.draft))
        heading = tag("summary", "The latest edits", tag("small", " not proposed"))
        return tag("details.card", heading, _diff(diff), open=True)
    return None


def _proposal(entry: ProposalEntry, is_last: bool) -> Html:
    proposed = entry.proposed
    files, status = pluralize(len(proposed.draft), "file"), entry.status or ("not answered" if is_last else "replaced")
    heading = tag("summary", f"Proposal, {files}", tag("small", f" {status}"))
    if proposed.is_users_own:
        heading = tag("summary", f"Your changes, {files}")
    body = _verdict(entry.verdict), _prose(proposed.summary), _diff(proposed.diff, entry.verdict)
    return tag("details.card", heading, *body, open=is_last)


def _verdict(verdict: Verdict | None) -> Markup:
    if not verdict:
        return None
    fixed = cap_list([f"{test} is fixed" for test in verdict.tests.fixed], _MOST_TESTS)
    remarks = (*fixed, *verdict.notes)
    items = [*(tag("li", reason) for reason in verdict.reason_texts), *(tag("li.quiet", remark) for remark in remarks)]
    headline = tag("p", tag(f"strong.{verdict.status}", verdict.label), f" {verdict.extent}")
    behaviour = _behaviour(verdict.behaviour) if verdict.behaviour else ()
    return tag("div.verdict", headline, tag("ul", *items) if items else None, *behaviour)


def _behaviour(behaviour: BehaviourDiff) -> Iterator[Html]:
    for title, differences in behaviour.sections:
        yield tag("p", tag("strong", title))
        yield tag("ul", *(tag("li", tag("code", each.call), f" {each.change}") for each in differences))
    if remarks := list(filter(None, (behaviour.extent, *behaviour.limits))):
        yield tag("ul", *(tag("li.quiet", remark) for remark in remarks))


def _diff(diff: str, verdict: Verdict | None = None) -> Html:
    lines = list(classify_lines(diff, verdict.unrun_lines if verdict else {}))
    rows = [tag(f"span.{kind}", f"{truncate_middle(line, 2000)}\n") for kind, line in lines[:_MOST_DIFF_LINES]]
    if len(lines) > _MOST_DIFF_LINES:
        rows.append(tag("span.hunk", f"{len(lines) - _MOST_DIFF_LINES:,} more lines are left out"))
    return tag("pre.diff", tag("code", *rows))


def _step(step: ReportStep, began: float, images: _Images) -> Html:
    minutes, seconds = divmod(int(step.time - began), 60)
    mark = {"loop": "repeated", "failure": "failed" if step.details else ""}.get(step.tone)
    title = tag("span", step.title, tag("em", mark) if mark and step.label != "verdict" else None)
    line = tag("time", f"{minutes}:{seconds:02}"), tag("b", step.label), title
    if step.details:
        shown = tag("details", tag("summary.line", *line), *map(_text, step.details), *map(images.embed, step.images))
    else:
        shown = tag("div.line", *line)
    return tag(f"li.{step.tone}", shown, id=f"step-{step.number}")


def _prose(text: str) -> Markup:
    pieces = re.split(r"(?<!`)`([^`\n]+)`(?!`)", truncate_middle(text.strip(), _LONGEST_TEXT))
    return tag("p.prose", *(tag("code", p) if i % 2 else p for i, p in enumerate(pieces))) if text.strip() else None


def _text(text: str) -> Html:
    return tag("pre", truncate_middle(text.strip("\n"), _LONGEST_TEXT))


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"
