"""Guesses whether a test was skipped, or failed, for want of something that only the sandbox keeps from it.

It reads the test's code and what the test said, and looks on this machine for the programs, paths, variables and
services that they name. It runs nothing.
"""

import ast
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from proofmend.analysis.discovery import locate_test
from proofmend.analysis.modules import Modules, imported_from
from proofmend.analysis.source import assigned_names, lines_of
from proofmend.core.endpoints import EVERYWHERE
from proofmend.core.errors import BlockedError
from proofmend.core.providers import is_ours
from proofmend.core.secrets import is_secret_file
from proofmend.core.text import drop_cut_words
from proofmend.diagnosis.blockers.sandbox_denials import endpoints_in, is_listening
from proofmend.diagnosis.evidence import original_sources
from proofmend.probe.records import TestResult
from proofmend.runners.environment import TestEnvironment
from proofmend.sandbox.environment import secret_variables
from proofmend.sandbox.interpreter import Interpreter
from proofmend.workspace.paths import parents

_DEPTH = 3
"""How far names are followed from the test: to a mark, to its condition, and to a constant in that."""
_STARTS_PROGRAMS = re.compile(r"(?i)which|executable|subprocess|popen|\bsystem\(|check_(call|output)")
_IS_MISSING = re.compile(r"(?i)not (found|installed|available)|no such|missing|requires?|needs?")
_IN_HOME = re.compile(r"\bhome\(|expanduser|HOME")
_LONGEST_NAME = 255


class HiddenNeeds:
    """Finds, for one test at a time, what the sandbox probably withholds from it."""

    def __init__(self, environment: TestEnvironment, python: Interpreter) -> None:
        self._environment = environment
        self._sandbox = environment.sandbox
        self._python = python
        self._sources = original_sources(environment.shadow)
        self._modules = Modules([path for path in environment.shadow.paths if path.endswith(".py")], self._sources)
        self._withheld = set(secret_variables(environment.settings)) - self._sandbox.test_variables.keys()

    def find(self, result: TestResult) -> BlockedError | None:
        """Return an error that names the need and the setting that would meet it, or None."""
        failure = result.failure
        said = f"{failure.message}\n{failure.output}" if failure else result.skip.reason if result.skip else ""
        said, nodes = drop_cut_words(said), self._code_behind(result)
        code = "\n".join(map(ast.unparse, nodes))
        literals = [
            text for node in nodes for text in _strings(node) if len(text) <= _LONGEST_NAME and text.isprintable()
        ]
        programs = [text.partition(" ")[0] for text in literals] if _STARTS_PROGRAMS.search(code) else []
        programs += [word for line in said.splitlines() if _IS_MISSING.search(line) for word in _words(line)]
        paths = [*literals, *_paths_in_home(nodes), *re.findall(r"(?<![\w.])~?/[\w./-]+", said)]
        paths += [os.environ[name] for name in literals if name != "_" and os.path.isabs(os.environ.get(name, ""))]
        found = (
            *self._programs(programs),
            *self._hidden_paths(paths, result),
            *self._variables([*literals, *_words(said)]),
            *(() if failure else self._services(f"{said}\n{code}")),
        )
        if not found:
            return None
        what, setting, value = found[0]
        how = "fails" if failure else "is skipped"
        return BlockedError(f"{result.id} {how}, probably because the sandbox {what}.", setting, value)

    def _hides(self, path: Path) -> bool:
        is_too_wide = Path.home().is_relative_to(path) or path.parent == path.parent.parent
        return not is_too_wide and self._sandbox.hides(path, self._python) and os.path.exists(path)

    def _programs(self, names: Iterable[str]) -> Iterator[tuple[str, str, str]]:
        folders = [Path(name) for name in os.get_exec_path() if os.path.isabs(name)]
        shown = [self._python.executable.parent, *(folder for folder in folders if not self._hides(folder))]
        for name in dict.fromkeys(name for name in names if re.fullmatch(r"[\w.+-]+", name)):
            seen = shutil.which(name, path=os.pathsep.join(map(str, shown)))
            if program := seen or shutil.which(name):
                # A link, such as one of pipx's, also needs the installation that it leads to.
                needed = Path(program).resolve().parent if seen else Path(program).parent
                needed = needed.parent if seen and needed.name == "bin" else needed
                if self._hides(needed):
                    yield f"hides the program {program}", "allowFolders", str(needed)

    def _hidden_paths(self, names: Iterable[str], result: TestResult) -> Iterator[tuple[str, str, str]]:
        start = self._environment.shadow.snapshot.root / self._environment.member_for(result.id)
        for name in dict.fromkeys(name for name in names if name.startswith(("~/", "/", "../")) and "\0" not in name):
            path = Path(os.path.normpath(start / os.path.expanduser(name)))
            is_socket = os.path.exists(path) and path.is_socket()
            if self._hides(path) and not is_secret_file(path.name) and name not in self._sandbox.services:
                yield f"hides {path}", "allowNetwork" if is_socket else "allowFolders", str(path)

    def _variables(self, names: Iterable[str]) -> Iterator[tuple[str, str, str]]:
        for name in sorted(self._withheld.intersection(names)):
            if not is_ours(os.environ[name], self._environment.settings):
                yield f"withholds the variable {name}", "allowEnv", name

    def _services(self, text: str) -> Iterator[tuple[str, str, str]]:
        allowed = self._sandbox.services
        for endpoint in endpoints_in(text) if self._sandbox.backend.mounts and EVERYWHERE not in allowed else ():
            if endpoint.is_localhost and str(endpoint) not in allowed and is_listening(endpoint.port):
                yield f"cannot reach {endpoint}", "allowNetwork", str(endpoint)

    def _code_behind(self, result: TestResult) -> list[ast.AST]:
        """Return the code that decided the result, with the definitions of the names in it."""
        file, source = result.id.file, self._sources(result.id.file)
        test = locate_test(source, result.id)
        if result.skip and test:
            classes = (found.node for found in source.definitions if found.name in test.classes)
            marks: list[ast.AST] = [mark for node in (test.node, *classes) for mark in node.decorator_list]
            conditions = self._follow(file, [*marks, ast.Name("pytestmark")])
            if any("skip" in ast.unparse(node) for node in conditions):
                return conditions
        places = [(frame.file, frame.line) for frame in result.failure.frames] if result.failure else []
        places += [(result.skip.file, result.skip.line)] if result.skip else []
        nodes = self._follow(file, [test.node] if test else [])
        for path, line in (place for place in places if place[0] and not os.path.isabs(place[0])):
            function = self._sources(path).function_at(line)
            statements = [node for node in self._sources(path).tree.body if line in lines_of(node)]
            nodes += self._follow(path, [function.node] if function else statements)
        return nodes

    def _follow(self, file: str, nodes: Iterable[ast.AST], depth: int = _DEPTH) -> list[ast.AST]:
        """Return the nodes, and the top-level definitions of the names and fixtures that they use."""
        found = list(nodes)
        inner = [node for outer in found for node in ast.walk(outer)] if depth else []
        names = {node.id for node in inner if isinstance(node, ast.Name)}
        fixtures = {node.arg for node in inner if isinstance(node, ast.arg)}
        wanted = {str(PurePosixPath(up, "conftest.py")): fixtures for up in (*parents(file), ".")}
        for statement in self._sources(file).tree.body if names else ():
            if isinstance(statement, ast.ImportFrom) and (taken := names & {alias.name for alias in statement.names}):
                wanted |= dict.fromkeys(self._find_module(statement, file), taken)
        for path, used in (wanted | {file: names | fixtures}).items():
            body = self._sources(path).tree.body if used else []
            if defining := [node for node in body if not used.isdisjoint(_defined_names(node))]:
                found += self._follow(path, defining, depth - 1)
        return found

    def _find_module(self, statement: ast.ImportFrom, importer: str) -> list[str]:
        """Return the file that an import means, if any. Of several with that name, it is the nearest one."""
        folders = set(parents(importer))
        named = self._modules.find_files(imported_from(statement, importer), is_path=statement.level > 0)
        return sorted(named, key=lambda path: (-len(folders.intersection(parents(path))), path.count("/")))[:1]


def _defined_names(statement: ast.stmt) -> list[str]:
    return [statement.name] if isinstance(statement, ast.FunctionDef) else assigned_names(statement)


def _strings(node: ast.AST) -> list[str]:
    """Return the string literals in the node, in the order of the source."""
    found = (each for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str))
    return [str(each.value) for each in sorted(found, key=lambda each: (each.lineno, each.col_offset))]


def _words(text: str) -> list[str]:
    return re.findall(r"\w[\w+-]*", text[:2000])


def _paths_in_home(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the paths that are put together from the home folder, as in `Path.home() / "data" / "rates.csv"`."""
    for node in (each for outer in nodes for each in ast.walk(outer) if isinstance(each, ast.BinOp | ast.Call)):
        if _IN_HOME.search(ast.unparse(node)) and (parts := [s for s in _strings(node) if s not in ("~", "HOME")]):
            yield "/".join(["~", *(part.strip("/") for part in parts)])
