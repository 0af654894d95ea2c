"""Rewords Proofmend's own messages for the language server's clients, which have a command for most things."""

from proofmend.session_api.editor_wording import UPDATE_TEST, reword_for_editor

_PHRASES = {
    UPDATE_TEST: '"Update this test"',
    "commit on a checkpoint branch (--checkpoint)": "commit on a checkpoint branch",
    "use `proofmend commit --checkpoint`": "commit on a checkpoint branch",
    "Run `proofmend doctor --fix`, which sets it aside.": "Have Proofmend's doctor fix it, which sets it aside.",
    "run `proofmend trust` in it": "use Proofmend's command to trust the project",
    "only after `proofmend trust`": "only after you trust the project",
    "such as `proofmend explain`": "such as explaining a failure",
    "`proofmend explain` says": "Explaining the failure says",
}
_JSON_TEXTS = ("reasons", "notes", "notices", "halted", "advice", "error", "message", "next_step", "checks")


def reword(text: str) -> str:
    """Return one of Proofmend's own messages as an editor shows it. It is not for the text of a model or a file."""
    return reword_for_editor(text, _PHRASES)


def reword_summary(summary: str) -> str:
    """Reword a proposal's summary, which a model may have written about the options of the user's own program."""
    return summary.replace(UPDATE_TEST, _PHRASES[UPDATE_TEST])


def reword_answer(answer: dict[str, object]) -> dict[str, object]:
    """Reword the fields of a command's JSON that hold Proofmend's own messages."""

    def within(value: object) -> object:
        if isinstance(value, list):
            return list(map(within, value))
        if isinstance(value, dict):
            return {name: within(each) if name in _JSON_TEXTS else each for name, each in value.items()}
        return reword(value) if isinstance(value, str) else value

    # At the top, `message` is a commit's.
    return {name: within(each) if name in _JSON_TEXTS and name != "message" else each for name, each in answer.items()}
