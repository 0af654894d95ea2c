"""Rewords Proofmend's own messages for an agent panel, which has only the chat's commands."""

from dataclasses import replace

from proofmend.core.verdict import Verdict
from proofmend.session_api.editor_wording import UPDATE_TEST, reword_for_editor

_PHRASES = {
    UPDATE_TEST: "`proofmend fix --update-test` in a terminal",
    "(--checkpoint)": "(`proofmend commit --checkpoint` in a terminal)",
    "use `proofmend commit --checkpoint`": "use `proofmend commit --checkpoint` in a terminal",
    "Run `proofmend doctor --fix`, which": "Run `proofmend doctor --fix` in a terminal, which",
    "run `proofmend trust` in it": "run `proofmend trust` in a terminal there",
    "only after `proofmend trust`": "only after `proofmend trust` in a terminal",
    "such as `proofmend explain`": "such as `proofmend explain` in a terminal",
    "`proofmend explain` says": "`proofmend explain` in a terminal says",
}


def reword(text: str) -> str:
    """Return one of Proofmend's own messages as the panel shows it. It is not for the text of a model or a file."""
    return reword_for_editor(text, _PHRASES)


def reword_summary(summary: str) -> str:
    """Reword a proposal's summary, which a model may have written about the options of the user's own program."""
    return summary.replace(UPDATE_TEST, _PHRASES[UPDATE_TEST])


def reword_verdict(verdict: Verdict) -> Verdict:
    reasons = tuple(replace(reason, text=reword(reason.text)) for reason in verdict.reasons)
    return replace(verdict, reasons=reasons, notes=tuple(map(reword, verdict.notes)))
