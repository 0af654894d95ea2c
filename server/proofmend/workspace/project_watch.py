"""Notices when the project's folder is deleted or moved in the middle of a task."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from proofmend.core.errors import ProjectGoneError
from proofmend.workspace.paths import check_project_exists

_POLL_SECONDS = 0.5


@contextmanager
def watch_project(root: Path, cancel: Callable[[], None]) -> Iterator[None]:
    """Call `cancel` if the project goes while the block runs, and then raise `ProjectGoneError`.

    That replaces the block's own result or error, which would tell only of a symptom, such as a missing module.
    """

    async def watch() -> None:
        while os.path.isdir(root):  # noqa: ASYNC110 (there is no event for it)
            await asyncio.sleep(_POLL_SECONDS)
        cancel()

    check_project_exists(root)
    watching = asyncio.create_task(watch())
    try:
        yield
    except Exception:
        if watching.done() or not os.path.isdir(root):
            raise ProjectGoneError(root) from None
        raise
    finally:
        watching.cancel()
    check_project_exists(root)
