"""Pushing a branch, and opening its pull request with `gh`."""

import re
import shutil
from dataclasses import dataclass
from typing import Self

from proofmend.core.errors import SetupError
from proofmend.core.text import format_list
from proofmend.git.repository import Repository

OWN_BRANCHES = "proofmend/"
"""How the names of the branches that we make begin."""
_HOSTED = re.compile(r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+)?[:/]([\w.-]+)/([\w.-]+?)(?:\.git)?/?")
_ADDRESS = re.compile(r"https?://\S+")
_NOT_LOGGED_IN = 4


@dataclass(frozen=True)
class Remote:
    name: str
    url: str
    """Without any password."""

    @property
    def hosted(self) -> tuple[str, ...] | None:
        """Its host, owner and name."""
        return match.groups() if (match := _HOSTED.fullmatch(self.url)) else None

    def __str__(self) -> str:
        return f"{self.name} ({self.url})"


@dataclass(frozen=True)
class Route:
    """Where a branch is pushed to, and where its pull request goes. With a fork these differ."""

    repository: Repository
    push_to: Remote
    merge_in: Remote
    base: str | None
    """None leaves it to gh, which takes the default branch."""
    has_several_remotes: bool

    @classmethod
    async def find(cls, repository: Repository, remote: str | None, base: str | None) -> Self:
        """By default, what the current branch follows, and where git would push it."""
        if not shutil.which("gh"):
            advice = "Install it and run `gh auth login`, or use `proofmend commit --checkpoint` and push by hand."
            raise SetupError("no-gh", "A pull request needs gh, GitHub's command line.", advice)
        if not (names := (await repository.git("remote")).text.split()):
            raise SetupError("no-remote", "This repository has no remote.", "Add one with `git remote add`.")
        section = f"branch.{await repository.current_branch()}"
        keys = (f"{section}.remote", f"{section}.merge", f"{section}.pushRemote", "remote.pushDefault")
        followed, upstream, *preferred = [await repository.answer("config", key) for key in keys]
        usual = (*preferred, followed, "origin", *names[: len(names) == 1])
        if (chosen := remote or next((name for name in usual if name in names), None)) not in names:
            problem = f"There is no remote {remote}." if remote else "It is not clear which remote to push to."
            raise SetupError("no-remote", problem, f"Name one of {format_list(names, 10)} with --remote.")
        assert chosen
        merged_in = followed if followed and followed in names else chosen
        base = base or (upstream.removeprefix("refs/heads/") if upstream and followed in names else None)
        push_to, merge_in = await _remote(repository, chosen, "--push"), await _remote(repository, merged_in)
        return cls(repository, push_to, merge_in, base, len(names) > 1)

    async def leads_into(self, branch: str) -> bool:
        """Whether pushing that branch would change the very one that the pull request is for."""
        if self.push_to.name != self.merge_in.name:
            return False
        if self.base:
            return branch == self.base
        return not branch.startswith(OWN_BRANCHES) and branch in await self._default_branches()

    async def _default_branches(self) -> tuple[str, ...]:
        """The one that a clone has noted, or else the one that the remote names. If it names none, the usual ones."""
        prefix = f"refs/remotes/{self.merge_in.name}/"
        if noted := await self.repository.answer("symbolic-ref", "--quiet", f"{prefix}HEAD"):
            return (noted.removeprefix(prefix),)
        ran = await self.repository.run("git", "ls-remote", "--symref", "--", self.merge_in.name, "HEAD")
        if ran.status:
            message = f"The default branch of {self.merge_in} cannot be learnt:\n{ran.said}"
            raise SetupError("no-remote", message, "Name the branch to merge into with --base.")
        return tuple(re.findall(r"(?m)^ref: refs/heads/(.+)\tHEAD$", ran.text)) or ("main", "master")

    async def unpublished(self, commit: str | None) -> list[str]:
        """The commits that would go along with it, as far as is known here without a fetch."""
        known = [f"--remotes={remote.name}" for remote in (self.push_to, self.merge_in)]
        options = ("--no-show-signature", "--format=%h %s")
        log = (await self.repository.git("log", *options, commit, "--not", *known, "--")).text if commit else ""
        return list(filter(None, log.split("\n")))

    async def push(self, commit: str, branch: str, with_hooks: bool = True) -> None:
        """Never by force, and with no tag or submodule, whatever the user's settings."""
        options = ["--no-follow-tags", "--recurse-submodules=no", *["--no-verify"] * (not with_hooks)]
        ran = await self.repository.run(
            "git", "push", *options, "--", self.push_to.name, f"{commit}:refs/heads/{branch}"
        )
        if ran.status:
            advice = f"The commit is on your branch {branch}. Mend that, and ask again."
            raise SetupError("push-failed", f"The push to {self.push_to} failed:\n{ran.said}", advice)

    async def open_pull_request(self, branch: str, title: str, body: str, is_draft: bool) -> str:
        """Returns its address, also if the branch had one already."""
        fork, home = self.push_to.hosted, self.merge_in.hosted
        options = [f"--head={fork[1]}:{branch}" if fork and home and fork != home else f"--head={branch}"]
        options += [f"--base={self.base}"] * bool(self.base) + ["--draft"] * is_draft
        options += [f"--repo={'/'.join(home)}"] if home and self.has_several_remotes else []
        command = ("gh", "pr", "create", *options, f"--title={title}", "--body-file=-")
        ran = await self.repository.run(*command, given=body.encode(), env={"GH_PROMPT_DISABLED": "1"})
        told = ran.said.partition("already exists")[2] if ran.status else ran.text
        if addresses := _ADDRESS.findall(told):
            return str(addresses[-1])
        advice = "Run `gh auth login`" if ran.status == _NOT_LOGGED_IN else "Mend that"
        message = f"{branch} was pushed, but gh opened no pull request:\n{ran.said}"
        raise SetupError("gh-failed", message, f"{advice}, and ask again.")


async def _remote(repository: Repository, name: str, *options: str) -> Remote:
    url = (await repository.git("remote", "get-url", *options, "--", name)).text
    return Remote(name, re.sub(r"://[^/@]+@", "://", url))
