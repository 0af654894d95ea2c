"""Finds a provider's key in what the user has pasted. No error here quotes any of it."""

import re

from proofmend.core.errors import SetupError
from proofmend.core.pasted import COLOUR_CODE
from proofmend.core.providers import PROVIDERS, Provider

LONGEST_PASTE = 2**16
_LONGEST_KEY = 8000
# A terminal marks a paste, a web page adds characters of no width, and UTF-16 leaves NULs and its byte order mark.
_INVISIBLE = re.compile(rf"{COLOUR_CODE}|\x1b\[20[01]~|[\x00\u200b-\u200d\u2060\ufeff]|\A\ufffd\ufffd")
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_ASSIGNMENT = re.compile(
    rf"""(?ix)
    (?:[$%>]\s+)?
    (?: (?:export|setx?|setenv|declare)\s+(?:-\w+\s+)*"?(?P<exported>\w+)(?:\s*=|\s)
      | (?:\$env:|[{_QUOTES}])?(?P<named>(?:[a-z_\ -]*[_\ -]|api)?(?:key|token)|authorization)[{_QUOTES}]?\s*[=:] )
    (?P<value>.*)"""
)
_KEY_NAME = re.compile(r"(?i)key|token|authorization")
_OTHER_ASSIGNMENT = re.compile(r"(\$env:)?[A-Z][A-Z0-9]*(_[A-Z0-9]+)+\s*=\s*[^=\s]")
_WRAPPING = re.compile(rf"(?i)^[\s<{_QUOTES}]*(Bearer\s+)?|[\s>;,{_QUOTES}]*(\s#.*)?$")
_MASK = re.compile(r"\.\.\.|\*\*\*|[\u2026\u2022]")
_ISSUERS = {"sk-ant-": "anthropic", "sk-proj-": "openai", "sk-or-": "openrouter", "AIza": "gemini"}


def read_pasted_key(pasted: str, provider: Provider, is_own_address: bool) -> str:
    """Return the key in a paste, or "" if that is empty. It may be a line for any shell, or a whole `.env` file.

    At the provider's own address, a key that is plainly another provider's is refused. A gateway may take any.
    """
    if len(pasted) > LONGEST_PASTE:
        raise _refusal(f"That is over {LONGEST_PASTE:,} characters, so it is not a key.")
    visible = [line.strip() for line in _INVISIBLE.sub("", pasted).splitlines()]
    lines = [_split(line) for line in visible if line and not line.startswith(("#", "```"))]
    if not lines:
        if any(visible):  # a terminal gives only the first line of a paste
            raise _refusal("That has no key in it.")
        return ""
    lines = [line for line in lines if line[0] == provider.key_variables[0]][-1:] or lines
    if len(lines) > 1:
        raise _refusal(f"That has several lines, and none of them sets {provider.key_variables[0]}.")
    variable, value = lines[0]
    if not _KEY_NAME.search(variable or "key") or _OTHER_ASSIGNMENT.match(value):
        raise _refusal("That sets a variable that is not for a key.")
    if len(value) > _LONGEST_KEY:
        raise _refusal(f"That is over {_LONGEST_KEY:,} characters, so it is not a key.")
    key = _WRAPPING.sub("", value)
    if _MASK.search(key):
        advice = "A provider shows the whole key only once, so you may have to make a new one."
        raise SetupError("bad-key", "That is a shortened form of a key.", advice)
    if key.startswith("$"):
        raise _refusal("That is a variable's name, and not its value.")
    if not re.fullmatch(r"[!-~]+", key):
        raise _refusal("That has a space or another character that no key has." if key else "That has no key in it.")
    if is_own_address and (issuer := _find_issuer(variable, key)) not in (None, provider.account):
        message = f"That is a key for {issuer}, so it is not sent to {provider.account}."
        raise SetupError("bad-key", message, f"Paste a key for {provider.account}, or set up {issuer}.")
    return key


def _split(line: str) -> tuple[str, str]:
    """Return the variable that a line sets, or "", and the value."""
    found = _ASSIGNMENT.fullmatch(line)
    return (found["exported"] or found["named"], found["value"]) if found else ("", line)


def _find_issuer(variable: str, key: str) -> str | None:
    by_prefix = (name for prefix, name in _ISSUERS.items() if key.startswith(prefix))
    # Many other services have their users put a key in OpenAI's variable.
    named = (each.account for each in PROVIDERS.values() if variable in each.key_variables and each.account != "openai")
    return next(by_prefix, None) or next(named, None)


def _refusal(message: str) -> SetupError:
    return SetupError("bad-key", message, "Paste the key alone.")
