"""Splits a shell command into the simple commands that it would run, so that each can be checked against the rules."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import dropwhile, takewhile
from pathlib import PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING

from proofmend.sandbox.shell_kind import ShellKind
from proofmend.tools import cmd_syntax
from proofmend.tools.bash_misreadings import may_be_misread, walk

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_DEEPEST = 8
_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
_WRAPPERS = frozenset(
    {"env", "sudo", "doas", "nice", "ionice", "nohup", "setsid", "time", "timeout", "xargs", "command", "builtin"}
    | {"exec", "stdbuf", "watch", "flock", "chrt", "taskset", "coproc", "busybox", "parallel", "uvx"}
)
_RUNNERS = frozenset({"uv", "poetry", "pdm", "hatch", "pipenv", "pixi", "conda", "pipx"})
_BEFORE_THE_COMMAND = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?|\{\}", re.DOTALL)
_TAKES_A_VALUE = frozenset({"-u", "-g", "-s", "-k", "-C", "-d", "-I", "--with", "--python", "--extra", "--group"})
_EXPANSIONS = frozenset({"simple_expansion", "expansion", "command_substitution", "process_substitution"})
_STATEMENTS = frozenset({"command", "declaration_command", "unset_command"})


@dataclass(frozen=True)
class CommandPart:
    """A simple command, an assignment, or a redirection such as `> out.txt`."""

    words: tuple[str, ...]
    assignments: tuple[str, ...] = ()
    is_opaque: bool = False
    """True if the program that it runs is known only when it runs."""
    is_for_windows: bool = False
    """There a program's name may be in any case, and have an extension."""

    @property
    def text(self) -> str:
        return " ".join((*self.assignments, *self.words))

    @property
    def plain(self) -> tuple[str, ...]:
        """The words, without the program's folder, and without git's own options before its subcommand."""
        if not self.words:
            return ()
        program, *rest = self.words
        if self.is_for_windows:
            program = re.sub(r"\.(exe|com|bat|cmd)$", "", PureWindowsPath(program).name.lower()) or program
        else:
            program = PurePosixPath(program).name or program
        while program == "git" and rest and rest[0].startswith("-"):
            del rest[: 2 if rest[0] in ("-C", "-c", "--git-dir", "--work-tree") else 1]
        if re.fullmatch(r"python[\d.]*|py", program) and rest[:1] == ["-m"] and rest[1:]:
            return tuple(rest[1:])
        return (program, *rest)

    @property
    def spellings(self) -> tuple[str, ...]:
        """The texts that a rule may match. A wrapper's options have no known end, so any tail may be the command."""
        tails = (replace(self, words=self.words[start:]).plain for start in range(1, min(len(self.words), 12)))
        has_tails = _wraps(self.plain) or (self.is_for_windows and self.is_opaque)
        return tuple(" ".join(words) for words in (self.words, self.plain, *(tails if has_tails else ())))


@cache
def _parser() -> "Parser":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def parts_of(command: str, shell: ShellKind, depth: int = 0) -> list[CommandPart]:
    """Return the parts of a command as `shell` reads it. If there is any doubt about that, one of them is opaque."""
    unreadable = CommandPart((" ".join(command.split()),), is_opaque=True)
    if depth > _DEEPEST:
        return [unreadable]
    if shell is ShellKind.CMD:
        parts, is_doubtful = _read_as_cmd(command, depth)
    else:
        parts, is_doubtful = _read_as_posix(command, shell, depth)
    return list(dict.fromkeys([unreadable, *parts] if is_doubtful else parts))


def _read_as_cmd(command: str, depth: int) -> tuple[list[CommandPart], bool]:
    parts: list[CommandPart] = []
    for words in cmd_syntax.split_commands(command):
        parts += _with_inner(CommandPart(words, is_for_windows=True), ShellKind.CMD, depth)
    return parts, cmd_syntax.may_be_misread(command)


def _read_as_posix(command: str, shell: ShellKind, depth: int) -> tuple[list[CommandPart], bool]:
    """A backslash may or may not join a line to the next, as after a comment. Both readings must then agree."""
    readings, is_doubtful = [], False
    for text in dict.fromkeys((command, command.replace("\\\n", ""))):
        root = _parser().parse(source := text.encode(errors="replace")).root_node
        is_doubtful |= may_be_misread(root, source, shell is ShellKind.BASH)
        readings.append([part for node in walk(root) for part in _parts_in(node, shell, depth)])
    first, last = ([part.text.replace("\\\n", "").replace("\n", "") for part in readings[i]] for i in (0, -1))
    return [part for parts in readings for part in parts], is_doubtful or first != last


def _parts_in(node: "Node", shell: ShellKind, depth: int) -> Iterator[CommandPart]:
    if node.type in _STATEMENTS:
        yield from _with_inner(_command(node), shell, depth)
    elif node.type == "variable_assignment" and not (node.parent and node.parent.type in _STATEMENTS):
        yield CommandPart((_word(node),))
    elif node.type == "file_redirect" and (target := node.child_by_field_name("destination")):
        operator = "".join(child.type for child in node.children if not child.is_named)
        is_a_descriptor = operator == ">&" and target.type == "number"
        if ">" in operator and not is_a_descriptor and _word(target) != "/dev/null":
            yield CommandPart((">", _word(target)))


def _command(node: "Node") -> CommandPart:
    children = [child for child in node.children if not child.type.endswith("_redirect")]
    # The grammar takes the words after a redirection's target for more targets.
    holder = node.parent if node.parent and node.parent.type == "redirected_statement" else node
    for redirect in holder.children_by_field_name("redirect"):
        children += redirect.children_by_field_name("destination")[1:]
    name = node.child_by_field_name("name")
    leading = [child for child in children if name and child.start_byte < name.start_byte]
    words = tuple(_word(child) for child in children if child not in leading)
    return CommandPart(words, tuple(map(_word, leading)), is_opaque=bool(name and _is_computed(words[0])))


def _with_inner(part: CommandPart, shell: ShellKind, depth: int) -> Iterator[CommandPart]:
    """Yield the command, and then the commands that it would run in its turn."""
    program, *rest = part.plain or ("",)
    if shell is ShellKind.CMD and cmd_syntax.runs_another_command(program):
        yield replace(part, is_opaque=True)
        yield from parts_of(" ".join(dropwhile(lambda word: word.startswith(("/", "-")), rest)), shell, depth + 1)
        return
    yield part
    script = next((index for index, word in enumerate(rest) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
    inner: list[Sequence[str]] = []
    if program in _SHELLS and script is not None:
        text = next((word for word in rest[script + 1 :] if not word.startswith("-")), "")
        text = re.sub(r"\\([$`])", r"\1", text)  # in double quotes, the outer shell takes these escapes out
        yield from parts_of(text, ShellKind.BASH if program == "bash" else ShellKind.SH, depth + 1)
    elif program in _SHELLS and (all(word.startswith("-") for word in rest) or "-s" in rest or "(" in rest[0]):
        yield CommandPart(part.words, is_opaque=True)  # its script comes from its input
    elif program in ("eval", "trap", "watch") or (program == "env" and "-S" in rest):
        line = rest[:1] if program == "trap" else rest if program == "eval" else _after_options(rest)
        yield from parts_of(" ".join(line), shell, depth + 1)
    elif program == "find":
        starts = (index + 1 for index, word in enumerate(rest) if word in ("-exec", "-execdir", "-ok", "-okdir"))
        inner = [list(takewhile(lambda word: word not in (";", "+"), rest[start:])) for start in starts]
    elif _wraps(part.plain):
        inner = [_after_options(rest[1:] if program in _RUNNERS else rest)]
    for words in filter(None, inner):
        called = CommandPart(tuple(words), (), depth > _DEEPEST or _is_computed(words[0]), part.is_for_windows)
        yield from [called] if called.is_opaque else _with_inner(called, shell, depth + 1)


def _wraps(words: Sequence[str]) -> bool:
    if tuple(words[:2]) in (("command", "-v"), ("command", "-V")):
        return False
    return bool(words) and (words[0] in _WRAPPERS or (words[0] in _RUNNERS and "run" in words[1:2]))


def _after_options(words: Sequence[str]) -> list[str]:
    index = 0
    while index < len(words) and _BEFORE_THE_COMMAND.fullmatch(words[index]):
        index += 2 if words[index] in _TAKES_A_VALUE else 1
    return list(words[index:])


def _is_computed(word: str) -> bool:
    return word != "[" and bool(re.search(r"[$`*?\[{]", word))


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _word(node: "Node") -> str:
    """Return a word without its quotes. What the shell would expand stays as it is written."""
    if node.type in _EXPANSIONS:
        return _text(node)
    try:
        return " ".join(shlex.split(_text(node)))
    except ValueError:
        return _text(node)
