"""Finds the node id that a pasted name means, from the project's paths and source. It runs nothing."""

import ast
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from proofmend.analysis.discovery import FoundTest, find_tests, is_test_file
from proofmend.analysis.source import MODULE, Definition, Source, source_of
from proofmend.core.errors import SetupError
from proofmend.core.text import format_list
from proofmend.probe.records import TestId
from proofmend.runners.id_syntax import Mention, is_bare_name, parse_mention, split_mentions
from proofmend.workspace.draft import Draft, Read
from proofmend.workspace.listing import Listing

_MOST_LISTED = 10


class AmbiguousTestError(SetupError):
    """A name could mean several tests."""

    def __init__(self, name: str, meanings: Sequence[str]) -> None:
        message = f"{name} could mean {format_list(meanings, _MOST_LISTED)}."
        super().__init__("ambiguous-test", message, "Name the one that you mean in full.")


@dataclass(frozen=True)
class IdLookup:
    """Turns what someone has written for tests into node ids and paths in the project.

    A name that means nothing is passed on, so that the run can say what is near it.
    """

    listing: Listing
    resolve: Callable[[str], str]
    """It returns a path as it is in the project, or raises `PathError`."""
    read: Read
    make_draft: Callable[[], Draft] = Draft
    """It returns the changes that are to be tested, whose new tests can be named too."""
    folder: str = ""
    """The user's current folder, in which a relative path is looked for first."""

    def find_all(self, texts: Sequence[str]) -> tuple[str, ...]:
        if all(exact := [self._find_exact(text) or "" for text in texts]):
            return tuple(exact)
        return tuple(dict.fromkeys(map(self.find, split_mentions(texts))))

    def find(self, text: str) -> TestId:
        """Return the one id that a line of text means. Raise a `SetupError` if it could mean several."""
        if exact := self._find_exact(text):
            return exact
        if not (mention := parse_mention(text)).name and text:
            raise SetupError("unknown-test", f"{text!r} names no test.", "Name a test, or leave it out.")
        test = TestId(mention.name)
        paths = self._find_paths(test.file)
        if mention.line is not None and paths:
            meanings = self._find_at_line(paths, mention)
        elif paths:
            found = [each for path in paths for each in self._find_in_file(path, test.name)]
            meanings = found or [TestId.of(path, test.name) for path in paths]
        else:
            meanings = self._find_by_name(test)
        if len(meanings) > 1:
            raise AmbiguousTestError(mention.name, meanings)
        return meanings[0] if meanings else TestId.of(self.resolve(test.file.replace("\\", "/")), test.name)

    def _find_exact(self, text: str) -> TestId | None:
        """Return the id if the text is one already, which is known without listing or parsing anything."""
        test = TestId(text)
        if (path := self._find_existing(test.file)) is None or not is_bare_name(test.name, path):
            return None
        if path.endswith(".py") and test.name and _may_be_inexact(test.name_parts[0], self.read(path) or b""):
            return None
        return TestId.of(path, test.name)

    def _find_existing(self, name: str) -> str | None:
        """Return the path of what is on disk under this name. Raise `PathError` if that is outside the project."""
        name = name.replace("\\", "/")
        if self.folder and os.path.exists(place := os.path.join(self.folder, name)):
            return self.resolve(place)
        return self.resolve(name) if os.path.exists(os.path.join(self.listing.root, name)) else None

    def _find_paths(self, name: str) -> list[str]:
        """Return the files or folders that a path means, even if it is only a tail, or is from another checkout."""
        if (path := self._find_existing(name)) is not None:
            return [path]
        name = name.replace("\\", "/").removeprefix("./").removesuffix("/")
        if name in self.listing.files or name in self.listing.folders:
            return [name]
        if "/" not in name and not name.endswith(".py"):
            return []
        return self.listing.find_longer(name) or self.listing.find_shorter(name)[:1]

    def _find_in_file(self, path: str, name: str) -> list[TestId]:
        """Return the tests of a file that a name means, which may have dots for `::` or lack its class."""
        if not name:
            return [TestId(path)]
        parts, parameters = _split_name(name)
        names = [test.name for test in self._list_tests(path)] if path.endswith(".py") else []
        ending = [each for each in names if _split_name(each)[0][-len(parts) :] == parts]
        whole = [each for each in ending if _split_name(each)[0] == parts]
        return [TestId.of(path, each + parameters) for each in whole or ending]

    def _find_at_line(self, paths: list[str], mention: Mention) -> list[TestId]:
        if mention.function == MODULE:
            return list(map(TestId, paths))
        meanings = []
        for path in paths:
            tests = _list_tests(source_of(self.read(path))) or self._list_tests(path)
            # The file may have been edited since the traceback, so its name for the function outweighs its line.
            named = [test for test in tests if _split_name(test.name)[0][-1] == mention.function]
            around = [test for test in named or tests if mention.line in test.lines]
            innermost = [test for test in around if len(test.lines) == min(len(each.lines) for each in around)]
            meanings += [TestId.of(path, test.name) for test in innermost or named]
        if not meanings:
            message = f"Line {mention.line} of {format_list(paths)} is not in a test."
            raise SetupError("unknown-test", message, "Name a line inside a test, or the test's file, or name none.")
        return meanings

    def _find_by_name(self, name: str) -> list[TestId]:
        """Return the folders, modules, classes and tests whose full dotted name ends in this one."""
        parts, parameters = _split_name(name)
        if not all(re.fullmatch(r"[\w-]+", part) for part in parts):
            return []
        modules = sorted(path for path in self.listing.files if path.endswith(".py"))
        usual = [path for path in modules if is_test_file(path)]
        folders = sorted({path[:at] for path in usual for at in range(len(path)) if path[at] == "/"})
        found = [TestId(folder) for folder in folders if folder.split("/")[-len(parts) :] == parts]
        # Only pytest's settings could say that a file with another name holds tests.
        found += self._find_in_modules(usual, parts) or ([] if found else self._find_in_modules(modules, parts))
        found = [test for test in found if test.name or not parameters]
        # A name that is spelt out from the top is not also the tail of a longer one.
        whole = [test for test in found if _split_name(test.file.removesuffix(".py"))[0] + test.name_parts == parts]
        # Nor is one that Python would import, which is how unittest and Django take it.
        labelled = [test for test in found if self._split_label(test) == parts and (len(parts) > 1 or test in folders)]
        return [TestId(test + parameters) for test in (whole if whole and len(parts) > 1 else labelled or found)]

    def _split_label(self, test: TestId) -> list[str]:
        """Return the parts of a test's dotted name, from its outermost package on."""
        names = test.file.removesuffix(".py").split("/")
        start = len(names) - 1
        while start and f"{'/'.join(names[:start])}/__init__.py" in self.listing.files:
            start -= 1
        is_plain_folder = test.is_path and not test.endswith(".py") and f"{test}/__init__.py" not in self.listing.files
        return [] if is_plain_folder else names[start:] + test.name_parts

    def _find_in_modules(self, paths: list[str], parts: list[str]) -> list[TestId]:
        found = []
        for path in paths:
            module, data = path.removesuffix(".py").split("/"), b"".join(self._read_versions(path))
            is_named = module[-1] in parts or any(os.fsencode(part) in data for part in parts[-2:])
            tests = self._list_tests(path) if is_named else []
            if module[-len(parts) :] == parts and (tests or is_test_file(path)):
                found.append(TestId(path))
            for test in tests:
                full = module + _split_name(test.name)[0]
                if full[-len(parts) :] == parts or parts[-len(full) :] == full:
                    found.append(TestId.of(path, test.name))
                elif test.is_class and _may_inherit(parts, full, tests):
                    found.append(TestId.of(path, TestId.join_parts(test.name, parts[-1])))
        return found

    def _read_versions(self, path: str) -> list[bytes]:
        """Return a file's content without the draft and with it."""
        change = self.make_draft().get(path)
        return [data for data in (self.read(path), change.new if change else None) if data]

    def _list_tests(self, path: str) -> list[FoundTest]:
        tests = (test for data in self._read_versions(path) for test in _list_tests(source_of(data)))
        return list({test.name: test for test in tests}.values())


def _may_be_inexact(first_part: str, data: bytes) -> bool:
    """Return whether the first part of a test's name has dots, or is in the file only as a method."""
    word = re.escape(os.fsencode(first_part)) + rb"\b"
    methods = re.findall(rb"\n[ \t]+(?:async )?def " + word, data)
    return "." in first_part or 0 < len(methods) == len(re.findall(word, data))


def _split_name(name: str) -> tuple[list[str], str]:
    """Return the parts of a name, whatever joins them, and its parameters with their brackets."""
    dotted, bracket, parameters = name.partition("[")
    return re.split(r"::|[.:/\\]", dotted), bracket + parameters


def _may_inherit(parts: list[str], class_parts: list[str], tests: list[FoundTest]) -> bool:
    """Return whether the name is of this class and a test that it could have from a base in another file."""
    *owner, function = parts
    is_defined = any(_split_name(test.name)[0][-2:] == [class_parts[-1], function] for test in tests)
    return bool(owner) and class_parts[-len(owner) :] == owner and function.startswith("test") and not is_defined


def _list_tests(source: Source) -> list[FoundTest]:
    """Return a file's tests, with those that its classes inherit from others in the file."""
    tests = {test.name: test for test in find_tests(source)}
    for owner in [test for test in tests.values() if test.is_class]:
        for method in _list_inherited(source, ".".join(_split_name(owner.name)[0]), frozenset()):
            name = TestId.join_parts(owner.name, method.node.name)
            tests.setdefault(name, FoundTest(name, method.node.lineno, method.lines))
    return list(tests.values())


def _list_inherited(source: Source, owner: str, seen: frozenset[str]) -> Iterator[Definition]:
    for found in source.definitions:
        if found.name == owner and isinstance(found.node, ast.ClassDef):
            for base in (name for name in map(ast.unparse, found.node.bases) if name not in seen):
                members = (each for each in source.definitions if each.classes == (base,) and each.is_function)
                yield from (each for each in members if each.node.name.startswith("test"))
                yield from _list_inherited(source, base, seen | {base})
