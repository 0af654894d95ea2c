"""Finds the few items of a list that are enough to bring something about, by bisection."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


async def minimize(items: Sequence[T], is_enough: Callable[[Sequence[T]], Awaitable[bool]]) -> list[T]:
    """Return as few of the items as are enough, in their order, or none if all together are not.

    Usually one item is enough. It is found with one question for each halving, by taking the half that was not asked
    about whenever the other is not enough. Only if that item fails the last question are combinations looked for.
    """
    answers: dict[tuple[int, ...], bool] = {}

    async def ask(places: Sequence[int]) -> bool:
        if (key := tuple(sorted(places))) not in answers:
            answers[key] = await is_enough([items[place] for place in key])
        return answers[key]

    async def combine(kept: list[int], places: list[int]) -> list[int]:
        """Return those of `places` that are needed beside `kept`, given that all of them would do."""
        if len(places) == 1:
            return places
        first, second = places[: len(places) // 2], places[len(places) // 2 :]
        for half in (second, first):
            if await ask([*kept, *half]):
                return await combine(kept, half)
        needed = await combine([*kept, *second], first)
        return [*needed, *await combine([*kept, *needed], second)]

    places = smallest = list(range(len(items)))
    while len(places) > 1:
        first, second = places[: len(places) // 2], places[len(places) // 2 :]
        places = first
        if await ask(second):
            places = smallest = second
    if places and await ask(places):
        return [items[places[0]]]
    if not smallest or not await ask(smallest):
        return []
    return [items[place] for place in await combine([], smallest)]
