"""Puts what is wrong with many tests into a few reasons, so that one error is not repeated for each of them."""

import re
from collections.abc import Mapping

from proofmend.core.text import format_list, pluralize
from proofmend.core.verdict import Reason, ReasonCode, make_reasons
from proofmend.probe.records import TestId
from proofmend.runners.run import title_of
from proofmend.verification.comparison import Trouble

_MOST_REASONS = 8
_VALUES = re.compile(r"""0x\w+|-?\d+(\.\d+)?|'[^']*'|"[^"]*\"""")


def list_troubles(code: ReasonCode, troubles: Mapping[TestId, Trouble]) -> list[Reason]:
    """Return one reason for each group of tests whose errors differ only in their values."""
    groups: dict[tuple[str, str], list[TestId]] = {}
    for test, trouble in troubles.items():
        groups.setdefault((trouble.of_one, without_values(trouble.error)), []).append(test)
    listed = list(groups.values())
    texts = [_describe(tests, troubles) for tests in listed[:_MOST_REASONS]]
    if left := sum(map(len, listed[_MOST_REASONS:])):
        texts.append(f"and {pluralize(left, 'more test')}")
    return make_reasons(code, texts)


def without_values(error: str) -> str:
    return _VALUES.sub("", error)


def _describe(tests: list[TestId], troubles: Mapping[TestId, Trouble]) -> str:
    first = troubles[tests[0]]
    text = f"{format_list(map(title_of, tests), 2)} {first.of_one if len(tests) == 1 else first.of_several}"
    is_alike = all(troubles[test].error == first.error for test in tests)
    return f"{text} ({'' if is_alike else 'such as '}{first.error})" if first.error else text
