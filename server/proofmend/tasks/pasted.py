"""Reads the tests and the patch that a request names, in whatever form they were pasted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Notice
from proofmend.runners.id_lookup import IdLookup
from proofmend.session_api.requests import Explain, Fix, RunTests, Verify, VerifyChanges
from proofmend.shadow.shadow import Shadow
from proofmend.tasks.turn import Turn
from proofmend.workspace.draft import Draft
from proofmend.workspace.listing import Listing
from proofmend.workspace.patch import draft_from_patch
from proofmend.workspace.paths import inside, normalize_selector, read_if_there
from proofmend.workspace.snapshot import take_snapshot

T = TypeVar("T")


async def resolve_request(turn: Turn, request: T) -> T:
    """Return the request with a node id or a path in the project for each test that it names."""
    if not isinstance(request, Fix | Explain | Verify | VerifyChanges | RunTests) or not request.tests:
        return request
    patch = request.patch if isinstance(request, Verify) else b""
    return replace(request, tests=await resolve_tests(turn, request.tests, request.folder, patch))


async def resolve_tests(turn: Turn, tests: Sequence[str], folder: str = "", patch: bytes = b"") -> tuple[str, ...]:
    """Return the ids that these texts mean. They may name tests that only the `patch` adds."""
    return await run_in_thread(_find_ids, turn.root, await turn.client.unsaved_files(), tests, folder, patch)


def _find_ids(
    root: Path, buffers: Mapping[str, bytes | None], tests: Sequence[str], folder: str, patch: bytes
) -> tuple[str, ...]:
    def read(path: str) -> bytes | None:
        return buffers[path] if path in buffers else read_if_there(root / path)

    listing = Listing(root, lambda: take_snapshot(root, buffers).paths)

    @cache
    def make_draft() -> Draft:
        return draft_from_patch(patch, partial(inside, root), read, listing=listing) if patch else Draft()

    with_draft = Listing(root, lambda: listing.files | make_draft().keys())
    return IdLookup(with_draft, partial(normalize_selector, root), read, make_draft, folder).find_all(tests)


async def read_patch(turn: Turn, shadow: Shadow, patch: bytes) -> Draft:
    """Return the draft that a patch makes, and tell the user if it had to be read otherwise than it is written."""
    listing, notices = Listing(turn.root, lambda: shadow.snapshot.paths), list[str]()
    files = (shadow.file_at, shadow.original, shadow.is_executable)
    draft = await run_in_thread(draft_from_patch, patch, *files, listing, notices.append)
    for text in notices:
        turn.emit(Notice(text))
    return draft
