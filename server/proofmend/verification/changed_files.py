"""Recognises the changed files that a passing test says little about: the inputs and the outputs of a build."""

import re
from collections.abc import Iterable, Iterator, Set
from pathlib import PurePosixPath

from proofmend.core.verdict import Reason, ReasonCode, make_reasons
from proofmend.verification.observations import Observations
from proofmend.workspace.draft import Draft, Read

_COMPILED = (
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".m", ".mm", ".cu", ".cuh", ".asm"),
    *(".pyx", ".pxd", ".pxi", ".rs", ".go", ".zig", ".f", ".f77", ".f90", ".f95", ".pyf", ".swg"),
    *(".proto", ".fbs", ".thrift", ".capnp", ".g4", ".qrc", ".po"),
)
_BUILD_FILES = ("cargo.toml", "cargo.lock", "cmakelists.txt", "meson.build")
_TEMPLATE_SUFFIXES = (".in", ".j2", ".jinja", ".jinja2", ".mako", ".tmpl", ".tpl", ".template", ".tp")
_HEADER_BYTES = 2000
_HEADER = re.compile(r"""(?:\s*(?:(?:#|//|--|;).*|/\*[\s\S]*?\*/|<!--[\s\S]*?-->|r?(\"\"\"|''')[\s\S]*?(?:\1|\Z)))*""")
_GENERATED = re.compile(
    r"(?im)@generated|do not (edit|modify)( (this|it|by hand|manually|directly)|\W*$|[.!])"
    r"|^\W*((this )?(file|module|code) (is |was |has been )?)?(auto(matically)?[- ]?)?generated\b(?! by Django)"
    r"(?= (by|from|with|using|on|at|file|code|module)\b|\W*$|[.,:;])"
)


def generated_header(data: bytes | None) -> str:
    """Return the comments at the top of a file if they say that a program has written it, or else an empty string."""
    found = _HEADER.match((data or b"")[:_HEADER_BYTES].decode("utf-8-sig", "replace"))
    return found[0] if found and _GENERATED.search(found[0]) and "generat" in found[0].lower() else ""


def find_outputs(draft: Draft, modules: Set[str], read: Read) -> dict[str, str]:
    """Return, for each changed file that a generator or a compiler reads, a module that the tests import from it."""
    found: dict[str, str] = {}
    for module in sorted(module for module in modules if not PurePosixPath(module).is_absolute()):
        if module.endswith((".so", ".pyd")):
            inputs = [f"{PurePosixPath(module).with_name(PurePosixPath(module).name.partition('.')[0])}.py"]
        else:
            named = re.findall(r"[\w./-]+\.\w+", generated_header(read(module)))
            inputs = [*(module + suffix for suffix in _TEMPLATE_SUFFIXES), *_paths_named(named, draft)]
        found |= {path: module for path in inputs if path in draft and module not in draft}
    return found


def _paths_named(names: Iterable[str], draft: Draft) -> Iterator[str]:
    for name in names:
        yield from (path for path in draft if f"/{path}".endswith(f"/{name}") or name.endswith(f"/{path}"))


def find_build_inputs(seen: Observations) -> list[str]:
    """Return the changed files that a compiler or a generator reads."""
    names = {path: PurePosixPath(path).name.lower() for path in seen.draft}
    return [
        p for p, name in names.items() if p in seen.files.made_into or name.endswith(_COMPILED) or name in _BUILD_FILES
    ]


def find_unbuilt(seen: Observations, read_as_data: Set[str]) -> list[Reason]:
    """Return a reason for each changed file that has no effect on the tests until it is built."""
    if seen.files.built:
        return []
    advice = "--build (the build setting) names a command for that"
    if seen.files.built is not None:
        advice = "your build commands wrote nothing inside the project"
    reasons = []
    for path in find_build_inputs(seen):
        if output := seen.files.made_into.get(path):
            reasons.append(f"{output} is made from {path}, and was not made again; {advice}")
        elif path not in read_as_data:
            reasons.append(f"{path} needs a build, so the tests ran without that change; {advice}")
    return make_reasons(ReasonCode.NEEDS_BUILD, reasons)


def find_edits_to_outputs(seen: Observations) -> Iterator[Reason]:
    """Yield a reason for each change that the next build would undo, or that git would never see."""
    for path, change in seen.draft.items():
        if generated_header(change.base) and change.new is not None and path not in seen.packages.installed_from:
            yield Reason(ReasonCode.NOT_SOURCE, f"{path} is a generated file, so the next build may undo this change")
        elif path in seen.files.ignored:
            yield Reason(ReasonCode.NOT_SOURCE, f"{path} is an ignored file, so this change would not be committed")
