"""The navigator's process: it answers by Jedi, and runs nothing of the project's.

Jedi would start the project's interpreter, outside any sandbox, to learn its `sys.path` and to
inspect compiled modules. It is given that path instead, and inspects only our standard library.
"""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jedi
from jedi.inference import compiled

from proofmend.analysis.library_docs import look_up
from proofmend.analysis.name_usages import Imported, Spelling, columns, in_text, spellings
from proofmend.analysis.source import Source, source_of
from proofmend.analysis.worker_main import serve

_QUESTION = "__question__.py"
Place = tuple[str, int, str]
"""A file, a line, and its text."""


class _Inference:
    def __init__(self, folder: str, sys_path: Sequence[str]) -> None:
        self._folder = Path(folder)
        self._sys_path = [folder, *sys_path]
        self._project = jedi.Project(folder, sys_path=self._sys_path)
        self._imports: dict[tuple[Imported, Path | None], list[Place]] = {}

    def definitions(self, path: str, line: int, name: str) -> list[Place]:
        names = self._script(self._source(path).content, path).get_names(all_scopes=True, references=True)
        uses = (use for use in names if (use.name, use.line) == (name, line))
        return next(filter(None, (self._places(use.goto) for use in uses)), [])

    def references(self, targets: list[list[Any]], name: str, files: list[str], seconds: float) -> dict[str, Any]:
        """Checks each use of the name, since Jedi's own search silently stops after 30 files."""
        deadline, wanted = time.monotonic() + seconds, {(file, line) for file, line, _ in targets}
        sure: set[Place] = set()
        unsure: set[Place] = set()
        unchecked: set[Place] = set()

        def settle(path: str, source: Source, spelling: Spelling, meanings: Callable[[], list[list[Place]]]) -> None:
            use = (path, spelling.line, source.lines[spelling.line - 1].strip()[:1000])
            if use[:2] in wanted:
                sure.add(use)
            elif time.monotonic() > deadline:
                unchecked.add(use)
            else:
                found = meanings()
                if any(place[:2] in wanted for places in found for place in places):
                    sure.add(use)
                elif not all(found):
                    unsure.add(use)

        # What is quick comes first in all files, so that running out of time costs the least.
        harder: dict[str, list[Spelling]] = {}
        for path in sorted(files, key=lambda path: not any(path == file for file, _ in wanted)):
            source = self._source(path)
            for spelling in spellings(source, name) if time.monotonic() < deadline else in_text(source, {name}):
                if spelling.imported:
                    settle(path, source, spelling, partial(self._through_import, path, spelling.imported))
                else:
                    harder.setdefault(path, []).append(spelling)
        for path, left in harder.items():
            source = self._source(path)
            script = self._script(source.content, path) if time.monotonic() < deadline else None
            for spelling in left:
                settle(path, source, spelling, partial(self._in_place, script, source, spelling))
        return {"sure": sorted(sure), "unsure": sorted((unsure | unchecked) - sure), "unchecked": len(unchecked - sure)}

    def _through_import(self, path: str, imported: Imported) -> list[list[Place]]:
        folder, top = Path(path).parent, imported.statement.split()[1].partition(".")[0]
        is_the_same_anywhere = (imported, None) in self._imports or self._is_on_the_path(top)
        if (key := (imported, None if is_the_same_anywhere else folder)) not in self._imports:
            script = self._script(f"{imported.statement}\n{imported.expression}", folder / _QUESTION)
            self._imports[key] = self._places(script.goto)
        return [self._imports[key]]

    def _is_on_the_path(self, module: str) -> bool:
        """If not, what it means depends on the folder of the file that imports it."""
        files = (f"{folder}/{module}{end}" for folder in self._sys_path for end in (".py", "/__init__.py"))
        return bool(module) and any(map(os.path.exists, files))

    def _in_place(self, script: Any, source: Source, spelling: Spelling) -> list[list[Place]]:
        starts = columns(source.lines[spelling.line - 1], spelling.word)
        return [self._places(partial(script.goto, spelling.line, start + 1)) for start in starts]

    def _source(self, path: str) -> Source:
        with suppress(OSError):
            return Source(source_of((self._folder / path).read_bytes()).content)  # a new one, whose tree is not kept
        return Source("")

    def _script(self, code: str, path: str | Path) -> Any:
        environment = jedi.InterpreterEnvironment()
        return jedi.Script(code, path=self._folder / path, project=self._project, environment=environment)

    def _places(self, goto: Callable[..., Iterable[Any]]) -> list[Place]:
        with suppress(Exception):  # Jedi has many ways to fail on unusual code
            return [self._place(found) for found in goto(follow_imports=True) if self._may_show(found)]
        return []

    def _may_show(self, found: Any) -> bool:
        """Not when a link has led Jedi out of the project and its libraries."""
        if not found.module_path or (file := Path(found.module_path)).name == _QUESTION:
            return False
        return not file.is_relative_to(self._folder) or file.resolve().is_relative_to(self._folder)

    def _place(self, found: Any) -> Place:
        file = Path(found.module_path)
        shown = file.relative_to(self._folder) if file.is_relative_to(self._folder) else file
        return shown.as_posix(), found.line or 1, found.get_line_code().strip()


def _import_only_the_standard_library() -> None:
    """Jedi would import any compiled module on our own path, with its package, and the project can be on that path."""
    load = compiled.load_module

    def guarded(state: Any, dotted_name: str, **options: Any) -> Any:
        return load(state, dotted_name, **options) if dotted_name.partition(".")[0] in sys.stdlib_module_names else None

    compiled.load_module = guarded


def main() -> None:
    _import_only_the_standard_library()
    jedi.settings.cache_directory = os.getcwd()
    gc.set_threshold(100_000, 50)  # nearly all that Jedi makes, it keeps
    serve(
        definitions=lambda folder, sys_path, **rest: _Inference(folder, sys_path).definitions(**rest),
        references=lambda folder, sys_path, **rest: _Inference(folder, sys_path).references(**rest),
        manual=look_up,
    )


if __name__ == "__main__":
    main()
