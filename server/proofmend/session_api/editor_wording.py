"""Rewords Proofmend's own messages for an editor, which has settings and commands where the terminal has options.

A message names a setting as `--max-cost (the maxCost setting)`, and needs nothing here. Any other way to name an option
or a command needs a rule below, or in the `wording.py` of both `lsp` and `acp`. `tests/lsp/test_wording.py` reads every
message in the source, and fails without one. The rules are narrow, since a message can quote another program's options.
"""

import re
from collections.abc import Callable, Mapping

UPDATE_TEST = "--update-test (Update this test)"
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
    'as in --test-command "': 'as in "',
    "; --repo names another.": ".",
    "Run this in the project's folder, or name it with --repo.": "Open the project's own folder.",
    "without hooks (--no-verify)": "without hooks (`proofmend commit --no-verify` in a terminal)",
    " with --remote.": " with `proofmend pr --remote` in a terminal.",
    " into with --base.": " into with `proofmend pr --base` in a terminal.",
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


def reword_for_editor(text: str, phrases: Mapping[str, str]) -> str:
    """Reword one of Proofmend's own messages. `phrases` has the front end's words for what differs between editors."""
    if "--" not in text and "proofmend " not in text:
        return text
    for phrase, replacement in {**phrases, **_PHRASES}.items():
        text = text.replace(phrase, replacement)
    for pattern, rule in _RULES:
        text = re.sub(pattern, rule, text)
    return text
