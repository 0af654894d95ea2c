"""Replacing one function's code in a running process."""

from __future__ import annotations
import __future__

import ast
import gc
from collections.abc import Iterator
from types import CodeType, FunctionType

from .project_files import ProjectFiles
from .records import FunctionPatch

_Place = tuple[str, int]


class Functions:
    """The project's live functions, by the file and line where their code starts."""

    def __init__(self, project: ProjectFiles) -> None:
        self._by_place: dict[_Place, list[FunctionType]] = {}
        gc.unfreeze()  # or those that were loaded before the probe would be missed
        for found in gc.get_objects():
            if type(found) is FunctionType and (file := project.relative(found.__code__.co_filename)):
                self._by_place.setdefault((file, found.__code__.co_firstlineno), []).append(found)

    def swap(self, swap: FunctionPatch) -> bool:
        """Also in closures made from it earlier. False if that cannot be done faithfully."""
        live = self._by_place.get((swap.file, swap.line))
        if not live:
            return False
        swapped = False
        for code in _nested(_compiled(swap, live[0].__code__)):
            for function in self._by_place.get((swap.file, code.co_firstlineno), ()):
                if function.__code__.co_name == code.co_name:
                    if function.__code__.co_freevars != code.co_freevars:
                        return False
                    function.__code__ = code
                    swapped = True
        return swapped


def _compiled(swap: FunctionPatch, like: CodeType) -> CodeType:
    """The function alone, at its own lines, and in its classes so that `super()` and private names work."""
    indented = swap.source[:1].isspace()
    module = ast.parse(f"if 1:\n{swap.source}" if indented else swap.source)
    ast.increment_lineno(module, swap.line - (2 if indented else 1))
    for name in reversed(swap.classes):
        outer = ast.parse(f"class {name}: pass")
        outer.body[0].body = module.body  # type: ignore[attr-defined]
        module = outer
    flags = like.co_flags & __future__.annotations.compiler_flag
    code: CodeType = compile(module, like.co_filename, "exec", flags=flags, dont_inherit=True)
    return code


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
