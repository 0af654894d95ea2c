"""The process behind `jedi_client.py`. It answers with Jedi, and runs none of the project's code.

Jedi would start the project's interpreter, outside any sandbox, to learn its `sys.path` and to inspect compiled
modules. It is given that path instead, and inspects only our standard library.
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
from proofmend.analysis.name_uses import ImportedName, NameUse, columns, find_in_text, find_usages
from proofmend.analysis.source import Source, source_of
from proofmend.analysis.worker_main import serve

_SCRATCH_FILE = "__question__.py"
Location = tuple[str, int, str]
"""A file, a line number, and the text of that line."""


class _Inference:
    def __init__(self, folder: str, sys_path: Sequence[str]) -> None:
        self._folder = Path(folder)
        self._sys_path = [folder, *sys_path]
        self._project = jedi.Project(folder, sys_path=self._sys_path)
        self._imports: dict[tuple[ImportedName, Path | None], list[Location]] = {}

    def definitions(self, path: str, line: int, name: str) -> list[Location]:
        names = self._script(self._source(path).content, path).get_names(all_scopes=True, references=True)
        uses = (use for use in names if (use.name, use.line) == (name, line))
        return next(filter(None, (self._places(use.goto) for use in uses)), [])

    def references(self, targets: list[list[Any]], name: str, files: list[str], seconds: float) -> dict[str, Any]:
        """Check each use of the name in turn, since Jedi's own search silently stops after 30 files.

        An `import ... as` is followed within its file, but not into files that import that alias.
        """
        deadline, wanted = time.monotonic() + seconds, {(file, line) for file, line, _ in targets}
        sure: set[Location] = set()
        unsure: set[Location] = set()
        unchecked: set[Location] = set()

        def classify(path: str, source: Source, usage: NameUse, meanings: Callable[[], list[list[Location]]]) -> None:
            use = (path, usage.line, source.lines[usage.line - 1].strip()[:1000])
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
        harder: dict[str, list[NameUse]] = {}
        for path in sorted(files, key=lambda path: not any(path == file for file, _ in wanted)):
            source = self._source(path)
            for usage in find_usages(source, name) if time.monotonic() < deadline else find_in_text(source, {name}):
                if usage.imported:
                    classify(path, source, usage, partial(self._through_import, path, usage.imported))
                else:
                    harder.setdefault(path, []).append(usage)
        for path, left in harder.items():
            source = self._source(path)
            script = self._script(source.content, path) if time.monotonic() < deadline else None
            for usage in left:
                classify(path, source, usage, partial(self._in_place, script, source, usage))
        return {"sure": sorted(sure), "unsure": sorted((unsure | unchecked) - sure), "unchecked": len(unchecked - sure)}

    def _through_import(self, path: str, imported: ImportedName) -> list[list[Location]]:
        folder, top = Path(path).parent, imported.statement.split()[1].partition(".")[0]
        is_the_same_anywhere = (imported, None) in self._imports or self._is_on_the_path(top)
        if (key := (imported, None if is_the_same_anywhere else folder)) not in self._imports:
            script = self._script(f"{imported.statement}\n{imported.expression}", folder / _SCRATCH_FILE)
            self._imports[key] = self._places(script.goto)
        return [self._imports[key]]

    def _is_on_the_path(self, module: str) -> bool:
        """Return whether `sys.path` has the module. If not, its meaning depends on the importing file's folder."""
        files = (f"{folder}/{module}{end}" for folder in self._sys_path for end in (".py", "/__init__.py"))
        return bool(module) and any(map(os.path.exists, files))

    def _in_place(self, script: Any, source: Source, usage: NameUse) -> list[list[Location]]:
        starts = columns(source.lines[usage.line - 1], usage.word)
        return [self._places(partial(script.goto, usage.line, start + 1)) for start in starts]

    def _source(self, path: str) -> Source:
        with suppress(OSError):
            return Source(source_of((self._folder / path).read_bytes()).content)  # a new one, whose tree is not kept
        return Source("")

    def _script(self, code: str, path: str | Path) -> Any:
        environment = jedi.InterpreterEnvironment()
        return jedi.Script(code, path=self._folder / path, project=self._project, environment=environment)

    def _places(self, goto: Callable[..., Iterable[Any]]) -> list[Location]:
        with suppress(Exception):  # Jedi has many ways to fail on unusual code
            return [self._place(found) for found in goto(follow_imports=True) if self._may_show(found)]
        return []

    def _may_show(self, found: Any) -> bool:
        """Return False for the scratch file, and where a link has led Jedi out of the project and its libraries."""
        if not found.module_path or (file := Path(found.module_path)).name == _SCRATCH_FILE:
            return False
        return not file.is_relative_to(self._folder) or file.resolve().is_relative_to(self._folder)

    def _place(self, found: Any) -> Location:
        file = Path(found.module_path)
        shown = file.relative_to(self._folder) if file.is_relative_to(self._folder) else file
        return shown.as_posix(), found.line or 1, found.get_line_code().strip()


def _import_only_the_standard_library() -> None:
    """Stop Jedi from importing other compiled modules.

    It would import any on our own path, with its package, and the project can be on that path.
    """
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
        library_docs=look_up,
    )


if __name__ == "__main__":
    main()
