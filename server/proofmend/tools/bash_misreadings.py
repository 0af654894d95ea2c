"""Finds where a real shell may read a command otherwise than tree-sitter's grammar of Bash does.

The grammar is made for highlighting. It takes more for white space than a shell does, lets a command run on past the
end of its line, and passes over some substitutions. Each of those could hide a second command from the rules.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

_BLANKS = re.compile(rb"(?:[ \t\n]|\\\n)*")
_ESCAPED = re.compile(rb"\\.", re.DOTALL)
_SUBSTITUTION = re.compile(rb"`|\$[(\[]")
_OPERATOR = re.compile(rb"[|&;<>\n]")
_ONE_LINE = frozenset(
    {"command", "declaration_command", "unset_command", "concatenation", "simple_expansion"}
    | {"file_redirect", "herestring_redirect"}
)
_EVALUATED = frozenset({"test_command", "arithmetic_expansion", "expansion", "subscript", "c_style_for_statement"})
"""In these, even text in single quotes may be expanded."""
_BASH_ONLY = frozenset({"ansi_c_string", "&>", "&>>", "|&", "((", "[[", "$[", "function", "select", "array"})
"""Another shell gives these a meaning of its own. To dash, `a &>log b` is two commands."""


def may_be_misread(root: "Node", source: bytes, is_bash: bool) -> bool:
    """Return whether the shell may run something that the tree does not show. It may be another shell than Bash."""
    if root.has_error or not _BLANKS.fullmatch(source[: root.start_byte] + source[root.end_byte :]):
        return True
    return any(_is_misread(node, source) or (not is_bash and node.type in _BASH_ONLY) for node in walk(root))


def walk(root: "Node") -> Iterator["Node"]:
    """Yield a node and all below it, in the order of the text."""
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def _is_misread(node: "Node", source: bytes) -> bool:
    text = source[node.start_byte : node.end_byte]
    match node.type:
        case "comment":
            return source[node.start_byte - 1 : node.start_byte] not in (b"", b" ", b"\t", b"\n", b";")
        case "heredoc_redirect":
            return _is_here_document_misread(node, source)
        case "heredoc_start" | "heredoc_body" | "heredoc_content" | "heredoc_end":
            return False
        case "raw_string" | "ansi_c_string":
            is_cut_short = node.type == "ansi_c_string" and b"'" in _ESCAPED.sub(b"", text[2:-1])
            return is_cut_short or (node.type == "ansi_c_string" and not _ESCAPED.sub(b"", text).endswith(b"'"))
        case "string" | "string_content":
            return bool(_SUBSTITUTION.search(_ESCAPED.sub(b"", b"".join(_own_text(node, source)))))
        case "command_substitution" if text.lstrip(b"$ ").startswith(b"`") and re.search(rb"[\\`#]", text[1:-1]):
            return True  # the shell finds the end of these first, and takes escapes out before it reads them
        case "test_command" if not text.startswith(b"[[") and _OPERATOR.search(text):
            return True  # `[` is a command like any other, and so ends at an operator
        case "``":
            return True
    if (node.type in _EVALUATED or text.startswith(b"((")) and _has_quoted_substitution(node):
        return True
    if not node.children:
        plain = _ESCAPED.sub(b"", text)
        is_a_word = node.type in ("word", "regex", "extglob_pattern")
        return is_a_word and bool(_SUBSTITUTION.search(plain) or _OPERATOR.search(plain))
    between = b"".join(_own_text(node, source))
    if node.type == "redirected_statement":  # the grammar loses the dash of `python - <<END`, which hides nothing
        between = between.removeprefix(b" - ")
    return not _BLANKS.fullmatch(between) or (node.type in _ONE_LINE and b"\n" in between.replace(b"\\\n", b""))


def _own_text(node: "Node", source: bytes) -> Iterator[bytes]:
    """Yield the pieces of a node's text that none of its children has."""
    start = node.start_byte
    for child in node.children:
        yield source[start : child.start_byte]
        start = child.end_byte
    yield source[start : node.end_byte]


def _has_quoted_substitution(node: "Node") -> bool:
    texts = (each.text or b"" for each in walk(node) if each.is_named and not each.children)
    return any(_SUBSTITUTION.search(text.replace(b"\\", b"")) for text in texts)


def _is_here_document_misread(node: "Node", source: bytes) -> bool:
    """Check that it ends at the first line that is just its mark, and that the tree has all that it expands."""
    parts = {child.type: child for child in node.children}
    if not {"heredoc_start", "heredoc_body", "heredoc_end"} <= parts.keys():
        return True
    start, body, end = parts["heredoc_start"], parts["heredoc_body"], parts["heredoc_end"]
    if not (mark := re.fullmatch(rb"""(['"]?)([\w.-]+)\1|\\([\w.-]+)""", start.text or b"")):
        return True
    indent = rb"\t*" if "<<-" in parts else b""
    last_line = re.compile(rb"(?m)^%s%s$" % (indent, re.escape(mark[2] or mark[3])))
    first_break = source.find(b"\n", start.end_byte)
    found = last_line.search(source, first_break + 1)
    if not found or found.end() != end.end_byte or source[first_break : body.start_byte].strip():
        return True
    if mark[1] or mark[3]:
        return False
    unread = [*_own_text(body, source), *(each.text or b"" for each in body.children if each.type == "heredoc_content")]
    return any(_SUBSTITUTION.search(_ESCAPED.sub(b"", text)) for text in unread)
