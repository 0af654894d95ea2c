"""Carries out an approved install: the one step in which the network is open.

The installer works on copies of the manifests, in a sandbox that shows neither the project nor the draft. The user's
environment is out of its sight too, and is only listed in the overlay's as placeholders.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from proofmend.core.cancel import run_in_thread
from proofmend.core.log import digest
from proofmend.core.providers import is_ours
from proofmend.core.secrets import hide_logins
from proofmend.core.text import truncate_middle
from proofmend.dependencies.installers.base import Workbench
from proofmend.dependencies.installers.poetry import NO_BUILDS
from proofmend.dependencies.manifests import ASK_THE_USER, Declaration, DependencyError, read_declarations
from proofmend.dependencies.overlay_files import link_to, remove_placeholders, write_placeholders
from proofmend.dependencies.overlays import (
    ENVIRONMENT,
    Addition,
    Overlay,
    Overlays,
    executable_in,
    find_distributions,
    list_installed,
    site_folder,
)
from proofmend.dependencies.plan import InstallPlan
from proofmend.sandbox.backend import AccessPolicy
from proofmend.sandbox.interpreter import find_unshown, installation, showable
from proofmend.sandbox.sandbox import Sandbox
from proofmend.shadow.sync import remove
from proofmend.workspace.rewrites import keep_untouched_bytes

_LONGEST_STEP_SECONDS = 900
_LONGEST_OUTPUT = 3000
_INDEX_VARIABLE = re.compile(r"(UV|PIP|POETRY)_.*|NETRC")
_MAY_NEED_A_BUILD = re.compile(rf"(?i)no-build|usable wheels|{NO_BUILDS}|only.binary|No matching|candidates")


@dataclass(frozen=True)
class Installed:
    """What an install has made: the files that are to join the draft, and the packages."""

    files: Mapping[str, bytes]
    overlay: Overlay


async def install(plan: InstallPlan, sandbox: Sandbox, overlays: Overlays) -> Installed:
    """Install the packages in a new overlay. If this raises, nothing is left of it."""
    folder, scratch = overlays.make_folder(), sandbox.shadow.home / "install-tmp"
    try:
        await run_in_thread(remove, scratch)
        installed = await _Install(plan, sandbox, folder, scratch).run()
        overlays.save(installed.overlay)
        return installed
    except BaseException:
        await run_in_thread(remove, folder)
        raise
    finally:
        await run_in_thread(remove, scratch)


class _Install:
    def __init__(self, plan: InstallPlan, sandbox: Sandbox, folder: Path, scratch: Path) -> None:
        self._plan, self._installer, self._sandbox = plan, plan.installer, sandbox
        self._shadow, self._python = sandbox.shadow, plan.installer.python
        self._folder, self._prefix = folder, folder / ENVIRONMENT
        self._scratch, self._copy = scratch, scratch / "copy" / sandbox.shadow.snapshot.root.name
        # What a package's own code may have written to is not used again.
        may_build = plan.installer.request.may_build or plan.installer.list_locked_builds()
        self._cache = scratch / "cache" if may_build else sandbox.shadow.home / "package-cache"
        self._redact = sandbox.redact.knowing(plan.config.secrets)

    async def run(self) -> Installed:
        python, prefix = self._python, self._prefix
        for folder in (self._copy / self._installer.folder, self._scratch / "files", self._cache, prefix):
            folder.mkdir(parents=True, exist_ok=True)
        own = await run_in_thread(find_distributions, python.sys_path)

        async def list_as_installed(locked: set[tuple[str, str]] | None) -> None:
            chosen = {name: each for name, each in own.items() if locked is None or (name, each.version) in locked}
            await run_in_thread(write_placeholders, prefix, chosen)

        await self._run([python.base_executable, "-I", "-m", "venv", "--without-pip", prefix], is_online=False)
        texts = await self._installer.install(Workbench(self._copy, prefix, self._cache, self._run, list_as_installed))
        await run_in_thread(remove_placeholders, prefix)
        packages = await run_in_thread(list_installed, [site_folder(prefix)])
        # The tests find the overlay read-only. Some packages hold files that do not compile, which is no fault.
        script = "import compileall, sys; compileall.compile_dir(sys.argv[1], quiet=2)"
        await self._run([executable_in(prefix), "-I", "-S", "-c", script, site_folder(prefix)], is_online=False)
        await run_in_thread(link_to, prefix, python)

        files = {path: keep_untouched_bytes(self._shadow.read(path), text, path) for path, text in texts.items()}
        self._check_holds_no_credentials(files)
        replaced = {name: own[name].version for name in packages if name in own}
        return Installed(files, await run_in_thread(self._describe, files, packages, replaced))

    async def _run(self, argv: Sequence[str | Path], variables: Mapping[str, str] = {}, *, is_online: bool) -> None:
        config, sandbox, program = self._plan.config, self._sandbox, self._installer.program
        root = self._shadow.snapshot.root
        given = {
            name: value for name, value in config.variables.items() if is_online or not _INDEX_VARIABLE.match(name)
        }
        allowed = {name: os.environ[name] for name in sandbox.settings.allow_env if is_online and name in os.environ}
        allowed = {name: value for name, value in allowed.items() if not is_ours(value, sandbox.settings)}
        # An installer looks for other programs, such as git, and must not find the repository's.
        folders = [each for each in given.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(each)]
        search = [str(executable_in(self._prefix).parent), *(f for f in folders if not Path(f).is_relative_to(root))]
        temporary = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self._scratch / "files"))
        programs = [*filter(None, (program, self._python.base_executable))]
        shown = [folder for each in programs for folder in showable(installation(each))]
        shown = [
            each for each in shown if not each.is_relative_to(root) or any(p.is_relative_to(each) for p in programs)
        ]
        policy = AccessPolicy(
            project=self._copy,
            shadow=self._copy,
            cwd=self._copy / self._installer.folder,
            temporary=self._scratch / "sandbox",
            readable=(*shown, *find_unshown(programs, shown), *(config.readable if is_online else ())),
            writable=(self._prefix, self._cache, self._scratch / "files"),
            network=("*",) if is_online else (),
            variables={**allowed, **given, **temporary, "PATH": os.pathsep.join(search), "NO_COLOR": "1", **variables},
        )
        result = await sandbox.run_installer(list(map(str, argv)), policy, _LONGEST_STEP_SECONDS, self._redact)
        if result.status or result.stopped:
            output = truncate_middle(hide_logins(result.output).replace(str(self._copy), str(root)), _LONGEST_OUTPUT)
            advice = "Nothing has changed. Correct the request, or go on without the package."
            if not self._installer.request.may_build and _MAY_NEED_A_BUILD.search(output):
                advice += " Only wheels are installed: if the cause is a package that has none, ask again with build."
            raise DependencyError(f"{self._installer.name} {result.ending}:\n{output.strip()}\n", advice)

    def _check_holds_no_credentials(self, files: Mapping[str, bytes]) -> None:
        for path, data in files.items():
            before = self._shadow.read(path) or b""
            secrets = (value.encode(errors="replace") for value in self._redact.values)
            if any(secret + b"@" in data and secret not in before for secret in secrets):
                message = f"{self._installer.name} has written an index's credentials into {path}, so it is not used."
                raise DependencyError(message, ASK_THE_USER)

    def _describe(self, files: Mapping[str, bytes], packages: dict[str, str], replaced: dict[str, str]) -> Overlay:
        """Return the overlay's record: how the manifests' entries have changed, in this install and earlier ones."""
        installer, shadow, earlier = self._installer, self._shadow, self._plan.earlier
        additions = {(each.manifest, each.name): each for each in (earlier.additions if earlier else ())}
        changed = [*((installer.manifest, name) for name in sorted(installer.request.names)), *additions]
        changed += [(path, entry.name) for path, entry in installer.list_hand_edits()]
        wanted: list[Declaration] = []
        for path, name in dict.fromkeys(changed):
            before = tuple(each.text for each in read_declarations(shadow.original(path), path) if each.name == name)
            entries = read_declarations(files.get(path) or shadow.read(path), path)
            after = [each for each in entries if each.name == name]
            addition = Addition(path, name, before, tuple(each.text for each in after))
            if addition.before != addition.after or (path, name) not in additions:  # or else it has been accepted
                additions[path, name] = addition
            wanted += after
        untouched = {path: [digest(shadow.original(path)), earlier and earlier.written.get(path)] for path in files}
        written = {path: digest(data) for path, data in files.items() if digest(shadow.read(path)) in untouched[path]}
        return Overlay(
            self._folder,
            self._python.executable,
            self._python.version,
            self._python.sys_path,
            tuple(additions.values()),
            packages,
            replaced,
            installer.lock_file,
            {**(earlier.written if earlier else {}), **written},
            tuple(installer.make_update_command(wanted)),
            installer.folder,
        )
