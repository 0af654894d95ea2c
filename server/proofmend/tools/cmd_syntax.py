"""Reads a command as Windows's cmd.exe does, as far as that can be known before it runs.

Only `"` quotes there, and a backslash escapes nothing. So `echo 'a & b'`, which is one command to Bash, is two.
"""

import re
from collections.abc import Iterator

_QUOTED = r'"[^"\n]*"?'
_TOKEN = re.compile(
    rf"(?P<end>[&|\n]+)|(?P<copy>\d?[<>]&\d)|(?P<redirect>\d?>>?|<)|(?P<word>(?:{_QUOTED}|\^.?|[^ \t\r\n&|<>\"^])+)"
)
_RUN_OTHERS = frozenset(
    {"if", "else", "for", "call", "start", "cmd", "forfiles", "powershell", "pwsh", "wsl", "wscript", "cscript"}
)


def split_commands(line: str) -> Iterator[tuple[str, ...]]:
    """Yield the words of each simple command without their quotes, and `(">", PATH)` for each file that is written."""
    words: list[str] = []
    redirect = ""
    for token in _TOKEN.finditer(f"{line}\n"):
        if token["end"]:
            if words:
                yield tuple(words)
            words, redirect = [], ""
        elif token["redirect"]:
            redirect = token[0]
        elif token["word"] and redirect:
            if ">" in redirect and token[0].lower() != "nul":
                yield ">", _unquote(token[0])
            redirect = ""
        elif token["word"]:
            word = token[0] if "(" in token[0][1:] else token[0].rstrip(")")
            words += map(_unquote, filter(None, [word] if words else _split_program(word)))


def _split_program(word: str) -> list[str]:
    """Split the program's name from what follows it with no space, as in `git,push` or `cmd/c`."""
    word = word.lstrip("@(,;=")
    return list(found.groups()) if (found := re.fullmatch(r"([\w.-]+)(?:[,;=]+|(?=/\w\b))(.*)", word)) else [word]


def _unquote(word: str) -> str:
    return re.sub(r'"([^"]*)"?|\^(.?)', lambda found: found[1] or found[2] or "", word)


def may_be_misread(line: str) -> bool:
    """Return whether cmd.exe may run something that `split_commands` does not show.

    A variable's value is put in before the line is split, and each side of a pipe is read twice, which undoes a `^`.
    Parentheses mean one thing or another by their place, and a quote that is left open can be closed by what follows.
    """
    return line.count("%") > 1 or bool(re.search(r'[\^()"\0-\x08\x0b-\x1f]', re.sub(r'"[^"\n]*"', "", line.strip())))


def runs_another_command(program: str) -> bool:
    """Return whether the program takes a command in a form that is not read here."""
    return program in _RUN_OTHERS
