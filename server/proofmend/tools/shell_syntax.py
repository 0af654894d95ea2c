"""Splits a shell command into the simple commands that it would run, so that each can be checked against the rules."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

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

    @property
    def text(self) -> str:
        return " ".join((*self.assignments, *self.words))

    @property
    def plain(self) -> tuple[str, ...]:
        """The words, without the program's folder, and without git's own options before its subcommand."""
        if not self.words:
            return ()
        program, *rest = self.words
        program = PurePosixPath(program).name or program
        while program == "git" and rest and rest[0].startswith("-"):
            del rest[: 2 if rest[0] in ("-C", "-c", "--git-dir", "--work-tree") else 1]
        if re.fullmatch(r"python[\d.]*", program) and rest[:1] == ["-m"] and rest[1:]:
            return tuple(rest[1:])
        return (program, *rest)

    @property
    def spellings(self) -> tuple[str, ...]:
        """The texts that a rule may match. A wrapper's options have no known end, so any tail may be the command."""
        tails = (CommandPart(self.words[start:]).plain for start in range(1, min(len(self.words), 12)))
        return tuple(" ".join(words) for words in (self.words, self.plain, *(tails if _wraps(self.plain) else ())))


@cache
def _parser() -> "Parser":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def parts_of(command: str, depth: int = 0) -> list[CommandPart]:
    root = _parser().parse(command.replace("\\\n", "").encode(errors="replace")).root_node
    if depth > _DEEPEST:
        return [CommandPart((command,), is_opaque=True)]
    parts = [CommandPart((" ".join(command.split()),), is_opaque=True)] if root.has_error else []
    waiting = [root]
    while waiting:
        node = waiting.pop()
        waiting += reversed(node.named_children)
        if node.type in _STATEMENTS:
            parts += _with_inner(_command(node), depth)
        elif node.type == "variable_assignment" and not (node.parent and node.parent.type in _STATEMENTS):
            parts.append(CommandPart((_word(node),)))
        elif node.type == "file_redirect" and (target := node.child_by_field_name("destination")):
            writes = any(">" in child.type for child in node.children if not child.is_named)
            if writes and target.type != "number" and _word(target) != "/dev/null":
                parts.append(CommandPart((">", _word(target))))
        elif node.type == "heredoc_body" and "`" in _text(node) and _expands(node):
            parts.append(CommandPart((_text(node).strip(),), is_opaque=True))  # the grammar passes over these
    return list(dict.fromkeys(parts))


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


def _with_inner(part: CommandPart, depth: int) -> Iterator[CommandPart]:
    """Yield the command, and then the commands that it would run in its turn."""
    yield part
    program, *rest = part.plain or ("",)
    script = next((index for index, word in enumerate(rest) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
    inner: list[Sequence[str]] = []
    if program in _SHELLS and script is not None:
        yield from parts_of(next((word for word in rest[script + 1 :] if not word.startswith("-")), ""), depth + 1)
    elif program in _SHELLS and (all(word.startswith("-") for word in rest) or "-s" in rest or "(" in rest[0]):
        yield CommandPart(part.words, is_opaque=True)  # its script comes from its input
    elif program in ("eval", "trap", "watch") or (program == "env" and "-S" in rest):
        line = rest[:1] if program == "trap" else rest if program == "eval" else _after_options(rest)
        yield from parts_of(" ".join(line), depth + 1)
    elif program == "find":
        starts = (index + 1 for index, word in enumerate(rest) if word in ("-exec", "-execdir", "-ok", "-okdir"))
        inner = [list(takewhile(lambda word: word not in (";", "+"), rest[start:])) for start in starts]
    elif _wraps(part.plain):
        inner = [_after_options(rest[1:] if program in _RUNNERS else rest)]
    for words in filter(None, inner):
        called = CommandPart(tuple(words), is_opaque=depth > _DEEPEST or _is_computed(words[0]))
        yield from [called] if called.is_opaque else _with_inner(called, depth + 1)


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


def _expands(body: "Node") -> bool:
    starts = [child for child in body.parent.children if child.type == "heredoc_start"] if body.parent else []
    return not (starts and re.search(r"""['"\\]""", _text(starts[0])))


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
