"""Tools that find code and library documentation by name."""

import ast
import keyword
import re
from itertools import groupby
from pathlib import Path

from pydantic import PositiveInt

from proofmend.agent.tool import ToolError
from proofmend.analysis import ripgrep
from proofmend.analysis.ripgrep import Match
from proofmend.analysis.source import Definition, Source
from proofmend.core.cancel import run_in_thread
from proofmend.core.text import truncate_middle
from proofmend.tools.context import ToolContext
from proofmend.tools.libraries import check_is_not_in_image, library_folders
from proofmend.tools.locations import open_text
from proofmend.tools.read import show_matches

_MOST_SYMBOLS = 40
_MOST_QUOTED = 100
_NAME = re.compile(r"[^\W\d][\w-]{0,99}(\.[^\W\d]\w{0,99}){0,15}")


async def file_symbols(context: ToolContext, path: str) -> str:
    """List a Python file's classes and functions, with their lines."""
    path, text = await open_text(context, path)
    source = Source(text.content)
    if error := await run_in_thread(lambda: source.syntax_error):
        raise ToolError(f"{path} has a syntax error at line {error.lineno}: {error.msg}")
    return "\n".join(map(_outline, source.definitions)) or f"{path} defines no class or function."


async def find_symbol(context: ToolContext, name: str) -> str:
    """Find the classes, functions and module-level variables whose names contain this."""
    word = rf"\w*{re.escape(name.rpartition('.')[2])}\w*"
    pattern = rf"^\s*((async\s+)?def|class)\s+{word}|^{word}\s*(:|=[^=])"
    files = _python_files(context)
    matches = await ripgrep.search(context.shadow.path, pattern, among=files, most=2000, options=["-i"])
    matches.sort(key=lambda match: name.rpartition(".")[2] not in re.findall(r"\w+", match.text)[:3])
    more = f"\n(and {len(matches) - _MOST_SYMBOLS} more)" if len(matches) > _MOST_SYMBOLS else ""
    return show_matches(matches[:_MOST_SYMBOLS]) + more if matches else f"Nothing is named like {name}."


async def go_to_definition(context: ToolContext, path: str, line: PositiveInt, name: str) -> str:
    """Find where a name in this line is defined."""
    _, places = await _definitions(context, path, line, name)
    return show_matches(places)


async def find_references(context: ToolContext, path: str, line: PositiveInt, name: str) -> str:
    """Find every use of a name in this line."""
    sys_path, places = await _definitions(context, path, line, name)
    word, files = name.rpartition(".")[2], _python_files(context)
    holders = await ripgrep.search(context.shadow.path, word, among=files, most=len(files), options=["-wF", "-m1"])
    found = await context.navigator.references(sys_path, places, word, [match.path for match in holders])
    parts = [_uses(found.sure)]
    if found.unsure:
        parts.append(f"May be the same name:\n{_uses(found.unsure)}")
    if found.unchecked:
        parts.append(f"(partial: there was no time to check {found.unchecked:,} of these possible uses)")
    return "\n".join(filter(None, parts)) or f"{name} is not used in the project."


async def library_docs(context: ToolContext, name: str, path: str = ".") -> str:
    """Get the signature, docs and members of a dotted name, such as `httpx.Client.get`, in the installed version of a
    library or the standard library. In a monorepo, path is a file that would use it.
    """
    name = name.strip().removesuffix("()")
    if not _NAME.fullmatch(name) or any(map(keyword.iskeyword, name.split("."))):
        raise ToolError("Give a dotted name that starts with the library's module, such as json.dumps.")
    shadow, environment = context.shadow, context.environment
    python = await environment.any_python(environment.member_for(shadow.resolve(path)))
    check_is_not_in_image(python)
    is_found, text = await context.navigator.manual(library_folders(python, shadow), python.version, name)
    if not is_found:
        raise ToolError(text)
    return text


def _uses(matches: list[Match]) -> str:
    if len(matches) <= _MOST_QUOTED:
        return show_matches(matches)
    by_file = groupby(matches, key=lambda match: match.path)
    lines = [f"{path}:{','.join(str(match.line) for match in own)}" for path, own in by_file]
    return "\n".join([f"{len(matches):,} lines, by file:", *lines])


async def _definitions(context: ToolContext, path: str, line: int, name: str) -> tuple[list[Path], list[Match]]:
    """Return the import path that was searched, and the places where the name is defined."""
    path, text = context.open(path)
    word = name.rpartition(".")[2]
    if word not in re.findall(r"\w+", Source(text.content).text(range(line, line + 1))):
        raise ToolError(f"{word} is not in line {line} of {path}.")
    python, shadow = await context.environment.any_python(context.environment.member_for(path)), context.shadow
    # An editable install names the project's own folders, and Jedi must find the draft there.
    sys_path = [shadow.counterpart(folder) for folder in (*python.sys_path, shadow.snapshot.root / "src")]
    sys_path.insert(0, shadow.path / context.environment.member_for(path))
    if not (places := await context.navigator.definitions(sys_path, path, line, word)):
        raise ToolError(f"What {word} means here cannot be told without running the code. Try find_symbol or search.")
    return sys_path, places


def _python_files(context: ToolContext) -> set[str]:
    return {path for path in context.shadow.paths if path.endswith((".py", ".pyi"))}


def _outline(found: Definition) -> str:
    node = found.node
    head = f"class {found.name}" if isinstance(node, ast.ClassDef) else f"def {found.name}({ast.unparse(node.args)})"
    return f"{found.lines.start}-{found.lines[-1]} {truncate_middle(head, 160)}"
