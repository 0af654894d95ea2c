"""Cancelling a turn, and keeping blocking work off the event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

from proofmend.core.errors import CancelledByUserError

P = ParamSpec("P")
T = TypeVar("T")


class CancelScope:
    """Runs the work of one turn so that it can be cancelled. When `run` has raised, none of it is still going on."""

    def __init__(self) -> None:
        self._task: asyncio.Task[Any] | None = None
        self._cancelled = False

    def cancel(self) -> None:
        if self._task and not self._cancelled:
            self._task.cancel()
        self._cancelled = True

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        self._task = task = asyncio.create_task(work)
        if self._cancelled:
            task.cancel()
        try:
            return await task
        except asyncio.CancelledError:
            if self._cancelled:
                raise CancelledByUserError from None
            raise


async def uninterruptible(work: Awaitable[T]) -> T:
    """Await `work`, holding back a cancel until it has ended."""
    future = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise


async def run_in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` in a thread.

    A thread cannot be stopped, so a cancel waits for it. Otherwise it could still be writing to
    a shadow that the next turn has already leased.
    """
    return await uninterruptible(asyncio.to_thread(function, *args, **kwargs))


async def is_set_within(seconds: float | None, event: asyncio.Event) -> bool:
    """Wait for the event for at most this long, and return whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
