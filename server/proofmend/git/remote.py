"""Pushes a branch, and opens its pull request with `gh`."""

import re
import shutil
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote

from proofmend.core.errors import SetupError
from proofmend.core.secrets import hide_logins
from proofmend.core.text import format_list
from proofmend.git.repository import Repository

OWN_BRANCHES = "proofmend/"
"""The names of the branches that Proofmend makes begin with this."""
_HOSTED = re.compile(r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+)?[:/]([\w.-]+)/([\w.-]+?)(?:\.git)?/?")
_ADDRESS = re.compile(r"https?://\S+")
_NOT_LOGGED_IN = 4


@dataclass(frozen=True)
class Remote:
    """A git remote, as it is shown to the user."""

    name: str
    url: str
    """Any password has been removed from this address."""

    @property
    def hosted(self) -> tuple[str, ...] | None:
        """The host, owner and name of the repository, if the address has that form."""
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
        """Work out the route.

        By default it is where git would push the current branch, and what that branch follows. If those are one
        remote, the pull request goes to the one that `gh repo set-default` has chosen.
        """
        if not shutil.which("gh"):
            advice = "Install it and run `gh auth login`, or use `proofmend commit --checkpoint` and push by hand."
            raise SetupError("no-gh", "A pull request needs gh, GitHub's command line.", advice)
        if not (names := (await repository.git("remote")).text.split()):
            raise SetupError("no-remote", "This repository has no remote.", "Add one with `git remote add`.")
        section = f"branch.{await repository.current_branch()}"
        keys = (f"{section}.remote", f"{section}.merge", f"{section}.pushRemote", "remote.pushDefault")
        followed, upstream, *preferred = [await repository.query("config", key) for key in keys]
        usual = (*preferred, followed, "origin", names[0] if len(names) == 1 else None)
        if (chosen := remote or next((name for name in usual if name in names), None)) not in names:
            problem = f"There is no remote {remote}." if remote else "It is not clear which remote to push to."
            raise SetupError("no-remote", problem, f"Name one of {format_list(names, 10)} with --remote.")
        assert chosen
        merged_in = followed if followed and followed in names else chosen
        if merged_in == chosen:
            merged_in = await _default_of_gh(repository, names) or chosen
        base = base or (upstream.removeprefix("refs/heads/") if upstream and followed == merged_in else None)
        push_to, merge_in = await _read_remote(repository, chosen, "--push"), await _read_remote(repository, merged_in)
        return cls(repository, push_to, merge_in, base, len(names) > 1)

    async def leads_into(self, branch: str) -> bool:
        """Return whether pushing that branch would change the very one that the pull request is for."""
        if self.push_to.name != self.merge_in.name:
            return False
        if self.base:
            return branch == self.base
        return not branch.startswith(OWN_BRANCHES) and branch in await self._default_branches()

    async def _default_branches(self) -> tuple[str, ...]:
        """Return the default branch that the clone has noted, or else the remote's, or else the usual names."""
        prefix = f"refs/remotes/{self.merge_in.name}/"
        if noted := await self.repository.query("symbolic-ref", "--quiet", f"{prefix}HEAD"):
            return (noted.removeprefix(prefix),)
        result = await self.repository.run("git", "ls-remote", "--symref", "--", self.merge_in.name, "HEAD")
        if result.status:
            message = f"git cannot find out the default branch of {self.merge_in}:\n{result.message}"
            raise SetupError("no-remote", message, "Name the branch to merge into with --base.")
        return tuple(re.findall(r"(?m)^ref: refs/heads/(.+)\tHEAD$", result.text)) or ("main", "master")

    async def unpublished(self, commit: str | None) -> list[str]:
        """Return the commits that a push of `commit` would take along, as far as is known without a fetch."""
        known = [f"--remotes={remote.name}" for remote in (self.push_to, self.merge_in)]
        options = ("--no-show-signature", "--format=%h %s")
        log = (await self.repository.git("log", *options, commit, "--not", *known, "--")).text if commit else ""
        return list(filter(None, log.split("\n")))

    async def push(self, commit: str, branch: str, with_hooks: bool = True) -> None:
        """Push the commit, never by force and with no tag or submodule, whatever the user's settings."""
        options = ["--no-follow-tags", "--recurse-submodules=no", *([] if with_hooks else ["--no-verify"])]
        refspec = f"{commit}:refs/heads/{branch}"
        result = await self.repository.run("git", "push", *options, "--", self.push_to.name, refspec)
        if result.status:
            advice = f"The commit is on your branch {branch}. Fix that, and ask again."
            raise SetupError("push-failed", f"The push to {self.push_to} failed:\n{result.message}", advice)

    async def open_pull_request(self, branch: str, title: str, body: str, is_draft: bool) -> str:
        """Open a pull request and return its address, or that of the one that the branch already has."""
        fork, home = self.push_to.hosted, self.merge_in.hosted
        options = [f"--head={fork[1]}:{branch}" if fork and home and fork[1:] != home[1:] else f"--head={branch}"]
        options += [f"--base={self.base}"] if self.base else []
        options += ["--draft"] if is_draft else []
        if home and self.has_several_remotes:
            options.append(f"--repo={await self._web_host(home[0])}/{home[1]}/{home[2]}")
        command = ("gh", "pr", "create", *options, f"--title={title}", "--body-file=-")
        result = await self.repository.run(*command, given=body.encode(), env={"GH_PROMPT_DISABLED": "1"})
        output = result.message.partition("already exists")[2] if result.status else result.text
        if addresses := _ADDRESS.findall(output):
            return str(addresses[-1])
        advice = "Run `gh auth login`" if result.status == _NOT_LOGGED_IN else "Fix that"
        message = f"{branch} was pushed, but gh opened no pull request:\n{result.message}"
        advice += ", and ask again."
        if fork and home and fork[1:] != home[1:]:  # gh cannot name a fork that has the same owner as its parent
            head = f"{fork[1]}:{fork[2]}:{branch}"
            compared = quote(f"{self.base}...{head}" if self.base else head, safe="/:")
            advice += f" Or open it at https://{await self._web_host(home[0])}/{home[1]}/{home[2]}/compare/{compared}"
        raise SetupError("gh-failed", message, advice)

    async def _web_host(self, host: str) -> str:
        """Return the name by which gh knows the host. In an SSH address it may be an alias from the user's settings."""
        if not self.merge_in.url.startswith(("http://", "https://")) and shutil.which("ssh"):
            settings = (await self.repository.run("ssh", "-G", "--", host)).text  # this connects to nothing
            host = found[1] if (found := re.search(r"(?m)^hostname (\S+)", settings)) else host
        return "github.com" if host == "ssh.github.com" else host


async def _default_of_gh(repository: Repository, names: list[str]) -> str | None:
    for name in names:
        if await repository.query("config", f"remote.{name}.gh-resolved") == "base":
            return name
    return None


async def _read_remote(repository: Repository, name: str, *options: str) -> Remote:
    url = (await repository.git("remote", "get-url", *options, "--", name)).text
    return Remote(name, hide_logins(url))
