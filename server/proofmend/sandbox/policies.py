"""Decides what each kind of command may read, write and reach on this machine."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from proofmend.core.logins import logins_file, make_logins_folder
from proofmend.core.settings import Settings
from proofmend.sandbox.backend import AccessPolicy, Backend
from proofmend.sandbox.interpreter import Interpreter, find_unshown, installation, showable
from proofmend.shadow.shadow import Shadow
from proofmend.workspace import git_read


class AccessPolicies:
    """Makes the `AccessPolicy` for each kind of command that runs in one shadow."""

    def __init__(self, backend: Backend, shadow: Shadow, settings: Settings, probe: Path) -> None:
        self.services = () if backend.image else settings.allow_network
        self._is_in_an_image = backend.image is not None
        self._shadow = shadow
        self._root = root = shadow.snapshot.root
        self._allowed = [Path(os.path.normpath(root / os.path.expanduser(name))) for name in settings.allow_folders]
        self._git_folders = git_read.folders_elsewhere(root)
        self._probe = probe
        self.git_settings = shadow.home / "gitconfig"
        self.shell_temporary = shadow.home / "shell-tmp"

    def for_set_up(self, folder: str, shown: Sequence[Path] = (), writable: Sequence[Path] = ()) -> AccessPolicy:
        """Return the policy for Proofmend's own commands, such as the one that describes an interpreter."""
        return replace(self._base_policy(folder, shown), writable=tuple(writable), network=())

    def for_tests(self, folder: str, python: Interpreter, exchange: Sequence[Path]) -> AccessPolicy:
        """Return the policy for pytest. `exchange` holds the files of the probe's request and report."""
        policy = self._base_policy(folder, python.visible_folders)
        return replace(policy, writable=(self._shadow.bytecode, *exchange), is_test_run=True)

    def for_check(self, folder: str, python: Interpreter, cache: Path, program: Path | None) -> AccessPolicy:
        shown = list(python.visible_folders)
        if program and not self._is_in_an_image and not program.is_relative_to(self._root):
            shown += showable(installation(program))
            shown += find_unshown([program], (*shown, self._root))
        policy = self._base_policy(folder, shown)
        return replace(policy, writable=(cache,), is_test_run=True)

    def for_shell(self, python: Interpreter) -> AccessPolicy:
        # A remote's address can hold a token.
        hidden = tuple(folder / "config" for folder in (self._root / ".git", *self._git_folders))
        policy = self._base_policy(".", python.visible_folders)
        return replace(policy, hidden=(*policy.hidden, *hidden), temporary=self.shell_temporary)

    def _base_policy(self, folder: str, shown: Sequence[Path]) -> AccessPolicy:
        shadow, root = self._shadow, self._root
        shadow.bytecode.mkdir(exist_ok=True)
        needed = [*shown, *self._allowed, *self._git_folders]
        uv = None if self._is_in_an_image else shutil.which("uv")
        if uv and Path(uv).is_relative_to(Path.home()) and not any(map(Path(uv).is_relative_to, needed)):
            needed.append(Path(uv))
        outside = [path for path in needed if not path.is_relative_to(root)]
        borrowed = tuple(root / path for path in sorted(shadow.snapshot.tree.uncopied))
        return AccessPolicy(
            project=root,
            shadow=shadow.path,
            cwd=shadow.seen_at / folder,
            temporary=shadow.home / "tmp",
            borrowed=borrowed,
            readable=(*outside, self._probe, shadow.bytecode, shadow.home / "redirect", self.git_settings),
            hidden=self._paths_to_stored_keys((*outside, *borrowed)),
            network=self.services,
        )

    def _paths_to_stored_keys(self, shown: Sequence[Path]) -> tuple[Path, ...]:
        """Return each path at which a command could find the stored keys: their own, and any through a link."""
        keys = logins_file() if self._is_in_an_image else logins_file().parent  # a container can cover only a file
        real = {folder: Path(os.path.realpath(folder)) for folder in shown}
        in_sight = [folder / keys.relative_to(real[folder]) for folder in shown if keys.is_relative_to(real[folder])]
        if in_sight:  # a key may be stored while the command runs
            make_logins_folder()
        return tuple(dict.fromkeys((keys, *in_sight))) if keys.exists() else ()
