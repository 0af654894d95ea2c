"""Searches the text in a folder with ripgrep."""

import asyncio
import json
import shutil
import sysconfig
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proofmend.core.cancel import uninterruptible
from proofmend.core.errors import SetupError

_LONGEST_RECORD = 2**26


@dataclass(frozen=True)
class Match:
    """A line that a search found: its file, its number and its text."""

    path: str
    line: int
    text: str


async def search(
    folder: Path, pattern: str, *, among: Container[str], most: int, options: Sequence[str] = ()
) -> list[Match]:
    """Return up to `most` matching lines in the files `among`. Links are not followed."""
    program = shutil.which("rg", path=sysconfig.get_path("scripts")) or shutil.which("rg")
    if not program:
        raise SetupError("no-ripgrep", "ripgrep is missing.", "Install Proofmend again, with its dependencies.")
    process = await asyncio.create_subprocess_exec(
        *(program, "--json", "--no-config", "--no-ignore", "--no-messages", "--hidden", "--sort=path"),
        *("--max-filesize=4M", *options, "--regexp", pattern, "."),
        cwd=folder,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        limit=_LONGEST_RECORD,
    )
    assert process.stdout
    matches: list[Match] = []
    try:
        while len(matches) < most and (record := await process.stdout.readline()):
            if (match := _parse_match(record)) and match.path in among:
                matches.append(match)
    finally:
        if not process.stdout.at_eof():
            with suppress(ProcessLookupError):
                process.kill()
        _, stderr = await uninterruptible(process.communicate())
    if stderr and not matches:
        raise SetupError("bad-search", stderr.decode(errors="replace").strip())
    return matches


def _parse_match(record: bytes) -> Match | None:
    found = json.loads(record)
    if found["type"] != "match" or "text" not in (data := found["data"])["path"]:
        return None
    text = data["lines"].get("text", "(a line that is not UTF-8)")
    return Match(Path(data["path"]["text"]).as_posix(), data["line_number"], text.rstrip("\r\n"))
