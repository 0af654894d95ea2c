"""Decides which tests to look at first, and which of those that reach the change to take seeds from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType

from ..records import TestId, matcher

_FIRST_CASES = 10
"""This many cases of a parametrised function are looked at before any function's further cases."""
_SLOW_SECONDS = 0.1
_LONGEST_TEXT = 2000


@dataclass(frozen=True)
class Reach:
    """What one test ran of the watched code."""

    test: str
    hits: frozenset[int]
    changed: frozenset[int]
    """The points of the changed lines among them."""
    seconds: float


def split_words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name) if len(word) > 2}


def find_names(code: CodeType) -> set[str]:
    """Return the globals and attributes that the code mentions."""
    inner = (find_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def find_words(code: CodeType) -> set[str]:
    """Return the words in the code's strings."""
    texts = (constant[:_LONGEST_TEXT] for constant in code.co_consts if isinstance(constant, str))
    return set(re.findall(r"\w{4,}", " ".join(texts)))


def order_by_promise(
    names: Mapping[str, Collection[str]], first: Sequence[str], words: Mapping[str, float]
) -> list[str]:
    """Return the tests with those most likely to reach the change first. `names` has what each of them mentions."""
    cases: dict[str, list[str]] = {}
    for test in names:
        cases.setdefault(TestId(test).function, []).append(test)
    is_first, keys = matcher(first), {}
    for function, tests in cases.items():
        score = sum(words.get(word, 0) for word in {*names[tests[0]], *split_words(function)})
        step = -(-len(tests) // _FIRST_CASES)
        keys.update({test: (not is_first(test), place % step > 0, -score) for place, test in enumerate(tests)})
    return sorted(names, key=keys.__getitem__)


def choose_varied(reaches: Sequence[Reach], most: int) -> list[str]:
    """Return tests that differ as much as possible: in the lines that they run, and in their functions."""
    left, chosen = list(reaches), list[str]()
    hits, changed, paths, functions = set[int](), set[int](), Counter[frozenset[int]](), Counter[str]()
    function_of = {reach.test: TestId(reach.test).function for reach in reaches}

    def rank(reach: Reach) -> tuple[object, ...]:
        repeats = paths[reach.hits] + functions[function_of[reach.test]] + 2 * (not reach.changed)
        return (not reach.changed - changed, reach.seconds > _SLOW_SECONDS, not reach.hits - hits, repeats)

    while left and len(chosen) < most:
        left.remove(best := min(left, key=rank))
        chosen.append(best.test)
        hits |= best.hits
        changed |= best.changed
        paths[best.hits] += 1
        functions[function_of[best.test]] += 1
    return chosen
