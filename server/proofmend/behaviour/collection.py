"""Chooses the test files to look in for seeds, since a large suite cannot even be collected within the budget."""

from collections.abc import Mapping, Sequence

from proofmend.analysis.discovery import is_test_file
from proofmend.probe.behaviour.ordering import split_words
from proofmend.probe.records import RunRequest, file_of
from proofmend.workspace.draft import Read

_ESSENTIAL, _NEAREST, _MOST = 2, 8, 60
_COLLECTING_SHARE = 0.2
_MOST_COUNTED = 5


def plan_collection(
    paths: Sequence[str], read: Read, words: Mapping[str, float], first_tests: Sequence[str], seconds: float
) -> RunRequest:
    """Return a request that collects the most promising files.

    It names no path to pytest, which would override the user's own choice of tests. It only leaves files out.
    """
    names = {word.encode(errors="replace"): weight for word, weight in words.items()}

    def score(path: str) -> float:
        content = read(path) or b""
        mentions = sum(weight * min(content.count(name), _MOST_COUNTED) ** 0.5 for name, weight in names.items())
        return mentions + 4 * sum(words.get(word, 0) for word in split_words(path))

    first = list(dict.fromkeys(map(file_of, first_tests)))
    ranked = sorted((path for path in paths if is_test_file(path) and path not in first), key=score, reverse=True)
    return RunRequest(
        essential=[*first, *ranked[:_ESSENTIAL]],
        nearest=[ranked[_ESSENTIAL:_NEAREST]],
        skip=ranked[_MOST:],
        budget=_COLLECTING_SHARE * seconds,
        limits_collection=True,
    )
