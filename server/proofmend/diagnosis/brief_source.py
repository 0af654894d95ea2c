"""Chooses the source that a brief shows: the failing tests, the suspects, and the code that they refer to."""

from collections.abc import Sequence

from proofmend.analysis.discovery import locate_test
from proofmend.analysis.source import Sources, header_of, lines_of
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.diagnosis.excerpts import Excerpts, class_line, code_lines, lines_near, outline_lines, table_lines
from proofmend.diagnosis.related_code import Located, RelatedCode, find_constants, find_imports
from proofmend.diagnosis.suspects import Suspect

_MAIN_SUSPECTS = 3
"""These are shown whole, and with the code that they refer to."""
_UNLIKELY = 0.03
"""A suspect below this likelihood is cut to the lines near those that ran, unless it is short."""
_LONGEST_WHOLE_TEST = 60

# The greatest sizes, in characters.
_MAIN_FUNCTION, _OTHER_FUNCTION, _UNLIKELY_FUNCTION = 10_000, 3000, 700
_RELATED_CODE, _ONE_DEFINITION, _IMPORTS = 3000, 900, 450
_SMALL_FILE, _SMALL_CLASS, _SMALL_DATA_FILE = 1500, 1200, 2500


class SourceChooser:
    """Fills a budget with source, in the order of its use to a reader who is to fix the failure."""

    def __init__(self, evidence: Evidence, sources: Sources, budget: int) -> None:
        self.excerpts = Excerpts(sources, budget)
        self._sources = sources
        self._related = RelatedCode(evidence.modules, sources)
        for suspect in evidence.suspects:
            self.excerpts.mark_executed(suspect.file, suspect.executed)

    def choose(self, groups: Sequence[FailureGroup], suspects: Sequence[Suspect]) -> list[Suspect]:
        """Add all that fits, and return the suspects for which there was no room."""
        main, others = suspects[:_MAIN_SUSPECTS], suspects[_MAIN_SUSPECTS:]
        self._add_test(groups[0])
        left_out = [suspect for suspect in main if not self._add_suspect(suspect, _MAIN_FUNCTION)]
        for group in groups[1:]:
            self._add_test(group)
        # The other suspects go before the related code, which would else repeat them, but leave it a share.
        self.excerpts.room -= (share := min(_RELATED_CODE, self.excerpts.room // 5))
        for suspect in others:
            if not self._add_suspect(
                suspect, _UNLIKELY_FUNCTION if suspect.likelihood < _UNLIKELY else _OTHER_FUNCTION
            ):
                left_out.append(suspect)
        room = self.excerpts.room + share
        self.excerpts.room = min(room, _RELATED_CODE)
        self._add_related(groups[0], main)
        self.excerpts.room += room - min(room, _RELATED_CODE)
        for suspect in main:
            if len((source := self._sources(suspect.file)).content) <= _SMALL_FILE:
                self.excerpts.add(suspect.file, range(1, len(source.lines) + 1))
        return left_out

    def _add_test(self, group: FailureGroup) -> None:
        """Add a test. Of a long one, add the start, the lines that lead up to the failure, and the end."""
        file, source = group.test.file, self._sources(group.test.file)
        failing = [frame.line for frame in group.failure.frames if frame.file == file]
        near = {line for place in failing for line in range(place - 20, place + 6)}
        if not ((test := locate_test(source, group.test)) and test.is_function):
            self.excerpts.add(file, near)
            return
        body = range(test.node.lineno, test.lines.stop)
        lines = set(body) if len(body) <= _LONGEST_WHOLE_TEST else {*body[:5], *near.intersection(body), *body[-10:]}
        for decorator in map(lines_of, test.node.decorator_list):
            lines.update(decorator if len(decorator) <= _LONGEST_WHOLE_TEST // 2 else table_lines(decorator))
        if not self.excerpts.add(file, lines | class_line(source, test), self.excerpts.room // 2):
            self.excerpts.add(file, lines_near(source, test, {*failing, body[-1]}))

    def _add_suspect(self, suspect: Suspect, most: int) -> bool:
        """Add a suspect, whole if it takes no more than `most` characters, and return whether any of it fitted."""
        file, source, add = suspect.file, self._sources(suspect.file), self.excerpts.add
        around = range(suspect.line - 10, suspect.line + 6)
        if suspect.is_data:
            return (
                add(file, suspect.lines, min(most, _SMALL_DATA_FILE))
                or add(file, around, most)
                or add(file, [suspect.line])
            )
        if source.syntax_error:
            return add(file, around)
        if not (function := source.function_at(suspect.line)):
            marked = {line + step for line in (suspect.line, *suspect.changed) for step in (-1, 0, 1)}
            return add(file, table_lines(suspect.lines) | marked.intersection(suspect.lines))
        lines = code_lines(function) if most == _MAIN_FUNCTION else code_lines(function, 1)
        anchors = {*suspect.executed, *suspect.changed, suspect.line}
        fewest = min(suspect.executed.values(), default=0)
        rarest = {suspect.line, *suspect.changed, *(line for line, n in suspect.executed.items() if n == fewest)}
        return (
            add(file, lines | class_line(source, function), most)
            or add(file, lines_near(source, function, anchors), 3 * most)
            or add(file, lines_near(source, function, rarest), 2 * most)
            or add(file, lines_near(source, function, {suspect.line}))
        )

    def _add_related(self, group: FailureGroup, suspects: Sequence[Suspect]) -> None:
        code = [suspect for suspect in suspects if not suspect.is_data]
        functions = [(s.file, found) for s in code if (found := self._sources(s.file).function_at(s.line))]
        nearest = list(dict.fromkeys([*(suspect.file for suspect in code), group.test.file]))
        ran = list(dict.fromkeys(suspect.file for suspect in group.suspects if not suspect.is_data))
        for located in self._related.find_named_in_error(group.failure, nearest, ran):
            self._add_definition(located)
        for suspect in code[:1]:
            self._add_imports(suspect.file, suspect.lines, may_add_all=True)
        for suspect in code:
            for lines in find_constants(self._sources(suspect.file), suspect.lines):
                self.excerpts.add(suspect.file, table_lines(lines), _ONE_DEFINITION)
        for file, function in functions:
            for owner in self._sources(file).definitions:
                if owner.name == ".".join(function.classes):
                    self.excerpts.add(file, code_lines(owner, 1), _SMALL_CLASS)
            for located in self._related.find_helpers(file, function):
                self._add_definition(located)
            self._add_imports(file, function.lines)
        if (test := locate_test(self._sources(group.test.file), group.test)) and test.is_function:
            for located in self._related.find_set_up(group.test.file, test):
                self._add_definition(located)
            self._add_imports(group.test.file, test.lines)

    def _add_definition(self, located: Located) -> None:
        """Add a definition if it is short, or else its outline or its signature."""
        file, found = located
        for lines in (code_lines(found, 1), outline_lines(found), set(header_of(found.node))):
            if self.excerpts.add(file, lines | class_line(self._sources(file), found), _ONE_DEFINITION):
                return

    def _add_imports(self, file: str, used_by: range, may_add_all: bool = False) -> None:
        source = self._sources(file)
        if not (may_add_all and self.excerpts.add(file, find_imports(source), _IMPORTS)):
            self.excerpts.add(file, find_imports(source, used_by), _IMPORTS)
