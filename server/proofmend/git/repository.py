"""The repository that holds a project, for changes that the user has asked for.

Unlike `git.py`, which only looks, this runs git as the user would: with their hooks, filters, signing and helpers.
"""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from proofmend.core.cancel import uninterruptible
from proofmend.core.errors import SetupError
from proofmend.core.text import truncate_middle

# A provider's key is not for hooks. And inside a hook, git's own variables would point us at another repository.
_WITHHELD = re.compile(
    r"(ANTHROPIC|OPENAI|OLLAMA|LLAMA)_|AWS_BEARER_TOKEN_BEDROCK$"
    r"|GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX|COMMON_DIR|OBJECT_DIRECTORY|\w+_PATHSPECS)$"
)
_SECONDS_TO_END = 3


@dataclass(frozen=True)
class GitResult:
    status: int
    output: bytes
    errors: bytes

    @property
    def text(self) -> str:
        return os.fsdecode(self.output).removesuffix("\n")

    @property
    def said(self) -> str:
        """For a message. A remote's address can hold a password."""
        text = (self.output + self.errors).decode(errors="replace").strip()
        return truncate_middle(re.sub(r"://[^\s/@]+@", "://", text), 4000)


@dataclass(frozen=True)
class Repository:
    top: Path
    prefix: str
    """Of the project's paths: empty, or its folder with a final slash."""

    @classmethod
    async def holding(cls, root: Path) -> Self:
        if not shutil.which("git"):
            raise SetupError("no-git", "git is not installed.", "Install it, or put it on the PATH.")
        found = await cls(root, "").run("git", "rev-parse", "--show-toplevel")
        if found.status:
            raise SetupError("no-repository", f"git finds no repository at {root}:\n{found.said}")
        return cls(Path(found.text), (await cls(root, "").git("rev-parse", "--show-prefix")).text)

    async def git(self, *arguments: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> GitResult:
        ran = await self.run("git", *arguments, given=given, env=env)
        if ran.status:
            command = next(word for word in arguments if not word.startswith("-"))
            raise SetupError("git-failed", f"git {command} failed:\n{ran.said}")
        return ran

    async def answer(self, *arguments: str) -> str | None:
        """For a question to which git may have none."""
        ran = await self.run("git", *arguments)
        return None if ran.status else ran.text

    async def commit_at(self, reference: str) -> str | None:
        return await self.answer("rev-parse", "--verify", "--quiet", f"{reference}^{{commit}}")

    async def current_branch(self) -> str | None:
        """None on a detached HEAD."""
        reference = await self.answer("symbolic-ref", "--quiet", "HEAD")
        return reference and reference.removeprefix("refs/heads/")

    async def own_file(self, name: str) -> Path:
        return self.top / (await self.git("rev-parse", "--git-path", name)).text

    async def run(self, *argv: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> GitResult:
        """It keeps the terminal, where there is one, to ask for a passphrase."""
        variables = {name: value for name, value in os.environ.items() if not _WITHHELD.match(name)}
        variables |= {"GIT_OPTIONAL_LOCKS": "0", **({} if os.isatty(0) else {"GIT_TERMINAL_PROMPT": "0"})}
        pipe = subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *argv, cwd=self.top, env={**variables, **(env or {})}, stdin=pipe, stdout=pipe, stderr=pipe
        )
        try:
            output, errors = await process.communicate(given)
        except asyncio.CancelledError:
            await uninterruptible(_end(process))
            raise
        return GitResult(await process.wait(), output, errors)


async def _end(process: asyncio.subprocess.Process) -> None:
    """Gently first, so that git takes its locks away and a hook can put back what it has stashed."""
    family: list[psutil.Process] = []
    with suppress(psutil.Error):
        family.append(psutil.Process(process.pid))
        family += family[0].children(recursive=True)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for member in family:
            with suppress(psutil.Error):
                end(member)
        with suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(), _SECONDS_TO_END)
            return
