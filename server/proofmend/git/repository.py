"""Runs git in the repository that holds a project, for changes that the user has asked for.

Unlike `workspace/git_read.py`, which only reads, this runs git as the user would: with their hooks, filters, signing
and helpers.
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
from proofmend.core.providers import PROVIDERS
from proofmend.core.secrets import hide_logins
from proofmend.core.text import truncate_middle

# Only the first variable of each provider is taken, since a push may need AWS's general credentials.
_KEYS = "|".join(name for provider in PROVIDERS.values() for name in provider.key_variables[:1])
# A provider's key is not for hooks. And inside a hook, git's own variables would point us at another repository.
_WITHHELD = re.compile(
    rf"(ANTHROPIC|OPENAI|OLLAMA|LLAMA)_|({_KEYS})$"
    r"|GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX|COMMON_DIR|OBJECT_DIRECTORY|\w+_PATHSPECS)$"
)
_SECONDS_TO_END = 3


@dataclass(frozen=True)
class GitResult:
    """The exit status and output of git, `gh` or a hook."""

    status: int
    output: bytes
    errors: bytes

    @property
    def text(self) -> str:
        return os.fsdecode(self.output).removesuffix("\n")

    @property
    def message(self) -> str:
        """All the output, shortened for the user and without the password that a remote's address can hold."""
        text = (self.output + self.errors).decode(errors="replace").strip()
        return truncate_middle(hide_logins(text), 4000)


@dataclass(frozen=True)
class Repository:
    """A git repository, and the place of the project in it."""

    top: Path
    prefix: str
    """This is the project's folder with a final slash, or empty if the project is at the top."""

    @classmethod
    async def holding(cls, root: Path) -> Self:
        """Find the repository that holds `root`."""
        if not shutil.which("git"):
            raise SetupError("no-git", "git is not installed.", "Install it, or put it on the PATH.")
        found = await cls(root, "").run("git", "rev-parse", "--show-toplevel")
        if found.status:
            raise SetupError("no-repository", f"git finds no repository at {root}:\n{found.message}")
        return cls(Path(found.text), (await cls(root, "").git("rev-parse", "--show-prefix")).text)

    async def git(self, *arguments: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> GitResult:
        """Run git, and raise `SetupError` if it fails."""
        result = await self.run("git", *arguments, given=given, env=env)
        if result.status:
            command = next(word for word in arguments if not word.startswith("-"))
            raise SetupError("git-failed", f"git {command} failed:\n{result.message}")
        return result

    async def query(self, *arguments: str) -> str | None:
        """Run git and return its output, or None if it has no answer."""
        result = await self.run("git", *arguments)
        return None if result.status else result.text

    async def commit_at(self, reference: str) -> str | None:
        return await self.query("rev-parse", "--verify", "--quiet", f"{reference}^{{commit}}")

    async def current_branch(self) -> str | None:
        """Return the current branch's name, or None on a detached HEAD."""
        reference = await self.query("symbolic-ref", "--quiet", "HEAD")
        return reference and reference.removeprefix("refs/heads/")

    async def own_file(self, name: str) -> Path:
        """Return the path of a file in git's own folder."""
        return self.top / (await self.git("rev-parse", "--git-path", name)).text

    async def run(self, *argv: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> GitResult:
        """Run a program. It keeps the terminal, where there is one, to ask for a passphrase."""
        variables = {name: value for name, value in os.environ.items() if not _WITHHELD.match(name)}
        variables |= {"GIT_OPTIONAL_LOCKS": "0", **({} if os.isatty(0) else {"GIT_TERMINAL_PROMPT": "0"})}
        pipe = subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *argv, cwd=self.top, env={**variables, **(env or {})}, stdin=pipe, stdout=pipe, stderr=pipe
        )
        try:
            output, errors = await process.communicate(given)
        except asyncio.CancelledError:
            await uninterruptible(_stop_process(process))
            raise
        return GitResult(await process.wait(), output, errors)


async def _stop_process(process: asyncio.subprocess.Process) -> None:
    """Stop a process and its children.

    It asks first, so that git removes its locks and a hook can restore what it has stashed.
    """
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
