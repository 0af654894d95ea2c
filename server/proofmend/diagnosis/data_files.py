"""Tells data files, such as templates, SQL and JSON, from code, and finds the line of one that a failure points to."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import PurePosixPath

from proofmend.analysis.source import Source
from proofmend.core.secrets import is_secret_file
from proofmend.probe.records import Failure
from proofmend.workspace.text import split_lines

DATA_FILE = "<file>"
"""What a suspect that is a data file has in place of a function's name."""
MOST_SEARCHED = 200_000
"""The number of a data file's characters that are compared with the error."""

_PYTHON = (".py", ".pyi", ".pyw")
_SHEBANG = re.compile(r"#!.*\b(python|uv run)")
_METADATA = re.compile(r"\.(egg|dist)-info/|(^|/)\.git/")
_PARSER_ERRORS = {
    r"\.json": "JSONDecodeError",
    r"\.toml": "TOMLDecodeError|TomlDecodeError",
    r"\.ya?ml": "(Scanner|Parser|Composer|Constructor)Error",
    r"\.(xml|svg|xsd)": "ParseError|ExpatError|XMLSyntaxError|SAXParseException",
    r"\.(html?|txt|j2|jinja2?)": "TemplateSyntaxError",
}
_LINE = re.compile(r"\bline:? +(\d+)")
_TOKEN = re.compile(r"\w+(?:\.\d+)?")
_NAMED = re.compile(r"""['"`](\w+)['"`]|(?:: |named )(?:\w+\.)?(\w+)$""", re.MULTILINE)
_SOUGHT = re.compile(r"""(?<!\w)b?(['"])([^'"\n]{3,80})\1 (?:not found |unexpectedly found )?in """)
"""Finds the text that an assertion such as `assertIn` or `assertContains` has looked for."""
_MOST_LINES_WITH_A_CLUE = 3
_MOST_NAMES = 5
_MOST_CACHED = 32


def is_data_file(path: str, source: Source) -> bool:
    return not (path.endswith(_PYTHON) or _SHEBANG.match(source.content))


def may_be_at_fault(path: str, source: Source) -> bool:
    """Return whether a data file is text that the user keeps, and that a model may be shown."""
    return bool(source.content) and not (is_secret_file(path) or _METADATA.search(path))


def find_unparsable_line(path: str, source: Source, failure: Failure) -> int | None:
    """Return the line of this file at which the error says that a parser gave up."""
    file = PurePosixPath(path)
    kinds = [kind for suffix, kind in _PARSER_ERRORS.items() if re.fullmatch(suffix, file.suffix)]
    for text in [f"{failure.kind}: {failure.message}", *failure.causes]:
        is_named = file.name in text and not text.startswith("AssertionError")
        is_of_its_kind = any(re.match(kind, text) for kind in kinds) and not _is_cleared(file, source, text)
        if (is_named or is_of_its_kind) and (numbers := _LINE.findall(text)) and int(numbers[-1]) > 0:
            return min(int(numbers[-1]), len(source.lines))
    return None


def _is_cleared(file: PurePosixPath, source: Source, error: str) -> bool:
    """Return whether a parser's error, which does not name this file, must be about other text."""
    if file.suffix != ".json":
        is_about_another = re.search(rf"\w{re.escape(file.suffix)}\b", error) is not None
        return is_about_another or not all(name in source.content for name in list(_names_in(error))[:1])
    try:
        json.loads(source.content)
    except (ValueError, RecursionError):
        return False
    return True


def find_matching_line(source: Source, failure: Failure) -> int | None:
    """Return the line that holds a name in the error, a misspelling of it, or text in which the two sides differ."""
    lines, counts = _index_tokens(source)
    shorter, longer = sorted(map(_tokens_of, [*failure.compared, "", ""][:2]), key=len)
    clues = {token for token in shorter ^ longer if len(token) > 1}
    if not failure.compared:
        clues.update(word for phrase in _SOUGHT.findall(failure.headline) for word in _TOKEN.findall(phrase[1]))
        for name in islice(_names_in("\n".join([failure.message, *failure.causes])), _MOST_NAMES):
            clues.update(_find_closest_token(source, name))
    rare = {token for token in clues if 0 < counts[token] <= _MOST_LINES_WITH_A_CLUE}
    # The shorter side is often what a test expects to find in a page, so its words say where on the page to look.
    scores = [(len(line & shorter), len(line & rare)) if line & rare else (0, 0) for line in lines]
    return scores.index(max(scores)) + 1 if rare else None


@lru_cache(maxsize=_MOST_CACHED)
def _index_tokens(source: Source) -> tuple[list[set[str]], Counter[str]]:
    """Return the tokens of each line, and the number of lines with each token. Many tests may have read one file."""
    lines = [set(_TOKEN.findall(line)) for line in split_lines(source.content[:MOST_SEARCHED])]
    return lines, Counter(token for line in lines for token in line)


@lru_cache(maxsize=_MOST_CACHED)
def _find_closest_token(source: Source, name: str) -> list[str]:
    return difflib.get_close_matches(name, _index_tokens(source)[1], 1, 0.75)


def _tokens_of(value: str) -> set[str]:
    return set(_TOKEN.findall(re.sub(r"\\[nrt]", " ", value)))


def _names_in(error: str) -> Iterator[str]:
    return (quoted or last for quoted, last in _NAMED.findall(error))
