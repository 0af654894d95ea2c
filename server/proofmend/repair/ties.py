"""Settles a tie between candidates that the tests cannot tell apart.

If they behave alike, any of them will do. If not, only the user knows which behaviour is meant.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from proofmend.core.behaviour import HANGS, LEAVES, RAISES, BehaviourDiff, Difference
from proofmend.core.markdown import block
from proofmend.core.text import format_list, pluralize
from proofmend.repair.candidates import Candidate
from proofmend.repair.side_effects import BehaviourCache

_ENOUGH_CALLS = 30
_NONE = "none of them"
AskUser = Callable[[str, Sequence[str]], Awaitable[str]]
"""A function that puts a question with its choices, and returns the choice. It returns nothing if nobody answers."""


class AbstainError(Exception):
    """Raised when nothing is offered for a group of failures. Its message tells the user why."""


@dataclass(frozen=True)
class Selected:
    """The candidate to offer, with a remark on the rivals that it had."""

    candidate: Candidate
    note: str = ""
    is_users_choice: bool = False


def describe_tie(first: Candidate, second: Candidate | str, difference: Difference | None = None) -> str:
    """Return the reason for offering neither of two changes."""
    reason = f"the tests cannot tell {first} from {second}"
    if difference:
        before, after = map(_describe_result, (difference.before, difference.after))
        reason += f": {difference.call} {before} with the first, and {after} with the second"
    return f"{reason}; add a test that tells them apart"


def behave_alike(behaviour: BehaviourDiff) -> bool:
    """Return whether a comparison found no difference, and looked well enough for that to mean something."""
    is_thorough = behaviour.is_varied and behaviour.compared >= _ENOUGH_CALLS and not behaviour.gaps
    return is_thorough and not behaviour.differences


async def settle_tie(rivals: Sequence[Candidate], behaviours: BehaviourCache, ask: AskUser) -> Selected:
    """Return the rival to offer, or raise `AbstainError`. The first is preferred among those that behave alike."""
    first, *others = rivals
    compared = {other: await behaviours.compare_rivals(first, other) for other in others}
    unlike = {
        other: next(iter(found.differences), None) for other, found in compared.items() if not behave_alike(found)
    }
    if not unlike:
        calls = pluralize(min(found.compared for found in compared.values()), "call")
        rest = format_list(map(str, others))
        return Selected(first, f"the tests also pass with a fix of {rest}, which behaved the same in {calls}")
    choices = {_name_choice(each): each for each in (first, *unlike)}
    answer = await ask(_write_question(first, unlike), [*choices, _NONE])
    if answer in choices:
        note = "you chose this among changes that all pass, so no test holds the code to that choice yet"
        return Selected(choices[answer], note, is_users_choice=True)
    if answer:
        raise AbstainError(f"you chose none of the {len(choices)} changes that pass the tests")
    second = next((other for other, difference in unlike.items() if difference), next(iter(unlike)))
    raise AbstainError(describe_tie(first, second, unlike[second]))


def _write_question(first: Candidate, unlike: dict[Candidate, Difference | None]) -> str:
    """Return the question as Markdown. What comes from the project is in blocks, so that it stays text."""
    parts = [f"{len(unlike) + 1} changes pass the tests, and the tests cannot tell them apart."]
    for other, difference in unlike.items():
        if difference:
            results = ((first, difference.before), (other, difference.after))
            lines = (f"  {_describe_result(result)} with {_name_choice(each)}" for each, result in results)
            parts.append(block("\n".join([difference.call, *lines])))
        else:
            names = f"{_name_choice(first)}\n{_name_choice(other)}"
            parts += ["Too few calls could be compared to say whether these two differ:", block(names)]
    return "\n\n".join([*parts, "Which is right?"])


def _name_choice(candidate: Candidate) -> str:
    return f"{'; '.join(candidate.new_lines)} ({candidate.file}:{candidate.mutation.node.lineno})"


def _describe_result(result: str) -> str:
    return result if result.startswith((RAISES, LEAVES, HANGS)) else f"gives {result}"
