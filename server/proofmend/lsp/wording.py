"""Rewords Proofmend's own messages for an editor, which has settings and commands where the terminal has options.

A message names a setting as `--max-cost (the maxCost setting)`, and needs nothing here. Any other way to name an option
or a command needs a rule below. `tests/lsp/test_wording.py` reads every message in the source, and fails without one.
The rules are narrow, since a message can quote another program's options.
"""

import re
from collections.abc import Callable

_OPTION = r"--[a-z]+(?:-[a-z]+)*"
_SETTINGS = {
    "--allow-network": "allowNetwork",
    "--env-file": "envFile",
    "--idle-timeout": "idleTimeout",
    "--image": "image",
    "--max-cost": "maxCost",
    "--max-steps": "maxSteps",
    "--model": "model",
    "--pytest-arg": "pytestArgs",
    "--python": "python",
    "--sandbox": "sandbox",
}
"""The options that some message names without their setting."""
_BARE = f"({'|'.join(_SETTINGS)})(?![\\w=-])"
_PHRASES = {
    "pass --sandbox none (set sandbox to none)": "set the sandbox setting to none",
    "pass --sandbox ": "set the sandbox setting to ",
    "pass --try-anyway": "turn on the tryAnyway setting",
    "the log that --debug writes": "the log that the debug setting turns on",
    "--update-test (Update this test)": '"Update this test"',
    'as in --test-command "': 'as in "',
    "; --repo names another.": ".",
    "Run this in the project's folder, or name it with --repo.": "Open the project's own folder.",
    "commit on a checkpoint branch (--checkpoint)": "commit on a checkpoint branch",
    "without hooks (--no-verify)": "without hooks (`proofmend commit --no-verify` in a terminal)",
    "use `proofmend commit --checkpoint`": "commit on a checkpoint branch",
    " with --remote.": " with `proofmend pr --remote` in a terminal.",
    " into with --base.": " into with `proofmend pr --base` in a terminal.",
    "Run `proofmend doctor --fix`, which sets it aside.": "Have Proofmend's doctor fix it, which sets it aside.",
    "run `proofmend trust` in it": "use Proofmend's command to trust the project",
    "only after `proofmend trust`": "only after you trust the project",
    "such as `proofmend explain`": "such as explaining a failure",
    "`proofmend explain` says": "Explaining the failure says",
    "`proofmend chat` begins one": "A message in the chat begins one",
    "`proofmend history` lists them": "/resume lists them",
}
_RULES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (rf"{_OPTION} \((the \w+ setting)\)", r"\1"),
    (rf"pass {_OPTION} (.+?), or add it to (the \w+ setting)", r"add \1 to \2"),
    (r"needs --allow-network (\S+) too", r"needs \1 in the allowNetwork setting too"),
    (r'To carry it out: proofmend resume \S+ --mode edit "Go ahead\."', "To carry it out, send: /edit Go ahead."),
    (rf"(?<=choose another ){_BARE}", lambda match: f"{_SETTINGS[match[1]]} in the settings"),
    (
        rf"(?:(?<= \()|(?<=Check )|(?<= with )){_BARE}(?=[.,)]| and )",
        lambda match: f"the {_SETTINGS[match[1]]} setting",
    ),
]
_JSON_TEXTS = ("reasons", "notes", "notices", "halted", "advice", "error", "message", "next_step", "checks")


def reword(text: str) -> str:
    """Return one of Proofmend's own messages as an editor shows it. It is not for the text of a model or a file."""
    if "--" not in text and "proofmend " not in text:
        return text
    for phrase, replacement in _PHRASES.items():
        text = text.replace(phrase, replacement)
    for pattern, rule in _RULES:
        text = re.sub(pattern, rule, text)
    return text


def reword_summary(summary: str) -> str:
    """Reword a proposal's summary, which a model may have written about the options of the user's own program."""
    phrase = "--update-test (Update this test)"
    return summary.replace(phrase, _PHRASES[phrase])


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
