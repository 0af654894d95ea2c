"""The one door through which the project's code and the model's commands are run."""

import os
import time
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from filelock import AsyncFileLock
from pydantic import TypeAdapter, ValidationError

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder
from proofmend.core.secrets import Redactor
from proofmend.core.settings import Settings
from proofmend.core.text import truncate_middle
from proofmend.sandbox.backend import AccessPolicy, Backend
from proofmend.sandbox.environment import activated, allowed_variables, base_environment
from proofmend.sandbox.interpreter import Interpreter, installation, showable
from proofmend.sandbox.limits import Limits
from proofmend.sandbox.mounting import scratch_folders
from proofmend.sandbox.policies import AccessPolicies
from proofmend.sandbox.probe_install import PROBE, Redirection, install_probe
from proofmend.sandbox.process import Output, ProcessResult, Watch, run_process
from proofmend.shadow.shadow import Shadow
from proofmend.shadow.sync import remove

_SET_UP_SECONDS = 60
_CLOCK_SLACK_NS = 20 * 10**6  # file times come from a coarser clock than ours


class Sandbox:
    def __init__(self, backend: Backend, shadow: Shadow, settings: Settings, redact: Redactor) -> None:
        self.backend = backend
        self.shadow = shadow
        self.settings = settings
        self.redact = redact
        self.check_cache = shadow.home / "checks"
        self._probe = install_probe(shadow)
        self._views = AccessPolicies(backend, shadow, settings, self._probe)
        self.services = self._views.services
        """What commands can reach beyond their own loopback."""
        self._let_in = allowed_variables(settings, shadow.snapshot.root)
        self._redirections: dict[Interpreter, Path] = {}

    @property
    def risk(self) -> str | None:
        """Why a command could hurt more than the shadow, if it could."""
        if not self.backend.confines:
            return "there is no sandbox"
        return f"it can reach {', '.join(self.services)}" if self.services else None

    async def describe(self, executable: Path, folder: str) -> Interpreter:
        """Have an interpreter say what it is, and which folders it needs."""
        root = self.shadow.snapshot.root
        if image := self.backend.image:
            python = await self._described(executable, folder, ())
            own = tuple(path for path in python.sys_path if path.is_relative_to(root))
            return replace(python, sys_path=own, site_folders=(), folders=(), image=image.name)
        if _is_script(executable) and not executable.is_relative_to(root):
            # The user's own shim, such as pyenv's, may need anything. These options keep the project's code out of it.
            argv = [str(executable), "-I", "-S", "-c", "import sys; print(sys.executable)"]
            view = replace(self._views.for_set_up(folder), reads_everything=True)
            found = await self._start(argv, view, {}, _SET_UP_SECONDS)
            executable = executable if found.status else Path(found.output.strip().rpartition("\n")[2])
        python = await self._described(executable, folder, showable(installation(executable)))
        if python.pytest is None:  # an environment can be layered on another, which was out of sight the first time
            return await self._described(executable, folder, python.visible_folders)
        return python

    async def _described(self, executable: Path, folder: str, shown: Sequence[Path]) -> Interpreter:
        (compiled := self._probe / PROBE / "__pycache__").mkdir(exist_ok=True)
        argv = [str(executable), "-B", str(self._probe / PROBE / "describe.py")]
        finished = await self._start(argv, self._views.for_set_up(folder, shown, [compiled]), {}, _SET_UP_SECONDS)
        await self.shadow.restore()
        try:
            return TypeAdapter(Interpreter).validate_json(finished.output.strip().rpartition("\n")[2])
        except ValidationError:
            said = f": {truncate_middle(finished.output.strip(), 300)}" if finished.output.strip() else "."
            message = f"{executable} does not work as a Python interpreter. It {finished.ending}{said}"
            raise SetupError("bad-interpreter", message, "Name another with --python.") from None

    async def run_tests(
        self,
        argv: Sequence[str],
        python: Interpreter,
        folder: str,
        *,
        env: Mapping[str, str],
        exchange: Sequence[Path],
        watch: Watch,
        keep: bool = False,
    ) -> ProcessResult:
        """Run for as long as `watch` allows. What is written in the shadow is discarded, unless told to `keep` it."""
        view = self._views.for_tests(folder, python, exchange)
        since, variables = file_time(), await self._variables(python, folder, self._let_in) | dict(env)
        try:
            finished = await self._start(argv, view, variables, None, watch)
            if keep:
                await self.shadow.capture_changes(since)
            return finished
        finally:
            await self.shadow.restore()

    async def keep_warm(
        self, python: Interpreter, folder: str, exchange: Sequence[Path], listener: Output, watch: Watch
    ) -> Coroutine[None, None, ProcessResult]:
        """The warm runner's life, until it is cancelled or passes a limit. It sees what `run_tests` shows."""
        view = self._views.for_tests(folder, python, exchange)
        view = replace(view, temporary=exchange[0].with_suffix(".tmp"))
        scratch = scratch_folders() if self.backend.mounts else [view.temporary]
        argv = [python.executable, "-m", f"{PROBE}.warm", self.shadow.seen_at, *scratch]
        variables = await self._variables(python, folder, self._let_in)
        return self._start(list(map(str, argv)), view, variables, None, watch, listener)

    def service_lock(self) -> AbstractAsyncContextManager[object]:
        """Held around a run. Two at once would trip over each other in a shared database."""
        return AsyncFileLock(cache_folder() / "services.lock") if self.services else nullcontext()

    async def run_check(
        self, command: str | Sequence[str], python: Interpreter, folder: str, seconds: float, needs: Path | None = None
    ) -> ProcessResult:
        """A linter or another check of the project's own. It runs as tests do, and may keep a cache in `check_cache`.

        `needs` is a program that may be installed in the user's home, as by pipx.
        """
        self.check_cache.mkdir(exist_ok=True)
        view = self._views.for_a_check(folder, python, self.check_cache, needs)
        argv = self._shell(command) if isinstance(command, str) else command
        try:
            async with self.service_lock():
                return await self._start(argv, view, await self._variables(python, folder, self._let_in), seconds)
        finally:
            await self.shadow.restore()

    async def start_shell_server(self, python: Interpreter, porter: Output) -> ProcessResult:
        """Run the porter, which starts the model's commands, until this is cancelled or a limit is passed."""
        view = self._views.for_the_model(python)
        variables = await self._variables(python, ".", {})
        if not self.backend.confines:  # where nothing else protects the user's environment
            variables["PIP_TARGET"] = str(view.temporary / "pip")
        argv = [str(python.executable), "-I", "-S", str(self._probe / PROBE / "shell_server.py")]
        return await self._start(argv, view, variables, None, listener=porter)

    async def sanitize_output(self, output: str) -> str:
        """Output as it may leave the sandbox."""
        return await run_in_thread(self.redact, output.replace(str(self.shadow.path), str(self.shadow.snapshot.root)))

    async def _variables(self, python: Interpreter, folder: str, added: Mapping[str, str]) -> dict[str, str]:
        imports = [self._probe] if self.backend.mounts else [await self._redirection(python), self._probe]
        if self.backend.image:
            imports += self._sources(folder)
        variables = activated({**base_environment(self.backend.image, self.settings), **added}, python, imports)
        if not python.has_bytecode:
            variables["PYTHONPYCACHEPREFIX"] = str(self.shadow.bytecode)
        return variables

    def _sources(self, folder: str) -> list[Path]:
        """An image often has a copy of the project installed, which these must come before."""
        src = self.shadow.path / folder / "src"
        is_a_root = src.is_dir() and not (src / "__init__.py").exists()
        return [self.shadow.seen_at / folder / name for name in (["src", "."] if is_a_root else ["."])]

    def _shell(self, command: str) -> list[str]:
        if self.backend.image:
            return ["/bin/sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$1"', "sh", command]
        if os.name == "nt":
            return [os.environ.get("COMSPEC", "cmd.exe"), "/c", command]
        return ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", command]

    async def _redirection(self, python: Interpreter) -> Path:
        if python not in self._redirections:
            redirection = Redirection(self.shadow, python)
            if not redirection.environment.exists():
                redirection.folder.mkdir(parents=True, exist_ok=True)
                argv = [str(python.executable), "-I", "-m", "venv", "--without-pip", str(redirection.environment)]
                view = self._views.for_set_up(".", python.visible_folders, [redirection.folder])
                await self._start(argv, view, {}, _SET_UP_SECONDS)
            await run_in_thread(redirection.write)
            self._redirections[python] = redirection.folder
        return self._redirections[python]

    async def _start(
        self,
        argv: Sequence[str],
        view: AccessPolicy,
        variables: Mapping[str, str],
        seconds: float | None,
        watch: Watch = lambda: None,
        listener: Output | None = None,
    ) -> ProcessResult:
        await run_in_thread(remove, view.temporary)
        view.temporary.mkdir()
        mounts, image = self.backend.mounts, self.backend.image
        env = base_environment(image, self.settings) | dict(variables) | {"PWD": str(view.cwd)}
        env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), "/tmp" if mounts else str(view.temporary))
        cwd = self.shadow.path / view.cwd.relative_to(self.shadow.seen_at)
        limits = Limits(seconds, self.settings, self.shadow.home)
        argv = limits.imposed_on(argv, own_users=mounts and not image)
        async with self.backend.launch(argv, replace(view, variables=env)) as launch:
            env = dict(launch.env or env)
            finished = await run_process(launch.argv, cwd, env, limits, watch, mounts, launch.pass_fds, listener)
        if finished.status and self.backend.is_own_failure(finished):
            message = f"The sandbox could not start the command ({truncate_middle(finished.output.strip(), 300)})."
            raise SetupError("no-sandbox", message, "Check the interpreter, and what the allow settings name.")
        stopped = finished.stopped or self.backend.why_stopped(finished.status)
        return ProcessResult(finished.status, await self.sanitize_output(finished.output), stopped)


def file_time() -> int:
    return time.time_ns() - _CLOCK_SLACK_NS


def _is_script(executable: Path) -> bool:
    try:
        with executable.open("rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return False
