"""The `Sandbox`, through which all of the project's code and all of the model's commands are run."""

import hashlib
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder
from proofmend.core.process_marks import MARK_VARIABLE
from proofmend.core.secrets import Redactor
from proofmend.core.settings import Settings
from proofmend.probe.shell_server import cmd_command_line
from proofmend.sandbox.backend import AccessPolicy, Backend, host_sockets, scratch_folders
from proofmend.sandbox.channel import Channel
from proofmend.sandbox.descriptions import KnownInterpreter
from proofmend.sandbox.environment import SHELL_STATE, activated, allowed_variables, base_environment
from proofmend.sandbox.git_identity import write_git_settings
from proofmend.sandbox.interpreter import Interpreter, Launch, installation, showable
from proofmend.sandbox.policies import AccessPolicies
from proofmend.sandbox.probe_install import PROBE, install_probe, write_redirection
from proofmend.sandbox.process import Limits, ProcessResult, Watch
from proofmend.sandbox.shell_kind import ShellKind, find_shell_kind
from proofmend.shadow.shadow import Shadow
from proofmend.shadow.sync import remove

_SET_UP_SECONDS = 60
_HASH_SEED = "1000"
_CLOCK_SLACK_NS = 20 * 10**6  # file times come from a coarser clock than ours


@dataclass(frozen=True)
class LastingCommand:
    """A command whose process can serve later turns too, if they would start an equal one."""

    argv: tuple[str, ...]
    policy: AccessPolicy
    variables: Mapping[str, str]
    circumstances: object
    """All else that its process depends on, and could not notice a change of."""


class Sandbox:
    """Runs commands in one shadow: it gives each its policy, variables and caps, and redacts its output."""

    def __init__(self, backend: Backend, shadow: Shadow, settings: Settings, redact: Redactor) -> None:
        self.backend = backend
        self.shadow = shadow
        self.settings = settings
        self.redact = redact
        self.check_cache = shadow.home / "checks"
        self._probe, self._probe_version = install_probe(shadow)
        self._policies = AccessPolicies(backend, shadow, settings, self._probe)
        self.services = self._policies.services
        """The services that commands can reach beyond their own loopback."""
        self.shell_temporary = self._policies.shell_temporary
        """The temporary folder of the model's commands, where the back end gives them no /tmp of their own."""
        self._allowed_variables = allowed_variables(settings, shadow.snapshot.root)
        self._base_variables = base_environment(backend.image, settings)
        self._redirected: set[Interpreter] = set()
        write_git_settings(self._policies.git_settings, shadow.snapshot.root)
        self.chooses_hash_seed = "PYTHONHASHSEED" not in self.test_variables
        # With one seed for all runs, a set has the same order with and without a draft, and so do the tests' ids.
        # With the same for all tasks, the same input gives the same evidence and the same verdict.
        seed = {"PYTHONHASHSEED": _HASH_SEED, "PROOFMEND_CHOSE_SEED": "1"}
        self._pytest_variables = self._allowed_variables | (seed if self.chooses_hash_seed else {})

    @property
    def test_variables(self) -> dict[str, str]:
        """The user's variables that reach the tests."""
        variables = self._base_variables | self._allowed_variables
        variables.pop(MARK_VARIABLE, None)  # it is our own, and differs with each worker process
        return variables

    def hides(self, path: Path, python: Interpreter) -> bool:
        """Return whether the tests cannot see a path of this machine's, which `allowFolders` could show."""
        return self.backend.hides(path, self._policies.for_tests(".", python, ()))

    @property
    def risk(self) -> str | None:
        """The reason why a command could hurt more than the shadow, or None."""
        if not self.backend.confines:
            return "there is no sandbox"
        return f"it can reach {', '.join(self.services)}" if self.services else None

    async def describe(self, executable: Path, folder: str) -> Interpreter:
        """Have an interpreter say what it is, and which folders it needs."""
        root = self.shadow.snapshot.root
        if image := self.backend.image:
            python = await self._describe(executable, folder, ())
            own = tuple(path for path in python.sys_path if path.is_relative_to(root))
            return replace(python, sys_path=own, site_folders=(), folders=(), image=image.name)
        if _is_script(executable) and not executable.is_relative_to(root):
            # The user's own shim, such as pyenv's, may need anything. These options keep the project's code out of it.
            argv = [str(executable), "-I", "-S", "-c", "import sys; print(sys.executable)"]
            policy = replace(self._policies.for_set_up(folder), reads_everything=True)
            found = await self._run(argv, policy)
            executable = executable if found.status else Path(found.output.strip().rpartition("\n")[2])
        python = await self._describe(executable, folder, showable(installation(executable)))
        if python.pytest is None:  # an environment can be layered on another, which was out of sight the first time
            return await self._describe(executable, folder, python.visible_folders)
        return python

    async def _describe(self, executable: Path, folder: str, shown: Sequence[Path]) -> Interpreter:
        variables = {name: value for name, value in self.test_variables.items() if name not in SHELL_STATE}
        circumstances = self.backend.name, self.settings.allow_folders, self._probe_version, sorted(variables.items())
        known = KnownInterpreter(self.shadow, executable, (folder, shown), circumstances)
        # What a script starts, and what is in an image, can change without a sign that we could see.
        may_be_kept, asked_at = not (self.backend.image or _is_script(executable)), time.time_ns()
        if may_be_kept and (python := known.recall()):
            return python
        python = await self._ask_for_description(executable, folder, shown)
        if may_be_kept:
            known.remember(python, asked_at)
        return python

    async def _ask_for_description(self, executable: Path, folder: str, shown: Sequence[Path]) -> Interpreter:
        compiled = [package.with_name("__pycache__") for package in (self._probe / PROBE).rglob("__init__.py")]
        for cache in compiled:
            cache.mkdir(exist_ok=True)
        argv = [str(executable), "-B", str(self._probe / PROBE / "describe.py")]
        result = await self._run(argv, self._policies.for_set_up(folder, shown, compiled))
        await self.shadow.restore()
        try:
            return TypeAdapter(Interpreter).validate_json(result.output.strip().rpartition("\n")[2])
        except ValidationError:
            details = f": {result.excerpt}" if result.excerpt else "."
            message = f"{executable} does not work as a Python interpreter. It {result.ending}{details}"
            raise SetupError("bad-interpreter", message, "Name another with --python.") from None

    async def run_tests(
        self,
        arguments: Sequence[str],
        python: Interpreter,
        folder: str,
        *,
        launch: Launch,
        env: Mapping[str, str],
        exchange: Sequence[Path],
        watch: Watch,
        keep: bool = False,
    ) -> ProcessResult:
        """Run the tests while `watch` allows. What they write is discarded, or with `keep` joins the draft."""
        policy = self._policies.for_tests(folder, python, exchange)
        since, variables = file_time(), await self._variables(python, folder, self._pytest_variables) | dict(env)
        argv = [*self._launcher(python, launch), launch.module, *arguments]
        try:
            result = await self._run(argv, policy, variables, None, watch=watch)
            if keep:
                await self.shadow.capture_changes(since)
            return result
        finally:
            await self.shadow.restore()

    async def plan_warm_runner(
        self, python: Interpreter, folder: str, launch: Launch, exchange: Sequence[Path], forks: bool
    ) -> LastingCommand:
        """Return the command that starts `probe/warm.py`, with the same access as `run_tests` gives."""
        for file in exchange:
            file.touch()
        policy = self._policies.for_tests(folder, python, exchange)
        policy = replace(policy, temporary=exchange[0].with_suffix(".tmp"))
        scratch = scratch_folders() if self.backend.mounts else [policy.temporary]
        argv = [*self._launcher(python, launch), f"{PROBE}.warm", "forks" if forks else "fresh", launch.module]
        argv += map(str, (self.shadow.seen_at, self.shadow.home, *scratch))
        variables = await self._variables(python, folder, self._pytest_variables)
        mounts = _identify_mounts(policy) if self.backend.mounts else ()
        return LastingCommand(tuple(argv), policy, variables, (self.backend.name, python, self._probe_version, mounts))

    async def start_lasting(self, command: LastingCommand, channel: Channel[Any], watch: Watch) -> None:
        """Return once the process exists, so that it gets on even while the event loop is busy."""
        channel.start(self._run(command.argv, command.policy, command.variables, None, watch=watch, output=channel))
        await channel.wait_until_started()

    def _launcher(self, python: Interpreter, launch: Launch) -> list[str]:
        way = "command" if launch.as_command else "module"
        return [str(python.executable), *launch.python_options, str(self._probe / PROBE / "launch.py"), way]

    def service_lock(self) -> AbstractAsyncContextManager[object]:
        """Return the lock to hold around a run, since two at once would disturb each other in a shared database."""
        if not self.services:
            return nullcontext()
        from filelock import AsyncFileLock  # it is slow to load

        return AsyncFileLock(cache_folder() / "services.lock")

    async def run_check(
        self, command: str | Sequence[str], python: Interpreter, folder: str, seconds: float, needs: Path | None = None
    ) -> ProcessResult:
        """Run a linter or another of the project's checks, as tests are run. It may keep a cache in `check_cache`.

        `needs` is a program that may be installed in the user's home, as by pipx.
        """
        try:
            return await self._run_project_command(command, python, folder, seconds, needs)
        finally:
            await self.shadow.restore()

    async def run_build(
        self, command: str, python: Interpreter, seconds: float, needs: Path | None = None
    ) -> ProcessResult:
        """Run a build or a formatter as a check is run. What it writes stays until the caller restores the shadow."""
        return await self._run_project_command(command, python, ".", seconds, needs)

    async def _run_project_command(
        self, command: str | Sequence[str], python: Interpreter, folder: str, seconds: float, needs: Path | None
    ) -> ProcessResult:
        self.check_cache.mkdir(exist_ok=True)
        policy = self._policies.for_check(folder, python, self.check_cache, needs)
        argv = self._shell_command(command) if isinstance(command, str) else command
        variables = await self._variables(python, folder, self._allowed_variables, is_for_commands=True)
        async with self.service_lock():
            return await self._run(argv, policy, variables, seconds)

    async def start_shell_server(self, python: Interpreter, channel: Channel[Any]) -> None:
        """Start `probe/shell_server.py`, which runs the model's commands, on `channel`."""
        policy = self._policies.for_shell(python)
        variables = await self._variables(python, ".", {}, is_for_commands=True)
        if not self.backend.confines:  # where nothing else protects the user's environment
            variables["PIP_TARGET"] = str(policy.temporary / "pip")
        if sys.platform == "win32":  # or Python could print into a pipe only what the system's code page has
            variables.setdefault("PYTHONIOENCODING", "utf-8")
        argv = [str(python.executable), "-I", "-S", str(self._probe / PROBE / "shell_server.py")]
        channel.start(self._run(argv, policy, variables, None, output=channel))

    async def run_installer(
        self, argv: Sequence[str], policy: AccessPolicy, seconds: float, redact: Redactor
    ) -> ProcessResult:
        """Run a step of an install that the user has approved. It gets only what `policy` lists, and not the shadow."""
        result = await self._launch(argv, policy, seconds, redact)
        return replace(result, output=await run_in_thread(redact, result.output))

    async def sanitize_output(self, output: str) -> str:
        """Hide the secrets in a command's output, and replace the shadow's path with the project's."""
        if sys.platform == "win32":
            output = output.replace("\r\n", "\n")
        return await run_in_thread(self.redact, output.replace(str(self.shadow.path), str(self.shadow.snapshot.root)))

    async def _variables(
        self, python: Interpreter, folder: str, added: Mapping[str, str], is_for_commands: bool = False
    ) -> dict[str, str]:
        imports = [self._probe] if self.backend.mounts else [await self._redirection_folder(python), self._probe]
        if self.backend.image:
            imports += self._source_folders(folder)
        if python.underlying and is_for_commands:  # a command may name the user's own interpreter by its path
            imports.append(python.site_folders[0])
        variables = activated({**self._base_variables, **added}, python, imports)
        if self.backend.confines:
            variables["GIT_CONFIG_SYSTEM"] = str(self._policies.git_settings)
        if not python.has_bytecode:
            variables["PYTHONPYCACHEPREFIX"] = str(self.shadow.bytecode)
        return variables

    def _source_folders(self, folder: str) -> list[Path]:
        """Return the project's import folders. They must come before a copy that is installed in the image."""
        src = self.shadow.path / folder / "src"
        is_a_root = src.is_dir() and not (src / "__init__.py").exists()
        return [self.shadow.seen_at / folder / name for name in (["src", "."] if is_a_root else ["."])]

    def _shell_command(self, command: str) -> list[str]:
        shell = find_shell_kind(self.backend)
        if shell is ShellKind.CMD:  # as one of a list of words, its quotes would be escaped in a way that cmd.exe lacks
            call = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1]))"
            return [sys.executable, "-I", "-S", "-c", call, cmd_command_line(command)]
        if self.backend.image:
            return ["/bin/sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$1"', "sh", command]
        return [f"/bin/{shell.value}", "-c", command]

    async def _redirection_folder(self, python: Interpreter) -> Path:
        name = hashlib.sha256(f"{python.executable}{python.version}".encode()).hexdigest()[:8]
        folder = self.shadow.home / "redirect" / name
        if python not in self._redirected:
            folder.mkdir(parents=True, exist_ok=True)
            if not (folder / "environment").exists():
                argv = [str(python.executable), "-I", "-m", "venv", "--without-pip", str(folder / "environment")]
                await self._run(argv, self._policies.for_set_up(".", python.visible_folders, [folder]))
            await run_in_thread(write_redirection, folder, self.shadow, python)
            self._redirected.add(python)
        return folder

    async def _run(
        self,
        argv: Sequence[str],
        policy: AccessPolicy,
        variables: Mapping[str, str] | None = None,
        seconds: float | None = _SET_UP_SECONDS,
        **options: Any,
    ) -> ProcessResult:
        env = self._base_variables | dict(variables or {}) | {"PWD": str(policy.cwd)}
        env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), "/tmp" if self.backend.mounts else str(policy.temporary))
        result = await self._launch(argv, replace(policy, variables=env), seconds, self.redact, **options)
        return replace(result, output=await self.sanitize_output(result.output))

    async def _launch(
        self, argv: Sequence[str], policy: AccessPolicy, seconds: float | None, redact: Redactor, **options: Any
    ) -> ProcessResult:
        await run_in_thread(remove, policy.temporary)
        policy.temporary.mkdir()
        limits = Limits(seconds, self.settings, self.shadow.home)
        argv = limits.wrap(argv, own_users=self.backend.mounts and not self.backend.image, variables=policy.variables)
        result = await self.backend.run(argv, policy, limits, redact=redact, **options)
        if result.status and self.backend.is_own_failure(result):
            message = f"The sandbox could not start the command ({result.excerpt})."
            advice = "Check the interpreter, and the allowFolders and allowNetwork settings."
            raise SetupError("no-sandbox", message, advice)
        return replace(result, stopped=result.stopped or self.backend.why_stopped(result.status))


def file_time() -> int:
    """Return a time, in nanoseconds, that no file written from now on will be older than."""
    return time.time_ns() - _CLOCK_SLACK_NS


def _identify_mounts(policy: AccessPolicy) -> tuple[object, ...]:
    """Return what a sandbox would have mounted, and which sockets it would cover.

    A mount goes on showing a file or folder after another has taken its name, and ends if its place is removed.
    """
    shown, hidden = tuple(map(str, (*policy.readable, *policy.borrowed))), tuple(map(str, (*scratch_folders(), "/run")))
    sockets = sorted(map(str, host_sockets()))
    found: list[object] = [path for path in sockets if path.startswith(shown) or not path.startswith(hidden)]
    for path in (policy.shadow, *policy.borrowed, *policy.readable, *policy.writable, *policy.sockets):
        with suppress(OSError):
            found.append((path, (status := path.stat()).st_dev, status.st_ino))
    for path in policy.borrowed:
        with suppress(OSError):
            found.append((policy.shadow / path.relative_to(policy.project)).stat().st_ctime_ns)
    return tuple(found)


def _is_script(executable: Path) -> bool:
    with suppress(OSError), executable.open("rb") as file:
        return file.read(2) == b"#!"
    return False
